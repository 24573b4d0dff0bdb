"""Rows from Parquet, Arrow and Hugging Face data sets. Their libraries load on first use."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from .._kernel._errors import DataError
from .._plumbing._json import dumps, too_deep
from .._plumbing._limits import MAX_DEPTH, MAX_ROW_BYTES
from ._splits import choose_splits
from ._text import ROW_TOO_LARGE, LocatedRow, RowSource, located

_MAX_GOLD_ITEMS = 64  # A longer list of numbers is an embedding or the like, and is left as it is.


def _float32_restorer(kind: Any) -> Callable[[Any], Any] | None:
    """Return a function that gives a value of this Arrow type with 0.1 for 0.10000000149, if it has any float32."""
    import numpy
    import pyarrow

    if kind in (pyarrow.float16(), pyarrow.float32()):
        narrow = numpy.float16 if kind == pyarrow.float16() else numpy.float32
        return lambda value: value and float(str(narrow(value)))
    if pyarrow.types.is_struct(kind):
        inner = {field.name: restore for field in kind if (restore := _float32_restorer(field.type))}
        if inner:
            return lambda value: value and value | {name: inner[name](value.get(name)) for name in inner}
    elif hasattr(kind, "value_field") and (restore := _float32_restorer(kind.value_type)):
        return lambda items: list(map(restore, items)) if items and len(items) <= _MAX_GOLD_ITEMS else items
    return None


def _rows(rows: Iterable[dict[str, Any]], schema: Any, where: str, path: Path) -> Iterator[LocatedRow]:
    import pyarrow

    restore, source = schema and _float32_restorer(pyarrow.struct(list(schema))), RowSource(path)
    for number, row in enumerate(map(restore, rows) if restore else rows, 1):
        if too_deep(row):
            raise DataError(f"{where}, row {number}: nested deeper than the limit of {MAX_DEPTH} levels.")
        if len(dumps(row)) > MAX_ROW_BYTES:
            raise DataError(f"{where}, row {number}: {ROW_TOO_LARGE}.")
        yield located(row, f"{where}, row {number}", source)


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
                schema, batches = file.schema_arrow, file.iter_batches(64, use_threads=False)
            elif stream.peek(6).startswith(b"ARROW1"):
                table = pyarrow.ipc.open_file(stream)
                schema, batches = table.schema, map(table.get_batch, range(table.num_record_batches))
            else:
                batches = pyarrow.ipc.open_stream(stream)
                schema = batches.schema
            yield from _rows((row for batch in batches for row in batch.to_pylist()), schema, str(path), path)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{path}: not readable as {kind}: {error}") from error


def import_datasets() -> Any:
    """Return Hugging Face's `datasets`, with its telemetry off."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets

    return datasets


def read_hub(name: str, split: str | None) -> Iterator[LocatedRow]:
    """Stream `owner/name` or `owner/name:config`."""
    datasets = import_datasets()
    repository, _, config = name.partition(":")
    found = False
    try:
        splits = datasets.load_dataset(repository, config or None, streaming=True)
        for chosen in choose_splits(split, list(splits), name):
            found, features = True, splits[chosen].features
            yield from _rows(splits[chosen], features and features.arrow_schema, name, Path("hub"))
    except DataError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        if isinstance(error, ImportError) and "pillow" in cause.lower():
            raise DataError(
                f"{name} holds images, and reading them needs Pillow: pip install pillow"
            ) from error
        if found or isinstance(error, ImportError):
            raise DataError(f"The Hugging Face data set {name} cannot be read: {cause}") from error
        raise DataError(
            f"There is no file {name}, and it failed as a Hugging Face name (NAME:CONFIG): {cause}"
        ) from error
