"""Which examples a run has still to play, and whether what its folder holds may be continued."""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._kernel._env import Env
from .._kernel._errors import UsageError
from .._kernel._records import Example
from .._plumbing._json import dumps, loads
from ._batches import take
from ._reader import example_records
from ._row_ids import LONG_RUN
from ._stored import Stored, fingerprint

_SETTINGS = (
    "model",
    "sampling",
    "group_size",
    "text_tools",
    "capture_tokens",
    "reward_weights",
    "agent",
    "roles",
)
_MOST_HELD = 4096  # More examples than this are read twice, so that memory stays flat.


def _refusal(folder: Path, reason: str, *, offer_rescore: bool = False) -> UsageError:
    advice = f" Choose another --out, or score its transcripts again with `benchmax rescore {folder}`."
    return UsageError(f"Cannot resume {folder}: {reason}{advice * offer_rescore}")


def require_same_settings(folder: Path, previous: dict[str, Any], meta: dict[str, Any]) -> None:
    """Compare the stored `run.json` with today's. A folder in which nothing was stored may be used for anything."""
    if next(example_records(folder), None) is None:
        return
    if previous.get("training"):
        raise _refusal(folder, "it holds the rollouts of a training.", offer_rescore=True)
    if previous.get("digest") != meta["digest"]:
        raise _refusal(folder, "the code, options or plugins have changed.", offer_rescore=True)
    for key in _SETTINGS:
        if previous.get(key) != meta.get(key):
            raise _refusal(folder, f"it has {key} {previous.get(key)!r}, not {meta.get(key)!r}.")
    if previous.get("cast_digest") != meta.get("cast_digest"):
        raise _refusal(folder, "the code of its agent or opponent has changed. Choose another --out.")
    if (split := previous.get("split") or "eval") != (meta["split"] or "eval"):
        raise _refusal(folder, f"it ran the split {split!r}.")


def owed_examples(
    env: Env, split: str | None, limit: int | None, examples: Iterator[Example], stored: Stored
) -> tuple[int | None, Iterator[Example]]:
    """Return the number of groups in the whole run, if it is known, and the examples that are not stored.

    It raises UsageError unless every stored example is in the data, unchanged. That takes one reading of `examples`,
    and the run goes on from where it stopped.
    """
    gaps: list[Example] = []
    read, done = 0, stored.keys
    for read, example in enumerate(_up_to_last_stored(examples, stored), 1):
        if example.id not in done and len(gaps) <= _MOST_HELD and (limit is None or read <= limit):
            gaps.append(example)
    read = min(read, limit or read)
    earlier: Iterator[Example] = iter(gaps)
    if len(gaps) > _MOST_HELD:
        earlier = itertools.islice(env._read_examples(split, collections.Counter()), read)
    rest = itertools.islice(examples, None if limit is None else limit - read)
    due, later = _count(env, split, limit, rest, read)
    owed = (example for example in itertools.chain(earlier, later) if example.id not in done)
    return due, _put_last(stored.lost_to_outage, owed)


def _up_to_last_stored(examples: Iterator[Example], stored: Stored) -> Iterator[Example]:
    unmet = dict(stored.fingerprints)
    if not unmet:
        return
    # The bound is for generators that never end.
    for example in itertools.islice(examples, 10 * len(unmet) + 10**6):
        known = unmet.pop(example.id, None)
        # An example with no messages stands in for one that is known to be unchanged.
        if known is not None and example.messages and known != _fingerprint_of(example):
            reason = f"the prompt or gold of example {example.source_id or example.id} has changed."
            raise _refusal(stored.folder, reason, offer_rescore=True)
        yield example
        if not unmet:
            return
    raise _refusal(stored.folder, f"{len(unmet)} of its examples are not in this data. Choose another --out.")


def _fingerprint_of(example: Example) -> int:
    return fingerprint(*loads(dumps((example.messages, example.ground_truth))))


def _put_last(ids: set[str], examples: Iterator[Example]) -> Iterator[Example]:
    """If these examples are what brings a server down, each resume must still get further."""
    held = []
    for example in examples:
        if example.id in ids:
            held.append(example)
        else:
            yield example
    yield from held


def _count(
    env: Env, split: str | None, limit: int | None, rest: Iterator[Example], read: int
) -> tuple[int | None, Iterator[Example]]:
    """Return the number of examples, if it is known, and the `rest` that follow those `read` so far.

    A local file is read through once, so that a bad row stops the run before the first model call.
    """
    data = env.spec.data
    if isinstance(data, str | os.PathLike) and os.path.isfile(data) and os.path.getsize(data) < 2**26:
        head = list(itertools.islice(rest, _MOST_HELD + 1))
        if len(head) <= _MOST_HELD:
            return read + len(head), iter(head)
        rest = itertools.chain(iter(head), rest)
        if read > LONG_RUN:  # Reading them twice, just to count the rest, would take too long.
            return limit, rest
        again = env._read_examples(split, collections.Counter())
        return sum(1 for _ in itertools.islice(again, limit)), rest
    if data is not None and not isinstance(data, list):
        return limit, rest
    # An environment's own rows may be slow, endless or readable only once, so only a few are read ahead.
    taken, error = take(rest, 1000)
    more, error = ([], error) if error else take(rest, 1)

    def resumed() -> Iterator[Example]:
        yield from (*taken, *more)
        if error:
            raise error
        yield from rest

    return limit if error or more else read + len(taken), resumed()
