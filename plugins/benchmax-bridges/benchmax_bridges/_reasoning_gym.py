"""reasoning-gym's procedural tasks."""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import benchmax
from benchmax_sandbox import Workspace

from ._bridge import did_you_mean
from ._seeded import Seeded

_PROGRAM = Path(__file__).with_name("_reasoning_gym_child.py").read_text(encoding="utf-8")
_SCORING_CPU_SECONDS = 10


class ReasoningGym(Seeded):
    """reasoning-gym's generated puzzles, scored by their own scorers in the sandbox.

    Args:
        task: A task's name, several names, or names with weights: `{"countdown": 3, "sudoku": 1}`.
        config: The task's settings, such as `{"max_animals": 4}`. With several tasks, put each one's under its name.
    """

    name = "reasoning-gym"
    system_prompt = (
        "Solve the problem. Put only the final answer, in the format that it asks for, in <answer></answer>."
    )
    plugins = [("sandbox", {"preload": ["reasoning_gym"]})]
    reward_weights = {"correct": 0}

    def __init__(
        self, *, task: dict[str, float] | list[str], config: dict[str, Any] | None = None, **sizes: int
    ) -> None:
        super().__init__(**sizes)
        self._require("reasoning_gym")
        weights = (
            task if isinstance(task, dict) else dict.fromkeys([task] if isinstance(task, str) else task, 1)
        )
        if not any(weights.values()) or not all(0 <= weight < math.inf for weight in weights.values()):
            raise benchmax.UsageError("Name at least one task. A weight is a number from 0 up.")
        self._weights = {name: weight for name, weight in weights.items() if weight}
        shared = {key: value for key, value in (config or {}).items() if key not in weights}
        self._configs = {name: shared | (config or {}).get(name, {}) for name in weights}
        if own := {"seed", "size"} & {key for settings in self._configs.values() for key in settings}:
            raise benchmax.UsageError(
                f"Set seed, train_size and eval_size as options, not {min(own)} in config."
            )
        [found] = _run_unconfined({"do": "describe", "configs": self._configs})
        for name in weights:
            if name not in found["tasks"]:
                raise benchmax.UsageError(
                    f"reasoning-gym has no task {name!r}. {did_you_mean(name, found['tasks'])}"
                )
            if name in found["faults"]:
                raise benchmax.UsageError(f"The task {name} refuses its config: {found['faults'][name]}")

    def rows(self, split: str) -> Iterator[dict[str, Any]]:
        seeds = self._seeds(split)
        job = {"weights": self._weights, "configs": self._configs, "first_seed": seeds[0], "size": len(seeds)}
        return _run_unconfined({"do": "generate", **job})

    def preprocess(self, row: dict[str, Any], example: benchmax.Example) -> None:
        if "failed" in row:
            raise benchmax.SkipExample(row["failed"])
        if example.info.get("gym_task") not in self._configs or "entry" not in example.info:
            raise ValueError(
                f"reasoning-gym scores only entries that it generated for {', '.join(self._configs)}. "
                "For your own questions, use the environment qa"
            )

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        task, entry = rollout.example.info["gym_task"], rollout.example.info["entry"]
        job = {"task": task, "config": self._configs[task], "entry": entry, "answer": rollout.answer}
        result = await rollout.resource(Workspace).run_python(
            _PROGRAM,
            stdin=json.dumps({"do": "score", **job}),
            cpu_seconds=_SCORING_CPU_SECONDS,
            timeout_seconds=self.reward_timeout_seconds,
        )
        said = [json.loads(line) for line in result.stdout.splitlines()]
        if not said:
            raise RuntimeError(f"The scorer of {task} did not start: {result.text[-500:]}")
        score = said[-1].get("score", math.nan)
        if not math.isfinite(score):
            rollout.log(f"The scorer failed on the answer, which earns 0: {result.text[-300:]}")
            score = 0
        return {"score": score, "correct": float(score >= 1)}

    async def reference(self, rollout: benchmax.Rollout) -> str:
        if rollout.example.ground_truth is None:
            raise benchmax.SkipExample(f"{rollout.example.info['gym_task']} keeps no right answer.")
        return f"<answer>{rollout.example.ground_truth}</answer>"


def _run_unconfined(job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Stream the results of a job that holds no model text.

    Some tasks choose from sets, whose order differs between processes unless the hash seed is fixed at start-up.
    """
    command, variables = [sys.executable, "-P", "-c", _PROGRAM], os.environ | {"PYTHONHASHSEED": "0"}
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+") as errors:
        json.dump(job, given)
        given.seek(0)
        with subprocess.Popen(
            command, env=variables, stdin=given, stdout=subprocess.PIPE, stderr=errors
        ) as child:
            try:
                yield from map(json.loads, child.stdout or ())
                child.wait()
            finally:
                child.kill()
        if child.returncode:
            errors.seek(0)
            raise benchmax.FatalError(f"reasoning-gym failed: {errors.read()[-1000:]}")
