"""Log lines and events: how they find their rollout, and how they reach trackers without waiting for them."""

from __future__ import annotations

import asyncio
import collections
import contextvars
import inspect
import logging
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._plumbing._limits import MAX_LOG_CHARS, MAX_LOG_LINES, MAX_QUEUED_EVENTS
from .._plumbing._loops import wait_on
from .._plumbing._secrets import scrub
from ._hooks import Implementation
from ._records import Event

if TYPE_CHECKING:
    from ._rollout import Rollout

logger = logging.getLogger("benchmax")
_FLUSH_SECONDS = 10
_BATCH_SECONDS = 0.05
_FAILURES_BEFORE_REST = 100
_REST_SECONDS = 1

# An Event's fields. It is built on the tracker's thread, where a whole batch at once costs less.
_Queued = tuple[str, float, str | None, dict[str, Any]]

# The log functions of the rollouts that the running hook or tool works for, by rollout id.
current_logs: contextvars.ContextVar[Mapping[str, Callable[[object], None]]] = contextvars.ContextVar("logs")
open_rollouts: weakref.WeakValueDictionary[str, Rollout] = weakref.WeakValueDictionary()
_UNSET: Any = object()


def log_env(
    rollout_id: object = _UNSET, message: object = _UNSET, commit: bool = False, flush_k: int = 30
) -> None:
    """Attach a line to a rollout: `log_env(message)` or `log_env(rollout_id, message)`.

    With no id, the line goes to the rollout whose hook or tool is running; in a group reward, to the whole
    group. A thread that you start yourself needs the id, or the context (`asyncio.to_thread` copies it).
    `commit` and `flush_k` are accepted for existing reward files; trackers batch by themselves.
    """
    logs = current_logs.get({})
    if message is _UNSET or rollout_id is _UNSET:
        message = rollout_id if message is _UNSET else message
        targets = list(logs.values())
    elif log := logs.get(str(rollout_id)):
        targets = [log]
    else:
        rollout = open_rollouts.get(str(rollout_id))
        targets = [rollout.log] if rollout else []
    for log in targets:
        log(message)
    if not targets:
        logger.warning("A line was logged outside any open rollout: %s", message)


def add_line(lines: list[str], message: object) -> str | None:
    """Append a line within the limits and return it, or None when the log is full."""
    if len(lines) > MAX_LOG_LINES:
        return None
    line = scrub(str(message))[:MAX_LOG_CHARS] if len(lines) < MAX_LOG_LINES else "[later lines were dropped]"
    lines.append(line)
    return line


class Tracker:
    """Feeds one `track` implementation from a bounded queue, on its own thread.

    Queueing is most of what a tracker costs, so a kind of event on which it keeps failing is dropped for a while.
    """

    def __init__(self, env: object, hook: Implementation) -> None:
        self.label = hook.label
        self.dropped = self.failed = 0
        self._env, self._hook = env, hook
        self.ignored: frozenset[str] = frozenset()  # The kinds of event that are not to be sent now.
        self._loop = asyncio.get_running_loop()
        self._events: collections.deque[_Queued] = collections.deque()
        self._failures_in_a_row: dict[str, int] = {}
        self._resting: dict[str, float] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._deliver, name=hook.label, daemon=True)
        self._thread.start()

    def send(self, kind: str, rollout_id: str | None, data: dict[str, Any]) -> None:
        if kind in ("run_start", "run_end"):
            unwanted = getattr(self._hook.plugin, "ignored_in_runs", ()) if kind == "run_start" else ()
            self.ignored = frozenset(unwanted) - {"run_start", "run_end"}
        if (kind not in self._resting and len(self._events) < MAX_QUEUED_EVENTS) or kind == "run_end":
            self._events.append((kind, time.time(), rollout_id, data))
        else:
            self.dropped += 1

    def close(self) -> None:
        """Block until the queue is drained, or count the rest as dropped."""
        self._closing.set()
        self._thread.join(_FLUSH_SECONDS)
        self.dropped += len(self._events)
        self._events.clear()
        if self.dropped or self.failed:
            logger.warning("%s dropped %d events and failed on %d.", self.label, self.dropped, self.failed)

    def _deliver(self) -> None:
        # Waking for each event would take the interpreter lock from the event loop every time.
        while not self._closing.wait(_BATCH_SECONDS):
            self._drain()
            now = time.monotonic()
            self._resting = {kind: until for kind, until in self._resting.items() if until > now}
        self._drain()

    def _drain(self) -> None:
        while True:
            try:
                kind, moment, rollout_id, data = self._events.popleft()
            except IndexError:
                return
            event = Event(kind=kind, time=moment, rollout_id=rollout_id, data=data)
            try:
                result = self._hook.call({"env": self._env, "event": event})
                if result is not None and inspect.iscoroutine(result):
                    wait_on(self._loop, result)
            except BaseException as error:
                self._note_failure(kind, error)
            else:
                self._failures_in_a_row[kind] = 0

    def _note_failure(self, kind: str, error: BaseException) -> None:
        if not self.failed:
            logger.warning("%s failed: %r", self.label, error)
        count = self._failures_in_a_row[kind] = self._failures_in_a_row.get(kind, 0) + 1
        if count >= _FAILURES_BEFORE_REST:
            self._resting[kind] = time.monotonic() + _REST_SECONDS
        self.failed += 1
