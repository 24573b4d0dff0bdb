"""Comparing the results of two queries."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

Rows = Sequence[Sequence[Any]]


def same_rows(actual: Rows, expected: Rows, *, ordered: bool = False) -> bool:
    """Compare two results as bags of rows, or as lists if `ordered`, in any order of columns.

    Two numbers that are not both whole may differ by a millionth of their size, up to 0.001.
    """
    return same_groups(actual, expected, range(len(expected)) if ordered else [0] * len(expected))


def same_groups(actual: Rows, expected: Rows, groups: Sequence[int]) -> bool:
    """`same_rows`, where rows may change places only with those that have the same number in `groups`."""
    if actual == expected or not (actual or expected):
        return True
    if len(actual) != len(expected) or len(actual[0]) != len(expected[0]):
        return False
    ours, theirs = list(zip(*actual, strict=True)), list(zip(*expected, strict=True))
    if alike := _alike_numbers(set(itertools.chain(*ours, *theirs))):
        ours, theirs = ([tuple(map(alike.get, c, c)) for c in columns] for columns in (ours, theirs))
    return _match(Counter(ours), theirs, list(groups), list(groups))


def _match(ours: Counter[Any], theirs: list[Any], our_rows: list[Any], their_rows: list[Any]) -> bool:
    """Pair each of their columns with one of ours, such that the rows built so far stay equal as bags."""
    if not theirs:
        return True
    their_rows = list(zip(their_rows, theirs[0], strict=True))
    wanted = Counter(their_rows).items()
    for column in ours:
        rows = list(zip(our_rows, column, strict=True))
        if Counter(rows).items() == wanted and _match(ours - Counter([column]), theirs[1:], rows, their_rows):
            return True
    return False


def _alike_numbers(values: set[Any]) -> dict[Any, Any]:
    """Map each number that is close to a smaller one to that one, so that rows can be counted exactly."""
    alike: dict[Any, Any] = {}
    if any(isinstance(value, float) for value in values):
        numbers = sorted(value for value in values if isinstance(value, int | float) and math.isfinite(value))
        for low, high in itertools.pairwise(numbers):
            if _close(first := alike.get(low, low), high):
                alike[high] = first
    return alike


def _close(a: float, b: float) -> bool:
    near = math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-9) and math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-3)
    return near and bool(a % 1 or b % 1)
