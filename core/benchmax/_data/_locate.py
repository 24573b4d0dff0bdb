"""Deciding what `--data` names, and how to read it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Self

from .._kernel._errors import DataError, suggest
from .._kernel._records import Row
from ._columnar import read_columnar, read_hub
from ._columns import column_key
from ._json_rows import read_json, read_json_lines
from ._splits import choose_split, choose_splits, meanings, names_a_split
from ._tables import read_table
from ._text import check_encoding, open_text
from ._workbook import read_workbook

_KINDS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "table",
    ".tsv": "table",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".xlsx": "workbook",
    ".xlsm": "workbook",
}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?")
_SIDE_FILES = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


class DataName(str):
    """The `data` that `Env.read` gets. It carries the user's settings to `read_rows`, whoever wrote that `read`."""

    encoding: str | None
    named: Collection[str]

    @classmethod
    def of(cls, name: str, encoding: str | None, named: Collection[str]) -> Self:
        data = cls(name)
        data.encoding, data.named = encoding, named
        return data


def read_rows(
    data: str | os.PathLike[str], split: str | None = None, *, encoding: str | None = None
) -> Iterator[Row]:
    """Stream the rows of a file, a folder of files named after splits, or a Hugging Face data set.

    A single file is read whole, unless a split is asked for and its rows have a `split` column.
    The split `all` is every split in turn. `encoding` is for text that is not UTF-8 or UTF-16.
    Anything unreadable raises DataError with the file, the line and the cause.
    """
    name, named = os.fspath(data), data.named if isinstance(data, DataName) else ()
    encoding = encoding or (data.encoding if isinstance(data, DataName) else None)
    if encoding is not None:
        check_encoding(encoding)
    path = Path(name).expanduser()
    if name.startswith("hf:"):
        return read_hub(name.removeprefix("hf:").removeprefix("//").removeprefix("datasets/"), split)
    if not name:
        raise DataError("The data's name is empty.")
    if path.is_dir():
        return (
            row for file in _files_of_split(path, split) for row in _read_file(file, None, encoding, named)
        )
    if path.exists():
        return _of_split(_read_file(path, split, encoding, named), split, path)
    if _HUB_NAME.fullmatch(name) and not _kind(path) and not path.parent.exists():
        return read_hub(name, split)
    hint = suggest(path.name, os.listdir(path.parent)) if path.parent.is_dir() else ""
    raise DataError(f"There is no file or folder {name}. {hint if hint.startswith('Did') else ''}".strip())


def _kind(path: Path) -> str | None:
    return _KINDS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def _read_file(path: Path, split: str | None, encoding: str | None, named: Collection[str]) -> Iterator[Row]:
    kind = _kind(path)
    if kind in ("parquet", "arrow"):
        yield from read_columnar(path, kind)
        return
    if kind == "workbook":
        yield from read_workbook(path, split, named)
        return
    with open_text(path, encoding) as stream:
        start = stream.buffer.peek(64)[:64].translate(None, b"\0\xef\xbb\xbf\xff\xfe \t\r\n")  # type: ignore[attr-defined]
        if start.startswith(b"```"):
            raise DataError(f"{path} is inside a Markdown code fence. Remove the lines that start with ```.")
        if kind is None and start.startswith(b"PAR1"):
            yield from read_columnar(path, "parquet")
        elif kind == "table" or (kind is None and not start.startswith((b"{", b"["))):
            yield from read_table(stream, path, named)
        elif kind == "jsonl" and not start.startswith((b"[{", b"[]")):
            yield from read_json_lines(stream, path)
        else:
            yield from read_json(stream, path, split, named)


def _of_split(rows: Iterator[Row], split: str | None, path: Path) -> Iterator[Row]:
    if split in (None, "all"):
        yield from rows
        return
    others: set[str] = set()
    found = False
    for row in rows:
        own = next((str(row[key]).strip() for key in row if column_key(key) == "split"), None)
        if own is None or own.lower() in meanings(split):
            found = True
            yield row
        elif len(others) < 50:
            others.add(own)
    if others and not found:
        choose_split(split, others, str(path))


def _files_of_split(folder: Path, split: str | None) -> list[Path]:
    files = [
        path
        for pattern in ("*", "*/*")
        for path in sorted(folder.glob(pattern))
        if _kind(path) and path.is_file() and path.name not in _SIDE_FILES
        if not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
    ]
    # Beside other data, a workbook is a copy of it or a task's attachment.
    files = [path for path in files if _kind(path) != "workbook"] or files
    if not files:
        raise DataError(f"{folder} holds no JSONL, JSON, CSV, TSV, xlsx, Parquet or Arrow file.")
    splits: dict[str, list[Path]] = {}
    for path in files:
        words = [
            word for part in path.relative_to(folder).parts for word in re.split(r"[-_. ]", part.lower())
        ]
        stem = re.sub(r"[-_]\d+(-of-\d+)?$", "", path.name.partition(".")[0])
        own = [name for name in (stem, path.parent.name) if name == split]
        splits.setdefault(next(iter(own), None) or next(filter(names_a_split, words), stem), []).append(path)
    if len(splits) == 1 and not names_a_split(next(iter(splits))):
        return files
    return [path for name in choose_splits(split, splits, str(folder)) for path in splits[name]]
