"""Warning, as a training goes, of signs that its reward is being gamed."""

from __future__ import annotations

import time
from pathlib import Path

import benchmax
from benchmax import Env, Outcome
from benchmax.testing import RunWatch

from .._host import submit
from ._output import say

_SHARE_OF_TIME = 0.02


class GamingWatch:
    """It begins with what `out` already holds, and tells of each sign once. `env` has no trackers."""

    def __init__(self, env: Env, out: Path) -> None:
        self._env, self._out, self._watch = env, out, RunWatch.of(out)
        self._told: set[tuple[str, str | None]] = set()
        self._next_look = 0.0
        submit(self._watch.learn_tools(env)).result()

    def add(self, step: int, group: list[Outcome]) -> None:
        part = benchmax.part_name(self._env, group[0].example)
        self._watch.add(outcome.replace(step=step, part=part) for outcome in group)

    def add_eval(self, step: int, reward: float | None) -> None:
        self._watch.add_eval(step, reward)
        self._next_look = 0
        self.warn()

    def warn(self) -> None:
        """Looking takes longer as the run grows, so a long run with quick steps is looked at less often."""
        if (began := time.monotonic()) < self._next_look:
            return
        for sign in self._watch.signs():
            if (sign.name, sign.part) not in self._told:
                self._told.add((sign.name, sign.part))
                say(
                    f"Warning: The reward may be gamed ({sign.name}). {sign.message} See rollout "
                    f"{sign.rollout_ids[0]}, or run: benchmax check --run {self._out}"
                )
        self._next_look = began + (time.monotonic() - began) / _SHARE_OF_TIME
