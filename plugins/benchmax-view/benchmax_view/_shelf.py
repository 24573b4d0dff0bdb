"""The runs that one page shows: one, two to compare, or all those in a training's folder."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

import benchmax
from benchmax_view._index import RunIndex

ROLLOUTS = "rollouts"


class Shelf:
    """`runs` are by the key that the page's address holds. In a training that is a run's path in the folder."""

    def __init__(self, folders: Sequence[str]) -> None:
        first = Path(folders[0]).expanduser()
        self.training: Path | None = None
        if (first / "config.toml").is_file() and not (first / "run.json").exists():
            if len(folders) > 1:
                raise benchmax.UsageError(
                    f"{first} is a training. Compare one of its runs, such as {first / 'after'}."
                )
            if not (first / ROLLOUTS / "run.json").exists():
                raise benchmax.DataError(
                    f"{first} has no rollouts yet. A training stores them once its model is loaded."
                )
            self.training = first
        self.runs = {} if self.training else {str(n): RunIndex(folder) for n, folder in enumerate(folders)}

    def refresh(self) -> None:
        if not self.training:
            for run in self.runs.values():
                run.refresh()
            return
        evals = [
            f"evals/{path.name}"
            for path in self.training.glob("evals/*")
            if re.fullmatch(r"step-[0-9]+", path.name)
        ]
        evals.sort(key=self.step_of)
        known, self.runs = self.runs, {}
        for key in (ROLLOUTS, "before", "warm-start", *evals, "after"):
            # An evaluation may not have begun, and a resumed training removes those of the steps that it plays again.
            with contextlib.suppress(*(() if key == ROLLOUTS else (benchmax.DataError, FileNotFoundError))):
                run = known.get(key) or RunIndex(self.training / key)
                run.refresh()
                self.runs[key] = run

    @property
    def main(self) -> RunIndex:
        return next(iter(self.runs.values()))

    @property
    def evals(self) -> dict[str, RunIndex]:
        """A training's finished evaluations, in order."""
        runs = list(self.runs.items())[1:] if self.training else []
        return {key: run for key, run in runs if run.about.status == "finished"}

    @property
    def compared(self) -> tuple[str, str] | None:
        """The keys of A and B. In a training, they are the weights that GRPO began with and the latest."""
        keys = list(self.evals if self.training else self.runs)
        if "warm-start" in keys[:-1]:
            keys = keys[keys.index("warm-start") :]
        return (keys[0], keys[-1]) if len(keys) > 1 else None

    def step_of(self, key: str) -> int:
        """The steps that had been taken when an evaluation ran."""
        if key == "after":
            return self.main.tallies.last_step or 0
        return int(key.rpartition("-")[2]) if key.startswith("evals/") else 0

    def label(self, key: str) -> str:
        if not self.training:
            return f"{'AB'[int(key)]}: {self.runs[key].about.name}"
        return (
            "Training rollouts"
            if key == ROLLOUTS
            else f"Eval, {key.removeprefix('evals/').replace('-', ' ')}"
        )
