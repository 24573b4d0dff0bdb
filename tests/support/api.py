"""The public surface, one promise a line. Run this file to add what is new to tests/release/api.txt."""

import ast
import copy
import importlib
import importlib.metadata
import inspect
import textwrap
from pathlib import Path

import click

from benchmax._kernel import _hookspec

ROOT = Path(__file__).resolve().parents[2]
PINNED = ROOT / "tests/release/api.txt"
FACES = ["benchmax", "benchmax.classic", "benchmax.cli", "benchmax.testing", "benchmax.utils"]
FACES += sorted(
    marker.parent.name
    for pattern in ("*", "plugins/*")
    for marker in ROOT.glob(f"{pattern}/benchmax_*/py.typed")
)
HANDED_TO_AUTHORS = ("benchmax.Rollout", "benchmax.Run", "benchmax_remote.RemoteRollout")


def _signature(name, function):
    """A line for each parameter, so that adding an optional one breaks no line."""
    try:
        parameters = [
            p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")
        ]
    except (TypeError, ValueError):
        return
    yield f"{name}(){' async' if inspect.iscoroutinefunction(function) else ''}"
    for position, parameter in enumerate(parameters):
        kind = parameter.kind
        place = f"{position}:" if kind in (kind.POSITIONAL_ONLY, kind.POSITIONAL_OR_KEYWORD) else ""
        label = {kind.VAR_POSITIONAL: "*", kind.VAR_KEYWORD: "**", kind.POSITIONAL_ONLY: "_"}.get(
            kind, parameter.name
        )
        required = parameter.default is parameter.empty and label not in ("*", "**")
        yield f"{name}({place}{label}){' required' if required else ''}"


def _attributes(cls):
    """The names that a class's constructor assigns to `self`, which the class itself does not list."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(vars(cls)["__init__"])))
    except (KeyError, OSError, TypeError):
        return []
    stores = [n for n in ast.walk(tree) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store)]
    return [node.attr for node in stores if ast.unparse(node.value) == "self"]


def _members(name, value):
    yield name
    if inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("benchmax")]
        is_made_by_users = name != "benchmax.Rollout" and not getattr(value, "_is_protocol", False)
        if is_made_by_users and any("__init__" in vars(base) for base in ours):
            yield from _signature(name, value.__init__)
        for key in sorted(
            {
                key
                for key in (*vars(value), *(_attributes(value) if name in HANDED_TO_AUTHORS else ()))
                if not key.startswith("_")
            }
        ):
            member = getattr(value, key, None)
            yield from _signature(f"{name}.{key}", member) if inspect.isroutine(member) else [f"{name}.{key}"]
    elif inspect.isroutine(value):
        yield from _signature(name, value)


def _outline(node):
    """The definition with no bases, bodies, types or real defaults, so that it runs with no imports."""
    node = copy.copy(node)
    node.decorator_list = []
    if isinstance(node, ast.ClassDef):
        methods = [
            _outline(item) for item in node.body if isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef)
        ]
        node.bases, node.keywords, node.body = [], [], methods or [ast.Pass()]
    else:
        node.body, node.args.defaults = [ast.Pass()], [ast.Constant(None) for _ in node.args.defaults]
        node.args.kw_defaults = [default and ast.Constant(None) for default in node.args.kw_defaults]
    return node


def _adapters():
    """Each imports its trainer, which lives in another virtual environment, so these are read as source."""
    for path in sorted(ROOT.glob("plugins/benchmax-trainers/benchmax_trainers/[!_]*.py")):
        face, body = f"benchmax_trainers.{path.stem}", ast.parse(path.read_text()).body
        (names,) = [node.value for node in body if ast.unparse(node).startswith("__all__ =")]
        for name in ast.literal_eval(names):
            (node,) = [node for node in body if getattr(node, "name", None) == name]
            scope = {"__name__": face}
            exec(f"from __future__ import annotations\n{ast.unparse(_outline(node))}", scope)
            yield from _members(f"{face}.{name}", scope[name])


def surface():
    from benchmax_remote._host import ROUTES

    yield from (f"route {method} {path}" for method, path, *_ in ROUTES)
    yield from _adapters()
    for hook in _hookspec.HOOKS:
        yield from (f"hook {hook}({name})" for name in inspect.signature(getattr(_hookspec, hook)).parameters)
    for face in FACES:
        module = importlib.import_module(face)
        for name in module.__all__:
            yield from _members(f"{face}.{name}", getattr(module, name))
    for group in ("envs", "plugins", "commands", "policies", "runners", "samplers"):
        for point in importlib.metadata.entry_points(group=f"benchmax.{group}"):
            if point.module.partition(".")[0] not in FACES:
                continue
            yield f"{group} {point.name}"
            target = point.load()
            if isinstance(target, click.Command):
                yield from (
                    f"{group} {point.name} {flag}" for p in target.params for flag in p.opts if flag[0] == "-"
                )
            elif inspect.isclass(target):
                yield from _signature(f"{group} {point.name}", target.__init__)


if __name__ == "__main__":
    known = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*known, *surface()})))
