"""Compares the graded cells of two workbooks. The workers have already applied the rules for types."""

from __future__ import annotations

import datetime
import math
from collections.abc import Mapping

Comparable = float | str | list[float] | dict[str, float]
Cells = Mapping[str, Comparable]


def _same(expected: Comparable, actual: Comparable) -> bool:
    if isinstance(expected, dict) or isinstance(actual, dict):
        # Against a date, a number is the day that it stands for in its own workbook's calendar.
        has_date = any(isinstance(side, dict) and "number" not in side for side in (expected, actual))
        key = "day" if has_date else "number"
        expected, actual = (side[key] if isinstance(side, dict) else side for side in (expected, actual))
    if isinstance(expected, float) and isinstance(actual, float):
        # Engines differ in the 15th digit, which must not decide how 2.675 rounds.
        return round(expected, 2) == round(actual, 2) or math.isclose(expected, actual, rel_tol=1e-13)
    return expected == actual


def first_difference(expected: Cells, actual: Cells) -> str | None:
    """The address of a cell that differs, or None. An absent cell equals an empty text."""
    if expected == actual:
        return None
    for address, value in expected.items():
        if not _same(value, actual.get(address, "")):
            return address
    return next((address for address in actual if address not in expected and actual[address] != ""), None)


def in_words(value: Comparable) -> str:
    """A cell's value, for a person to read."""
    if isinstance(value, dict) and "number" not in value:
        return str(datetime.date(1899, 12, 30) + datetime.timedelta(min(value["day"], 2_958_465)))
    if isinstance(value, list):
        return f"{value[0]:.15g} seconds"
    if isinstance(value, str):
        return "a long text" if value.startswith("\0") else f'"{value}"' if value else "nothing"
    return f"{value['number'] if isinstance(value, dict) else value:.15g}"
