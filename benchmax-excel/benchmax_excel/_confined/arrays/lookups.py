"""Functions that find a value, or make or measure a reference."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..area import MAX_COLUMN, MAX_ROW, Area
from ..book import Stored
from .evaluator import Evaluator
from .values import (
    NA,
    OMITTED,
    REF,
    VALUE,
    Failed,
    Grid,
    Unsupported,
    checked,
    function,
    rank,
    transposed,
    truth,
    wildcards,
)

_R1C1 = re.compile(r"(?i)(.*!)?R(\d+)C(\d+)")


def _shape(e: Evaluator, value: Any) -> tuple[int, int]:
    if isinstance(value, Area):
        return value.bottom - value.top + 1, value.right - value.left + 1
    grid = e.grid(checked(value))
    return len(grid), len(grid[0])


@function("INDEX", "riii")
def _index(e: Evaluator, source: Any, row: int, *rest: int) -> Any:
    height, width = _shape(e, source)
    row, column = (row, rest[0]) if rest else (0, row) if height == 1 else (row, 0)
    if min(row, column) < 0:
        raise Failed(VALUE)
    if row > height or column > width or rest[1:] not in ((), (1,)):
        raise Failed(REF)
    if isinstance(source, Area):
        top, bottom = (source.top + row - 1,) * 2 if row else (source.top, source.bottom)
        left, right = (source.left + column - 1,) * 2 if column else (source.left, source.right)
        return Area(source.sheet, top, left, bottom, right)
    rows = e.grid(source)[row - 1 : row] if row else e.grid(source)
    return [[cells[column - 1]] for cells in rows] if column else rows


@function("OFFSET", "xiiii")
def _offset(
    e: Evaluator, start: Area, down: int, across: int, height: int | None = None, width: int | None = None
) -> Area:
    own = _shape(e, start)
    edges = []
    for first, size, limit in (
        (start.top + down, own[0] if height is None else height, MAX_ROW),
        (start.left + across, own[1] if width is None else width, MAX_COLUMN),
    ):
        low, high = sorted((first, first + size - (1 if size > 0 else -1)))
        if not size or low < 1 or high > limit:
            raise Failed(REF)
        edges.append((low, high))
    (top, bottom), (left, right) = edges
    return Area(start.sheet, top, left, bottom, right)


@function("INDIRECT", "tv")
def _indirect(e: Evaluator, reference: str, is_a1: Stored = True) -> Area:
    if not truth(is_a1):
        if not (match := _R1C1.fullmatch(reference)):
            raise Unsupported
        return _offset(e, _indirect(e, f"{match[1] or ''}A1"), int(match[2]) - 1, int(match[3]) - 1)
    if not isinstance(area := e.refer(reference.strip()), Area):
        raise Failed(REF)
    return area


def _numbers(first: int, last: int) -> Grid:
    return [[float(number)] for number in range(first, last + 1)]


@function("ROW", "x")
def _row(e: Evaluator, area: Area | None = None) -> Any:
    area = e.trimmed(area or e.here)
    e.spend(area.bottom - area.top)
    return e.values(_numbers(area.top, area.bottom))


@function("COLUMN", "x")
def _column(e: Evaluator, area: Area | None = None) -> Any:
    area = e.trimmed(area or e.here)
    return e.values(transposed(_numbers(area.left, area.right)))


function("ROWS", "r")(lambda e, value: float(_shape(e, value)[0]))
function("COLUMNS", "r")(lambda e, value: float(_shape(e, value)[1]))


def _line(e: Evaluator, source: Any) -> list[tuple[int, Any]]:
    """The ranks of a row or column to search."""
    if isinstance(source, Area) and ("ranks", source) in e.memo:
        line: list[tuple[int, Any]] = e.memo["ranks", source]
        return line
    grid = e.grid(checked(source))
    if len(grid) > 1 and len(grid[0]) > 1:
        raise Failed(NA)
    line = [rank(value) for row in grid for value in row]
    e.spend(len(line))
    if isinstance(source, Area):
        e.memo["ranks", source] = line
    return line


def _exact(e: Evaluator, key: Stored, line: Sequence[tuple[int, Any]], *, patterns: bool = True) -> int:
    if patterns and isinstance(key, str) and re.search(r"[*?~]", key):
        e.spend(len(line))
        matches = (i for i, (kind, value) in enumerate(line) if kind == 1 and wildcards(key).fullmatch(value))
        found = next(matches, None)
    else:
        e.spend(len(line) // 20)
        found = line.index(rank(key)) if rank(key) in line else None
    if found is None:
        raise Failed(NA)
    return found


def _bisect(e: Evaluator, key: Stored, line: Sequence[tuple[int, Any]], *, descending: bool = False) -> int:
    """Excel's binary search, which steps over other types. Formulas rely on what it does with unsorted values."""
    wanted = rank(0.0 if key is None else key)
    low, high, found = 0, len(line) - 1, None
    e.spend(len(line) // 20)
    while low <= high:
        middle = (low + high) // 2
        at = next((i for i in range(middle, high + 1) if line[i][0] == wanted[0]), None)
        if at is not None and line[at] == wanted:
            while not descending and at < high and line[at + 1] == wanted:
                at += 1
            return at
        if at is not None and (line[at] < wanted) != descending:
            found, low = at, at + 1
        else:
            high = middle - 1
    if found is None:
        raise Failed(NA)
    return found


@function("MATCH", "vrn")
def _match(e: Evaluator, key: Stored, source: Any, *order: float) -> float:
    """With no third argument the values are sorted, but an empty one is 0."""
    sign, line = order[0] if order else 1, _line(e, source)
    if key is None and not sign:
        raise Failed(NA)
    return 1.0 + (_bisect(e, key, line, descending=sign < 0) if sign else _exact(e, key, line))


def _table_lookup(e: Evaluator, key: Stored, table: Any, index: int, *rest: Stored, across: bool) -> Any:
    if index < 1:
        raise Failed(VALUE)
    keys, results = (_index(e, table, *((n, 0) if across else (0, n))) for n in (1, index))
    place = int(_match(e, key, keys, float(truth(rest[0])) if rest else 1.0))
    return e.values(_index(e, results, place))


function("VLOOKUP", "vri|v")(lambda e, *arguments: _table_lookup(e, *arguments, across=False))
function("HLOOKUP", "vri|v")(lambda e, *arguments: _table_lookup(e, *arguments, across=True))


@function("LOOKUP", "vrr")
def _lookup(e: Evaluator, key: Stored, keys: Any, results: Any = OMITTED) -> Any:
    height, width = _shape(e, keys)
    first, last = ((1, 0), (height, 0)) if width > height else ((0, 1), (0, width))
    results = _index(e, keys, *last) if results is OMITTED else results
    place = _bisect(e, key, _line(e, _index(e, keys, *first)))
    if isinstance(results, Area):  # A range that is too short runs on.
        is_row = results.top == results.bottom and results.left < results.right
        return e.values(_offset(e, results, *((0, place) if is_row else (place, 0)), 1, 1))
    return e.values(_index(e, results, place + 1)) if place < max(_shape(e, results)) else NA


@function("XMATCH", "vrii")
def _xmatch(e: Evaluator, key: Stored, source: Any, mode: int = 0, direction: int = 1) -> float:
    line = _line(e, source)
    if direction == -1:
        line = line[::-1]
    wanted = rank(key)
    if mode in (1, -1) and wanted not in line:
        e.spend(len(line))
        beyond = [other for other in line if other[0] == wanted[0] and (other > wanted) == (mode == 1)]
        if not beyond:
            raise Failed(NA)
        place = line.index(min(beyond) if mode == 1 else max(beyond))
    else:
        place = _exact(e, key, line, patterns=mode == 2)
    return float(len(line) - place if direction == -1 else place + 1)


@function("XLOOKUP", "vrrrii")
def _xlookup(
    e: Evaluator,
    key: Stored,
    keys: Any,
    results: Any,
    missing: Any = OMITTED,
    mode: int = 0,
    direction: int = 1,
) -> Any:
    (height, width), size = _shape(e, keys), _shape(e, results)
    is_column = width == 1 and size[0] == height
    if not is_column and (height, size[1]) != (1, width):
        raise Failed(VALUE)
    try:
        place = int(_xmatch(e, key, keys, mode, direction))
    except Failed:
        return NA if missing is OMITTED else missing
    return _index(e, results, *((place, 0) if is_column else (0, place)))
