"""Reading the docstring of what an entry point names from its source, so that listing imports nothing."""

import ast
import contextlib
import importlib.util
from pathlib import Path

import attrs

from ._discovery import Entry

_MAX_REEXPORTS = 5


def described(entry: Entry) -> Entry:
    """Put the object's own first line in place of its distribution's summary, if it has one."""
    module, _, name = entry.target.partition(":")
    with contextlib.suppress(ImportError, OSError, SyntaxError, ValueError):
        if text := _docstring(module.strip(), name.strip(), _MAX_REEXPORTS):
            return attrs.evolve(entry, summary=text.splitlines()[0])
    return entry


def _docstring(module: str, name: str, hops_left: int) -> str | None:
    top, *inner = module.split(".")
    spec = importlib.util.find_spec(top)  # For a dotted name, this would import the packages above it.
    if spec is None or spec.origin is None or not hops_left:
        return None
    path = Path(spec.origin).parent.joinpath(*inner) if spec.submodule_search_locations else Path(spec.origin)
    tree = ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes())
    for node in tree.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
            return ast.get_docstring(node)
        if isinstance(node, ast.ImportFrom) and name in (alias.name for alias in node.names):
            package = module if path.is_dir() else module.rpartition(".")[0]
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            return _docstring(source, name, hops_left - 1)
    return None if name else ast.get_docstring(tree)
