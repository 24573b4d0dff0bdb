"""Rows from Parquet, Arrow and Hugging Face data sets. Their libraries load on first use."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .._kernel._errors import DataError
from .._kernel._json import dumps, too_deep
from .._kernel._limits import MAX_DEPTH, MAX_ROW_BYTES
from ._splits import choose_splits
from ._text import ROW_TOO_LARGE, LocatedRow, located


def _rows(rows: Iterable[dict[str, Any]], where: object) -> Iterator[LocatedRow]:
    for number, row in enumerate(rows, 1):
        if too_deep(row):
            raise DataError(f"{where}, row {number}: nested deeper than the limit of {MAX_DEPTH} levels.")
        if len(dumps(row)) > MAX_ROW_BYTES:
            raise DataError(f"{where}, row {number}: {ROW_TOO_LARGE}.")
        yield located(row, f"{where}, row {number}")


def _require_small_rows(metadata: Any, path: Path) -> None:
    """Refuse before unpacking anything when even the average row of a group is too large."""
    first = 1
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        columns = map(group.column, range(group.num_columns))
        if sum(column.total_uncompressed_size for column in columns) > max(group.num_rows, 1) * MAX_ROW_BYTES:
            raise DataError(f"{path}, among rows {first} to {first + group.num_rows - 1}: {ROW_TOO_LARGE}.")
        first += group.num_rows


def read_columnar(path: Path, kind: str) -> Iterator[LocatedRow]:
    import pyarrow
    import pyarrow.ipc
    import pyarrow.parquet

    try:
        with path.open("rb") as stream:
            if kind == "parquet":
                file = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20)
                _require_small_rows(file.metadata, path)
                batches = file.iter_batches(64, use_threads=False)
            elif stream.peek(6).startswith(b"ARROW1"):
                table = pyarrow.ipc.open_file(stream)
                batches = map(table.get_batch, range(table.num_record_batches))
            else:
                batches = pyarrow.ipc.open_stream(stream)
            yield from _rows((row for batch in batches for row in batch.to_pylist()), path)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{path}: not readable as {kind}: {error}") from error


def read_hub(name: str, split: str | None) -> Iterator[LocatedRow]:
    """Stream `owner/name` or `owner/name:config`."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets

    repository, _, config = name.partition(":")
    try:
        splits = datasets.load_dataset(repository, config or None, streaming=True)
        for chosen in choose_splits(split, list(splits), name):
            yield from _rows(splits[chosen], name)
    except DataError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        raise DataError(
            f"There is no file {name}, and it failed as a Hugging Face name (NAME:CONFIG): {cause}"
        ) from error
