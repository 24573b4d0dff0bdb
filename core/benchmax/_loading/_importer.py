"""Importing a project's own files, so that two projects' `helper.py` never stand in for each other.

A folder's modules keep their natural names while those are free. Once one is taken, the folder is imported
under a private package instead, and the `import` statements in its files are redirected there.
"""

from __future__ import annotations

import builtins
import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .._kernel._errors import DefinitionError, UsageError
from ._local_code import PRIVATE_PREFIX, files_under, local_files

FILE_PREFIX = "_benchmax_file_"


class _Scope(importlib.abc.MetaPathFinder):
    def __init__(self, folder: Path, package: str) -> None:
        self.folder, self.package = folder, package
        self.names: set[str] = set()
        self.builtins = vars(builtins) | {"__import__": self._import}
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(folder)]
        sys.meta_path.insert(0, self)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level or top not in self.names or self._means_installed(name, fromlist):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]

    def _means_installed(self, name: str, fromlist: Any) -> bool:
        """A folder with no `__init__.py`, such as `agents/`, hides a library of its name only for what it holds."""
        top = name.partition(".")[0]
        if (self.folder / top / "__init__.py").is_file() or (self.folder / f"{top}.py").is_file():
            return False
        base = self.folder.joinpath(*name.split("."))
        asked = [base] if "." in name else [base / each for each in fromlist or ()]
        if any(path.is_dir() or Path(f"{path}.py").is_file() for path in asked):
            return False
        return getattr(importlib.util.find_spec(top), "origin", None) is not None

    def find_spec(
        self, fullname: str, path: Any, target: Any = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not fullname.startswith(f"{self.package}."):
            return None
        spec, scope = importlib.machinery.PathFinder.find_spec(fullname, path), self

        class Loader(importlib.machinery.SourceFileLoader):
            def exec_module(self, module: ModuleType) -> None:
                vars(module)["__builtins__"] = scope.builtins
                super().exec_module(module)

        if spec and spec.origin and spec.origin.endswith(".py"):
            spec.loader = Loader(fullname, spec.origin)
        return spec


_scopes: dict[Path, _Scope] = {}


def _means_ours(folder: Path, name: str) -> bool:
    """Say whether importing a name gives this folder's module, or a package with the very same files."""
    try:
        spec = importlib.util.find_spec(name)
    except (ValueError, ImportError):
        return False
    if spec is None:
        return False
    places = [Path(place).resolve() for place in spec.submodule_search_locations or [spec.origin or ""]]
    if places[0].parent == folder:
        return True
    ours = folder / name
    twins = (
        [(path, places[0] / path.relative_to(ours)) for path in files_under(ours)] if ours.is_dir() else []
    )
    return bool(twins) and all(
        twin.is_file() and twin.read_bytes() == path.read_bytes() for path, twin in twins
    )


def _prepare(folder: Path, names: set[str]) -> _Scope | None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
    if folder not in _scopes:
        if all(_means_ours(folder, name) for name in names):
            return None
        _scopes[folder] = _Scope(folder, PRIVATE_PREFIX + hashlib.sha256(bytes(folder)).hexdigest()[:16])
    _scopes[folder].names |= names
    return _scopes[folder]


def import_from(folder: Path, name: str) -> ModuleType:
    """Import a dotted name from a folder."""
    folder, top = folder.resolve(), name.partition(".")[0]
    start = folder / top if (folder / top).is_dir() else folder / f"{top}.py"
    scope = _prepare(folder, local_files(folder, start).imported | {top})
    return importlib.import_module(f"{scope.package}.{name}" if scope else name)


def split_file_name(name: str) -> tuple[Path, str] | None:
    """Read `file.py` or `file.py:Class`."""
    path, _, attribute = name.rpartition(":") if not name.endswith(".py") else (name, "", "")
    return (Path(path).expanduser(), attribute) if path.endswith(".py") else None


def import_file(path: Path) -> ModuleType:
    """Import a file with the modules beside it. An edited file is imported again."""
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    path = path.resolve()
    source = path.read_bytes()
    name = FILE_PREFIX + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if name in sys.modules:
        return sys.modules[name]
    try:
        packages = next(n for n, parent in enumerate(path.parents) if not (parent / "__init__.py").is_file())
        if packages and (b"from ." in source or path.name == "__init__.py"):
            parts = path.with_suffix("").relative_to(path.parents[packages]).parts
            return import_from(path.parents[packages], ".".join(parts).removesuffix(".__init__"))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        if scope := _prepare(path.parent, local_files(path.parent, path).imported):
            vars(module)["__builtins__"] = scope.builtins
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        sys.modules.pop(name, None)
        raise DefinitionError(f"{path} failed to import: {error!r}") from error
    return module
