"""Scoring the model in training on the eval set, as an ordinary run."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import torch

import benchmax
from benchmax import Cast, Env, UsageError

from .._host import submit
from .._local import LocalModel
from ._settings import Settings

_TURNS_IN_A_BATCH = 32


def stored_meta(out: Path) -> dict[str, Any]:
    """Return an evaluation's `run.json`, or nothing if it has not begun."""
    return benchmax.Run(out).meta if (out / "run.json").exists() else {}


def evaluate(
    env: Env, cast: Cast, model: Any, tokenizer: Any, settings: Settings, out: Path, examples: int
) -> dict[str, Any]:
    """Return the run's summary. Torch's random state is put back, so evaluating does not change the training."""
    # An agent's command is a process, so no more run at once than in a step.
    at_once = settings.groups * settings.group_size if settings.agent_command else 2 * _TURNS_IN_A_BATCH
    with torch.random.fork_rng():
        policy = LocalModel(
            model,
            tokenizer=tokenizer,
            temperature=settings.temperature,
            max_tokens=settings.max_tokens,
            seed=settings.seed,
            batch_size=_TURNS_IN_A_BATCH,
        )
        run = benchmax.run(env, cast.around(policy), out=out, split="eval", limit=examples, in_flight=at_once)
        return submit(run).result()


def require_agent_reached_model(summary: dict[str, Any], out: Path) -> None:
    if summary["usage"].get("prompt_tokens"):
        return
    shutil.rmtree(out)  # So that the same command measures again once the agent is mended.
    cause = next(iter(summary["first_errors"].values()), "It must use the URL and key that it is given.")
    raise UsageError(f"The agent never got a reply from the model, so nothing can be learnt. {cause}")


def curve_points(summary: dict[str, Any]) -> dict[str, float]:
    """Return what trackers are told of an evaluation."""
    scores = {"reward": summary["reward"]} | {f"parts/{n}": s for n, s in summary.get("parts", {}).items()}
    return {f"eval/{name}": score["mean"] for name, score in scores.items() if score["mean"] is not None}
