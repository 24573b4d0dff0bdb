"""Users' documents and judgements, gzipped or not. Rows are read by the core."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import benchmax
from benchmax import utils
from benchmax.cli import printable

MAX_TEXT_BYTES = 64 * 2**20

logger = logging.getLogger(__name__)


def read_text(path: Path) -> str:
    return utils.read_text(path, MAX_TEXT_BYTES)


def read_html(path: Path) -> bytes:
    """A page's bytes, so that its parser can go by the charset that it declares."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise benchmax.DataError(f"Cannot read {path}: {error}") from error
    if len(content) > MAX_TEXT_BYTES:
        raise benchmax.DataError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB.")
    return content


def walk(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder that is not hidden, with its files. A link is followed unless it leads to what is read anyway."""
    trees = [root.resolve()]
    for folder, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for link in [path for name in folders if (path := Path(folder, name)).is_symlink()]:
            target = link.resolve()
            if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in trees):
                logger.warning(
                    "The link %s is not followed: %s overlaps the rest of the corpus.",
                    printable(link),
                    printable(target),
                )
                folders.remove(link.name)
            else:
                trees.append(target)
        yield folder, names


def located_rows(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each row of a file, with where it stands for use in an error."""
    return ((getattr(row, "origin", str(path)), row) for row in benchmax.read_rows(path))


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise benchmax.DataError(f"Cannot read {path}: {error}") from error


def digest_of(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(json.dumps(part, default=str).encode())
    return digest.hexdigest()


def existing(folder: Path, name: str) -> Path | None:
    """``name`` or ``name.gz`` in ``folder``."""
    return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)
