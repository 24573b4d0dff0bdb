"""The one way to play an episode, whoever asks: a run, a trainer, a host's client or the audit."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any, Protocol

from ._errors import StartError
from ._players import Player
from ._records import Example, Outcome, Policy


class StartsRollouts(Protocol):
    def start(self, example: Example) -> Awaitable[Any]: ...


async def play(env: StartsRollouts, example: Example, policy: Policy | Player) -> Outcome:
    """Play and score one rollout of an open environment. `Env.score_group` adds group rewards and advantages.

    A failure that the model did not cause gives an unscored outcome. Only a FatalError is raised.
    """
    try:
        rollout = await env.start(example)
    except StartError as error:
        return error.outcome
    async with rollout:
        await rollout.drive(policy)
        outcome: Outcome = await rollout.finish()
    return outcome
