"""Finding, by reading imports, the source files that a module needs from its own project."""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import attrs

PRIVATE_PREFIX = "_benchmax_local_"
HOSTED_CLIENT = "castform"  # The client of the published benchmax's service. `_published` stands in for it.
_GUARDS = ("ImportError", "ModuleNotFoundError")
_SKIPPED = ("__pycache__", "node_modules")


@attrs.frozen(kw_only=True)
class LocalCode:
    """`files` are keyed by their path under the root. `imported` holds the top-level names that are imported
    from there, and `outside` maps each other required import to a file that makes it.
    """

    files: dict[str, Path]
    imported: set[str]
    outside: dict[str, str]


def natural_name(module: ModuleType) -> str:
    name = module.__spec__.name if getattr(module, "__spec__", None) and module.__spec__ else module.__name__
    return name.partition(".")[2] if name.startswith(PRIVATE_PREFIX) else name


def locate(module: ModuleType) -> tuple[Path, Path]:
    """Return the folder from which a module is imported, and its top-level package or file there."""
    path, name = Path(str(module.__file__)).resolve(), natural_name(module)
    root = path.parents[name.count(".") + (path.name == "__init__.py")]
    return root, root / path.relative_to(root).parts[0]


def is_site_packages(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages")


def files_under(folder: Path) -> Iterator[Path]:
    """Walk a folder in a fixed order, leaving out hidden files, caches and virtual environments."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _SKIPPED:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and not (path / "pyvenv.cfg").exists():
            yield from files_under(path)


def local_files(root: Path, start: Path) -> LocalCode:
    """Return a file or a whole package, and the modules beside it that are imported from there.

    Inside site-packages, what lies beside a package is someone else's, so only the package itself is taken.
    """
    code = LocalCode(files={}, imported=set(), outside={})
    waiting, seen = [start], {start}
    while waiting:
        unit = waiting.pop()
        for path in files_under(unit) if unit.is_dir() else [unit]:
            if path.suffix != ".py":
                continue
            code.files[name := path.relative_to(root).as_posix()] = path
            for top, required in _imports(path.read_bytes()):
                if top in ("benchmax", HOSTED_CLIENT) or top in sys.stdlib_module_names:
                    continue
                beside = next(filter(_is_code, (root / f"{top}.py", root / top)), None)
                if beside == start and start.is_file() and path == start:
                    beside = None  # A file named after the package that it uses.
                if beside and (beside == start or not is_site_packages(root)):
                    code.imported.add(top)
                    waiting += [] if beside in seen else [beside]
                    seen.add(beside)
                elif required:
                    code.outside.setdefault(top, name)
    return code


def source_files(root: Path, start: Path) -> list[Path]:
    """Return the files of `local_files`. Where no other code lies beside `start`, none of them is parsed."""
    if is_site_packages(root) or not any(_is_code(path) for path in root.iterdir() if path != start):
        return [path for path in (files_under(start) if start.is_dir() else [start]) if path.suffix == ".py"]
    return list(local_files(root, start).files.values())


def _is_code(path: Path) -> bool:
    return path.is_file() if path.suffix == ".py" else path.is_dir() and any(path.glob("*.py"))


@functools.lru_cache(maxsize=1024)
def _imports(source: bytes) -> list[tuple[str, bool]]:
    """List each top-level name imported, and whether the file cannot do without it."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return []
    # Expressions are most of a file, and only a call of one of these functions imports from inside one.
    return list(_imports_in(tree, with_expressions=b"import_module" in source or b"__import__" in source))


def _imports_in(tree: ast.AST, *, with_expressions: bool) -> Iterator[tuple[str, bool]]:
    stack = [(tree, True)]
    while stack:
        node, required = stack.pop()
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], required) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level and node.module:
            yield node.module.partition(".")[0], required
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            name = getattr(node.args[0], "value", None) if node.args else None
            if isinstance(name, str) and name[:1].isidentifier():
                yield name.partition(".")[0], required
        optional: list[ast.stmt] = []
        if isinstance(node, ast.Try):
            caught = " ".join(ast.unparse(handler.type) for handler in node.handlers if handler.type)
            optional = node.body if any(guard in caught for guard in _GUARDS) else []
        elif isinstance(node, ast.If) and any(
            word in ast.unparse(node.test) for word in ("TYPE_CHECKING", "__main__")
        ):
            optional = node.body
        stack += [
            (child, required and child not in optional)
            for child in ast.iter_child_nodes(node)
            if with_expressions or not isinstance(child, ast.expr)
        ]
