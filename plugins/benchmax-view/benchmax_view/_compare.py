"""Two runs, paired example by example."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
import os
from array import array
from collections.abc import Sequence
from typing import Any

import attrs

import benchmax
from benchmax_view._index import RunIndex
from benchmax_view._messages import snippet
from benchmax_view._pairs import Pairs
from benchmax_view._statistics import estimate_difference, mean, sign_test

_SIGNIFICANT = 0.05


@attrs.frozen(kw_only=True)
class Difference:
    """One reward's mean in each run, and B minus A with its 95% interval, over the `examples` in both.

    It is `conclusive` if the interval excludes 0 and, when few examples changed, the sign test agrees.
    """

    name: str
    a: float
    b: float
    mean: float
    low: float | None
    high: float | None
    examples: int
    conclusive: bool = False


@attrs.frozen(kw_only=True)
class Flip:
    """An example whose mean crossed the threshold."""

    example_id_a: str
    example_id_b: str
    source_id: str | None
    prompt: str
    a: float
    b: float


@attrs.frozen(kw_only=True)
class Comparison:
    """B against A. `to_json()` is what `benchmax compare --json` prints.

    Attributes:
        a, b: Each run's `name`, `env` and `model`.
        metric, threshold: The reward that the counts and the flips are about, and where it flips.
        conclusion, warnings: Sentences to read.
        paired: The examples that both runs scored. Each is `better`, `worse` or the `same` in B.
        sign_test_p: The chance of a split as uneven as `better` to `worse`, if neither run were better.
        differences: For each reward, `metric` first: its `name`, the means `a` and `b`, their difference `mean`
            with Student's 95% interval from `low` to `high`, the number of `examples`, and whether it is `conclusive`.
        gained, lost: Every flip: `example_id_a`, `example_id_b`, `source_id`, `prompt`, and the means `a` and `b`.
    """

    a: dict[str, str | None]
    b: dict[str, str | None]
    metric: str
    threshold: float
    warnings: list[str]
    conclusion: str
    paired: int
    better: int
    worse: int
    same: int
    sign_test_p: float
    differences: list[Difference]
    gained: list[Flip]
    lost: list[Flip]

    def to_json(self) -> dict[str, Any]:
        return attrs.asdict(self)


def compare(
    a: str | os.PathLike[str], b: str | os.PathLike[str], *, reward: str | None = None, threshold: float = 0.5
) -> Comparison:
    """Compare two run folders on the examples that both scored.

    Args:
        a: The baseline.
        b: The run that is measured against it.
        reward: The reward to judge by. The default is the total.
        threshold: An example flips when its mean is at least this in one run and below it in the other.
    """
    runs = RunIndex(os.fspath(a)), RunIndex(os.fspath(b))
    for run in runs:
        run.refresh()
    return compare_runs(*runs, reward=reward, threshold=threshold)[0]


def compare_runs(
    a: RunIndex, b: RunIndex, *, reward: str | None, threshold: float, most_flips: int | None = None
) -> tuple[Comparison, int, int]:
    """Return a comparison that lists `most_flips` each way, and how many examples in all were gained and lost."""
    if not math.isfinite(threshold):
        raise benchmax.UsageError(f"The threshold must be a finite number, not {threshold}.")
    shared = [name for name in a.reward_names if name in b.reward_names]
    if reward is not None and reward not in shared:
        raise benchmax.UsageError(f"The runs do not both have a reward {reward!r}. They share: {shared}.")
    others = [("total", "reward"), *((name, f"rewards.{name}") for name in shared)]
    name, key = others.pop(0 if reward is None else 1 + shared.index(reward))
    with contextlib.closing(Pairs(a, b)) as pairs:
        in_a, in_b = pairs.measure(key)
        gained, lost = (
            _flips(a, list(itertools.islice(pairs.flips(threshold, gained=way), most_flips)))
            for way in (True, False)
        )
        differences = [_difference(name, in_a, in_b)] if in_a else []
        for name, key in others if in_a else ():
            if (means := pairs.measure(key))[0]:
                differences.append(_difference(name, *means))
    warnings = a.about.differences(b.about) + pairs.warnings + _left_out(a, b)
    if len(in_a) < pairs.count:
        warnings.append(f"Examples left out because a run did not score them: {pairs.count - len(in_a):,}.")
    better, worse = _changes(in_a, in_b)
    comparison = Comparison(
        a={"name": a.about.name, "env": a.about.env, "model": a.about.model},
        b={"name": b.about.name, "env": b.about.env, "model": b.about.model},
        metric=reward or "reward",
        threshold=threshold,
        warnings=warnings,
        conclusion=_conclusion(differences[0], better, worse) if in_a else "Nothing to compare",
        paired=len(in_a),
        better=better,
        worse=worse,
        same=len(in_a) - better - worse,
        sign_test_p=sign_test(better, worse),
        differences=differences,
        gained=gained,
        lost=lost,
    )
    gains = sum(x < threshold <= y for x, y in zip(in_a, in_b, strict=True))
    losses = sum(y < threshold <= x for x, y in zip(in_a, in_b, strict=True))
    return comparison, gains, losses


def _flips(a: RunIndex, found: list[tuple[int, str, float, float]]) -> list[Flip]:
    return [
        Flip(
            example_id_a=row.example,
            example_id_b=id_b,
            source_id=row.source,
            prompt=snippet(line.messages[: line.prompt_length], "user"),
            a=x,
            b=y,
        )
        for (_, id_b, x, y), (row, line) in zip(found, a.load(flip[0] for flip in found), strict=True)
    ]


def _left_out(a: RunIndex, b: RunIndex) -> list[str]:
    warnings = []
    for letter, run in zip("AB", (a, b), strict=True):
        if unscored := run.tallies.causes.total():
            warnings.append(
                f"Unscored rollouts in {letter}, left out: {unscored:,} of {run.tallies.rollouts:,}."
            )
        if run.damaged:
            warnings.append(f"Damaged lines in {letter}, left out: {run.damaged:,}.")
    if a.reward_names and b.reward_names and (unshared := sorted({*a.reward_names} ^ {*b.reward_names})):
        warnings.append(f"Only one run has the rewards {', '.join(unshared)}.")
    return warnings


def _changes(in_a: Sequence[float], in_b: Sequence[float]) -> tuple[int, int]:
    """Count the examples that got better, and those that got worse."""
    rises = [y > x for x, y in zip(in_a, in_b, strict=True) if not math.isclose(x, y, abs_tol=1e-12)]
    return sum(rises), len(rises) - sum(rises)


def _too_few(better: int, worse: int) -> bool:
    """A few examples that all moved alike give a narrow interval by luck, so the count must bear it out."""
    return better + worse < 30 and sign_test(better, worse) >= _SIGNIFICANT


def _difference(name: str, in_a: Sequence[float], in_b: Sequence[float]) -> Difference:
    centre, low, high = estimate_difference(array("d", map(operator.sub, in_b, in_a)))
    excludes_0 = low is not None and high is not None and not low <= 0 <= high
    return Difference(
        name=name,
        a=mean(in_a),
        b=mean(in_b),
        mean=centre,
        low=low,
        high=high,
        examples=len(in_a),
        conclusive=excludes_0 and not _too_few(*_changes(in_a, in_b)),
    )


def _conclusion(difference: Difference, better: int, worse: int) -> str:
    if not better + worse:
        return "Every example scored the same"
    if difference.conclusive:
        return f"B scores {'higher' if difference.mean > 0 else 'lower'} than A"
    if _too_few(better, worse):
        return "Too few examples changed, or too evenly, to tell the runs apart"
    return "No clear difference: the interval includes 0"
