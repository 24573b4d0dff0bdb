"""When a run should stop before its end: a server is out of service, or the money is spent."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._kernel._errors import FatalError, UsageError
from .._kernel._records import Outcome
from ._summary import Summary

_FAILURES_IN_A_ROW = 16


class OutageWatch:
    """Tells a server that is down from one that fails now and then. Note `successes` as each group begins."""

    def __init__(self) -> None:
        self.successes = self._failures = 0

    def add(self, group: Sequence[Outcome], successes_at_start: int) -> None:
        """Take a finished group, and raise FatalError if going on would only waste examples."""
        errors = [outcome.error for outcome in group if outcome.error and "outage" in outcome.error]
        if certain := next((error for error in errors if error["outage"] == "certain"), None):
            raise _stopped("A server is out of service.", certain)
        if any(outcome.scored for outcome in group):
            self.successes, self._failures = self.successes + 1, 0
        # Failures are slow, so they end together. Only one with no success in its whole time is evidence.
        elif errors and successes_at_start == self.successes:
            self._failures += 1
            if self._failures >= _FAILURES_IN_A_ROW:
                raise _stopped(f"A server failed on {self._failures} examples in a row.", errors[0])


def _stopped(what: str, error: dict[str, str]) -> FatalError:
    return FatalError(f"{what} {error['message']}\nOnce it works again, a resume plays what the outage cost.")


class Budget:
    """Keeps a run near `max_cost`, by starting only as many groups as the rest would pay for at the mean so far."""

    def __init__(self, summary: Summary, max_cost: float | None) -> None:
        self._summary, self._max_cost = summary, max_cost

    def room(self) -> float:
        """Return how many groups may be in flight, or raise the reason to start no more."""
        summary, max_cost = self._summary, self._max_cost
        if max_cost is None:
            return math.inf
        if (cost := summary.cost) is None and summary.scored:
            advice = (
                "The server reports no tokens." if summary.price else "Give the model's with --price IN,OUT."
            )
            raise UsageError(f"--max-cost cannot be kept, since the price is unknown. {advice}")
        if cost is None:
            return 1
        if cost >= max_cost:
            raise FatalError(
                f"The run has cost ${cost:,.4f}, and --max-cost is ${max_cost:,g}. Raise that to go on."
            )
        return (max_cost - cost) / cost * summary.groups if cost else math.inf
