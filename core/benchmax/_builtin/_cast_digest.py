"""A hash of an agent's or opponent's own code, by which a resume notices that it was edited."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .._loading._digest import _CODE, _hash_of
from .._loading._importer import split_file_name
from .._loading._local_code import local_files


def cast_digest(players: Iterable[Any], command: str | None) -> str | None:
    """Hash the files of functions and of a command, with the local modules that they import. None if there are none."""
    named = [*filter(None, map(_file_of, players)), *_files_in(command or "")]
    files = {file for path in named for file in _with_imports(path.resolve())}
    return hashlib.sha256(b"".join(sorted(map(_hash_of, files)))).hexdigest() if files else None


def _file_of(player: Any) -> Path | None:
    """Return the file of `file.py:function` or of a function. A model has none, and nor has a notebook's function."""
    if isinstance(player, str):
        path = located[0] if (located := split_file_name(player)) else None
    else:
        path = Path(inspect.getfile(inspect.unwrap(player))) if inspect.isfunction(player) else None
    return path if path and path.is_file() else None


def _files_in(command: str) -> Iterator[Path]:
    """Yield the code that a command names. Other files that it names may be its own logs, which change."""
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split, previous = True, ""
    with contextlib.suppress(ValueError):  # An unclosed quote, which the shell will report.
        for word in words:
            path = Path(os.path.expanduser(word.rpartition("=")[2]))
            if previous == "-m":  # As in `python -m package.module`.
                module = word.replace(".", "/")
                yield from map(Path, filter(os.path.isfile, [f"{module}.py", f"{module}/__main__.py"]))
            elif os.path.isfile(path) and (path.suffix in _CODE or _is_script(path)):
                yield path
            previous = word


def _is_script(path: Path) -> bool:
    if not os.access(path, os.R_OK | os.X_OK):
        return False
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def _with_imports(file: Path) -> set[Path]:
    top = file
    while (top.parent / "__init__.py").is_file():
        top = top.parent
    return {
        file,
        *(path for start in (file, top) for path in local_files(start.parent, start).files.values()),
    }
