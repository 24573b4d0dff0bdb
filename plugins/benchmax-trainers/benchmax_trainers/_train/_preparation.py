"""Making an environment ready for training: an eval set that training never sees."""

from __future__ import annotations

import collections
import itertools
import json

import attrs

import benchmax
from benchmax import DataError, Env, Example, UsageError

from .._samplers import Part
from ._output import say

_EVAL_RATIO = 0.1
_FEW_ROWS, _EVAL_RATIO_OF_FEW = 500, 0.2


@attrs.frozen(kw_only=True)
class Splits:
    parts: list[Part]
    held_out: list[Example]


def leaves(env: Env) -> list[Env]:
    return (
        [leaf for part in env.parts for leaf in leaves(part)]
        if isinstance(env, benchmax.Delegator)
        else [env]
    )


def _task(env: Env, example: Example) -> str:
    """What makes two examples the same task. Where a hook sets the scene, the prompt may not tell them apart."""
    part = benchmax.part_for(env, example)
    scene = example.info if example.ground_truth is None or part.implements("respond") else None
    return json.dumps([part.name, example.messages, example.ground_truth, scene], default=str)


def ratio_to_split(env: Env) -> float | None:
    """Return an `eval_ratio` for an environment whose data has no train and eval splits of its own."""
    if env.eval_ratio is not None or isinstance(env, benchmax.Delegator):
        return None
    rows = [_task(env, example) for example in itertools.islice(env.examples(), _FEW_ROWS)]
    ratio = _EVAL_RATIO_OF_FEW if len(rows) < _FEW_ROWS else _EVAL_RATIO
    try:
        train = [_task(env, example) for example in itertools.islice(env.examples("train"), 20)]
    except DataError as error:
        if "no split" not in str(error):
            raise
        return ratio
    return ratio if train == rows[:20] else None


def read_splits(env: Env, *, max_examples: int, eval_examples: int) -> Splits:
    held_out = list(itertools.islice(env.examples("eval"), eval_examples))
    if not held_out:
        raise DataError(f"{env.name} has no eval examples. Give it more rows, or a larger -o eval_ratio.")
    by_part: dict[str, list[Example]] = collections.defaultdict(list)
    examples = unseen(env, "train", held_out, max_examples)
    if len(examples) == max_examples:
        say(f"Only the first {max_examples:,} training examples are used. --max-examples raises that.")
    for example in examples:
        by_part[benchmax.part_name(env, example) or env.name].append(example)
    shares = getattr(env, "shares", None) if isinstance(env, benchmax.Delegator) else None
    shares = shares or {name: len(own) / len(examples) for name, own in by_part.items()}
    if empty := [name for name, share in shares.items() if share and name not in by_part]:
        raise DataError(f"The part {empty[0]} has no examples to train on, apart from those in eval.")
    parts = [Part(name=name, share=share, examples=by_part[name]) for name, share in shares.items()]
    return Splits(parts=parts, held_out=held_out)


def unseen(env: Env, split: str, held_out: list[Example], most: int) -> list[Example]:
    """Return a split's first examples, without any that is also in the eval set."""
    read, secret = list(itertools.islice(env.examples(split), most)), {_task(env, e) for e in held_out}
    kept = [example for example in read if _task(env, example) not in secret]
    if not kept:
        raise UsageError(f"The split {split} of {env.name} has no examples, apart from those in eval.")
    if len(kept) < len(read):
        say(f"{len(read) - len(kept):,} examples of {split} are also in eval, and are left out of training.")
    return kept


def without_trackers(env: Env) -> Env:
    """Return an environment for episodes that are not training, and must stay out of its curves."""
    if not env.implements("track"):
        return env
    copy = benchmax.split_trackers(env)[0]
    for ours, theirs in zip(leaves(env), leaves(copy), strict=True):
        if theirs.eval_ratio != ours.eval_ratio:
            theirs.eval_ratio = ours.eval_ratio
    return copy
