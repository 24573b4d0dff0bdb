"""Writing a file or a folder whole or not at all, and removing what killed processes were working on."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path, *, locked: bool = False) -> Iterator[Path]:
    """Yield a free path to write a file or a folder to. It becomes `path` if the block ends well.

    A folder that another process put there first is kept. The draft of a killed process is removed by the next one
    on its machine that writes in the same folder. With `locked`, the caller keeps other writers out, so any machine
    can remove it.
    """
    draft = path.with_name(f".{path.name}{'' if locked else _owner_mark()}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_leftovers(path.parent)
    _remove(draft)
    try:
        yield draft
        try:
            draft.replace(path)
        except OSError:
            if not (draft.is_dir() and path.is_dir()):
                raise
    finally:
        _remove(draft)


def make_temporary_folder(name: str) -> Path:
    """Create a private folder, for the caller to remove. If this process is killed, a later caller removes it."""
    parent = Path(tempfile.gettempdir()).resolve()
    _remove_leftovers(parent)
    (folder := parent / f"{name}{_owner_mark()}").mkdir(0o700)
    return folder


def _owner_mark() -> str:
    return f".{_machine()}-{os.getpid()}-{os.urandom(4).hex()}"


def _machine() -> str:
    """Name the place in which this process's id has a meaning. Containers may share a folder and a host's name."""
    names = [os.uname().nodename] if os.name == "posix" else []
    with contextlib.suppress(OSError):
        names.append(os.readlink("/proc/self/ns/pid"))
    return f"{zlib.crc32(ascii(names).encode()):08x}"


@functools.lru_cache(maxsize=1024)  # Once is enough, and a cache may hold very many files.
def _remove_leftovers(folder: Path) -> None:
    """Remove whatever has the `_owner_mark` of a process that is gone."""
    if os.name != "posix":  # On Windows, `os.kill` cannot ask without killing.
        return
    machine = _machine()
    for path in folder.glob(f"*.{machine}-*"):
        if owner := re.search(rf"\.{machine}-(\d{{1,9}})-[0-9a-f]{{8}}(\.partial)?$", path.name):
            try:
                os.kill(int(owner[1]), 0)
            except ProcessLookupError:
                _remove(path)
            except PermissionError:  # It is alive, and another user's.
                continue


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
