"""Catching an environment's code while it holds up the event loop.

A late heartbeat proves nothing on a busy machine. So a thread samples the loop's stack, and counts only
processor time that the code used, or time that the kernel says it spent asleep.
"""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
import time
from pathlib import Path
from types import FrameType
from typing import NamedTuple, Self

from .._kernel._players import Player
from .._plumbing._threads import as_async
from ._report import Findings

_INTERVAL_SECONDS = 0.005
_ASLEEP_SECONDS = 0.035
_BUSY_SECONDS = 0.1
_REPEATS = 3
# Waits that last only as long as the scheduler makes them, and work that is done once.
_EXCUSED = {"_execute_child", "_find_and_load", "_bootstrap", "start"}


class _Sample(NamedTuple):
    callback: FrameType
    entry: FrameType
    place: str
    cpu: float
    asleep: bool
    time: float


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class StallWatch:
    """Watches the thread that enters it."""

    def __init__(self) -> None:
        self._ident = threading.get_ident()
        self._stat = Path(f"/proc/self/task/{threading.get_native_id()}/stat")
        self._exact = self._stat.exists() and hasattr(time, "pthread_getcpuclockid")
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="benchmax-check", daemon=True)
        self._stalls: dict[tuple[str, str], list[str]] = collections.defaultdict(list)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _sample(self) -> _Sample | None:
        frame, stack = sys._current_frames().get(self._ident), []
        while frame and not (frame.f_code.co_name == "_run" and _package(frame) == "asyncio"):
            stack.append(frame)
            frame = frame.f_back
        called: list[FrameType] = []  # Innermost first, up to the core's call into the author's code.
        for inner in stack if frame else ():
            package = _package(inner)
            if package in sys.stdlib_module_names or package.startswith("_frozen"):
                if inner.f_code.co_name in _EXCUSED:
                    return None
            elif package != "benchmax":
                called.append(inner)
            elif called:
                if inner.f_globals["__name__"].startswith((__package__, Player.__module__)):
                    return None  # A player, which no training run uses.
                if inner.f_globals["__name__"] != as_async.__module__:
                    break
        if not frame or not called:
            return None
        own = next(inner for inner in called if _package(inner) == _package(called[-1]))
        place = f"{own.f_code.co_qualname} ({own.f_code.co_filename}:{own.f_lineno})"
        cpu, asleep = float(stack[0].f_lasti), True  # With no clock to read, standing still has to do.
        if self._exact:
            with contextlib.suppress(OSError):
                asleep = self._stat.read_text().rpartition(")")[2].split()[0] == "S"
            cpu = time.clock_gettime(time.pthread_getcpuclockid(self._ident))
        return _Sample(frame, called[-1], place, cpu, asleep, time.monotonic())

    def _watch(self) -> None:
        # By this name a supervisor knows that the thread is no sign of life.
        with contextlib.suppress(OSError):
            Path(f"/proc/self/task/{threading.get_native_id()}/comm").write_text("stall-watch")
        first = still = None
        counted = False
        while not self._stop.wait(_INTERVAL_SECONDS):
            now = self._sample()
            if not (now and first and still and now[:2] == first[:2]):
                first, still, counted = now, now, False
                continue
            if not (now.asleep and still.asleep and now.cpu == still.cpu):
                still = now
            waits = now.time - still.time >= (_ASLEEP_SECONDS if self._exact else 0.15)
            if not counted and (waits or (self._exact and now.cpu - first.cpu >= _BUSY_SECONDS)):
                self._stalls[now.entry.f_code.co_qualname, "waits" if waits else "computes"].append(now.place)
                counted = True

    def report(self, findings: Findings) -> None:
        findings.add("blocking", "passed")
        for (_, verb), places in list(self._stalls.items()):
            if len(places) >= _REPEATS:
                place = collections.Counter(places).most_common(1)[0][0]
                message = f"{place} {verb} on the event loop, which stops every other rollout ({len(places)} times)."
                findings.add("blocking", "fault" if self._exact else "warning", message)
