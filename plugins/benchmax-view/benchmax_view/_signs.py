"""The warnings of `benchmax check --run`."""

from __future__ import annotations

import attrs

from benchmax.testing import RunWatch
from benchmax_view._index import RunIndex
from benchmax_view._messages import Json

MOST_ROLLOUTS = 50_000


def signs_of(run: RunIndex) -> Json:
    """The environment's code is never loaded, so the sign that takes its reference player is left out."""
    if run.tallies.rollouts > MOST_ROLLOUTS:
        return {
            "signs": [],
            "note": f"Past {MOST_ROLLOUTS:,} rollouts, look for gaming with `benchmax check --run`.",
        }
    return {"signs": [attrs.asdict(sign) for sign in RunWatch.of(run.folder).signs()], "note": None}
