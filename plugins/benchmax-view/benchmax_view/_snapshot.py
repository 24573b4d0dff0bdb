"""What a shared file holds: each run's figures, and a sample of its transcripts."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from itertools import chain, zip_longest

import msgspec

from benchmax_view._detail import details, without_addresses
from benchmax_view._index import RunIndex
from benchmax_view._messages import Json
from benchmax_view._site import Site
from benchmax_view._statistics import SHUFFLED

_MOST_BYTES = 100_000_000  # Of each run, or of a training's rollouts and of all its evaluations.


def snapshot(site: Site, limit: int) -> Json:
    status, shelf = site.answer("status", {}), site.shelf
    comparison = site.answer("comparison", {}) if shelf.compared else None
    flips = (
        [*filter(None, chain(*zip_longest(comparison["lost"], comparison["gained"])))] if comparison else []
    )
    runs = {}
    for state, (key, run) in zip(status["runs"], list(shelf.runs.items()), strict=False):
        signs = site.answer("signs", {"run": key})
        letter = "b" if shelf.compared and key == shelf.compared[1] else "a"
        named = [flip[f"example_id_{letter}"] for flip in flips]
        evidence = [name for sign in signs["signs"] for name in sign["rollout_ids"]]
        room = _MOST_BYTES // (1 if run is shelf.main else len(shelf.runs) - 1)
        rollouts = _sample(run, limit, room, named, evidence)
        state.update(live=False, shown=len(rollouts))
        figures = site.answer("overview", {"run": key})
        causes = [
            (cause, count, without_addresses(run, message)) for cause, count, message in figures["causes"]
        ]
        runs[key] = {"overview": figures | {"causes": causes}, "signs": signs, "rollouts": rollouts}
    curves = site.answer("curves", {}) if status["steps"] else None
    return {"status": status, "comparison": comparison, "curves": curves, "runs": runs}


def _sample(
    run: RunIndex, limit: int, room: int, examples: Sequence[str], evidence: Sequence[str]
) -> list[Json]:
    """Take whole groups: those of the examples named, of each cause of failure and of warnings, then at random."""
    ranks = {example: rank for rank, example in enumerate(examples)}
    telling = {n for n, _ in run.tallies.latest_failures.values()}
    telling |= {
        n
        for (n,) in run.sql(
            f"SELECT n FROM rollouts WHERE id IN ({', '.join('?' * len(evidence))})", *evidence
        )
    }
    groups = run.sql(
        f"SELECT first, max(n), example FROM rollouts GROUP BY first ORDER BY {SHUFFLED.format('first')}"
    )
    chosen = heapq.nsmallest(
        limit, groups, key=lambda g: (ranks.get(g[2], len(ranks)), telling.isdisjoint(range(g[0], g[1] + 1)))
    )
    taken: list[list[Json]] = []
    count = size = 0
    for first, last, _ in chosen:
        if count >= limit or size >= room:
            break
        taken.append(details(run, range(first, last + 1), shared=True))
        count, size = count + len(taken[-1]), size + len(msgspec.json.encode(taken[-1]))
    taken.sort(key=lambda rollouts: rollouts[0]["row"]["n"])
    ids = [None, *(rollouts[0]["row"]["group"] for rollouts in taken), None]
    return [
        {**r, "before": ids[n], "after": ids[n + 2]} for n, rollouts in enumerate(taken) for r in rollouts
    ]
