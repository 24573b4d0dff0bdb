"""Compares the graded cells of two workbooks. The workers have already applied the rules for types."""

from __future__ import annotations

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
