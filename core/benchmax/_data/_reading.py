"""Choosing the rows of a split: the user's data or the environment's own, whole or divided by `eval_ratio`."""

import collections
import os
from collections.abc import Iterator, Mapping

from .._kernel._env import Env
from .._kernel._errors import DataError, UsageError
from .._kernel._records import Example
from ._examples import make_examples
from ._selection import selected_examples
from ._unsplit import warning_if_unsplit


def read_examples(env: Env, split: str | None, skipped: collections.Counter[str]) -> Iterator[Example]:
    if env.spec.selection:
        return selected_examples(env.spec.selection, split)
    data, ratio, rows = env.spec.data, env.eval_ratio, None
    if ratio is not None and (not 0 <= ratio <= 1 or split not in (None, "train", "eval")):
        raise UsageError("eval_ratio lies between 0 and 1, and makes the splits train and eval.")
    if isinstance(data, str | os.PathLike):
        rows = env.read(os.fspath(data), split if ratio is None else None)
    elif data is None:
        rows = env.rows((split or "eval") if ratio is None else "train")
    else:
        rows = data
    if rows is None or isinstance(rows, str | Mapping):
        raise DataError(f"The rows of {env.name} must be a list or an iterator, not {type(rows).__name__}.")
    examples = make_examples(env, rows, env._hooks["preprocess"], skipped)
    if ratio is None:
        return warning_if_unsplit(env, split, examples) if split in ("train", "eval") else examples
    return (e for e in examples if (int(e.id[:8], 16) < ratio * 16**8) == (split != "train"))
