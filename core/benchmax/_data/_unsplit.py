"""Warning when `train` and `eval` turn out to be the same rows."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .._kernel._env import Env
from .._kernel._records import Example
from .._kernel._tracking import logger

_COMPARED = 3


def warning_if_unsplit(env: Env, split: str, examples: Iterator[Example]) -> Iterator[Example]:
    """Pass the examples on. One file with no `split` column is known to be unsplit, and other data by how it begins."""
    beginnings, data, start = env._benchmax.first_tasks, env.spec.data, []
    try:
        for example in examples:
            start.append(f"{example.id} {example.messages} {example.ground_truth}")
            is_one_file = isinstance(data, str | os.PathLike) and os.path.isfile(data)
            if is_one_file and _is_one_table(str(data), example):
                _warn(env)
            yield example
            if len(start) == _COMPARED:
                break
        beginnings[split] = "".join(start)
        if start and beginnings.get("train") == beginnings.get("eval"):
            _warn(env)
        yield from examples
    finally:
        getattr(examples, "close", lambda: None)()


def _is_one_table(name: str, example: Example) -> bool:
    """A JSON file may hold a table for each split, so only formats that cannot are judged by their name."""
    is_flat = name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".csv", ".tsv", ".parquet"))
    return is_flat and "split" not in (str(column).strip().lower() for column in example.info)


def _warn(env: Env) -> None:
    if not env._benchmax.warned_of_unsplit_data:
        env._benchmax.warned_of_unsplit_data = True
        logger.warning(
            "The data of %s has no splits, so train and eval are the same rows. -o eval_ratio=0.1 holds some out.",
            env.name,
        )
