"""Summaries of stretches of `rollouts.jsonl`, so that a long run is resumed without parsing it again.

A block is a few thousand consecutive rollouts, in whole groups. The file `.blocks` has a line for each: a hash of
the block's first line, a checksum, its size, and its facts as JSON. The checksum covers the block's bytes, its facts
and the code that computed them, and every use checks it. So whatever became of either file, a block is either right
or not used. Deleting `.blocks` costs only time.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import attrs

from .._kernel._records import Outcome
from .._plumbing._json import loads
from .._version import __version__
from . import _summary

_FILE = ".blocks"
_FEWEST_ROLLOUTS, _MOST_ROLLOUTS, _MOST_BYTES = 64, 4096, 2**24


def group_key(outcome: Outcome) -> str:
    """What no two groups of a run share. Only training plays an example more than once."""
    return outcome.example_id if outcome.step is None else str(outcome.group_id)


def met_outage(group: Sequence[Outcome]) -> bool:
    return any("outage" in outcome.error for outcome in group if outcome.error)


@attrs.frozen(kw_only=True)
class Block:
    """`keys` and `example_ids` have an item for each group, and `summary` is the state of their `Summary`."""

    keys: list[str]
    example_ids: list[str]
    all_scored: bool
    last_step: int
    summary: dict[str, Any]


@functools.cache
def _code() -> bytes:
    return __version__.encode() + Path(__file__).read_bytes() + Path(_summary.__file__).read_bytes()


def _name(first_line: bytes) -> bytes:
    return hashlib.sha256(first_line).hexdigest()[:16].encode()


class BlockReader:
    """Finds a block by its first line, so that it is still found after earlier lines have been removed."""

    def __init__(self, folder: Path) -> None:
        self._entries: dict[bytes, list[tuple[bytes, int, bytes]]] = {}
        with contextlib.suppress(OSError), (folder / _FILE).open("rb") as lines:
            for line in lines:
                with contextlib.suppress(ValueError):
                    name, checksum, size, facts = line.rstrip().split(b" ", 3)
                    if 0 < int(size) <= 2 * _MOST_BYTES:
                        self._entries.setdefault(name, []).append((checksum, int(size), facts))

    def beginning_with(self, line: bytes, file: BinaryIO) -> tuple[bytes, Block] | None:
        """Return the lines and facts of the block whose first line was just read. The file stays where it is."""
        for checksum, size, facts in reversed(self._entries.get(_name(line), ())):
            place = file.tell()
            file.seek(place - len(line))
            lines = file.read(size)
            file.seek(place)
            digest = hashlib.sha256(_code())
            digest.update(lines)
            digest.update(facts)
            if digest.hexdigest().encode() == checksum:
                return lines, Block(**loads(facts))
        return None


class BlockWriter:
    """Give it groups in the order of the file, and call `end` wherever the next one does not follow the last."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE
        self._begin()

    def _begin(self) -> None:
        self._digest, self._summary = hashlib.sha256(_code()), _summary.Summary()
        self._name, self._size, self._last_step, self._all_scored = b"", 0, 0, True
        self._keys: list[str] = []
        self._example_ids: list[str] = []

    def add(self, lines: bytes, group: Sequence[Outcome]) -> None:
        # A resume removes a group that met an outage, so such a group would cost its whole block.
        if met_outage(group) or not _is_whole(group) or len(lines) > _MOST_BYTES:
            self.end()
            return
        self._name = self._name or _name(lines[: lines.index(b"\n") + 1])
        self._digest.update(lines)
        self._size += len(lines)
        self._summary.add(group)
        self._keys.append(group_key(group[0]))
        self._example_ids.append(group[0].example_id)
        self._last_step = max(self._last_step, group[0].step or 0)
        self._all_scored &= all(outcome.scored for outcome in group)
        if self._summary.rollouts >= _MOST_ROLLOUTS or self._size >= _MOST_BYTES:
            self.end()

    def end(self) -> None:
        if self._summary.rollouts >= _FEWEST_ROLLOUTS:
            block = Block(
                keys=self._keys,
                example_ids=self._example_ids,
                all_scored=self._all_scored,
                last_step=self._last_step,
                summary=_summary.state_of(self._summary),
            )
            facts = json.dumps(attrs.asdict(block, recurse=False), default=float).encode()
            self._digest.update(facts)
            entry = b"%b %b %d %b" % (self._name, self._digest.hexdigest().encode(), self._size, facts)
            with contextlib.suppress(OSError), self._path.open("ab") as file:
                file.write(b"\n" + entry)  # The newline ends an entry that a kill has torn.
        if self._size:
            self._begin()


def _is_whole(group: Sequence[Outcome]) -> bool:
    """Say whether a reader would take these lines for one group. A trainer may store any list of outcomes."""
    name, size = group[0].group_id, len(group)
    return name is not None and all(
        (outcome.group_id, outcome.index, outcome.group_size) == (name, index, size)
        for index, outcome in enumerate(group)
    )
