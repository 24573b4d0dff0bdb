"""The loop that every adapter shares: environments stay open on one background thread, whoever calls."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import concurrent.futures.thread  # Registers its exit hook now, so that ours, which may need threads, runs first.
import json
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

import benchmax
from benchmax import Env
from benchmax.utils import LoopThread, in_thread, wait_on

T = TypeVar("T")
_EXIT_SECONDS = 60


class _Host:
    def __init__(self) -> None:
        self.loop = LoopThread("benchmax-trainers").loop
        self.by_spec: dict[str, asyncio.Task[Env]] = {}
        self.open: list[Env] = []
        self.work: set[asyncio.Task[Any]] = set()
        self._pid = os.getpid()
        getattr(threading, "_register_atexit", atexit.register)(self._at_exit)

    def _at_exit(self) -> None:
        if os.getpid() == self._pid:
            wait_on(self.loop, asyncio.wait_for(self.close(), _EXIT_SECONDS))

    async def close(self) -> None:
        work = [*self.work, *self.by_spec.values()]
        self.by_spec.clear()
        for task in work:
            task.cancel()
        await asyncio.gather(*work, return_exceptions=True)
        while self.open:
            await self.open.pop().__aexit__(None, None, None)

    async def track(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.current_task()
        assert task is not None
        self.work.add(task)
        try:
            return await work
        finally:
            self.work.discard(task)


_hosts: dict[int, _Host] = {}  # By process: a forked child does not inherit the thread.
_lock = threading.Lock()


def _host() -> _Host:
    with _lock:
        if os.getpid() not in _hosts:
            _hosts[os.getpid()] = _Host()
        return _hosts[os.getpid()]


def submit(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Start a coroutine on the shared loop. Cancelling the future cancels it."""
    host = _host()
    return asyncio.run_coroutine_threadsafe(host.track(work), host.loop)  # noqa: TID251


async def hosted(work: Coroutine[Any, Any, T]) -> T:
    """Await, from any loop, a coroutine that runs on the shared one."""
    return await asyncio.wrap_future(submit(work))


def shutdown() -> None:
    """Cancel the adapters' rollouts and close their environments. This also happens when the process exits."""
    if host := _hosts.get(os.getpid()):
        wait_on(host.loop, host.close())


async def keep_open(env: Env) -> Env:
    """Open an environment on the shared loop, once, until `shutdown`."""
    host = _host()
    if env not in host.open:
        await env.__aenter__()
        host.open.append(env)
    return env


async def release(env: Env) -> None:
    host = _host()
    while env in host.open:
        host.open.remove(env)
        await env.__aexit__(None, None, None)


async def open_spec(spec: str) -> Env:
    """Return the open environment that a training row names. Rows with one spec share it."""

    async def load() -> Env:
        fields = json.loads(spec)
        return await keep_open(await in_thread(benchmax.make, fields.pop("name"), **fields))

    tasks = _host().by_spec
    task = tasks.get(spec)
    if task is None or (task.done() and (task.cancelled() or task.exception())):
        task = tasks[spec] = asyncio.create_task(load())
    return await asyncio.shield(task)
