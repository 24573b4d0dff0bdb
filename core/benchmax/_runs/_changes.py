"""What a rescore changed."""

from __future__ import annotations

import collections
import itertools
import math
from typing import Any

from .._kernel._records import Outcome
from ._reader import Run

_LISTED = 50


def _differ(old: float | None, new: float | None) -> bool:
    return old is not new if old is None or new is None else not math.isclose(old, new, abs_tol=1e-9)


def _order(first: float, second: float) -> int:
    return (first > second) - (first < second) if _differ(first, second) else 0


def _named_rewards(outcome: Outcome) -> dict[str, float]:
    """Those of a game's further roles are named ROLE/NAME."""
    others = outcome.conversations or ()
    further = {f"{c.role}/{name}": value for c in others for name, value in (c.rewards or {}).items()}
    return (outcome.rewards or {}) | further


def compare_scores(before: Run, after: Run) -> dict[str, Any]:
    """Count the changed rewards and rankings, and list the first of each."""
    old = {outcome.rollout_id: (outcome.reward, _named_rewards(outcome)) for outcome in before.outcomes()}
    by_reward: collections.Counter[str] = collections.Counter()
    rollouts, groups = [], []
    for group in after.groups():
        pairs = []
        for outcome in group:
            reward, rewards = old.get(outcome.rollout_id, (None, {}))
            now = _named_rewards(outcome)
            names = sorted(name for name in {*rewards, *now} if _differ(rewards.get(name), now.get(name)))
            by_reward.update(names)
            if names or _differ(reward, outcome.reward):
                ids = {
                    "rollout_id": outcome.rollout_id,
                    "source_id": outcome.source_id,
                    "example_id": outcome.example_id,
                }
                rollouts.append(ids | {"before": reward, "after": outcome.reward, "rewards": names})
            if reward is not None and outcome.reward is not None:
                pairs.append((reward, outcome.reward))
        if any(_order(a[0], b[0]) != _order(a[1], b[1]) for a, b in itertools.combinations(set(pairs), 2)):
            befores, afters = zip(*pairs, strict=True)
            groups.append(
                {
                    "example_id": group[0].example_id,
                    "source_id": group[0].source_id,
                    "before": befores,
                    "after": afters,
                }
            )
    return {
        "rollouts_changed": len(rollouts),
        "by_reward": dict(by_reward),
        "rankings_changed": len(groups),
        "rollouts": rollouts[:_LISTED],
        "rankings": groups[:_LISTED],
    }
