"""A run as a table with one small record for each rollout.

The table is in a temporary SQLite file and transcripts stay where they are, so a large run takes no more memory.
"""

from __future__ import annotations

import functools
import json
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

import benchmax
from benchmax_view._about import About
from benchmax_view._rows import Line, Row, decode_line, row_of
from benchmax_view._tail import Tail
from benchmax_view._tallies import Tallies

# `first` is the `n` of a group's first rollout. Among scored siblings with unequal rewards, `extra_length` and
# `extra_reward` are measured from their means. `tools` and `failed_tools` are JSON lists.
# SQLite uses an index on `n` to join two tables only if both give it the same type.
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -65536;
CREATE TABLE rollouts (
    n INTEGER PRIMARY KEY, first, id, example, step, part, reward, advantage, stop, cause, length, turns, calls,
    tool_errors, seconds, flat, tools, failed_tools, extra_length, extra_reward, start, size
);
CREATE TABLE groups (id PRIMARY KEY, first, last) WITHOUT ROWID;
CREATE TABLE rewards (name INTEGER, n INTEGER, value, PRIMARY KEY (name, n)) WITHOUT ROWID;
CREATE TABLE examples (id PRIMARY KEY, start, size) WITHOUT ROWID;
CREATE TABLE found (phrase, n INTEGER, PRIMARY KEY (phrase, n)) WITHOUT ROWID;
"""
_INSERT = f"INSERT INTO rollouts VALUES ({', '.join('?' * 22)})"
_NUMBERS = ("n", "step", "reward", "advantage", "length", "turns", "calls", "seconds")
_BATCH = 2048
_Member = tuple[Row, Line, int, int]  # With where its line starts, and its size.


class _ExampleLine(msgspec.Struct, gc=False):
    id: str


_decode_example = msgspec.json.Decoder(_ExampleLine).decode


class RunIndex:
    """Follows a run's folder. It is not safe to use from two threads at once."""

    def __init__(self, folder: str | Path) -> None:
        self.about = About.read(folder)
        self.folder = self.about.folder
        self.version = 0
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SCHEMA)
        self._reset()

    def _reset(self) -> None:
        for table in ("rollouts", "groups", "rewards", "examples", "found"):
            self.sql(f"DELETE FROM {table}")
        self.tallies = Tallies()
        self.reward_names: dict[str, int] = {}  # Each with the number that stands for it in the table.
        self.damaged = 0
        self.searched: dict[str, int] = {}  # How many rollouts have been searched for each phrase.
        self._unfinished: dict[str, dict[str, _Member]] = {}
        self._new_rollouts: list[tuple[Any, ...]] = []
        self._new_rewards: list[tuple[int, int, float]] = []
        self._example_file = Tail(self.folder / "examples.jsonl")
        self.file = Tail(self.folder / "rollouts.jsonl")

    def sql(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._database.execute(statement, values)

    def column(self, name: str) -> str:
        """Return the SQL for a number of each of the `rollouts`: one of `_NUMBERS`, or `rewards.NAME`."""
        if name.startswith("rewards."):
            number = self.reward_names.get(name.removeprefix("rewards."), -1)
            return f"(SELECT value FROM rewards WHERE name = {number} AND rewards.n = rollouts.n)"
        if name not in _NUMBERS:
            raise ValueError(f"There is no column {name!r}.")
        return name

    def means_by_example(self, name: str) -> Iterator[tuple[str, float]]:
        return self.sql(
            f"SELECT example, avg({self.column(name)}) AS mean FROM rollouts GROUP BY example HAVING mean NOTNULL"
        )

    def refresh(self) -> None:
        """Take in what was written since the last call. `version` grows when anything changed."""
        changed = self.file.rewritten()
        if changed:
            self._reset()
        for start, raw in self.file.new_lines():
            changed = True
            try:
                line = decode_line(raw)
                if max(abs(line.step or 0), abs(line.usage.get("tool_errors", 0))) >= 2**63:
                    raise ValueError("SQLite holds no number as large.")
                self._add((row_of(line), line, start, len(raw)))
            except (ValueError, RecursionError):
                self.damaged += 1
            if len(self._new_rollouts) >= _BATCH:
                self._flush()
        self._flush()
        about = About.read(self.folder)
        self.version += changed or about != self.about
        self.about = about

    def _add(self, member: _Member) -> None:
        # Part of a group is what a killed run leaves behind. Resuming plays that group again.
        row, line = member[:2]
        siblings = self._unfinished.setdefault(row.group, {})
        siblings[row.id] = member
        if len(siblings) < line.group_size:
            return
        del self._unfinished[row.group]
        first = self.tallies.rollouts + 1
        if self.sql(
            "INSERT OR IGNORE INTO groups VALUES (?, ?, ?)", row.group, first, first + len(siblings) - 1
        ).rowcount:
            self._add_group(list(siblings.values()), first)

    def _add_group(self, members: list[_Member], first: int) -> None:
        scored = [(row.length, row.reward) for row, *_ in members if row.reward is not None]
        lengths, rewards = zip(*scored, strict=True) if len(scored) > 1 else ((), ())
        flat = bool(rewards) and max(rewards) - min(rewards) < 1e-12
        centre = (sum(lengths) / len(lengths), sum(rewards) / len(rewards)) if rewards and not flat else None
        for n, (row, _, start, size) in enumerate(members, first):
            row.n, row.flat = n, flat and row.reward is not None
            extra = (
                (row.length - centre[0], row.reward - centre[1])
                if centre and row.reward is not None
                else (None, None)
            )
            place = (n, first, row.id, row.example, row.step, row.part)
            result = (row.reward, row.advantage, row.stop, row.cause)
            effort = (row.length, row.turns, row.calls, row.tool_errors, row.seconds)
            tools = (_as_json(*row.tools), _as_json(*row.failed_tools))
            self._new_rollouts.append((*place, *result, *effort, row.flat, *tools, *extra, start, size))
            for name, value in (row.rewards or {}).items():
                self._new_rewards.append(
                    (self.reward_names.setdefault(name, len(self.reward_names)), n, value)
                )
        self.tallies.add([member[:2] for member in members])

    def _flush(self) -> None:
        self._database.executemany(_INSERT, self._new_rollouts)
        self._database.executemany("INSERT INTO rewards VALUES (?, ?, ?)", self._new_rewards)
        self._new_rollouts, self._new_rewards = [], []

    def load(self, numbers: Iterable[int]) -> Iterator[tuple[Row, Line]]:
        """Read rollouts from the run's file, by their numbers."""
        query = "SELECT n, flat, start, size FROM rollouts WHERE n = ?"
        places = [place for n in numbers for place in self.sql(query, n)]
        for (n, flat, *_), raw in zip(places, self.file.read_many(p[2:] for p in places), strict=True):
            line = decode_line(raw)
            yield msgspec.structs.replace(row_of(line), n=n, flat=bool(flat)), line

    def siblings(self, group: str) -> Sequence[int]:
        first, last = self.sql("SELECT first, last FROM groups WHERE id = ?", group).fetchone() or (1, 0)
        return range(first, last + 1)

    def examples(self, ids: Iterable[str]) -> Iterator[benchmax.Example]:
        """Yield those of the examples that the run has stored."""
        if self._example_file.rewritten():
            self._example_file = Tail(self._example_file.path)
            self.sql("DELETE FROM examples")
        for start, raw in self._example_file.new_lines():
            try:
                self.sql("REPLACE INTO examples VALUES (?, ?, ?)", _decode_example(raw).id, start, len(raw))
            except (ValueError, RecursionError):
                continue
        query = "SELECT start, size FROM examples WHERE id = ?"
        for raw in self._example_file.read_many(place for name in ids for place in self.sql(query, name)):
            yield benchmax.Example.from_json(msgspec.json.decode(raw))


@functools.lru_cache(maxsize=1024)
def _as_json(*names: str) -> str:
    return json.dumps(sorted(set(names)))
