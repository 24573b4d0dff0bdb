"""Running the audit in a child process, so that a crash or a hang is a finding with its input.

A busy machine is not a hang. The child has hung when one episode has used too much of its processor time, or
when it and all of its own children have long been asleep.
"""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import attrs

from .._kernel._errors import BenchmaxError
from .._plumbing._processes import die_with_parent
from ._catalog import FIXES
from ._journal import Journal
from ._plan import Plan
from ._report import CheckReport, CheckResult, cut_short

Job = Callable[[Plan, Journal], CheckReport]

CPU_PATIENCE, IDLE_PATIENCE = 10.0, 40.0
_POLL_SECONDS = 0.25
_SLOWER_THAN_HONEST = 20
_CLEAN_UP_SECONDS = 10


def can_fork() -> bool:
    """A child of a process with other threads may wait for ever on one of them. Our idle workers do no harm."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return False
    idle = sum(thread.name == "benchmax-worker" for thread in threading.enumerate())
    return len(os.listdir("/proc/self/task")) <= idle + 1


def supervised(job: Job, plan: Plan, progress: Callable[[str], object]) -> CheckReport | None:
    """Return the job's report. None means that it raised an error which only a run in this process can show."""
    child = _Child(job, plan, progress, CPU_PATIENCE)
    if child.trouble and len(child.playing) > 1:
        progress("again, one episode at a time, to find the input that stopped it")
        alone = _Child(job, attrs.evolve(plan, concurrency=1), lambda stage: None, CPU_PATIENCE / 2)
        child = alone if alone.trouble and alone.report else child
    if not child.trouble:
        return child.report
    name, message = child.trouble
    if child.report is None:
        raise BenchmaxError(f"{message} No episode had begun.")
    suspects = list(child.playing.values())
    if len(suspects) > 1:
        message += f" This is one of {len(suspects)} episodes that were under way."
    found = CheckResult(
        name=name,
        status="fault",
        message=message,
        examples=list(dict.fromkeys(example for example, _, _ in reversed(suspects))),
        transcript=suspects[-1][2] if suspects else [],
        fix=FIXES[name],
    )
    return cut_short(child.report, found)


class _Child:
    """One run of the job, to its end. `trouble` is the check that it failed by not ending well, and a message."""

    def __init__(self, job: Job, plan: Plan, progress: Callable[[str], object], cpu_patience: float) -> None:
        self.report: CheckReport | None = None
        self.trouble: tuple[str, str] | None = None
        self.playing: dict[int, tuple[str, bool, list[Any]]] = {}
        self._progress, self._cpu_patience = progress, cpu_patience
        self._heard = time.monotonic(), 0.0  # When it last spoke, and its processor time then.
        self._longest_honest = 0.0, 0.0  # The longest silence during an honest episode, by each clock.
        self._idle_seconds, self._is_over = 0.0, False
        context = multiprocessing.get_context("fork")
        reader, writer = context.Pipe(duplex=False)
        self._process = context.Process(target=_work, args=(job, plan, writer, os.getpid()))
        with warnings.catch_warnings(), writer:
            # Python warns of forking beside threads, but `can_fork` has counted those.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._process.start()
        try:
            with reader, _sigterm_exits():
                self._listen(reader)
        except BaseException:
            self._process.terminate()
            raise
        finally:
            self._process.join(0 if self.trouble else _CLEAN_UP_SECONDS)
            self._process.kill()
            self._process.join()

    def _listen(self, reader: Connection) -> None:
        while not self._is_over and not self.trouble:
            try:
                if reader.poll(_POLL_SECONDS):
                    self._hear(*reader.recv())
                elif self._process.is_alive():
                    self._look_for_a_hang()
                elif not reader.poll():  # Its own children may hold the pipe open.
                    raise EOFError
            except (EOFError, ConnectionError):
                self._process.join()
                code = self._process.exitcode or 0
                how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
                self.trouble = "crash", f"The environment's process {how}, as a training's would."

    def _hear(self, kind: str, cpu: float, *details: Any) -> None:
        now = time.monotonic()
        if self._is_honest:
            wall, used = self._longest_honest
            self._longest_honest = max(wall, now - self._heard[0]), max(used, cpu - self._heard[1])
        self._heard, self._idle_seconds = (now, cpu), 0.0
        if kind == "playing":
            self.playing.pop(details[0], None)
            self.playing[details[0]] = details[1:]
        elif kind == "played":
            self.playing.pop(details[0], None)
        elif kind == "stage":
            self._progress(details[0])
            self.report = details[1]
        elif kind == "error":
            raise details[0]
        else:
            self.report, self._is_over = details[0], True

    @property
    def _is_honest(self) -> bool:
        return any(honest for _, honest, _ in self.playing.values())

    def _look_for_a_hang(self) -> None:
        if not self.playing:
            return
        pid = int(self._process.pid or 0)
        fields = _status(Path(f"/proc/{pid}"))
        used = sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK") - self._heard[1]
        self._idle_seconds = 0 if _is_working(pid) else self._idle_seconds + _POLL_SECONDS
        # An honest episode may be the first to load a model or start a server.
        stretch = _SLOWER_THAN_HONEST if self._is_honest else 1
        if used > stretch * self._cpu_patience + _SLOWER_THAN_HONEST * self._longest_honest[1]:
            self.trouble = "runaway", f"This input was still being worked on after {used:.0f} s of CPU."
        elif self._idle_seconds > stretch * IDLE_PATIENCE + _SLOWER_THAN_HONEST * self._longest_honest[0]:
            self.trouble = (
                "runaway",
                f"This input left the environment waiting for {self._idle_seconds:.0f} s.",
            )


def _status(folder: Path) -> list[str]:
    """The fields of a process's or thread's `stat`, from its state on."""
    try:
        return (folder / "stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def _is_working(pid: int) -> bool:
    """Whether a process, or one below it, is doing anything but sleep. The audit's own sampler does not count."""
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            if _status(task)[:1] in (["R"], ["D"], ["T"]) and (task / "comm").read_text() != "stall-watch\n":
                return True
            if any(_is_working(int(child)) for child in (task / "children").read_text().split()):
                return True
    return False


@contextlib.contextmanager
def _sigterm_exits() -> Iterator[None]:
    """Turn SIGTERM into an exception, so that the child gets its time to clean up."""
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def _work(job: Job, plan: Plan, writer: Connection, parent: int) -> None:
    die_with_parent(parent)
    # The parent's exit handlers are its own, and multiprocessing would run none of those added here.
    atexit._clear()
    journal = Journal(writer.send)
    try:
        journal.tell("done", job(plan, journal))
    except BenchmaxError as error:
        try:
            journal.tell("error", pickle.loads(pickle.dumps(error)))
        except Exception:
            journal.tell("done", None)
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    except Exception:
        journal.tell("done", None)
    finally:
        atexit._run_exitfuncs()
