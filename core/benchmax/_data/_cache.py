"""Where downloads and indexes are kept."""

from __future__ import annotations

import errno
import os
from pathlib import Path

from .._kernel._errors import UsageError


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
