"""Two runs, paired example by example."""

from __future__ import annotations

import hashlib
import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs
import msgspec

import benchmax
from benchmax_view._index import RunIndex
from benchmax_view._messages import snippet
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
    """B against A. `differences` starts with `metric`, which the counts and the flips are about."""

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
    return compare_runs(*runs, reward=reward, threshold=threshold)


def compare_runs(
    a: RunIndex, b: RunIndex, *, reward: str | None = None, threshold: float = 0.5
) -> Comparison:
    if not math.isfinite(threshold):
        raise benchmax.UsageError(f"The threshold must be a finite number, not {threshold}.")
    names_a, names_b = a.reward_names, b.reward_names
    shared = [name for name in names_a if name in names_b]
    if reward is not None and reward not in shared:
        raise benchmax.UsageError(f"The runs do not both have a reward {reward!r}. They share: {shared}.")
    pairs, warnings = _pair(a, b)
    if names_a and names_b and (unshared := sorted(set(names_a) ^ set(names_b))):
        warnings.append(f"Only one run has the rewards {', '.join(unshared)}.")
    columns = [("total", "reward"), *((name, f"rewards.{name}") for name in shared)]
    columns.insert(0, columns.pop(0 if reward is None else 1 + shared.index(reward)))
    tables = [_paired_means(a, b, pairs, key) for _, key in columns]
    main = tables[0]
    if len(main) < len(pairs):
        warnings.append(f"Examples left out because a run did not score them: {len(pairs) - len(main):,}.")
    better, worse = _changes(main)
    differences = [
        _difference(name, table) for (name, _), table in zip(columns, tables, strict=True) if table
    ]
    flipped = [name for name, (x, y) in main.items() if (x >= threshold) != (y >= threshold)]
    flipped.sort(key=lambda name: (-abs(main[name][1] - main[name][0]), name))
    gained = [name for name in flipped if main[name][1] >= threshold]
    lost = [name for name in flipped if main[name][1] < threshold]
    first = dict(a.sql("SELECT example, min(n) FROM rollouts GROUP BY example"))

    def flips(names: Sequence[str]) -> list[Flip]:
        return [
            Flip(
                example_id_a=row.example,
                example_id_b=pairs[row.example],
                source_id=row.source,
                prompt=snippet(line.messages[: line.prompt_length], "user"),
                a=main[row.example][0],
                b=main[row.example][1],
            )
            for row, line in a.load(first[name] for name in names)
        ]

    return Comparison(
        a={"name": a.about.name, "env": a.about.env, "model": a.about.model},
        b={"name": b.about.name, "env": b.about.env, "model": b.about.model},
        metric=reward or "reward",
        threshold=threshold,
        warnings=a.about.differences(b.about) + warnings,
        conclusion=_conclusion(differences[0], better, worse) if main else "Nothing to compare",
        paired=len(main),
        better=better,
        worse=worse,
        same=len(main) - better - worse,
        sign_test_p=sign_test(better, worse),
        differences=differences if main else [],
        gained=flips(gained),
        lost=flips(lost),
    )


def _pair(a: RunIndex, b: RunIndex) -> tuple[dict[str, str], list[str]]:
    """Return B's example id for each of A's, and what differs in the data."""
    prints_a, prints_b = _fingerprints(a), _fingerprints(b)
    ids_a, ids_b = (set(_example_ids(run)) for run in (a, b))
    pairs = {name: name for name in sorted(ids_a & ids_b)}
    warnings = []
    if not pairs:
        # An id depends on the environment's name, so a renamed environment shares none.
        by_prompt_a, by_prompt_b = _by_prompt(prints_a), _by_prompt(prints_b)
        pairs = {name: by_prompt_b[key] for key, name in by_prompt_a.items() if key in by_prompt_b}
        if pairs:
            warnings.append("The runs share no example ids, so examples were paired by their prompts.")
    if len(pairs) < max(len(ids_a), len(ids_b)):
        only_a, only_b = len(ids_a) - len(pairs), len(ids_b) - len(pairs)
        warnings.append(f"The data differ. Examples left out: {only_a:,} only in A, {only_b:,} only in B.")
    both = [(prints_a[x], prints_b[y]) for x, y in pairs.items() if x in prints_a and y in prints_b]
    for position, part in enumerate(("prompt", "ground truth")):
        if changed := sum(x[position] != y[position] for x, y in both):
            warnings.append(f"The data differ. Paired examples with another {part}: {changed:,}.")
    for letter, run in zip("AB", (a, b), strict=True):
        if unscored := run.tallies.causes.total():
            warnings.append(
                f"Unscored rollouts in {letter}, left out: {unscored:,} of {run.tallies.rollouts:,}."
            )
        if run.damaged:
            warnings.append(f"Damaged lines in {letter}, left out: {run.damaged:,}.")
    return pairs, warnings


def _example_ids(run: RunIndex) -> list[str]:
    return [name for (name,) in run.sql("SELECT DISTINCT example FROM rollouts")]


def _fingerprints(run: RunIndex) -> dict[str, tuple[bytes, bytes]]:
    def digest(value: object) -> bytes:
        return hashlib.blake2b(msgspec.json.encode(value, order="sorted"), digest_size=12).digest()

    examples = run.examples(_example_ids(run))
    return {example.id: (digest(example.messages), digest(example.ground_truth)) for example in examples}


def _by_prompt(prints: dict[str, tuple[bytes, bytes]]) -> dict[bytes, str]:
    """Map prompts to ids. A prompt that several examples share identifies none of them."""
    counts = Counter(prompt for prompt, _ in prints.values())
    return {prompt: name for name, (prompt, _) in prints.items() if counts[prompt] == 1}


def _paired_means(
    a: RunIndex, b: RunIndex, pairs: dict[str, str], key: str
) -> dict[str, tuple[float, float]]:
    in_a, in_b = (dict(run.means_by_example(key)) for run in (a, b))
    return {x: (in_a[x], in_b[y]) for x, y in pairs.items() if x in in_a and y in in_b}


def _changes(table: dict[str, tuple[float, float]]) -> tuple[int, int]:
    """Count the examples that got better, and those that got worse."""
    rises = [y > x for x, y in table.values() if not math.isclose(x, y, abs_tol=1e-12)]
    return sum(rises), len(rises) - sum(rises)


def _too_few(better: int, worse: int) -> bool:
    """A few examples that all moved alike give a narrow interval by luck, so the count must bear it out."""
    return better + worse < 30 and sign_test(better, worse) >= _SIGNIFICANT


def _difference(name: str, table: dict[str, tuple[float, float]]) -> Difference:
    centre, low, high = estimate_difference([y - x for x, y in table.values()])
    a, b = (mean(side) for side in zip(*table.values(), strict=True))
    clear = low is not None and high is not None and not low <= 0 <= high and not _too_few(*_changes(table))
    return Difference(
        name=name, a=a, b=b, mean=centre, low=low, high=high, examples=len(table), conclusive=clear
    )


def _conclusion(difference: Difference, better: int, worse: int) -> str:
    if not better + worse:
        return "Every example scored the same"
    if difference.conclusive:
        return f"B scores {'higher' if difference.mean > 0 else 'lower'} than A"
    if _too_few(better, worse):
        return "Too few examples changed, or too evenly, to tell the runs apart"
    return "No clear difference: the interval includes 0"
