"""Turning what reward hooks return into totals and advantages."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._records import Conversation, Outcome


class Revised(dict[str, Any]):
    """Rewards that replace any of the same name, where a repeated name is otherwise an error."""


def merge_rewards(rewards: dict[str, float], result: Any, label: str) -> None:
    """Add one hook's result to `rewards`, or raise ValueError. A bare number is named `reward`."""
    if result is None:
        return
    for name, value in (result if isinstance(result, Mapping) else {"reward": result}).items():
        if not isinstance(name, str):
            raise ValueError(f"{label} returned a reward whose name is not text: {name!r}.")
        if name in rewards and not isinstance(result, Revised):
            raise ValueError(f"{label} returned the reward {name!r}, which another hook already gave.")
        if not hasattr(value, "__float__") or not math.isfinite(value):
            raise ValueError(f"{label} returned {value!r} for {name!r}; a reward is a finite number.")
        rewards[name] = float(value)


def add_steps(rewards: dict[str, float], steps: Sequence[Mapping[str, Any]]) -> None:
    """Add what was paid step by step to the final rewards of the same names."""
    for name in dict.fromkeys(name for step in steps for name in step["rewards"]):
        # An exact sum, so that the same payments in another order give a sibling no advantage.
        rewards[name] = math.fsum([rewards.get(name, 0), *(step["rewards"].get(name, 0) for step in steps)])


def total(rewards: Mapping[str, float], weights: Mapping[str, float]) -> float:
    reward = sum((value * weights.get(name, 1.0) for name, value in rewards.items()), 0.0)
    if not math.isfinite(reward):
        raise ValueError(f"The weighted sum of {dict(rewards)} is not finite.")
    return reward


def unscored(outcome: Outcome, error: dict[str, str]) -> Outcome:
    nothing: dict[str, Any] = {"rewards": None, "reward": None, "advantage": None}
    others = outcome.conversations and [other.replace(**nothing) for other in outcome.conversations]
    return outcome.replace(**nothing, error=error, conversations=others)


def _baseline(siblings: Iterable[Outcome | Conversation]) -> float:
    rewards = [sibling.reward for sibling in siblings if sibling.reward is not None]
    # Equal rewards must give exactly zero, which a rounded mean does not.
    return math.fsum(r / len(rewards) for r in rewards) if len(set(rewards)) > 1 else sum(rewards[:1])


def _within_roles(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Give the further roles their advantages, each against the same role in the sibling episodes."""
    others = [other for outcome in outcomes for other in outcome.conversations or ()]
    baselines = {role: _baseline(o for o in others if o.role == role) for role in {o.role for o in others}}

    def centred(other: Conversation) -> Conversation:
        if other.reward is None or other.fixed:
            return other
        return other.replace(advantage=other.reward - baselines[other.role])

    return [o.replace(conversations=o.conversations and [*map(centred, o.conversations)]) for o in outcomes]


def with_advantages(outcomes: Sequence[Outcome], group_id: str) -> list[Outcome]:
    """Number the group, and centre each reward on the mean of the scored ones."""
    baseline = _baseline(outcomes)
    if any(outcome.role for outcome in outcomes):
        outcomes = _within_roles(outcomes)
    return [
        outcome.replace(
            group_id=group_id,
            index=index,
            group_size=len(outcomes),
            advantage=None if outcome.reward is None else outcome.reward - baseline,
        )
        for index, outcome in enumerate(outcomes)
    ]
