"""Rows from CSV and TSV. Every cell stays text."""

from __future__ import annotations

import collections
import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from .._kernel._errors import DataError
from .._kernel._limits import MAX_ROW_BYTES
from ._examples import ANSWER_COLUMNS, PROMPT_COLUMNS, column_key
from ._text import ROW_TOO_LARGE, LocatedRow, located, numbered_lines

_DELIMITERS = ",\t;|"
_LINES_BEFORE_HEADER = 30
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000].rstrip("\r\n")], delimiter=delimiter), [])


def _find_header(lines: list[str], delimiters: str) -> tuple[int, str]:
    """Return the header's position and the delimiter. Titles, notes and comments may stand above it."""
    best, best_score = (0, delimiters[0]), (0, 0, 0)
    for delimiter in delimiters:
        table = [_cells(line, delimiter) for line in lines]
        filled = [sum(bool(cell.strip()) for cell in cells) for cells in table]
        usual, agreeing = next(iter(collections.Counter(n for n in filled if n).most_common(1)), (0, 0))
        for position, cells in enumerate(table):
            names = set(map(column_key, cells))
            known = 2 * bool(names & set(PROMPT_COLUMNS)) + bool(names & set(ANSWER_COLUMNS))
            score = (known, agreeing if filled[position] >= usual > 1 else 0, filled[position] > 0)
            if score > best_score:
                best, best_score = (position, delimiter), score
    return best


def read_table(stream: TextIO, path: Path, split: str | None) -> Iterator[LocatedRow]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    lines = (line for _, line in numbered_lines(stream, path))
    head = list(itertools.islice(lines, _LINES_BEFORE_HEADER))
    delimiters = "\t" + _DELIMITERS if ".tsv" in path.name.lower() else _DELIMITERS
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        head[0], delimiters = "", hint[1]
    above, delimiter = _find_header(head, delimiters)
    size = 0

    def measured() -> Iterator[str]:
        nonlocal size
        for line in itertools.chain(head[above:], lines):
            if (size := size + len(line)) > MAX_ROW_BYTES:
                raise csv.Error(f"{ROW_TOO_LARGE}, or a quote is never closed")
            yield line

    reader = csv.reader(measured(), delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    header: list[str] | None = None
    while True:
        origin, size = f"{path}, line {above + reader.line_num + 1}", 0
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cause = "a quote is never closed" if "end of data" in str(error) else error
            raise DataError(f"{origin}: {cause}.") from None
        if header is None:
            header = _header(cells, origin)
        elif any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != header:
            if any(cell.strip() for cell in cells[len(header) :]):
                hint_text = f"Put quotes around cells that hold {delimiter!r}"
                raise DataError(f"{origin}: {len(cells)} cells under {len(header)} columns. {hint_text}.")
            if lacking := [name for name in header[len(cells) :] if column_key(name) in ANSWER_COLUMNS]:
                raise DataError(f"{origin}: the row ends before the column {lacking[0]!r}.")
            cells += [""] * (len(header) - len(cells))
            pairs = enumerate(zip(header, cells, strict=False), 1)
            row = {
                name or f"column_{n}": cell.replace("\r\n", "\n") for n, (name, cell) in pairs if name or cell
            }
            yield located(row, origin)


def _header(cells: list[str], origin: str) -> list[str]:
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    counts = collections.Counter(column_key(name) for name in names if name)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise DataError(f"{origin}: two columns are named {repeated[0]!r}.")
    return names
