"""How Excel fits an array to a shape."""

from __future__ import annotations

from typing import Any

from .values import NA, Grid


def first_of(value: Any) -> Any:
    return value[0][0] if isinstance(value, list) else value


def item_at(grid: Grid, row: int, column: int) -> Any:
    """A single row or column repeats. Any other array ends in `#N/A`."""
    row, column = (row if len(grid) > 1 else 0), (column if len(grid[0]) > 1 else 0)
    return grid[row][column] if row < len(grid) and column < len(grid[0]) else NA


def stretch(value: Any, height: int, width: int) -> Grid:
    if not isinstance(value, list):
        return [[value] * width] * height
    if (len(value), len(value[0])) == (height, width):
        return value
    return [[item_at(value, row, column) for column in range(width)] for row in range(height)]
