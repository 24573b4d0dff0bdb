"""Running a coroutine from blocking code, or on another thread's event loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Coroutine[Any, Any, Any]])


async def await_on(loop: asyncio.AbstractEventLoop | None, work: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine that must run on `loop`. With None, the caller's loop will do."""
    if loop is None or loop is asyncio.get_running_loop():
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


def wait_on(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Block this thread until another thread's loop has run a coroutine. An interruption cancels it."""
    if asyncio._get_running_loop() is loop:
        work.close()
        raise RuntimeError("A blocking call would stop the event loop that it waits for. Await it instead.")
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()


def on_home_loop(method: F) -> F:
    """Run an async method on the loop in `self._loop`, whichever loop or thread awaits it."""

    @functools.wraps(method)
    async def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        work, loop = method(self, *args, **kwargs), self._loop
        # The usual case skips `await_on`: every wake-up of a rollout passes through each coroutine around it.
        return await (work if loop is asyncio.get_running_loop() else await_on(loop, work))

    return cast(F, call)


class LoopThread:
    """An event loop on a daemon thread, for blocking code that keeps something async open between calls."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.get_loop().run_forever()

    def close(self, *, wait: bool = True) -> None:
        """Cancel what still runs there, and by default wait until that has cleaned up."""
        self.loop.call_soon_threadsafe(self.loop.stop)
        if wait:
            self._thread.join()


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, also for a caller that is inside an event loop, as a notebook always is."""
    if asyncio._get_running_loop() is None:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work)
    with contextlib.closing(LoopThread("benchmax-sync")) as thread:
        return wait_on(thread.loop, work)
