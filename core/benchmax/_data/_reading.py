"""Choosing the rows of a split: the user's data or the environment's own, whole or divided by `eval_ratio`."""

import collections
import os
import time
from collections.abc import Iterator, Mapping

from .._kernel._env import Env
from .._kernel._errors import DataError, UsageError
from .._kernel._records import Example
from ._examples import ExampleMaker, RowMemory, read_ahead
from ._locate import DataName
from ._mapping import SAMPLE_ROWS, named_columns
from ._selection import selected_examples
from ._unsplit import warning_if_unsplit

_PEEK_SECONDS = 2


def has_users_data(env: Env) -> bool:
    return env.spec.data is not None or bool(env.spec.columns or env.spec.prompt_template)


def read_examples(
    env: Env, split: str | None, skipped: collections.Counter[str], memory: RowMemory | None = None
) -> Iterator[Example]:
    if env.spec.selection:
        return selected_examples(env.spec.selection, split)
    ratio, state = env.eval_ratio, env._benchmax
    if ratio is not None and (not 0 <= ratio <= 1 or split not in (None, "train", "eval")):
        raise UsageError("eval_ratio lies between 0 and 1, and makes the splits train and eval.")
    examples: Iterator[Example]
    peeked, state.peeked = state.peeked, None
    if peeked and peeked[0] == _split_to_read(env, split):
        _, maker, examples = peeked
        skipped.update(maker.skipped)
        maker.skipped = skipped
    else:
        maker, examples = _start(env, split, skipped)
    maker.memory = memory
    if ratio is None:
        return warning_if_unsplit(env, split, examples) if split in ("train", "eval") else examples
    return (e for e in examples if (int(e.id[:8], 16) < ratio * 16**8) == (split != "train"))


def peek(env: Env, split: str | None) -> ExampleMaker:
    """Make the first examples of a split, and return their maker.

    The next reading of that split goes on from there, so a pipe loses nothing, nothing is downloaded twice and no
    hook sees a row again. An error in a row is raised by that reading.
    """
    maker, examples = _start(env, split, collections.Counter())
    deadlines: list[float] = []

    def wanted(head: list[Example]) -> bool:
        deadlines[:] = deadlines or [time.monotonic() + _PEEK_SECONDS]
        return len(head) < SAMPLE_ROWS and maker.reader is not None and time.monotonic() < deadlines[0]

    env._benchmax.peeked = (_split_to_read(env, split), maker, read_ahead(examples, wanted)[1])
    return maker


def _split_to_read(env: Env, split: str | None) -> str | None:
    if env.spec.data is None:
        return (split or "eval") if env.eval_ratio is None else "train"
    return split if env.eval_ratio is None else None


def _start(
    env: Env, split: str | None, skipped: collections.Counter[str]
) -> tuple[ExampleMaker, Iterator[Example]]:
    spec, split = env.spec, _split_to_read(env, split)
    if isinstance(spec.data, str | os.PathLike):
        name = os.fspath(spec.data)
        rows = env.read(
            DataName.of(name, spec.encoding, named_columns(spec)) if spec.reading else name, split
        )
    else:
        rows = env.rows(str(split)) if spec.data is None else spec.data
    if rows is None or isinstance(rows, str | Mapping):
        raise DataError(f"The rows of {env.name} must be a list or an iterator, not {type(rows).__name__}.")
    # A published class builds its whole prompt from the row, so no layout may add choices or images to it.
    as_they_are = getattr(env, "_knows_its_rows", False) and not (spec.columns or spec.prompt_template)
    maker = ExampleMaker(env, skipped, users_data=has_users_data(env) and not as_they_are)
    return maker, maker.examples(rows)
