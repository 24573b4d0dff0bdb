"""Gathering the source and data files that travel in a bundle."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from .._kernel._errors import BundlingError
from .._loading._importer import FILE_PREFIX
from .._loading._local_code import files_under, is_site_packages, local_files, locate, natural_name
from ._archive import Content
from ._dependencies import Dependencies, comes_from_an_index, distribution_of

_NEVER_FOUND = (".bmx", ".pyc", ".pem", ".key")


class Project:
    """The members of a bundle so far. Each folder that code is imported from becomes `code/N/`."""

    def __init__(self, dependencies: Dependencies) -> None:
        self.members: dict[str, Content] = {}
        self.dependencies = dependencies
        self._roots: list[Path] = []
        self._carried: dict[Path, str] = {}

    def add_module(self, module: ModuleType) -> dict[str, str]:
        """Carry a module if it is the project's own, and return how to import it on the other side."""
        name = natural_name(module)
        top = name.partition(".")[0]
        if top == "benchmax" or top in sys.stdlib_module_names:
            return {"module": name}
        if not getattr(module, "__file__", None):
            self.dependencies.need(top, "the environment")
            return {"module": name}
        root, start = locate(module)
        distribution = distribution_of(top, root)
        if is_site_packages(root) and (distribution is None or comes_from_an_index(distribution)):
            self.dependencies.need(top, "the environment", pin=not self._roots)
            return {"module": name}
        if distribution is not None:
            if self._roots and top.startswith("benchmax_") and root not in self._roots:
                self.dependencies.add_distribution(distribution)
                return {"module": name}
            self.dependencies.add_requirements_of(distribution)
        folder = self._add_code(root, start)
        if name.startswith(FILE_PREFIX) or name == "__main__":
            return {"file": f"{folder}/{start.name}"}
        return {"module": name, "folder": folder}

    def _add_code(self, root: Path, start: Path) -> str:
        if root not in self._roots:
            self._roots.append(root)
        folder = f"code/{self._roots.index(root)}"
        code = local_files(root, start)
        for top, importer in code.outside.items():
            self.dependencies.need(top, importer)
        units = {root / name.partition("/")[0] for name in code.files}
        paths = [path for unit in units for path in (files_under(unit) if unit.is_dir() else [unit])]
        if not is_site_packages(root):
            paths += [
                found for path in code.files.values() if path.parent == root for found in _mentioned(path)
            ]
        for path in paths:
            if path.suffix not in _NEVER_FOUND:
                self.members[f"{folder}/{path.relative_to(root).as_posix()}"] = path
        return folder

    def under_a_root(self, path: Path) -> str | None:
        for number, root in enumerate(self._roots):
            if path.is_relative_to(root) and path != root and not is_site_packages(root):
                return f"code/{number}/{path.relative_to(root).as_posix()}"
        return None

    def add_path(self, path: Path) -> str:
        """Carry a file or a folder, and return its name in the bundle. One beside the code keeps its place."""
        path = (
            Path(path.expanduser().parent.resolve(), path.name)
            if path.name not in ("", "..")
            else path.resolve()
        )
        if not path.exists():
            raise BundlingError(f"There is no file or folder {path} to put in the bundle.")
        if path not in self._carried:
            name = self._carried[path] = self.under_a_root(path) or f"files/{len(self._carried)}/{path.name}"
            found = (
                [(f"{name}/{p.relative_to(path).as_posix()}", p) for p in files_under(path)]
                if path.is_dir()
                else [(name, path)]
            )
            if not found:
                raise BundlingError(f"The folder {path} is empty.")
            self.members.update(
                (member, file) for member, file in found if file == path or file.suffix != ".bmx"
            )
        return self._carried[path]


def _mentioned(source: Path) -> Iterator[Path]:
    """Yield the files beside a module that its text names: plainly, as a folder, by a glob or by an f-string."""
    patterns = set()
    with contextlib.suppress(SyntaxError):
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                patterns.add(node.value)
            elif isinstance(node, ast.JoinedStr):
                patterns.add(
                    "".join(str(p.value) if isinstance(p, ast.Constant) else "*" for p in node.values)
                )
    for pattern in patterns:
        pattern = pattern.removeprefix("*/").removeprefix("./").strip("/")
        parts = pattern.split("/")
        if (
            len(pattern) > 200
            or not any(map(str.isalnum, pattern))
            or any(p.startswith(".") or not p for p in parts)
        ):
            continue
        if any(char in pattern for char in "*?[") and not Path(pattern).suffix[1:].isalnum():
            continue
        with contextlib.suppress(OSError, ValueError):
            for path in source.parent.glob(pattern):
                if not path.name.startswith(".") and not (path / "pyvenv.cfg").exists():
                    yield from files_under(path) if path.is_dir() else [path]
