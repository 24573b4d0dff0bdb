"""Batching events for a service that may be slow or down, on a thread that no rollout waits for."""

from __future__ import annotations

import collections
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import attrs

import benchmax
from benchmax_track._content import Means

logger = logging.getLogger("benchmax.track")

LogLine = tuple[str, str]
_REMEMBERED = 50_000
_LONGEST_PAUSE_SECONDS = 30


class Rejected(Exception):
    """The service will never take this request. Its events are dropped, and the next ones go on."""


@attrs.frozen
class Job:
    """One request. `events` is how many are lost if it is never delivered."""

    send: Callable[[], object]
    events: int = 0


class Service(Protocol):
    """A tracking service. Apart from `prepare`, only the outbox's thread calls it."""

    def prepare(self, outcome: benchmax.Outcome) -> Any:
        """Return what is to be held of a rollout until its batch goes.

        Thousands of whole outcomes would cost more in garbage collection than sending them does.
        """

    def connect(self, run: dict[str, Any] | None) -> None:
        """Get ready, given the contents of `run.json` if there is a run. It is repeated until it works."""

    def jobs(
        self, means: dict[str, float], rollouts: Sequence[Any], logs: Sequence[LogLine]
    ) -> Iterable[Job]:
        """Turn one batch into requests. The `rollouts` are those that `prepare` returned."""

    def step_job(self, step: int, metrics: dict[str, float]) -> Job:
        """Turn a training step's figures into a request."""

    def finish(self, summary: dict[str, Any] | None) -> None:
        """Say that nothing more will come."""

    def release(self) -> None:
        """Let go of local resources, whatever came before."""


class Outbox:
    """Holds up to `capacity` rollouts and log lines, and delivers each once, in batches."""

    def __init__(
        self,
        name: str,
        service: Service,
        *,
        capacity: int,
        flush_seconds: float,
        group_wait_seconds: float,
        secret: str | None = None,
    ) -> None:
        self._name, self._service, self._secret = name, service, secret
        self._capacity, self._flush_seconds, self._group_wait = capacity, flush_seconds, group_wait_seconds
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name=f"benchmax-{name}", daemon=True)
        self._run: dict[str, Any] | None = None
        self._summary: dict[str, Any] | None = None
        self._means = Means()
        self._rollouts: list[Any] = []
        self._logs: list[LogLine] = []
        self._steps: list[dict[str, Any]] = []
        self._ungrouped: dict[str, tuple[float, benchmax.Outcome]] = {}
        self._sent_early: collections.OrderedDict[str, int] = collections.OrderedDict()
        self._lines_seen: collections.OrderedDict[str, int] = collections.OrderedDict()
        self._jobs: collections.deque[Job] = collections.deque()
        self._connected = self._abandoned = self._in_run = False
        self._held = self._sent = self._dropped = 0
        self._error: str | None = None
        self._thread.start()

    def add(self, event: benchmax.Event) -> None:
        with self._lock:
            if event.kind == "log" and event.rollout_id is not None:
                _remember(self._lines_seen, event.rollout_id)
                self._add_line(event.rollout_id, event.data["message"])
            elif event.kind == "group":
                for outcome in event.data["outcomes"]:
                    self._add_final(outcome)
            elif event.kind == "reward" and not self._in_run:
                # A trainer may never score the group, so this cannot wait for its final form for ever.
                outcome = event.data["outcome"]
                if earlier := self._ungrouped.pop(outcome.rollout_id, None):
                    self._add_to_batch(earlier[1])
                if self._admit():
                    self._ungrouped[outcome.rollout_id] = (time.monotonic() + self._group_wait, outcome)
                    self._sent_early.pop(outcome.rollout_id, None)
                else:
                    _remember(self._sent_early, outcome.rollout_id)
            elif event.kind == "step":
                self._steps += [event.data] if self._admit() else []
            elif event.kind == "run_start":
                self._run, self._in_run = event.data, True
            elif event.kind == "run_end":
                self._summary, self._in_run = event.data.get("summary"), False

    def _add_final(self, outcome: benchmax.Outcome) -> None:
        name = outcome.rollout_id
        # Lines written on another machine may arrive only inside the outcome.
        for line in outcome.logs[self._lines_seen.pop(name, 0) :]:
            self._add_line(name, line)
        if self._ungrouped.pop(name, None) or (not self._sent_early.pop(name, 0) and self._admit()):
            self._add_to_batch(outcome)

    def _add_to_batch(self, outcome: benchmax.Outcome) -> None:
        try:
            prepared = self._service.prepare(outcome)
            self._means.add(outcome)
        except Exception as error:
            self._note(error)
            self._held, self._dropped = self._held - 1, self._dropped + 1
        else:
            self._rollouts.append(prepared)

    def _add_line(self, rollout_id: str, line: str) -> None:
        if self._admit():
            self._logs.append((rollout_id, line))

    def _admit(self) -> bool:
        room = self._held < self._capacity and not self._abandoned
        self._held += room
        self._dropped += not room
        return room

    def report(self) -> dict[str, Any]:
        with self._lock:
            counts = {"sent": self._sent, "dropped": self._dropped, "waiting": self._held}
            return counts | ({"last_error": self._error} if self._error else {})

    def close(self, seconds: float) -> None:
        """Deliver what is left, for `seconds` at most and only until a request fails."""
        self._closing.set()
        self._thread.join(seconds)
        with self._lock:
            self._abandoned = True
            self._dropped, self._held = self._dropped + self._held, 0
            if self._dropped:
                total, why = self._dropped + self._sent, self._error or "it could not keep up"
                logger.warning("%s dropped %d of %d events: %s", self._name, self._dropped, total, why)

    def _work(self) -> None:
        pause = self._flush_seconds
        try:
            while not self._closing.wait(pause):
                delivered = self._try(lambda: self._deliver(time.monotonic()))
                longest = max(_LONGEST_PAUSE_SECONDS, self._flush_seconds)
                pause = self._flush_seconds if delivered else min(pause * 2, longest)
            if self._try(lambda: self._deliver(math.inf)) and self._connected:
                self._try(lambda: self._service.finish(self._summary))
        finally:
            self._try(self._service.release)

    def _deliver(self, now: float) -> None:
        with self._lock:
            for name in (
                [] if self._abandoned else [n for n, (due, _) in self._ungrouped.items() if due <= now]
            ):
                self._add_to_batch(self._ungrouped.pop(name)[1])
                _remember(self._sent_early, name)
            if not (self._rollouts or self._logs or self._steps or self._jobs):
                return
        if not self._connected:
            self._service.connect(self._run)
            self._connected = True
        self._send_jobs()
        with self._lock:
            means, rollouts, logs, steps = self._means, self._rollouts, self._logs, self._steps
            self._means, self._rollouts, self._logs, self._steps = Means(), [], [], []
        self._jobs.extend(self._service.step_job(data["step"], data["metrics"]) for data in steps)
        try:
            self._jobs.extend(list(self._service.jobs(means.by_name(), rollouts, logs)))
        except Exception:
            self._settle(len(rollouts) + len(logs), sent=False)
            raise
        self._send_jobs()

    def _send_jobs(self) -> None:
        while self._jobs and not self._abandoned:
            try:
                self._jobs[0].send()
            except Rejected as error:
                self._note(error)
                self._settle(self._jobs.popleft().events, sent=False)
            else:
                self._settle(self._jobs.popleft().events, sent=True)

    def _settle(self, events: int, *, sent: bool) -> None:
        with self._lock:
            if not self._abandoned:
                self._held -= events
                self._sent += events if sent else 0
                self._dropped += 0 if sent else events

    def _try(self, action: Callable[[], None]) -> bool:
        try:
            action()
        except Exception as error:
            self._note(error)
            return False
        return True

    def _note(self, error: Exception) -> None:
        text = f"{type(error).__name__}: {error}"
        text = text.replace(self._secret, "<redacted>") if self._secret else text
        text = "".join(char if char.isprintable() else " " for char in text[:300])
        if self._error is None and not self._abandoned:
            logger.warning("%s is failing, and the run goes on without waiting for it. %s", self._name, text)
        self._error = text


def _remember(counts: collections.OrderedDict[str, int], name: str) -> None:
    counts[name] = counts.get(name, 0) + 1
    if len(counts) > _REMEMBERED:
        counts.popitem(last=False)
