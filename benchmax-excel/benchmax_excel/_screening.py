"""Opens each task of a data set once, confined: where its answer lies, its view, and whether it is sound."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import json
import sys
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs

import benchmax
from benchmax.utils import LoopThread, replacing, wait_on
from benchmax_excel._compare import first_difference
from benchmax_excel._confined.area import Area
from benchmax_excel._dataset import Task
from benchmax_excel._grader import BadGold, Candidate, Grader, Settings, now
from benchmax_excel._pool import BadRange, BadWorkbook
from benchmax_excel._tasks import Case, read_case
from benchmax_sandbox import Sandbox

T = TypeVar("T")


@attrs.frozen(kw_only=True)
class Findings:
    areas: Sequence[Sequence[Any]]
    view: str
    flaw: str
    """Why the task is unfit for training, if it is."""


async def _passes_untouched(grader: Grader, case: Case, areas: list[Area]) -> bool:
    """Whether the input passes as it was saved, or once it has been calculated."""
    untouched = Candidate(case.input, areas, now())
    expected = await grader.expected(case.gold, areas, untouched.moment)
    saved = await grader.stored(untouched)
    if not saved["absent"] and first_difference(expected, saved["cells"]) is None:
        return True
    return bool(saved["formulas"]) and await grader.fault(untouched, case.gold) is None


async def _examine(grader: Grader, task: Task, cases: list[Case], view_chars: int) -> Findings:
    name = task.cases[0]["gold"]
    try:
        place: dict[str, Any] = {"position": task.position, "answer_sheet": task.answer_sheet}
        areas = [
            Area(*area) for area in (await grader.library.ask("locate", cases[0].gold, **place))["areas"]
        ]
        name = task.cases[0]["input"]
        view = (await grader.library.ask("outline", cases[0].input, areas=areas, max_chars=view_chars))[
            "view"
        ]
        passes = True
        for names, case in zip(task.cases, cases, strict=True):
            name = names["gold"]
            await grader.expected(case.gold, areas, now())
            name = names["input"]
            passes = passes and await _passes_untouched(grader, case, areas)
    except BadRange as error:
        raise ValueError(
            f"its answer_position {task.position[:200]!r} has no clear meaning: {error}"
        ) from None
    except BadWorkbook as error:
        raise ValueError(f"{name} cannot be read: {error}") from None
    except BadGold as error:
        return Findings(areas=areas, view=view, flaw=str(error))
    return Findings(areas=areas, view=view, flaw="the untouched input already passes" if passes else "")


class Screener:
    """Usable from plain code, with or without an event loop running. Findings are cached by content.

    The sandbox and workers start at the first task that is not in the cache, on a thread of their own.
    """

    def __init__(self, root: Path, isolation: Any, settings: Settings) -> None:
        self._root, self._isolation, self._settings = root, isolation, settings
        self._stack = contextlib.AsyncExitStack()
        self._grader: Grader | None = None
        self._thread: LoopThread | None = None
        self._folder = benchmax.cache_dir("excel/findings")
        limits = settings.limits
        self._salt = hashlib.sha256(repr((settings.engines, settings.view_chars, limits.seconds)).encode())
        self._salt.update(b"%d" % limits.max_unpacked_bytes)
        for source in sorted(Path(__file__).parent.rglob("*.py")):
            self._salt.update(source.read_bytes())

    def examine(self, task: Task) -> Findings:
        """Raises `ValueError` or `OSError` for a task that cannot be read."""
        cases = [
            read_case(self._root, names, self._settings.limits.max_unpacked_bytes) for names in task.cases
        ]
        digest = self._salt.copy()
        digest.update(repr((task.position, task.answer_sheet)).encode())
        for case in cases:
            digest.update(hashlib.sha256(case.input).digest() + hashlib.sha256(case.gold).digest())
        path = self._folder / f"{digest.hexdigest()[:32]}.json"
        with contextlib.suppress(OSError, ValueError, TypeError):
            return Findings(**json.loads(path.read_bytes()))
        findings = self._run(self._examine(task, cases))
        # A full or read-only cache only costs time.
        with contextlib.suppress(OSError), replacing(path) as draft:
            draft.write_text(json.dumps(attrs.asdict(findings, recurse=False)))
        return findings

    async def _examine(self, task: Task, cases: list[Case]) -> Findings:
        if self._grader is None:
            sandbox = await self._stack.enter_async_context(Sandbox(isolation=self._isolation))
            grader = Grader(sandbox, self._settings, collections.Counter())
            self._grader = await self._stack.enter_async_context(grader)
        return await _examine(self._grader, task, cases, self._settings.view_chars)

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        self._thread = self._thread or LoopThread("benchmax-excel-screening")
        return wait_on(self._thread.loop, work)

    def close(self) -> None:
        # At exit no thread runs any more, and the sandbox's processes end with this one.
        if self._thread and not sys.is_finalizing():
            with contextlib.closing(self._thread):
                self._run(self._stack.aclose())
