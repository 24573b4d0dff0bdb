"""Where downloads and indexes are kept, and how a file is written whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ._errors import UsageError


class _NoCache(UsageError, PermissionError):
    """Also an OSError, for callers that can do without a cache."""


def cache_dir(name: str, *, writable: bool = False) -> Path:
    """Create and return a folder under `$BENCHMAX_CACHE`, which defaults to `~/.cache/benchmax`.

    A folder that exists but is read-only is an error only with `writable`, since what it holds is still of use.
    """
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(os.environ.get("BENCHMAX_CACHE") or Path(base, "benchmax"), name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if writable and not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, "It is read-only")
    except OSError as error:
        raise _NoCache(
            f"Cannot write to the cache, {folder}: {error.strerror}. Set BENCHMAX_CACHE to a writable folder."
        ) from error
    return folder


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
