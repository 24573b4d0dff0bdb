"""Working through a blocking iterator, many items at once."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, TypeVar

from .._plumbing._threads import finish_despite_cancel, in_thread

T = TypeVar("T")


def take(items: Iterator[T], most: int) -> tuple[Sequence[T], Exception | None]:
    batch: list[T] = []
    deadline = time.monotonic() + 0.05
    try:
        for item in items:
            batch.append(item)
            if len(batch) >= most or time.monotonic() > deadline:
                break
    except Exception as error:
        return batch, error
    return batch, None


async def for_each(
    items: Iterator[T],
    work: Callable[[T], Coroutine[Any, Any, None]],
    at_once: int,
    room: Callable[[], float] = lambda: math.inf,
) -> None:
    """Work through a blocking iterator, with no more under way than `at_once` and `room()` allow.

    If reading it or `room` raises, the work under way is finished first.
    """
    running: set[asyncio.Task[None]] = set()
    ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()

    async def reap() -> None:
        task = await ended.get()
        running.remove(task)
        task.result()

    async def make_room() -> Exception | None:
        while True:
            try:
                allowed = min(at_once, room())
            except Exception as reason:
                return reason
            if ended.empty() and len(running) < allowed:
                return None
            await reap()

    try:
        while True:
            batch, error = await in_thread(take, items, 256)
            for item in batch:
                if reason := await make_room():
                    error = reason
                    break
                running.add(task := asyncio.create_task(work(item)))
                task.add_done_callback(ended.put_nowait)
                # Rollouts that start in one burst would queue behind each other at every turn.
                if len(running) < at_once and len(running) % 16 == 0:
                    await asyncio.sleep(0)
            if error or not batch:
                break
        while running:
            await reap()
    except BaseException:
        for task in running:
            task.cancel()
        await finish_despite_cancel(asyncio.gather(*running, return_exceptions=True))
        raise
    if error:
        raise error
