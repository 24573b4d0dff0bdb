"""Environments whose examples are seeds, and episodes that repeat when they are played again."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import benchmax

from ._bridge import Bridge

_SPLIT_SEEDS = 1_000_000
_MAX_SEED = 4000  # numpy takes seeds below 2**32.


class Seeded(Bridge):
    """The base of the bridges that generate their examples.

    Args:
        eval_size: Examples in the `eval` split. Their seeds count from 0.
        train_size: Examples in the `train` split.
        seed: Picks the `train` examples. `eval` never changes.
    """

    def __init__(self, *, eval_size: int = 100, train_size: int = 1000, seed: int = 0) -> None:
        if not (0 < eval_size <= _SPLIT_SEEDS and 0 < train_size <= _SPLIT_SEEDS and 0 <= seed <= _MAX_SEED):
            raise benchmax.UsageError(
                f"eval_size and train_size are from 1 to {_SPLIT_SEEDS:,}, and seed is from 0 to {_MAX_SEED:,}."
            )
        first = (seed + 1) * _SPLIT_SEEDS
        self._splits = {"eval": range(eval_size), "train": range(first, first + train_size)}

    def _seeds(self, split: str) -> range:
        if split not in self._splits:
            raise benchmax.UsageError(f"{self.name} generates the splits 'train' and 'eval', not {split!r}.")
        return self._splits[split]


def seed_of(example: benchmax.Example) -> int:
    """Read the `seed` column, which a CSV file gives as text."""
    seed = str(example.info.get("seed", "")).strip()
    if not seed.isdecimal():
        raise ValueError(f"a row needs a column named seed with a whole number from 0 up, not {seed!r}")
    return int(seed)


def note_observation(rollout: benchmax.Rollout, observation: Any) -> None:
    """Add what the peer has just told the model to a hash that is stored with the outcome."""
    text = json.dumps([rollout.info.get("observations_hash"), observation], sort_keys=True, default=str)
    rollout.info["observations_hash"] = hashlib.sha256(text.encode()).hexdigest()[:16]


def require_same_episode(rollout: benchmax.Rollout) -> None:
    """On a rescore, refuse to pay for moves that were made in answer to something else."""
    if rollout.previous_info.get("observations_hash") not in (None, rollout.info.get("observations_hash")):
        raise ValueError(
            f"{rollout.env.name} now answers the stored moves differently, so this episode cannot be scored again."
        )
