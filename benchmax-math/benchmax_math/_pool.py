"""Grading processes that start on demand and may be killed."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, NamedTuple, cast

_PATIENCE_SECONDS = 300.0

Verdict = Literal["right", "wrong", "undone_work", "hedge"]


class Job(NamedTuple):
    """A normalised gold and answer for a worker to compare, and their question."""

    gold: str
    answer: str
    question: str


class GraderError(RuntimeError):
    """The grader failed through no fault of the answer."""


class _Worker:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self._ready = self._overdue = False
        path = os.pathsep.join(entry for entry in sys.path if entry and entry != os.getcwd())
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "benchmax_math._worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent. The worker ends when its input does.
            )
        except OSError as error:
            self._errors.close()
            raise GraderError(f"The maths grader could not start: {error}") from error

    def ask(self, job: Job, seconds: float) -> Verdict | None:
        """The verdict, or None if the process died of something other than its time limit."""
        assert self.process.stdin
        if not self._ready and self._read(_PATIENCE_SECONDS) != b"ready":
            self._errors.seek(0)
            reason = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise GraderError(f"The maths grader could not start: {reason or 'it gave no reason'}")
        self._ready = True
        with contextlib.suppress(OSError):
            self.process.stdin.write(json.dumps([*job, seconds]).encode() + b"\n")
            self.process.stdin.flush()
        if reply := self._read(seconds if sys.platform == "win32" else seconds + _PATIENCE_SECONDS):
            return cast(Verdict, reply.decode())
        status = self.process.wait()
        if sys.platform == "win32":
            return "undone_work" if self._overdue else None
        if self._overdue:
            raise GraderError("The maths grader got no processor time for minutes.")
        return "undone_work" if status == -signal.SIGPROF else None

    def _read(self, seconds: float) -> bytes:
        assert self.process.stdout
        timer = threading.Timer(seconds, self._give_up)
        timer.daemon = True
        timer.start()
        try:
            return self.process.stdout.readline().strip()
        finally:
            timer.cancel()

    def _give_up(self) -> None:
        self._overdue = True
        self.process.kill()

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(OSError), self.process, self._errors:
            pass


class Pool:
    """Up to `size` processes, each served by one thread. Usable from any thread, and again after `close`."""

    def __init__(self, size: int, seconds: float) -> None:
        self._size, self._seconds = size, seconds
        self._lock = threading.Lock()
        self._threads: ThreadPoolExecutor | None = None
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()
        self._closing = False

    def __reduce__(self) -> tuple[type["Pool"], tuple[int, float]]:
        return Pool, (self._size, self._seconds)

    def submit(self, job: Job) -> Future[Verdict]:
        with self._lock:
            self._threads = self._threads or ThreadPoolExecutor(self._size, "benchmax-math")
            return self._threads.submit(self._compare, job)

    def _compare(self, job: Job) -> Verdict:
        for fresh in (False, True):
            with self._lock:
                if self._closing:
                    break
                worker = self._idle.pop() if self._idle and not fresh else _Worker()
                self._busy.add(worker)
            verdict = None
            try:
                verdict = worker.ask(job, self._seconds)
            finally:
                with self._lock:
                    self._busy.remove(worker)
                    if verdict is not None and worker.process.poll() is None:
                        self._idle.append(worker)
                    else:
                        worker.close()
            if verdict is not None:
                return verdict
        if self._closing:
            raise GraderError("The maths grader was closed while it worked.")
        return "undone_work"  # The answer brought down two processes in a row, the second one new.

    def close(self) -> None:
        with self._lock:
            self._closing = True
            threads = self._threads
            for worker in self._busy:
                worker.process.kill()
        if threads:
            threads.shutdown()
        with self._lock:
            while self._idle:
                self._idle.pop().close()
            self._threads, self._closing = None, False
