"""Users' documents and judgements, gzipped or not. Rows are read by the core."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import benchmax
from benchmax import utils

MAX_TEXT_BYTES = 64 * 2**20


def read_text(path: Path) -> str:
    return utils.read_text(path, MAX_TEXT_BYTES)


def located_rows(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each row of a file, with where it stands for use in an error."""
    return ((getattr(row, "origin", str(path)), row) for row in benchmax.read_rows(path))


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise benchmax.DataError(f"Cannot read {path}: {error}") from error


def existing(folder: Path, name: str) -> Path | None:
    """``name`` or ``name.gz`` in ``folder``."""
    return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)
