"""`benchmax.envs.BaseEnv`."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..._kernel._errors import StartError, UsageError
from ..._kernel._records import Outcome
from ..._loading._make import ADAPTERS
from ..._models._endpoint import Endpoint
from .._auth import AuthInContext, ModelRequestContext
from ._adapter import SCORABLE, DatasetEnv, as_example
from ._datasets import Dataset
from ._types import (
    BaseRollout,
    DatasetSplit,
    Example,
    JsonRow,
    Payload,
    RewardMap,
    RolloutOutcome,
    RolloutRequest,
    Tool,
    ValidationDiagnostic,
)

Attempt = TypeVar("Attempt")


class Environment(abc.ABC, Generic[Payload, Attempt]):
    """The base of the classes that play their own rollouts. Of those, benchmax loads only `BaseEnv`'s subclasses."""

    scorable_termination_reasons = SCORABLE
    requires_public_model_endpoint = False

    def validation_diagnostics(self) -> Sequence[ValidationDiagnostic]:
        return ()

    async def create_dataset(
        self, split: DatasetSplit, base_dir: Path, *, max_examples: int | None = None
    ) -> Dataset[Payload]:
        raise UsageError(f"{type(self).__name__} has no data. Give it a method create_dataset.")

    async def run_rollout(self, request: RolloutRequest[Payload]) -> Attempt:
        raise UsageError("benchmax plays rollouts in groups. Call run_group([request]).")

    async def compute_group_rewards(self, rollouts: Sequence[Attempt]) -> Mapping[str, RewardMap] | None:
        return None

    async def aclose(self) -> None:
        return None


class BaseEnv(Environment[JsonRow, BaseRollout]):
    """The base class of 0.2.x.

    Args:
        max_turns: Replies that the model may give.
        max_tool_calls: Tool calls that it may make.
    """

    max_turns: int | None = None
    max_tool_calls: int | None = None

    def __init__(self, *, max_turns: int | None = None, max_tool_calls: int | None = None) -> None:
        given = {"max_turns": max_turns, "max_tool_calls": max_tool_calls}
        vars(self).update({name: limit for name, limit in given.items() if limit is not None})

    async def list_tools(self) -> list[Tool]:
        return []

    async def run_tool(self, rollout_id: str, tool_name: str, /, **tool_args: Any) -> Any:
        raise ValueError(f"{type(self).__name__} has no tool named {tool_name!r}.")

    async def compute_reward(self, rollout: BaseRollout) -> RewardMap | None:
        return None

    @contextlib.asynccontextmanager
    async def rollout_context(self, rollout_id: str, example: Example[JsonRow]) -> AsyncIterator[None]:
        yield

    async def run_group(self, requests: Sequence[RolloutRequest[JsonRow]]) -> dict[str, RolloutOutcome]:
        """Play and score one group, for a script that drives the class itself. An unscored rollout has no rewards."""
        async with _LeftOpen(self, base=BaseEnv) as env:
            outcomes = await env.score_group(await asyncio.gather(*map(env.play_request, requests)))
        return {
            outcome.rollout_id: RolloutOutcome(
                {}, f"{outcome.error['stage']}_error", outcome.error["message"]
            )
            if outcome.error
            else RolloutOutcome(outcome.rewards or {}, str(outcome.stop_reason))
            for outcome in outcomes
        }


class _LeftOpen(DatasetEnv):
    """The adapter for one group. The script that owns the class closes it."""

    async def lifespan(self) -> AsyncIterator[None]:
        yield

    async def play_request(self, request: RolloutRequest[JsonRow]) -> Outcome:
        context = ModelRequestContext(request.base_url, request.model, request.rollout_id)
        model = Endpoint(
            request.model, base_url=request.base_url, auth=AuthInContext(request.model_auth, context)
        )
        try:
            rollout = await self.start(
                as_example(request.example, request.split), rollout_id=request.rollout_id
            )
        except StartError as error:
            return error.outcome
        async with rollout, model:
            await rollout.drive(model)
            return await rollout.finish()


ADAPTERS[BaseEnv] = ADAPTERS[Environment] = functools.partial(DatasetEnv, base=BaseEnv)
