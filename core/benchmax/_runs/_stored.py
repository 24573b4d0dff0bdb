"""What an unfinished run's folder holds, and which of it a resume keeps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from .._kernel._records import Outcome
from ._blocks import Block, BlockWriter, group_key, met_outage
from ._reader import EXAMPLES, ROLLOUTS, example_records, stored_groups
from ._summary import Summary, merge_state

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def fingerprint(messages: Any, ground_truth: Any) -> int:
    """Hash what the model saw and what it was graded against, given as JSON data. It holds for this process."""
    return hash(_encode_sorted((messages, ground_truth)))


class Stored:
    """Reads a folder whose lock is held, and changes neither its rollouts nor its examples. It blocks.

    A group is kept if it is whole, its example is stored, and none of the arguments has it played again.

    Attributes:
        fingerprints: Of every stored example, by id.
        keys: The `group_key` of each group that is kept.
        summary: Of those groups.
        removed: The lines of all else in `rollouts.jsonl`.
        lost_to_outage: The examples that `retry_outages` has played again.
    """

    def __init__(
        self,
        folder: Path,
        *,
        retry_unscored: bool = False,
        retry_outages: bool = False,
        last_step: float = math.inf,
    ) -> None:
        self.folder = folder
        self._retry_unscored, self._retry_outages, self._last_step = retry_unscored, retry_outages, last_step
        self.fingerprints: dict[str, int] = {}
        self.keys: set[str] = set()
        self.summary = Summary()
        self.removed: list[bytes] = []
        self.lost_to_outage: set[str] = set()
        self._example_bytes = self._rollout_bytes = 0
        self._read_examples()
        self._unplayed = set(self.fingerprints)
        self._read_rollouts()

    def _read_examples(self) -> None:
        for line, record in example_records(self.folder):
            if (name := record["id"]) not in self.fingerprints:
                self.fingerprints[name] = fingerprint(record.get("messages", []), record.get("ground_truth"))
                self._example_bytes += len(line)

    def _read_rollouts(self) -> None:
        blocks = BlockWriter(self.folder)  # What has to be parsed now need not be parsed by the next resume.
        for lines, found in stored_groups(self.folder, self.removed.append, accept=self._keeps_block):
            if isinstance(found, Block):
                blocks.end()
                merge_state(self.summary, found.summary)
                self.keys.update(found.keys)
                self._unplayed.difference_update(found.example_ids)
            elif self._keeps_group(found):
                blocks.add(lines, found)
                self.summary.add(found)
                self.keys.add(group_key(found[0]))
                self._unplayed.discard(found[0].example_id)
            else:
                self.removed.append(lines)
                continue
            self._rollout_bytes += len(lines)
        blocks.end()

    def _keeps_block(self, block: Block) -> bool:
        again = (self._retry_unscored and not block.all_scored) or block.last_step > self._last_step
        return not again and all(map(self.fingerprints.__contains__, block.example_ids))

    def _keeps_group(self, group: list[Outcome]) -> bool:
        if self._retry_outages and met_outage(group):
            self.lost_to_outage.add(group[0].example_id)
            return False
        if self._retry_unscored and not all(outcome.scored for outcome in group):
            return False
        return (group[0].step or 0) <= self._last_step and group[0].example_id in self.fingerprints

    def repairs(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Yield the name of each file that holds more than what is kept, and the lines that it should hold."""
        if self.removed or self._size_of(ROLLOUTS) != self._rollout_bytes:
            yield ROLLOUTS, self._kept_rollouts()
        if self._unplayed or self._size_of(EXAMPLES) != self._example_bytes:
            yield EXAMPLES, self._kept_examples()

    def _size_of(self, name: str) -> int:
        return path.stat().st_size if (path := self.folder / name).exists() else 0

    def _kept_rollouts(self) -> Iterator[bytes]:
        for lines, found in stored_groups(self.folder, accept=lambda block: self.keys.issuperset(block.keys)):
            if isinstance(found, Block) or group_key(found[0]) in self.keys:
                yield lines

    def _kept_examples(self) -> Iterator[bytes]:
        passed = set(self._unplayed)
        for line, record in example_records(self.folder):
            if record["id"] not in passed:
                passed.add(record["id"])
                yield line
