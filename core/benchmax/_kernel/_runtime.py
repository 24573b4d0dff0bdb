"""The state of an open environment."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any

from .._plumbing._clock import TimeLimit
from .._plumbing._limits import raise_open_file_limit
from .._plumbing._secrets import is_secret, remember
from .._plumbing._threads import finish_despite_cancel, in_thread
from ._errors import FatalError
from ._hooks import Implementation
from ._records import Outcome, as_scored, failure
from ._resources import Resources
from ._rewards import merge_rewards, total, unscored
from ._supervision import count_running
from ._tools import BoundTool, aliases_of, bind_tools
from ._tracking import Tracker, add_line, current_logs, logger

if TYPE_CHECKING:
    from ._env import Env
    from ._rollout import Rollout


class Runtime:
    def __init__(self, env: Env, hooks: dict[str, list[Implementation]], weights: dict[str, float]) -> None:
        self.env, self.hooks, self.weights = env, hooks, weights
        self.loop = asyncio.get_running_loop()
        self.resources = Resources(hooks["lifespan"], logger.warning)
        self.tools: dict[str, BoundTool] = {}
        self.aliases: dict[str, str] = {}
        self.definitions: list[dict[str, Any]] = []
        self.trackers: list[Tracker] = []
        self.rollouts: dict[str, Rollout] = {}
        self._attached: list[Resources] = []
        self._sweeper: asyncio.Task[None] | None = None

    async def open(self) -> None:
        raise_open_file_limit()
        for name, value in self.env.spec.options.items():
            if isinstance(value, str) and is_secret(name, value):
                remember(value)
        arguments = {"env": self.env}
        await self.resources.enter(arguments)
        self.tools = bind_tools([(hook.label, await hook.run(arguments)) for hook in self.hooks["tools"]])
        self.aliases = aliases_of(self.tools)
        self.definitions = [tool.definition for tool in self.tools.values()]
        self.trackers += [Tracker(self.env, hook) for hook in self.hooks["track"]]
        self._sweeper = asyncio.create_task(self._expire())

    @staticmethod
    def with_tools(tools: dict[str, BoundTool], more: Any) -> tuple[dict[str, BoundTool], dict[str, str]]:
        """Return one rollout's tools with more added, and the aliases of them all."""
        joined = bind_tools([("add_tools", more)], tools)
        return joined, aliases_of(joined)

    async def attach(self, lifespans: list[Implementation], tracks: list[Implementation]) -> None:
        """Start a tracker on an environment that is already open."""
        resources = Resources(lifespans, logger.warning)
        await resources.enter({"env": self.env})
        self._attached.append(resources)
        self.trackers += [Tracker(self.env, hook) for hook in tracks]

    def find(self, kind: type) -> Any:
        found = (resources.find(kind) for resources in (*self._attached, self.resources))
        return next((value for value in found if value is not None), None)

    async def close(self) -> None:
        await finish_despite_cancel(asyncio.ensure_future(self._close()))

    async def _close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        await asyncio.gather(*(rollout.close() for rollout in list(self.rollouts.values())))
        await asyncio.gather(*(in_thread(tracker.close) for tracker in self.trackers))
        for resources in (*reversed(self._attached), self.resources):
            await resources.exit()

    async def _expire(self) -> None:
        limit = self.env.idle_seconds
        while True:
            await asyncio.sleep(min(limit / 2, 30))
            for rollout in list(self.rollouts.values()):
                busy = rollout._driven or rollout._lock.locked()
                if not busy and time.monotonic() - rollout._used > limit:
                    rollout.fail("expired", TimeoutError(f"Nobody used the rollout for {limit:g} seconds."))
                    await rollout.close()

    def emit(self, kind: str, rollout_id: str | None = None, /, **data: Any) -> None:
        for tracker in self.trackers:
            if kind not in tracker.ignored:
                tracker.send(kind, rollout_id, data)

    async def add_group_rewards(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        scored = [outcome for outcome in outcomes if outcome.scored]
        if not scored or not self.hooks["group_reward"]:
            return list(outcomes)
        merged = [dict(outcome.rewards or {}) for outcome in scored]
        try:
            async with self._logging_to(scored):
                for hook in self.hooks["group_reward"]:
                    results = await hook.run({"env": self.env, "outcomes": [*map(as_scored, scored)]})
                    if results is None:
                        continue
                    if len(results := list(results)) != len(scored):
                        raise ValueError(
                            f"{hook.label} returned {len(results)} results for {len(scored)} outcomes."
                        )
                    for rewards, result in zip(merged, results, strict=True):
                        merge_rewards(rewards, result, hook.label)
            if not all(merged):
                raise ValueError("No reward hook returned a number.")
            updated = [
                o.replace(rewards=r, reward=total(r, self.weights))
                for o, r in zip(scored, merged, strict=True)
            ]
        except FatalError:
            raise
        except Exception as error:
            updated = [unscored(outcome, failure("group_reward", error)) for outcome in scored]
        replacements = iter(updated)
        return [next(replacements) if outcome.scored else outcome for outcome in outcomes]

    @contextlib.asynccontextmanager
    async def _logging_to(self, outcomes: list[Outcome]) -> AsyncIterator[None]:
        def log(outcome: Outcome, message: object) -> None:
            if (line := add_line(outcome.logs, message)) is not None:
                self.emit("log", outcome.rollout_id, message=line)

        token = current_logs.set({o.rollout_id: functools.partial(log, o) for o in outcomes})
        (count := count_running.get())(1)
        try:
            async with TimeLimit(self.env.reward_timeout_seconds):
                yield
        finally:
            count(-1)
            current_logs.reset(token)
