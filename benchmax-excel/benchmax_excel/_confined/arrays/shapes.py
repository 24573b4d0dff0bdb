"""Functions that pick from arrays, rearrange them or join them."""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..book import Error, Stored
from .evaluator import Evaluator
from .values import CALC, NA, OMITTED, VALUE, Failed, Grid, checked, flat, function, rank, transposed, truth


def _some(rows: Grid) -> Grid:
    if not rows or not rows[0]:
        raise Failed(CALC)
    return rows


def _turned(grid: Grid, turn: Stored) -> Grid:
    return transposed(grid) if truth(turn) else grid


def _along(grid: Grid, keys: Grid) -> tuple[bool, list[Any]]:
    """Whether a row or column of keys runs across the array, and its values."""
    across = (len(keys), len(keys[0])) != (len(grid), 1)
    if across and (len(keys), len(keys[0])) != (1, len(grid[0])):
        checked(keys[0][0])
        raise Failed(VALUE)
    return across, list(flat(keys))


@function("FILTER", "aar")
def _filter(e: Evaluator, grid: Grid, include: Grid, empty: Any = OMITTED) -> Any:
    across, keep = _along(grid, include)
    rows = [row for row, wanted in zip(_turned(grid, across), keep, strict=True) if truth(wanted)]
    return _turned(_some(rows), across) if rows or empty is OMITTED else empty


@function("UNIQUE", "avv")
def _unique(e: Evaluator, grid: Grid, across: Stored = False, once: Stored = False) -> Grid:
    first: dict[Any, list[Any]] = {}
    counts: Counter[Any] = Counter()
    for row in _turned(grid, across):
        first.setdefault(key := tuple(map(rank, row)), row)
        counts[key] += 1
    return _turned(_some([row for key, row in first.items() if counts[key] == 1 or not truth(once)]), across)


def _sorted(rows: Grid, keys: Sequence[tuple[list[Any], Any]]) -> Grid:
    """By each list of keys in turn, with its direction. Blanks come last either way."""
    order = list(range(len(rows)))
    for values, direction in reversed(keys):
        if direction not in (1, -1):
            raise Failed(VALUE)
        order.sort(key=[rank(value) for value in values].__getitem__, reverse=direction == -1)
        order.sort(key=[value is None for value in values].__getitem__)
    return [rows[index] for index in order]


@function("SORT", "aaav")
def _sort(e: Evaluator, grid: Grid, by: Any = OMITTED, order: Any = OMITTED, across: Stored = False) -> Grid:
    rows = _turned(grid, across)
    columns = [transposed(rows)[0]] if by is OMITTED else _picked(e, transposed(rows), by)
    directions = [1] if order is OMITTED else list(flat(order))
    keys = [(column, directions[min(index, len(directions) - 1)]) for index, column in enumerate(columns)]
    return _turned(_sorted(rows, keys), across)


@function("SORTBY", "a|av")
def _sort_by(e: Evaluator, grid: Grid, *pairs: Any) -> Grid:
    directions = [*pairs[1::2], None]
    keys = [
        (_along(grid, by)[1], direction or 1) for by, direction in zip(pairs[::2], directions, strict=False)
    ]
    across = _along(grid, pairs[0])[0]
    return _turned(_sorted(_turned(grid, across), keys), across)


def _picked(e: Evaluator, rows: Grid, *choices: Grid) -> Grid:
    numbers = [int(e.library.number(value)) for choice in choices for value in flat(choice)]
    if not all(0 < abs(number) <= len(rows) for number in numbers):
        raise Failed(VALUE)
    return [rows[number - (number > 0)] for number in numbers]


function("CHOOSEROWS", "|a")(_picked)
function("CHOOSECOLS", "|a")(lambda e, grid, *choices: transposed(_picked(e, transposed(grid), *choices)))
function("TRANSPOSE", "a")(lambda e, grid: transposed(grid))


@function("TAKE", "aii")
def _take(e: Evaluator, grid: Grid, height: int | None = None, width: int | None = None) -> Grid:
    rows, columns = (slice(n, None) if n and n < 0 else slice(n) for n in (height, width))
    return _some([row[columns] for row in grid[rows]])


@function("DROP", "aii")
def _drop(e: Evaluator, grid: Grid, height: int = 0, width: int = 0) -> Grid:
    rows, columns = (slice(n) if n < 0 else slice(n, None) for n in (height, width))
    return _some([row[columns] for row in grid[rows]])


def _padded(e: Evaluator, rows: Grid, width: int, filler: Stored = NA) -> Grid:
    e.spend(len(rows) * width)
    return [row + [filler] * (width - len(row)) for row in rows]


@function("VSTACK", "|a")
def _stack(e: Evaluator, *grids: Grid) -> Grid:
    return _padded(e, [row for grid in grids for row in grid], max(len(grid[0]) for grid in grids))


function("HSTACK", "|a")(lambda e, *grids: transposed(_stack(e, *map(transposed, grids))))


@function("EXPAND", "aiie")
def _expand(e: Evaluator, grid: Grid, height: int = 0, width: int = 0, filler: Stored = NA) -> Grid:
    height, width = height or len(grid), width or len(grid[0])
    if height < len(grid) or width < len(grid[0]):
        raise Failed(VALUE)
    e.spend(height)
    return _padded(e, grid + [[]] * (height - len(grid)), width, filler)


@function("TOCOL", "aiv")
def _to_column(e: Evaluator, grid: Grid, skip: int = 0, by_column: Stored = False) -> Grid:
    skipped = [type(None)] * (skip & 1) + [Error] * (skip & 2)
    return _some([[value] for value in flat(_turned(grid, by_column)) if type(value) not in skipped])


function("TOROW", "aiv")(lambda e, *arguments: transposed(_to_column(e, *arguments)))


@function("WRAPROWS", "aie")
def _wrap(e: Evaluator, line: Grid, width: int, filler: Stored = NA) -> Grid:
    if width < 1 or min(len(line), len(line[0])) > 1:
        raise Failed(VALUE)
    values = list(flat(line))
    return _padded(
        e, [values[start : start + width] for start in range(0, len(values), width)], width, filler
    )


function("WRAPCOLS", "aie")(lambda e, *arguments: transposed(_wrap(e, *arguments)))


@function("MMULT", "aa")
def _matrix_product(e: Evaluator, left: Grid, right: Grid) -> Grid:
    if any(type(checked(value)) is not float for value in (*flat(left), *flat(right))) or len(left[0]) != len(
        right
    ):
        raise Failed(VALUE)
    e.spend(len(left) * len(right) * len(right[0]) // 4)
    columns = transposed(right)
    return [[math.fsum(map(float.__mul__, row, column)) for column in columns] for row in left]


@function("FREQUENCY", "aa")
def _frequency(e: Evaluator, data: Grid, bins: Grid) -> Grid:
    values, edges = ([v for v in flat(grid) if type(checked(v)) is float] for grid in (data, bins))
    edges = edges or [0.0]
    ordered = sorted(edges)
    counts = Counter(bisect.bisect_left(ordered, value) for value in values)
    # Of equal bins, the first takes all.
    return [[float(counts.pop(bisect.bisect_left(ordered, edge), 0))] for edge in edges] + [
        [float(counts[len(edges)])]
    ]
