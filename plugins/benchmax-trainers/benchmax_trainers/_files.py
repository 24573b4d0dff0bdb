"""Writing an export: streamed, and put in place only when whole."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmax import UsageError
from benchmax.utils import replacing

_ROWS_AT_ONCE = 256


@contextlib.contextmanager
def export_draft(out: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `out` if the block ends well. An earlier file is kept otherwise."""
    if out.exists() and not out.is_file():
        raise UsageError(f"{out} is not a file. Name the file to write.")
    try:
        with replacing(out) as draft:
            yield draft
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror or error}.") from error


def write_jsonl(path: Path, records: Iterable[Any]) -> int:
    count = 0
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        for record in records:
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
            count += 1
    return count


def write_parquet(path: Path, rows: Iterable[dict[str, Any]], schema: Any = None) -> int:
    """Write rows in batches. With no schema, the first batch's types must fit them all."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    count, rows = 0, iter(rows)
    with contextlib.ExitStack() as stack:
        writer = None
        while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            try:
                table = pa.Table.from_pylist(batch, schema=schema)
            except UnicodeEncodeError:  # A lone surrogate, which UTF-8 cannot hold.
                batch = json.loads(json.dumps(batch, ensure_ascii=False).encode(errors="replace"))
                table = pa.Table.from_pylist(batch, schema=schema)
            schema = table.schema
            writer = writer or stack.enter_context(pq.ParquetWriter(path, schema))
            writer.write_table(table)
            count += len(batch)
    return count
