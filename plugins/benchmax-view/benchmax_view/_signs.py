"""The warnings of `benchmax check --run`."""

from __future__ import annotations

import attrs

from benchmax.testing import RunWatch
from benchmax_view._index import RunIndex
from benchmax_view._messages import Json

MOST_ROLLOUTS = 50_000
_ASK_CHECK = (
    "Some rollouts earned a reward with no tool call. If the environment has a reference player, "
    "`benchmax check --run` on this run's folder learns whether the task needs its tools."
)


def signs_of(run: RunIndex) -> Json:
    """No environment is loaded, so its reference's tools are known only if `train` or `check --run` stored them."""
    if run.tallies.rollouts > MOST_ROLLOUTS:
        return {
            "signs": [],
            "note": f"Past {MOST_ROLLOUTS:,} rollouts, look for gaming with `benchmax check --run`.",
        }
    watch = RunWatch.of(run.folder)
    paid_without_tools = run.sql("SELECT 1 FROM rollouts WHERE calls = 0 AND reward > 0").fetchone()
    in_doubt = run.about.tools and paid_without_tools and "no-tools" in watch.unchecked()
    return {"signs": [attrs.asdict(sign) for sign in watch.signs()], "note": _ASK_CHECK if in_doubt else None}
