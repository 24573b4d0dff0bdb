"""Makes the published project's modules importable. Each is an empty package that looks its names up when asked."""

from __future__ import annotations

import ast
import functools
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from .._kernel._errors import suggest
from .._loading._discovery import load_entry, providers
from .._loading._local_code import HOSTED_CLIENT
from ._paths import HOMES, INSTEAD, PACKAGES

_GROUP = "published"
_SEE = 'See "The published benchmax" in docs/hooks.md for what each distribution offers.'


@functools.cache
def _load(home: str) -> ModuleType | None:
    """Return a home, or None if its distribution is not installed."""
    if home.startswith("."):
        return importlib.import_module(home, __package__)
    return load_entry(_GROUP, home) if providers(_GROUP, home) else None


def _offered(path: str) -> set[str]:
    homes = filter(None, map(_load, HOMES.get(path, ())))
    return {
        name
        for home in homes
        for name, value in vars(home).items()
        if not name.startswith("_")
        and (name.isupper() or not isinstance(value, ModuleType))
        and getattr(value, "__module__", "benchmax") not in ("typing", "collections.abc", "__future__")
    }


def _absent(path: str) -> str | None:
    homes = [home for home in HOMES.get(path, ()) if not _load(home)]
    return f"The benchmax distribution that has its {homes[0]!r} names is not installed." if homes else None


def _why_not(name: str) -> str:
    parent, _, last = name.rpartition(".")
    advice = INSTEAD.get(name) or INSTEAD.get(parent) or _absent(parent)
    below = {path.rpartition(".")[2] for path in PACKAGES if path.rpartition(".")[0] == parent}
    return f"{name} is not offered. {advice or suggest(last, _offered(parent) | below)} {_SEE}"


def _look_up(path: str, name: str) -> Any:
    """`from path import name` goes on to look for a submodule, where the finder says why there is none."""
    if name == "__all__":
        return sorted(_offered(path))
    if name.startswith("__") or f"{path}.{name}" in PACKAGES:
        raise AttributeError(name)
    for home in map(_load, HOMES.get(path, ())):
        if home and name in vars(home):
            return vars(home)[name]
    raise AttributeError(_why_not(f"{path}.{name}"))


def _look_up_hosted(path: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    hosted = importlib.import_module("._hosted", __package__)
    if name == "config":
        return hosted
    return getattr(hosted, name, None) or hosted.unavailable(f"{path}.{name}")


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        # The client would install the published benchmax over ours, and its examples import it only to launch runs.
        is_client = name.partition(".")[0] == HOSTED_CLIENT and not PACKAGES.isdisjoint(sys.modules)
        if name in PACKAGES or is_client:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        if name in INSTEAD or name.rpartition(".")[0] in PACKAGES:
            raise ModuleNotFoundError(_why_not(name))
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__
        if path in HOMES and not _load(HOMES[path][0]):
            raise ModuleNotFoundError(f"{path} is not offered. {_absent(path)} {_SEE}")
        vars(module)["__getattr__"] = functools.partial(
            _look_up if path in PACKAGES else _look_up_hosted, path
        )


def accept_published_paths() -> None:
    sys.meta_path.append(_Finder())


def distributions_imported_by(file: Path) -> Iterator[str]:
    """Yield a requirement for each distribution that serves a published module which this file imports."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = getattr(node, "module", None)
            paths = [source, *(f"{source}.{a.name}" if source else a.name for a in node.names)]
            homes = {home for path in paths for home in HOMES.get(path or "", ()) if home[0] != "."}
            yield from (f"{d.name}>={d.version}" for home in homes for d in providers(_GROUP, home))
