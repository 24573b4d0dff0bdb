"""A training by step: its curves, and what became of one example."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

from benchmax_view._index import RunIndex
from benchmax_view._messages import Json
from benchmax_view._overview import reward_keys
from benchmax_view._shelf import Shelf
from benchmax_view._statistics import estimate

_MOST_PARTS = 24
_MOST_VISITS = 200


def curves(shelf: Shelf) -> Json:
    run = shelf.main
    # As on the overview, a group has signal or lacks it only if two of its rollouts were scored.
    flat_share = """
        SELECT step, avg(flat) FROM (
            SELECT step, max(flat) AS flat FROM rollouts WHERE step NOTNULL GROUP BY first HAVING count(reward) > 1
        ) GROUP BY step
    """
    return {
        "rewards": [
            {"key": key, "name": key.removeprefix("rewards."), "points": _by_step(run, run.column(key))}
            for key in reward_keys(run)
        ],
        "evals": _evals(shelf, None),
        "parts": [
            {"name": part, "points": _by_step(run, "reward", part), "evals": _evals(shelf, part)}
            for part, _ in run.tallies.parts.most_common(_MOST_PARTS)
        ],
        "length": _by_step(run, "length"),
        "flat": run.sql(flat_share).fetchall(),
        "unscored": _by_step(run, "reward ISNULL"),
    }


def _by_step(run: RunIndex, value: str, part: str | None = None) -> list[tuple[int, float]]:
    rows = "rollouts WHERE step NOTNULL AND (?1 ISNULL OR part = ?1)"
    return run.sql(
        f"SELECT step, avg({value}) AS mean FROM {rows} GROUP BY step HAVING mean NOTNULL", part
    ).fetchall()


def _evals(shelf: Shelf, part: str | None) -> list[Json]:
    query = (
        "SELECT avg(reward) FROM rollouts WHERE reward NOTNULL AND (?1 ISNULL OR part = ?1) GROUP BY example"
    )
    points = []
    for key, run in shelf.evals.items():
        if means := [mean for (mean,) in run.sql(query, part)]:
            estimated = dict(zip(("mean", "low", "high"), estimate(means), strict=True))
            points.append({"run": key, "label": shelf.label(key), "step": shelf.step_of(key), **estimated})
    return points


def visits(shelf: Shelf, example: str) -> list[Json]:
    """Return each time that an example was played, in training or evaluation, with its best rollout's number."""
    found: dict[tuple[int, float, str], list[Any]] = defaultdict(list)
    query = "SELECT first, step, n, reward FROM rollouts WHERE example = ?"
    for key, run in shelf.runs.items():
        for first, step, n, reward in run.sql(query, example):
            # An evaluation comes after the groups of its step.
            when = (shelf.step_of(key), math.inf) if step is None else (step, first)
            found[when[0], when[1], key].append((reward, n))
    listed = []
    for (step, _, key), group in sorted(found.items(), key=lambda item: item[0][:2])[-_MOST_VISITS:]:
        scored = [pair for pair in group if pair[0] is not None]
        mean = sum(reward for reward, _ in scored) / len(scored) if scored else None
        best = max(scored, key=lambda pair: pair[0], default=group[0])[1]
        listed.append({"run": key, "step": step, "mean": mean, "best": best})
    return listed
