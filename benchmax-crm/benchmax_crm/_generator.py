"""Seeded orgs, and an endless stream of tasks about them in CRMArena-Pro's format."""

from __future__ import annotations

import functools
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

import benchmax
from benchmax_crm import _tables
from benchmax_crm._embedded import EmbeddedOrg, cached
from benchmax_crm._questions import TASK_TYPES, Question
from benchmax_crm._tasks import TRAIN_ORG
from benchmax_crm._world import World

DEFAULT_CASES = 2000
MIN_CASES = 100
MAX_CASES = 2_000_000

# Few enough tasks about one org that its answers are not worth learning by heart.
_TASKS_OF_A_TYPE_PER_ORG = 25
_DRAWS = 4000
_REPEATS_PASSED_OVER = 5
_REMEMBERED_QUESTIONS = 100_000


def check_size(cases: int) -> None:
    if not MIN_CASES <= cases <= MAX_CASES:
        raise benchmax.UsageError(f"A generated org has {MIN_CASES} to {MAX_CASES:,} cases, not {cases:,}.")


@functools.lru_cache(maxsize=1)
def _world(seed: int | str, cases: int) -> World:
    check_size(cases)
    return World(seed, cases)


def generate_org(
    *, seed: int = 0, cases: int = DEFAULT_CASES, query_timeout_seconds: float = 5.0
) -> EmbeddedOrg:
    """Open the org that `eval` has for this seed and size. It is built on first use and then kept in the cache."""
    return _open(seed, cases, query_timeout_seconds)


def training_org(seed: int, cases: int, number: int, *, query_timeout_seconds: float) -> EmbeddedOrg:
    """Open one of the orgs of `train`."""
    return _open(_training_seed(seed, number), cases, query_timeout_seconds)


def _training_seed(seed: int, number: int) -> str:
    """It is text, so that no seed's eval org is another's training org."""
    return f"{seed} train {number}"


def _open(seed: int | str, cases: int, query_timeout_seconds: float) -> EmbeddedOrg:
    path = cached(f"generated {seed} {cases}", lambda path: _tables.write(_world(seed, cases), path))
    return EmbeddedOrg(path, query_timeout_seconds=query_timeout_seconds)


def generate_tasks(
    seed: int, cases: int, split: str, types: Sequence[str], train_orgs: int
) -> Iterator[dict[str, Any]]:
    """Yield tasks for ever, taking the types in turn. `eval` has its own org, and `train` moves among others."""
    # A larger org has more to ask about, and costs more to build.
    rounds_per_org = _TASKS_OF_A_TYPE_PER_ORG * max(1, cases // DEFAULT_CASES)
    for number in itertools.count():
        org = number // rounds_per_org % train_orgs if split == "train" else None
        if number == 0 or (org is not None and train_orgs > 1 and number % rounds_per_org == 0):
            world = _world(seed if org is None else _training_seed(seed, org), cases)
            asked: dict[str, set[object]] = {name: set() for name in types}
        for name in types:
            identity = f"{name}-{split}-{number}-seed{seed}-cases{cases}"
            question = _draw(world, name, random.Random(identity), asked[name])
            yield {
                "idx": identity,
                "task": name,
                "query": question.text,
                "metadata": {"required": "\n".join(question.context), "optional": ""},
                "answer": [question.gold],
                "reward_metric": TASK_TYPES[name].metric,
                "request": question.request,
                TRAIN_ORG: org,
            }


def _draw(world: World, name: str, rng: random.Random, asked: set[object]) -> Question:
    kind = TASK_TYPES[name]
    none = rng.random() < kind.none_share
    repeats = 0
    for attempt in range(_DRAWS):
        # A busy org may have no quiet period for a product, so the wish for "None" is dropped in time.
        question = kind.draw(world, rng, none and attempt < _DRAWS // 4)
        if question is None:
            continue
        if question.key in asked and (repeats := repeats + 1) <= _REPEATS_PASSED_OVER:
            continue
        if len(asked) < _REMEMBERED_QUESTIONS:
            asked.add(question.key)
        return question
    raise benchmax.UsageError(
        f"An org of {len(world.cases)} cases is too small for {name} tasks. Raise the option 'cases'."
    )
