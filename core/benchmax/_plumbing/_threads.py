"""Running blocking code without stopping the event loop."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import queue
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
_IDLE_SECONDS = 30
_Inbox = queue.SimpleQueue[Callable[[], None]]
_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _work(inbox: _Inbox) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except queue.Empty:
            # A worker that is not idle has been claimed, and must stay.
            with contextlib.suppress(ValueError):
                _idle.remove(inbox)
                return


def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> asyncio.Future[T]:
    """Run a blocking function at once, with the caller's context variables.

    A standard executor would queue calls behind a few threads, and one hung tool would stop the process
    from exiting. These are daemon threads, and there are as many as there are calls.
    """
    return _submit(_worker(), _idle.append, functools.partial(function, *args, **kwargs))


def _worker() -> _Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox: _Inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="benchmax-worker", daemon=True).start()
        return inbox


def _submit(inbox: _Inbox, park: Callable[[_Inbox], None], function: Callable[[], T]) -> asyncio.Future[T]:
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    # An error's traceback holds `job`'s variables. Were the future or the error still among them, that cycle
    # would keep the caller's whole rollout in memory until a full collection.
    pending: list[asyncio.Future[T]] = [loop.create_future()]

    def settle(value: Any, has_failed: bool) -> None:
        if not (future := pending.pop()).done():
            future.set_exception(value) if has_failed else future.set_result(value)

    def hand_over(value: Any, *, has_failed: bool) -> None:
        park(inbox)
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(settle, value, has_failed)

    def job() -> None:
        try:
            result = context.run(function)
        except BaseException as error:
            hand_over(_fit_for_a_future(error), has_failed=True)
        else:
            hand_over(result, has_failed=False)

    inbox.put(job)
    return pending[0]


def _fit_for_a_future(error: BaseException) -> Exception:
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    wrapped = RuntimeError(f"{error!r} was raised")
    wrapped.__cause__ = error
    return wrapped


class Lane:
    """Keeps the first worker that it uses, for objects such as SQLite's that belong to one thread.

    While that worker is busy, as after a time-out, another stands in.
    """

    def __init__(self) -> None:
        self.used = self._closed = False
        self._free: list[_Inbox] = []

    def run(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> asyncio.Future[T]:
        try:
            inbox = self._free.pop() if self.used else _worker()
        except IndexError:
            return in_thread(function, *args, **kwargs)
        self.used = True
        return _submit(inbox, self._park, functools.partial(function, *args, **kwargs))

    def _park(self, inbox: _Inbox) -> None:
        self._free.append(inbox)
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(IndexError):
            _idle.append(self._free.pop())


current_lane: contextvars.ContextVar[Lane] = contextvars.ContextVar("lane")


def as_async(function: Callable[..., Any]) -> Callable[..., Coroutine[Any, Any, Any]]:
    """Return an `async def` as it is, and wrap a plain one so that it runs off the event loop."""
    if inspect.iscoroutinefunction(function):
        return function

    async def call(*args: Any, **kwargs: Any) -> Any:
        lane = current_lane.get(None)
        result = await (lane.run if lane else in_thread)(function, *args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    return call


async def finish_despite_cancel(future: asyncio.Future[T]) -> T:
    """Wait for clean-up to end. A cancellation that arrives meanwhile is raised afterwards."""
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        if not future.cancelled():
            future.exception()
        raise cancelled
    return future.result()
