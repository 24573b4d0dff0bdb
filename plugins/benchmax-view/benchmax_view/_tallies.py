"""The counts of a run that can be kept up as its groups arrive."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from benchmax_view._rows import Line, Row


class Tallies:
    def __init__(self) -> None:
        self.rollouts = self.scored = self.groups = 0
        self.seconds = 0.0
        self.last_step: int | None = None
        self.timing: dict[str, float] = {}
        self.stops: Counter[str] = Counter()
        self.causes: Counter[str] = Counter()
        self.parts: Counter[str] = Counter()
        # For each cause, a rollout's number and its error's message.
        self.latest_failures: dict[str, tuple[int, str]] = {}
        self.tool_calls: Counter[str] = Counter()
        self.tool_users: Counter[str] = Counter()
        self.tool_errors: Counter[str] = Counter()
        self.compared = 0  # Groups with two or more scored rollouts.
        self.flat_rewards: Counter[float] = Counter()  # Those of them with equal rewards, by that reward.
        self._sizes: set[int] = set()
        self._passes: Counter[tuple[int, int]] = Counter()  # Groups, by how many were scored and passed.

    def add(self, group: Sequence[tuple[Row, Line]]) -> None:
        scored = passed = 0
        for row, line in group:
            self.seconds += row.seconds
            for stage, seconds in line.timing.items():
                self.timing[stage] = self.timing.get(stage, 0.0) + seconds
            for name in row.tools:
                self.tool_calls[name] += 1
            for name in set(row.tools):
                self.tool_users[name] += 1
            for name in row.failed_tools:
                self.tool_errors[name] += 1
            if row.reward is None:
                self.causes[str(row.cause)] += 1
                self.latest_failures[str(row.cause)] = row.n, str((line.error or {}).get("message", ""))
                continue
            scored += 1
            passed += (row.rewards or {}).get("correct", row.reward) >= 1 - 1e-9
            if row.stop:
                self.stops[row.stop] += 1
            if row.flat and scored == 1:
                self.flat_rewards[row.reward] += 1
        first = group[0][0]
        self.rollouts, self.scored, self.groups = (
            self.rollouts + len(group),
            self.scored + scored,
            self.groups + 1,
        )
        self.compared += scored > 1
        if first.part:
            self.parts[first.part] += len(group)
        if first.step is not None:
            self.last_step = max(first.step, self.last_step or 0)
        if scored:
            self._sizes.add(len(group))
            self._passes[scored, passed] += 1

    def pass_at_k(self) -> list[tuple[int, float]]:
        """The same figures as in a run's summary, which is only written when the run ends."""

        def chance(k: int) -> float:
            misses = (
                groups * math.comb(scored - passed, min(k, scored)) / math.comb(scored, min(k, scored))
                for (scored, passed), groups in self._passes.items()
            )
            return 1 - math.fsum(misses) / self._passes.total()

        powers = (2**power for power in range(max(self._sizes, default=0).bit_length()))
        return [(k, chance(k)) for k in sorted({*self._sizes, *powers})]
