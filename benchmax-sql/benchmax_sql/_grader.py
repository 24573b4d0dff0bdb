"""Running queries in processes that can be ended, since one SQL function can outlast any patience."""

import asyncio
import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import attrs

import benchmax

_BOOTSTRAP = (
    f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from _worker.main import main; main()"
)
_MAX_QUERY_CHARS = 100_000
_Worker = subprocess.Popen[bytes]


class GraderError(benchmax.BenchmaxError):
    """Grading failed through no fault of the query."""


@attrs.frozen(kw_only=True)
class Verdict:
    """How a query did.

    Attributes:
        correct: Whether it agrees with the gold on the database and on every copy.
        single_database: Whether it agrees on the database alone, which is what leaderboards report.
        copies: How many copies the gold has. With none, nothing tells a typed result from a query.
        failure: What went wrong, in words.
    """

    correct: bool = False
    single_database: bool = False
    copies: int | None = None
    failure: str = ""


class Grader:
    """Grades queries against a gold, from any thread. Its processes start on demand, and `close` ends them.

    Args:
        seconds: Processor time for a query, beyond 20 times what the gold takes.
        copies: The most varied copies for one gold. With 0, only the database itself counts.
        workers: Queries that run at once. By default one for each core, from 2 to 8.
    """

    def __init__(self, *, seconds: float = 2.0, copies: int = 6, workers: int | None = None) -> None:
        if not (0.05 <= seconds <= 3600 and 0 <= copies <= 100):
            raise benchmax.UsageError(
                "A query's seconds must be from 0.05 to 3600, and copies from 0 to 100."
            )
        self._seconds, self._copies = seconds, copies
        self._size = workers or min(max(os.cpu_count() or 1, 2), 8)
        self._lock = threading.Lock()
        self._threads: ThreadPoolExecutor | None = None
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        self._workers: set[_Worker] = set()
        self._cache = ""

    def grade(self, query: str, gold: str, database: str | os.PathLike[str]) -> Verdict:
        """Grade a query, or raise `GraderError` if the gold cannot be run."""
        return Verdict(**self._ask(*self._grading(query, gold, database)))

    async def agrade(self, query: str, gold: str, database: str | os.PathLike[str]) -> Verdict:
        """`grade`, off the event loop."""
        return Verdict(**await asyncio.wrap_future(self._submit(*self._grading(query, gold, database))))

    async def show(self, query: str, database: str | os.PathLike[str]) -> str:
        """Return the first rows of a query as text for a model, or raise `ToolError`."""
        reply = await asyncio.wrap_future(
            self._submit("show", os.path.abspath(database), query, self._seconds)
        )
        if "failure" in reply:
            raise benchmax.ToolError(reply["failure"])
        return str(reply["text"])

    def _grading(self, query: str, gold: str, database: str | os.PathLike[str]) -> list[Any]:
        self._cache = self._cache or str(benchmax.cache_dir("sql"))
        return ["grade", os.path.abspath(database), query, self._seconds, gold, self._copies, self._cache]

    def _submit(self, *request: Any) -> Future[dict[str, Any]]:
        with self._lock:
            self._threads = self._threads or ThreadPoolExecutor(self._size, "benchmax-sql")
            return self._threads.submit(self._ask, *request)

    def _ask(self, job: str, database: str, query: str, *more: Any) -> dict[str, Any]:
        if len(query) > _MAX_QUERY_CHARS:
            return {"failure": f"The query is longer than {_MAX_QUERY_CHARS:,} characters."}
        request = json.dumps([job, database, query, *more]).encode() + b"\n"
        for fresh in (False, True):  # A process may be killed from outside, so a death counts only twice.
            worker = self._take(fresh)
            started, reply = _exchange(worker, request)
            if reply is not None:
                self._idle.put(worker)
                if "fault" in reply:
                    raise GraderError(reply["fault"])
                return reply
            if not self._discard(worker):
                raise GraderError("The SQL grader was closed while it worked.")
            if worker.returncode == -signal.SIGPROF:
                if started:
                    return {"failure": "The query went over its limit on time."}
                raise GraderError("The gold query did not end in five minutes.")
        if started:
            return {"failure": "The query brought down SQLite."}
        raise GraderError(f"The SQL grader's process ended with the status {worker.returncode}.")

    def _take(self, fresh: bool) -> _Worker:
        with contextlib.suppress(queue.Empty):
            if not fresh:
                return self._idle.get_nowait()
        command = [sys.executable, "-I", "-S", "-c", _BOOTSTRAP]
        # Ctrl-C is for the parent. A worker ends when its input does.
        worker = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        with self._lock:
            self._workers.add(worker)
        return worker

    def _discard(self, worker: _Worker) -> bool:
        """Wait for a process that is ending, and say whether it was still ours."""
        with contextlib.suppress(OSError), worker:
            pass
        worker.wait()
        with self._lock:
            known = worker in self._workers
            self._workers.discard(worker)
        return known

    def close(self) -> None:
        """End the processes. The grader can be used again afterwards."""
        with self._lock:
            threads, self._threads = self._threads, None
        if threads:
            threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            workers, self._workers = self._workers, set()
        for worker in workers:
            worker.kill()
        if threads:
            threads.shutdown()
        while not self._idle.empty():
            (worker := self._idle.get()).kill()
            self._discard(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _exchange(worker: _Worker, request: bytes) -> tuple[bool, dict[str, Any] | None]:
    """Return whether the model's query began to run, and the reply, unless the process died."""
    assert worker.stdin and worker.stdout
    started = False
    with contextlib.suppress(OSError):
        worker.stdin.write(request)
        worker.stdin.flush()
        for line in worker.stdout:
            if "started" not in (reply := json.loads(line)):
                return started, reply
            started = True
    return started, None
