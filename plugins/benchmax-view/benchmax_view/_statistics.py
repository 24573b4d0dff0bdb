"""Means with intervals, and distributions."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import benchmax
from benchmax_view._index import RunIndex

Estimate = tuple[float, float | None, float | None]

# SQL for a fraction below 1 that orders whole numbers as a shuffle would, the same way each time.
SHUFFLED = "({} * 2654435761 % 4294967296 / 4294967296.0)"
_BINS = 20


def mean(values: Collection[float]) -> float:
    return math.fsum(values) / len(values)


def estimate(values: Iterable[float]) -> Estimate:
    """Return a mean and its 95% interval, as a run's summary gives them. One value has no interval."""
    running = benchmax.Mean()
    for value in values:
        running.add(value)
    low, high = running.interval or (None, None)
    return running.value, low, high


def estimate_difference(differences: Collection[float]) -> Estimate:
    """Return Student's interval, even for differences that are all 0 or 1: they are not proportions."""
    centre = mean(differences)
    _, low, high = estimate(difference - centre for difference in differences)
    if low is None or high is None:
        return centre, None, None
    if min(differences) == max(differences):
        return centre, centre, centre
    return centre, centre + low, centre + high


def histogram(run: RunIndex, key: str) -> list[dict[str, Any]]:
    """Return equal bins. A bin's `low` and `high` are the extremes really in it, so that they select it."""
    values = f"(SELECT {run.column(key)} AS value FROM rollouts) WHERE value NOTNULL"
    least, most = run.sql(f"SELECT min(value), max(value) FROM {values}").fetchone()
    size, span = (_BINS, most - least) if 0 < most - least < math.inf else (1, 1.0)
    place = f"min(CAST((value - ?) / ? * {size} AS INTEGER), {size - 1})"
    query = f"SELECT {place} AS place, min(value), max(value), count(*) FROM {values} GROUP BY place"
    held = {place: rest for place, *rest in run.sql(query, least, span)}
    return [
        dict(zip(("low", "high", "count"), held.get(n, (None, None, 0)), strict=True)) for n in range(size)
    ]


def correlation(points: Sequence[tuple[float, float]]) -> float | None:
    """Return Pearson's r, or None when either side never varies."""
    xs, ys = [x for x, _ in points], [y for _, y in points]
    if len(set(xs)) < 2 or len(set(ys)) < 2:
        return None
    x_mean, y_mean = mean(xs), mean(ys)
    xs, ys = [x - x_mean for x in xs], [y - y_mean for y in ys]
    scale = math.sqrt(sum(x * x for x in xs) * sum(y * y for y in ys))
    return sum(x * y for x, y in zip(xs, ys, strict=True)) / scale if 0 < scale < math.inf else None


def sign_test(better: int, worse: int) -> float:
    """Return the two-sided chance of a split at least this uneven if neither run were better."""
    size = better + worse
    whole = math.lgamma(size + 1) - size * math.log(2)
    tail = (whole - math.lgamma(k + 1) - math.lgamma(size - k + 1) for k in range(min(better, worse) + 1))
    return min(1.0, 2 * sum(map(math.exp, tail)))
