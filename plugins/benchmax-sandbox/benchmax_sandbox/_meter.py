"""A time limit that a busy machine does not eat into."""

import asyncio
from collections.abc import Callable, Mapping

from benchmax_sandbox._inside import census

_TICK_SECONDS = 0.1


class Meter:
    """Calls `stop` once code has computed for `seconds`, or slept for as long. Waiting for a processor is neither.

    Sleep is counted on the event loop, so code that waits for a stalled runner to serve its pipes is not charged.
    """

    def __init__(self, seconds: float, stop: Callable[[], object]) -> None:
        self._seconds, self._stop = seconds, stop
        self._computed = self._slept = 0.0
        self._asleep = False
        self._tick()

    def observe(self, tree: Mapping[int, census.Entry]) -> None:
        """Take the watchdog's look at the call's processes."""
        computed = sum(entry.cpu_seconds for entry in tree.values())
        self._asleep = computed == self._computed and not any(map(census.can_run, tree))
        self._computed = computed
        if computed > self._seconds:
            self._stop()

    def _tick(self) -> None:
        self._slept += _TICK_SECONDS * self._asleep
        if self._slept > self._seconds:
            self._stop()
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def close(self) -> None:
        self._timer.cancel()
