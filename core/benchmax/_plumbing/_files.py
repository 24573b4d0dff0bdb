"""Writing a file or a folder whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path, *, locked: bool = False) -> Iterator[Path]:
    """Yield a free path to write a file or a folder to. It becomes `path` if the block ends well.

    A folder that another process put there first is kept. `locked` says that the caller keeps other writers out,
    so a draft that a killed process left can be removed.
    """
    draft = path.with_name(f".{path.name}{'' if locked else f'.{os.urandom(8).hex()}'}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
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


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
