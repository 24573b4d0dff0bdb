"""Rows from CSV and TSV, and from any grid of cells under a header. Every cell stays text."""

from __future__ import annotations

import collections
import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from .._kernel._errors import DataError
from ._columns import column_key
from ._layouts import ANSWER_COLUMNS, PROMPT_COLUMNS
from ._quoting import read_records
from ._text import LocatedRow, RowSource, located, numbered_lines

LINES_BEFORE_HEADER = 30
_DELIMITERS = ",\t;|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_PROMPTS = {*PROMPT_COLUMNS, "instruction", "conversations"}


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000].rstrip("\r\n")], delimiter=delimiter), [])


def find_header(table: list[list[str]], named: Collection[str]) -> tuple[tuple[int, int, bool], int]:
    """Return a score for the likeliest header, and its position. Titles, notes and comments may stand above it.

    The score begins with 0 if the header has no column that we know or that the user `named`.
    """
    wanted = {column_key(name) for path in named for name in (path, path.partition(".")[0])}
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in table]
    usual, agreeing = next(iter(collections.Counter(n for n in filled if n).most_common(1)), (0, 0))
    best = ((0, 0, False), 0)
    for position, cells in enumerate(table):
        names = {column_key(cell[:200]) for cell in cells}
        known = 4 * len(names & wanted) + 2 * bool(names & _PROMPTS) + bool(names & set(ANSWER_COLUMNS))
        score = (known, agreeing if filled[position] >= usual > 1 else 0, filled[position] > 0)
        if score > best[0]:
            best = (score, position)
    return best


def read_table(stream: TextIO, path: Path, named: Collection[str]) -> Iterator[LocatedRow]:
    lines = (line for _, line in numbered_lines(stream, path))
    head = list(itertools.islice(lines, LINES_BEFORE_HEADER))
    delimiters = "\t" + _DELIMITERS if ".tsv" in path.name.lower() else _DELIMITERS
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        head[0], delimiters = "", hint[1]
    found = {mark: find_header([_cells(line, mark) for line in head], named) for mark in delimiters}
    delimiter = max(found, key=lambda mark: found[mark][0])
    above = found[delimiter][1]
    records = read_records(itertools.chain(head[above:], lines), delimiter, path, above + 1)
    return rows_under_header(records, RowSource(path, delimiter))


def rows_under_header(records: Iterable[tuple[str, list[str]]], source: RowSource) -> Iterator[LocatedRow]:
    """Name the cells of each record, given with its place, after those of the first."""
    header: list[str] | None = None
    for origin, cells in records:
        if header is None:
            header = _header(cells, origin)
            continue
        text = "".join(cells)
        if not text.strip() or (
            cells[0].strip() in header[:1] and [cell.strip() for cell in cells] == header
        ):
            continue
        if len(cells) != len(header):
            cells = _fitted(cells, header, origin, source)
        if "\r" in text:
            cells = [cell.replace("\r\n", "\n") for cell in cells]
        row = dict(zip(header, cells, strict=True))
        if "" in row:
            pairs = enumerate(zip(header, cells, strict=True), 1)
            row = {name or f"column_{n}": cell for n, (name, cell) in pairs if name or cell}
        yield located(row, origin, source)


def _fitted(cells: list[str], header: list[str], origin: str, source: RowSource) -> list[str]:
    """Drop empty cells past the header, or add those that a short row lacks."""
    if any(cell.strip() for cell in cells[len(header) :]):
        hint = f"Put quotes around cells that hold {source.delimiter!r}"
        raise DataError(f"{origin}: {len(cells)} cells under {len(header)} columns. {hint}.")
    if lacking := [name for name in header[len(cells) :] if column_key(name) in ANSWER_COLUMNS]:
        raise DataError(f"{origin}: the row ends before the column {lacking[0]!r}.")
    return cells[: len(header)] + [""] * (len(header) - len(cells))


def _header(cells: list[str], origin: str) -> list[str]:
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    counts = collections.Counter(column_key(name) for name in names if name)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise DataError(f"{origin}: two columns are named {repeated[0]!r}.")
    return names
