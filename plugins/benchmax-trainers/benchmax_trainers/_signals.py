"""What a trainer is told about an outcome."""

from __future__ import annotations

import logging
import statistics
from collections.abc import Iterable, Sequence

from benchmax import Delegator, Env, Game, Outcome, Segment, StopReason, UsageError

logger = logging.getLogger("benchmax.trainers")


def metrics(outcome: Outcome) -> dict[str, float]:
    """Return the numbers for a trainer's logs. An unscored rollout adds nothing to any reward's mean."""
    if not outcome.scored:
        return {"unscored": 1.0}
    return {
        **{f"rewards/{name}": value for name, value in (outcome.rewards or {}).items()},
        **{name: float(outcome.usage.get(name, 0)) for name in ("turns", "tool_calls", "tool_errors")},
        "hit_limit": float(outcome.stop_reason != StopReason.FINISHED),
        "unscored": 0.0,
    }


def warn_if_unscored(outcome: Outcome) -> None:
    if error := outcome.error:
        logger.warning(
            "Rollout %s of example %s is unscored (%s): %s: %s",
            *(outcome.rollout_id, outcome.example_id, error["stage"], error["type"], error["message"]),
        )


def neutral_reward(siblings: Iterable[Outcome]) -> float:
    """Return the reward that leaves a group's mean where it is, and so earns no advantage."""
    rewards = [sibling.reward for sibling in siblings if sibling.reward is not None]
    return statistics.mean(rewards) if rewards else 0.0


def by_role(group: Sequence[Outcome]) -> list[list[Outcome]]:
    """Return the group once for each role that the policy played, with that role's rewards and tokens."""
    scored = next((outcome for outcome in group if outcome.scored and outcome.role), None)
    if scored is None:
        return [list(group)]
    sides = [{each.role: each for each in outcome.by_conversation()} for outcome in group]
    roles = [each.role for each in scored.by_conversation()]
    return [[own.get(role, outcome) for own, outcome in zip(sides, group, strict=True)] for role in roles]


def trainable(outcome: Outcome, filler: int) -> list[Segment]:
    """Return the segments that earned the outcome's reward, from all of an agent's conversations.

    With none, or when unscored, one masked token keeps the row's place.
    """
    own = [each for each in outcome.by_conversation() if each.role == outcome.role and outcome.scored]
    segments = [segment for each in own for segment in each.tokens or () if any(segment.mask)]
    return segments or [Segment(prompt_ids=[filler], ids=[filler], mask=[0], logprobs=[0.0])]


def longest(segments: list[Segment]) -> Segment:
    """Choose for a trainer that takes one sequence a rollout: the segment with the most sampled tokens."""
    return max(reversed(segments), key=lambda segment: sum(segment.mask))


def refuse_roles(env: Env, trainer: str) -> None:
    for part in env.parts if isinstance(env, Delegator) else ():
        refuse_roles(part, trainer)
    if isinstance(env, Game):
        raise UsageError(
            f"{env.name} has roles, and {trainer} keeps one conversation for a rollout. Train it with TRL or verl."
        )


def refuse_group_rewards(env: Env, trainer: str, why: str) -> None:
    if env.implements("group_reward"):
        raise UsageError(
            f"{env.name} has a group reward, which {trainer} cannot give: {why}. "
            "Train it with TRL or verl, or turn the group reward off."
        )
