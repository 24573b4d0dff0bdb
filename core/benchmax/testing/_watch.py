"""Reading real rollouts for signs that a reward is being gamed."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
from collections.abc import Iterable
from pathlib import Path

from .._kernel._delegation import part_for, part_name
from .._kernel._env import Env
from .._kernel._errors import UsageError
from .._kernel._play import play
from .._kernel._players import ReferencePlayer
from .._kernel._records import Example, Outcome
from .._plumbing._threads import in_thread
from .._runs._reader import META, Run
from .._runs._reference_tools import reference_tools, save_reference_tools
from . import _signs
from ._signs import Seen, Sign

_FEWEST_REFERENCES, _MOST_REFERENCES, _LOOKED_AT = 6, 40, 200


class RunWatch:
    """Give it a run's outcomes, all at once or as they come, and ask for `signs` at any time.

    It keeps about 500 bytes for each rollout. Each part of a mixture is judged by itself.
    """

    def __init__(self) -> None:
        self._seen: dict[str | None, list[Seen]] = {}
        self._needed: dict[str | None, frozenset[str]] = {}
        self._evals: dict[int, float] = {}
        self._run: Run | None = None

    @classmethod
    def of(cls, folder: str | os.PathLike[str]) -> RunWatch:
        """Read a run. For the folder of a training, or its `rollouts`, that includes the evaluations."""
        watch, run = cls(), find_run(folder)
        watch._run, watch._needed = run, reference_tools(run)
        watch.add(run.outcomes())
        home = run.folder.absolute().parent
        for path in [home / "before", home / "warm-start", *home.glob("evals/step-*"), home / "after"]:
            if (
                run.meta.get("training")
                and (path / META).is_file()
                and (meta := Run(path).meta).get("summary")
            ):
                step = {"before": "0", "warm-start": "0", "after": str(watch._last_step)}.get(
                    path.name, path.name[5:]
                )
                if step.isdecimal() and meta.get("status") == "finished":
                    watch.add_eval(int(step), meta["summary"]["reward"]["mean"])
        return watch

    @property
    def rollouts(self) -> int:
        return sum(map(len, self._seen.values()))

    @property
    def _last_step(self) -> int:
        return max((seen.step or 0 for part in self._seen.values() for seen in part), default=0)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        """Take outcomes that have their `example`, and in a training their `step` and `part`."""
        for outcome in outcomes:
            self._seen.setdefault(outcome.part, []).append(Seen.of(outcome))

    def add_eval(self, step: int, reward: float | None) -> None:
        """Take the mean reward on the eval set after a step."""
        if reward is not None:
            self._evals[step] = reward

    async def learn_tools(self, env: Env, split: str | None = None) -> None:
        """Play the reference on a few examples of a split, to learn which tools the task needs.

        They are stored with a run that was read by `of`, where the viewer finds them.
        """
        by_part: dict[str | None, list[Example]] = {}
        for example in await in_thread(lambda: list(itertools.islice(env.examples(split), _LOOKED_AT))):
            if getattr(part_for(env, example), "reference", None):
                by_part.setdefault(part_name(env, example), []).append(example)
        if not by_part:
            return
        async with env:
            for part, own in by_part.items():
                if used := await _tools_of_references(env, own):
                    self._needed[part] = frozenset().union(*used) if all(used) else frozenset()
        if self._run and self._needed:
            save_reference_tools(self._run, self._needed)

    def signs(self) -> list[Sign]:
        found = [_signs.eval_lags([seen for part in self._seen.values() for seen in part], self._evals)]
        for part, seen in self._seen.items():
            own = [
                _signs.skips_tools(seen, self._needed.get(part, frozenset())),
                _signs.collapses(seen),
                _signs.pays_without_gold(seen),
                _signs.grows(seen, "length"),
                _signs.grows(seen, "calls"),
                _signs.dodges(seen),
            ]
            found += [sign._about(part) for sign in own if sign]
        return [sign for sign in found if sign]

    def unchecked(self) -> dict[str, str]:
        """The signs that these rollouts could not show, each with the reason."""
        steps = {seen.step for part in self._seen.values() for seen in part}
        reasons = {} if self._needed else {"no-tools": "It takes the environment's reference."}
        if len(steps) < 3:
            reasons |= dict.fromkeys(("length-rising", "calls-rising"), "It takes three steps of a training.")
        if len(self._evals) < 2 or len(steps) < 3:
            reasons["eval-lags"] = "It takes a training with two evaluations."
        if self.rollouts < _signs.ENOUGH:
            reasons |= dict.fromkeys(
                ("one-answer", "no-gold", "unscored-wrong"), f"It takes {_signs.ENOUGH} rollouts."
            )
        return reasons


async def _tools_of_references(env: Env, examples: list[Example]) -> list[frozenset[str]]:
    """Return the tools of each reference episode. Where they differ, more are played, so that none is overlooked.

    Data is often sorted by kind of task, so the examples are drawn from all over it.
    """
    used: list[frozenset[str]] = []
    drawn = random.Random(0).sample(examples, min(len(examples), _MOST_REFERENCES))
    for played, example in enumerate(drawn):
        if played >= _FEWEST_REFERENCES and (len(set(used)) <= 1 or not all(used)):
            break
        with contextlib.suppress(UsageError):  # A reference may decline an example in this way.
            outcome = await play(env, example, ReferencePlayer())
            used += [Seen.of(outcome).tools] if outcome.scored else []
    return used


def find_run(folder: str | os.PathLike[str]) -> Run:
    inner = Path(folder).expanduser() / "rollouts"
    return Run(inner if (inner / META).is_file() else folder)
