"""Time limits that count only the time in which the work could really go on.

A rollout that runs out of time is scored as it stands. If a sibling blocked the event loop, or the process was
paused, that would be a zero for our own failure.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Iterator
from typing import Self

_TICK_SECONDS = 0.05
# Of any longer gap between two ticks, only this much counts.
_LONGEST_GAP_SECONDS = 0.1

current_limit: contextvars.ContextVar[TimeLimit] = contextvars.ContextVar("time_limit")
_this_thread = threading.local()
_stopping = threading.Lock()


class _Clock:
    """The time for which one event loop has been turning. It ticks only while it has limits to watch."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.limits: set[TimeLimit] = set()
        self._last_tick = 0.0, time.monotonic()  # One value, since other threads read it.
        self._ticking = False

    def now(self) -> float:
        reading, moment = self._last_tick
        gap = time.monotonic() - moment
        return reading + (gap if gap < _LONGEST_GAP_SECONDS else _LONGEST_GAP_SECONDS)

    def watch(self, limit: TimeLimit) -> None:
        if not self._ticking:
            self._ticking, self._last_tick = True, (self.now(), time.monotonic())
            self.loop.call_later(_TICK_SECONDS, self._tick, context=contextvars.Context())
        self.limits.add(limit)

    def _tick(self) -> None:
        now = self.now()
        self._last_tick = now, time.monotonic()
        for limit in [limit for limit in self.limits if not limit._waits and limit._due <= now]:
            self.limits.remove(limit)
            limit._expire()
        self._ticking = bool(self.limits)
        if self._ticking:
            self.loop.call_later(_TICK_SECONDS, self._tick)


class TimeLimit:
    """`asyncio.timeout` for a limit that the model answers for. Without `seconds` it only measures.

    It does not count `clock_stopped` blocks, nor time in which the event loop stood still. It ends up to 0.05
    seconds late. After the block, `seconds_spent` is the time that counted.
    """

    def __init__(self, seconds: float = math.inf) -> None:
        self._seconds, self._waits, self._expired = seconds, 0, False
        self.seconds_spent = self._began = self._due = self._stopped_at = 0.0

    def expired(self) -> bool:
        return self._expired

    async def __aenter__(self) -> Self:
        loop, clock = asyncio.get_running_loop(), getattr(_this_thread, "clock", None)
        if clock is None or clock.loop is not loop:
            clock = _this_thread.clock = _Clock(loop)
        if (task := asyncio.current_task(loop)) is None:
            raise RuntimeError("A time limit works only inside a task.")
        self._task, self._cancellations = task, task.cancelling()
        clock.watch(self)
        self._clock: _Clock = clock
        self._began = clock.now()
        self._due = self._began + self._seconds
        self._outer = current_limit.get(None)
        self._token = current_limit.set(self)
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        current_limit.reset(self._token)
        self._clock.limits.discard(self)
        self.seconds_spent = (self._stopped_at if self._waits else self._clock.now()) - self._began
        # As in `asyncio.timeout`, a cancellation that came from elsewhere too stays a cancellation.
        only_ours = self._expired and self._task.uncancel() <= self._cancellations
        if only_ours and isinstance(error, asyncio.CancelledError):
            raise TimeoutError from error

    def _expire(self) -> None:
        self._expired = True
        self._task.cancel()

    def _stop(self) -> None:
        if not self._waits:
            self._stopped_at = self._clock.now()
        self._waits += 1

    def _resume(self) -> None:
        if self._waits == 1:
            waited = self._clock.now() - self._stopped_at
            self._began, self._due = self._began + waited, self._due + waited
        self._waits -= 1


@contextlib.contextmanager
def clock_stopped() -> Iterator[None]:
    """Stop every time limit around the caller, while it queues for something shared. Such blocks may overlap."""
    limits, limit = [], current_limit.get(None)
    with _stopping:
        while limit is not None:
            limit._stop()
            limits.append(limit)
            limit = limit._outer
    try:
        yield
    finally:
        with _stopping:
            for limit in limits:
                limit._resume()
