"""Holding what `provision` and `lifespan` yield, all in one task."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar

from .._plumbing._threads import Lane, current_lane, finish_despite_cancel
from ._errors import DefinitionError
from ._hooks import Implementation
from ._tracking import logger

T = TypeVar("T")
_ENDED = object()


class Resources:
    """Enters nested hooks in a task of its own and leaves them there, as anyio's scopes require."""

    def __init__(self, hooks: list[Implementation], report: Callable[[str], None]) -> None:
        self._hooks = hooks
        self._report: Callable[[str], object] = report
        self.values: list[Any] = []
        self.lost = False  # Released unasked, as when a child of a hook's task group fails.
        self.lane = Lane()
        self._task: asyncio.Task[None] | None = None
        self._release = asyncio.Event()

    def find(self, kind: type[T]) -> T | None:
        return next((value for value in reversed(self.values) if isinstance(value, kind)), None)

    async def enter(self, arguments: dict[str, Any]) -> None:
        """Set everything up. After a failure or a cancellation, nothing is held."""
        if not self._hooks:
            return
        ready = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._hold(arguments, ready))
        try:
            await ready
        except BaseException:
            if ready.cancelled():
                self._task.cancel()
            await self.exit()
            raise

    async def exit(self) -> None:
        if self._task is not None:
            self._release.set()
            await finish_despite_cancel(asyncio.ensure_future(asyncio.wait([self._task])))
            self.values.clear()
        # `report` and the task's context refer back to the rollout, which would then wait for a full collection.
        self._report, self._task = logger.warning, None

    async def _hold(self, arguments: dict[str, Any], ready: asyncio.Future[None]) -> None:
        cleanups: list[tuple[str, Callable[[], Any]]] = []
        current_lane.set(self.lane)
        try:
            for hook in self._hooks:
                advance = _stepper(hook.call(arguments), self.lane)
                cleanups.append((hook.label, advance))
                if (value := await advance()) is _ENDED:
                    raise DefinitionError(f"{hook.label} ended without yielding.")
                self.values.append(value)
            if not ready.done():
                ready.set_result(None)
                await self._release.wait()
        except (Exception, asyncio.CancelledError) as error:
            if not ready.done():
                ready.set_exception(
                    error if isinstance(error, Exception) else RuntimeError("Set-up was cancelled.")
                )
            self.lost = not self._release.is_set()
        finally:
            for label, advance in reversed(cleanups):
                try:
                    if await advance() is not _ENDED:
                        self._report(f"{label} yielded twice.")
                except (Exception, asyncio.CancelledError) as error:
                    self._report(f"{label} failed to clean up: {error!r}")
            self.lane.close()


def _stepper(source: Any, lane: Lane) -> Callable[[], Any]:
    """Return an async function that runs a hook up to its next `yield`. An ended hook gives `_ENDED`."""
    if isinstance(source, contextlib.AbstractAsyncContextManager):
        source = _through_async(source)
    elif isinstance(source, contextlib.AbstractContextManager):
        source = _through(source)
    if inspect.isasyncgen(source):
        return functools.partial(anext, source, _ENDED)
    # A thread cannot be interrupted, so a cancelled set-up is seen through and then undone.
    return lambda: finish_despite_cancel(lane.run(next, source, _ENDED))


def _through(manager: contextlib.AbstractContextManager[T]) -> Generator[T]:
    with manager as value:
        yield value


async def _through_async(manager: contextlib.AbstractAsyncContextManager[T]) -> AsyncGenerator[T]:
    async with manager as value:
        yield value
