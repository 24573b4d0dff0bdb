"""The hooks that every tracker shares."""

from __future__ import annotations

import abc
import math
from collections.abc import AsyncIterator
from typing import Any

import benchmax
from benchmax.utils import in_thread
from benchmax_track._outbox import Outbox, Service

# How long a rollout that a trainer drove waits for `score_group`, with and without group rewards to come.
_GROUP_REWARD_WAIT_SECONDS = 300.0
_ADVANTAGE_WAIT_SECONDS = 5.0


class Tracker(abc.ABC):
    """The options of batching.

    Args:
        flush_seconds: The time between batches.
        close_seconds: The longest wait for the last batches when the environment closes.
        capacity: The most rollouts and log lines held for a service that lags. Later ones are dropped.
    """

    _label: str
    ignored_in_runs = ("rollout_start", "tool", "reward")  # A run's `group` events hold all that these say.

    def __init__(self, *, flush_seconds: float, close_seconds: float, capacity: int) -> None:
        limits = {"flush_seconds": flush_seconds, "close_seconds": close_seconds, "capacity": capacity}
        for name, value in limits.items():
            if not 0 < value < math.inf:
                raise benchmax.UsageError(f"{self._label}.{name} must be above 0, not {value!r}.")
        self._flush_seconds, self._close_seconds, self._capacity = flush_seconds, close_seconds, capacity
        self._open: dict[int, Outbox] = {}
        self._last: Outbox | None = None
        self._facts: dict[str, Any] = {}

    @abc.abstractmethod
    def _service(self, env: benchmax.Env) -> tuple[Service, str | None]:
        """Check the settings without touching the network. Return the service, and a secret to hide."""

    @benchmax.hookimpl
    async def lifespan(self, env: benchmax.Env) -> AsyncIterator[None]:
        service, secret = self._service(env)
        grouped = env.implements("group_reward")
        outbox = self._last = self._open[id(env)] = Outbox(
            self._label,
            service,
            capacity=self._capacity,
            flush_seconds=self._flush_seconds,
            group_wait_seconds=_GROUP_REWARD_WAIT_SECONDS if grouped else _ADVANTAGE_WAIT_SECONDS,
            secret=secret,
        )
        try:
            yield
        finally:
            del self._open[id(env)]
            await in_thread(outbox.close, self._close_seconds)

    @benchmax.hookimpl
    def track(self, env: benchmax.Env, event: benchmax.Event) -> None:
        self._open[id(env)].add(event)

    def report(self) -> dict[str, Any]:
        """Say where the events went, and how many were sent, dropped or are still waiting."""
        return {self._label: self._facts | self._last.report()} if self._last else {}
