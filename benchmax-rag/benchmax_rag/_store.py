"""Folders in the cache that are built once, by whichever process gets there first."""

from __future__ import annotations

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock
from tqdm import tqdm

import benchmax


def cached_path(kind: str, *identity: object) -> Path:
    """Where the thing with this identity lives. Work is renamed to it, so it is whole or absent."""
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
    path = Path(benchmax.cache_dir("rag")) / f"{kind}-{key}"
    benchmax.cache_dir("rag", writable=not path.exists())
    return path


def lock_for(path: Path) -> BaseFileLock:
    """The lock to hold while building ``path``. The system frees it if its holder dies."""
    return FileLock(path.with_suffix(".lock"), thread_local=False)


def progress(label: str, *, total: int | None = None, initial: int = 0, unit: str = "passages") -> tqdm[Any]:
    """A bar on standard error that stays hidden for quick builds and is sparing in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 5.0
    return tqdm(
        miniters=0, desc=label, total=total, initial=initial, unit=f" {unit}", delay=0.5, mininterval=interval
    )
