"""What a check is, and those that every trial shares.

A check lists the faults in a trial's evidence. It also knows how to plant one, in a copy of that evidence, and
counts as working only if it then finds more.
"""

import collections
import contextlib
import dataclasses
import json
import pickle
from collections.abc import Callable


@dataclasses.dataclass
class Evidence:
    kills_due: int
    lives: list
    files_left: list


@dataclasses.dataclass
class Check:
    name: str
    find: Callable
    plant: Callable

    def finds_a_planted_fault(self, evidence):
        spoilt = pickle.loads(pickle.dumps(evidence))
        with contextlib.suppress(StopIteration):  # This trial has nothing to plant it in.
            self.plant(spoilt)
        return len(self.find(spoilt)) > len(self.find(evidence))


class Checks(list):
    def add(self, name, *, plant):
        return lambda find: self.append(Check(name, find, plant))


def read_lines(run):
    """Read a run's rollouts without benchmax's own reader. A kill may have cut the last line."""
    path = run / "rollouts.jsonl"
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def whole_groups(lines):
    groups = collections.defaultdict(list)
    for line in lines:
        groups[line["group_id"]].append(line)
    return [group for group in groups.values() if len(group) == group[0]["group_size"]]


def missing_or_repeated(found, due):
    found, due = collections.Counter(found), collections.Counter(due)
    return list(((found - due) + (due - found)).elements())


def set_on_first(items, test, **changes):
    vars(next(filter(test, items))).update(changes)


COMMON = Checks()


@COMMON.add(
    "Kills that were not made", plant=lambda e: set_on_first(e.lives, lambda life: life.kill, kill=None)
)
def _(evidence):
    return range(sum(bool(life.kill) for life in evidence.lives), evidence.kills_due)


@COMMON.add(
    "Starts that failed, hung, or exited with 0 when killed",
    plant=lambda e: set_on_first(e.lives, lambda life: life.kill, status=0),
)
def _(evidence):
    return [
        f"{life.kill}, status {life.status}: {life.output[-1000:]}"
        for life in evidence.lives
        if not life.stops_saying and (life.status is None or (life.status == 0) == bool(life.kill))
    ]


@COMMON.add("Processes left", plant=lambda e: e.lives[0].processes_left.append("planted"))
def _(evidence):
    return [f"{life.kill}: {process}" for life in evidence.lives for process in life.processes_left]


@COMMON.add("Files left", plant=lambda e: e.files_left.append("planted"))
def _(evidence):
    return evidence.files_left
