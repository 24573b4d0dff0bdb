"""The one way to play an episode, whoever asks: a run, a trainer, a host's client or the audit."""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable
from typing import Any, Protocol

from ._errors import StartError
from ._players import Player
from ._records import Example, Outcome, Policy

# The place in its group of the rollout that is being played.
sibling_index = contextvars.ContextVar("sibling_index", default=0)


class StartsRollouts(Protocol):
    def start(self, example: Example) -> Awaitable[Any]: ...


async def play(env: StartsRollouts, example: Example, policy: Policy | Player, *, index: int = 0) -> Outcome:
    """Play and score one rollout of an open environment. `Env.score_group` adds group rewards and advantages.

    A failure that the model did not cause gives an unscored outcome. Only a FatalError is raised.
    `index` is the rollout's place in its group: an `Endpoint` with a `seed` derives another for each place.
    """
    try:
        rollout = await env.start(example)
    except StartError as error:
        return error.outcome
    async with rollout:
        token = sibling_index.set(index)
        try:
            await rollout.drive(policy)
        finally:
            sibling_index.reset(token)
        outcome: Outcome = await rollout.finish()
    return outcome
