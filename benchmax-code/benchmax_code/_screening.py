"""Trying a task's own solutions, so that a task which nothing can pass is left out."""

import copy
import hashlib
import json
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import benchmax
from benchmax.utils import LoopThread, replacing, wait_on
from benchmax_code._grader import run_tests
from benchmax_code._suite import Suite, SuiteError
from benchmax_sandbox import Sandbox

_IDLE_SECONDS = 2


class Screen:
    """Rows are read while the environment is closed, so this opens a sandbox of its own, and closes it when idle."""

    def __init__(self, sandbox: Callable[[], Sandbox], limits: dict[str, Any]) -> None:
        self._configured, self._limits = sandbox, limits
        self._lock = threading.Lock()
        self._open: tuple[LoopThread, Sandbox] | None = None
        self._timer: threading.Timer | None = None
        self._grader = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))

    def passing(self, solutions: list[str], suite: Suite) -> str:
        """Return the first solution that passes, or raise `SuiteError`.

        Only a pass is remembered, since installing a package or raising a limit may mend a failure.
        """
        task = json.dumps([repr(suite), solutions, self._limits, sys.version, sys.prefix])
        note = benchmax.cache_dir("code") / hashlib.sha256(self._grader + task.encode()).hexdigest()[:32]
        if note.exists():
            return solutions[int(note.read_text())]
        with self._lock:
            if self._timer:
                self._timer.cancel()
            try:
                thread, sandbox = self._open = self._open or self._start()
                index = wait_on(thread.loop, self._first_to_pass(sandbox, solutions, suite))
            finally:
                self._timer = threading.Timer(_IDLE_SECONDS, self.close)
                self._timer.daemon = True
                self._timer.start()
        with replacing(note) as draft:
            draft.write_text(str(index))
        return solutions[index]

    def _start(self) -> tuple[LoopThread, Sandbox]:
        thread, sandbox = LoopThread("benchmax-code"), copy.copy(self._configured())
        try:
            return thread, wait_on(thread.loop, sandbox.__aenter__())
        except BaseException:
            thread.close()
            raise

    async def _first_to_pass(self, sandbox: Sandbox, solutions: list[str], suite: Suite) -> int:
        for index, solution in enumerate(solutions):
            async with sandbox.workspace() as workspace:
                verdict = await run_tests(workspace, solution, suite, **self._limits)
            if verdict.correct:
                return index
        raise SuiteError(f"its own solution fails: {' '.join(verdict.failure.splitlines()[-2:])[-200:]}")

    def close(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self._open:
                (thread, sandbox), self._open = self._open, None
                wait_on(thread.loop, sandbox.__aexit__())
                thread.close()
