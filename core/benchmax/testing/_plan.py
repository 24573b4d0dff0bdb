"""What a check was asked to do, and the clock that bounds its open-ended stages."""

from __future__ import annotations

import math
import os
import time

import attrs

from .._kernel._errors import UsageError
from .._kernel._records import Policy

DEFAULT_EXAMPLES = 12
_ROWS_PER_SECOND, _LEAST_ROWS = 500, 2000
_MOST_STRETCH = 4


@attrs.frozen(kw_only=True)
class Plan:
    """The arguments of `check_env_async`. `usual_seconds` is the budget where `seconds` is not given."""

    split: str | None = None
    examples: int | None = None
    concurrency: int = 4
    seconds: float | None = None
    usual_seconds: float = 2
    seed: int = 0
    model: Policy | None = None

    def __attrs_post_init__(self) -> None:
        if (self.examples is not None and self.examples < 1) or self.concurrency < 1:
            raise UsageError("A check needs at least one example, and at least one episode at a time.")
        if self.seconds is not None and not 0 <= self.seconds < math.inf:
            raise UsageError(f"seconds must be a finite number from 0 up, not {self.seconds}.")

    @property
    def budget(self) -> float:
        """Seconds for the search, and as many for the rows. Asking for few examples asks for a quick check."""
        if self.seconds is not None:
            return self.seconds
        return self.usual_seconds * min((self.examples or DEFAULT_EXAMPLES) / DEFAULT_EXAMPLES, 1)

    @property
    def is_quick(self) -> bool:
        """Whether a number of examples, and no time, was asked for. The reference then plays those alone."""
        return self.examples is not None and self.seconds is None

    @property
    def most_rows(self) -> int:
        """The cap on the rows that are read from each split."""
        return max(_LEAST_ROWS, int(_ROWS_PER_SECOND * self.budget))


class Timer:
    """Counts down a stage's seconds. They pass more slowly on a busy machine, so that it is checked as far."""

    def __init__(self, seconds: float) -> None:
        load = os.getloadavg()[0] / (os.cpu_count() or 1) if hasattr(os, "getloadavg") else 1
        self._seconds, self._stretch = seconds, min(max(load, 1), _MOST_STRETCH)
        self._began = time.monotonic(), time.process_time()

    def has_used(self, share: float) -> bool:
        wall, cpu = time.monotonic() - self._began[0], time.process_time() - self._began[1]
        return max(cpu, wall / self._stretch) >= share * self._seconds

    @property
    def expired(self) -> bool:
        return self.has_used(1)
