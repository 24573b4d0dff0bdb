"""Keeping attempts in flight until there are enough questions.

Results are taken in the order that their attempts began, so the same replies always give the same files.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Iterator

import attrs

from ._attempt import Attempts, Row
from ._plan import Task

# Attempts with nothing usable before giving up: at the start, and in a row within one split.
FIRST_TRIES, _PATIENCE = 40, 200
_MAX_VISITS = 10


@attrs.define
class _Split:
    name: str
    wanted: int
    tasks: Iterator[Task] = attrs.Factory(lambda: iter(()))
    visits: int = 0
    begun: int = 0
    pending: int = 0
    misses: int = 0
    is_spent: bool = False


class Schedule:
    def __init__(self, attempts: Attempts, count: int, *, eval_share: float, linked_share: float) -> None:
        self._attempts, self._count, self._linked_share = attempts, count, linked_share
        self._ledger = attempts.ledger
        held_out = min(max(round(count * eval_share), eval_share > 0), count - 1)
        self._train, self._eval = _Split("train", count - held_out), _Split("eval", held_out)
        self._any_usable = False

    async def run(self, window: int, on_result: Callable[[], None]) -> None:
        """Go on until there are enough questions, the corpus is used up, or the model yields none."""
        pending: deque[tuple[_Split, Task, asyncio.Task[tuple[str | None, Row]]]] = deque()
        try:
            while True:
                while len(pending) < window and (chosen := self._next()):
                    attempt = self._attempts.attempt(chosen[1], self._ledger.kept.total())
                    pending.append((*chosen, asyncio.create_task(attempt)))
                if not pending:
                    return
                split, task, work = pending[0]
                self._record(split, task, *await work)
                pending.popleft()
                on_result()
        finally:
            for *_, work in pending:
                work.cancel()
            await asyncio.gather(*(work for *_, work in pending), return_exceptions=True)

    def _next(self) -> tuple[_Split, Task] | None:
        if not self._any_usable and self._train.begun + self._eval.begun >= FIRST_TRIES:
            return None
        for split in sorted((self._eval, self._train), key=lambda split: split.begun / max(split.wanted, 1)):
            if split is self._train and self._eval.is_spent:
                split.wanted = self._count - self._ledger.kept["eval"] - self._eval.pending
            if self._ledger.kept[split.name] + split.pending < split.wanted and (
                task := self._task_of(split)
            ):
                split.begun, split.pending = split.begun + 1, split.pending + 1
                return split, task
        # Train may only now have been left what eval could not supply.
        left_over = self._count - self._ledger.kept["eval"] - self._eval.pending - self._train.wanted
        return self._next() if self._eval.is_spent and left_over else None

    def _task_of(self, split: _Split) -> Task | None:
        split.is_spent |= split.misses >= _PATIENCE
        if split.is_spent:
            return None
        task = next(split.tasks, None)
        # A further visit waits for the last one to end, so that the model is shown what it has asked.
        if task is None and not split.pending:
            split.visits += 1
            split.tasks = self._attempts.plan.tasks(split.name, split.visits, self._linked_share)
            task = next(split.tasks, None) if split.visits <= _MAX_VISITS else None
            split.is_spent = task is None
        return task

    def _record(self, split: _Split, task: Task, fault: str | None, row: Row) -> None:
        split.pending -= 1
        if fault is None and self._ledger.repeats(row, self._ledger.kept.total()):
            fault = "repeat"
        usable = fault in (None, "too_easy")
        self._any_usable |= usable
        split.misses = 0 if usable else split.misses + 1
        if fault is None:
            self._ledger.keep(split.name, task.number, row)
        else:
            self._ledger.remove(fault, row)
            self._attempts.plan.miss(task.number)
