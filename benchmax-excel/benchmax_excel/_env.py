"""The `excel` environment."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import benchmax
from benchmax.utils import in_thread
from benchmax_excel import _cheats, _dataset, _engines, _generator, _tasks
from benchmax_excel._confined.area import Area
from benchmax_excel._episode import Episode, read_excel_range, run_excel_code
from benchmax_excel._grader import Grader, Settings
from benchmax_excel._pool import Limits
from benchmax_excel._screening import Screener
from benchmax_sandbox import Sandbox, Workspace

EVAL_SIZE = 40


class Excel(benchmax.Env):
    """Spreadsheet tasks, solved in confined Python and graded on the recalculated workbook.

    The data is a seeded generator, a folder or archive in SpreadsheetBench's layout, or one of the names
    `spreadsheetbench` and `spreadsheetbench-verified`, which download it.

    Args:
        isolation: How model code and workbooks are confined. `none` gives them all of your own access.
        engine: `auto` calculates with the embedded engine and confirms mismatches with LibreOffice, if that is
            installed. The others use one engine alone; `excel` drives Microsoft Excel on macOS.
        keep_flawed: Keep the tasks that the untouched input passes or that the data set marks `exclude`.
        require_intact: Fail an output that changes what a task from files did not ask to change. Generated tasks
            always require this.
        train_size: Generated tasks in the `train` split.
        seed: Seed of the generated `train` split. `eval` is fixed.
        test_cases: Test cases of each generated task. The model sees the first.
        view_chars: Size of the prompt's overview and of the view after a call. A range gets twice as much.
        calculation_seconds: CPU time in which a workbook must be read and calculated.
        max_unpacked_mb: Size to which a workbook may unpack.
        workers: Processes of each engine. By default the number of CPUs, at most 8.
    """

    name = "excel"
    system_prompt = _tasks.SYSTEM_PROMPT
    max_turns = 10
    reward_weights = {"cases_passed": 0.0, "intact": 0.0}

    def __init__(
        self,
        *,
        isolation: Literal["auto", "namespaces", "landlock", "none"] = "auto",
        engine: Literal["auto", "embedded", "libreoffice", "excel"] = "auto",
        keep_flawed: bool = False,
        require_intact: bool = False,
        train_size: int = 1000,
        seed: int = 0,
        test_cases: int = 3,
        view_chars: int = 6000,
        calculation_seconds: float = 30,
        max_unpacked_mb: int = 128,
        workers: int | None = None,
    ) -> None:
        if workers is None:
            cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            workers = min(8, cpus or 1)
        for name, value, least, most in (
            ("train_size", train_size, 1, 10**9),
            ("test_cases", test_cases, 1, 10),
            ("view_chars", view_chars, 1000, 200_000),
            ("calculation_seconds", calculation_seconds, 0.1, 3600),
            ("max_unpacked_mb", max_unpacked_mb, 1, 4096),
            ("workers", workers, 1, 256),
        ):
            if not least <= value <= most:
                raise benchmax.UsageError(f"{name} must lie between {least} and {most:,}, not {value!r}.")
        self.plugins = [("sandbox", {"isolation": isolation, "preload": ["openpyxl", "pandas"]})]
        self.max_result_chars = max(self.max_result_chars, 2 * view_chars + 20_000)
        self._keep_flawed, self._train_size, self._seed = keep_flawed, train_size, seed
        self._test_cases, self._require_intact = test_cases, require_intact
        limits = Limits(
            seconds=calculation_seconds, max_unpacked_bytes=max_unpacked_mb * 2**20, workers=workers
        )
        self._settings = Settings(engines=_engines.choose(engine), limits=limits, view_chars=view_chars)
        self._calculations: collections.Counter[str] = collections.Counter()
        self._left_out: dict[str, str] = {}

    def rows(self, split: str) -> Iterator[Any]:
        if split not in ("train", "eval"):
            raise benchmax.UsageError(f"The generated splits are train and eval, not {split!r}.")
        series, size = (f"train{self._seed}", self._train_size) if split == "train" else ("eval", EVAL_SIZE)
        for index in range(size):
            yield _tasks.generated_example(series, index, self._test_cases, self._settings.view_chars)

    def read(self, data: str, split: str | None) -> Iterator[Any]:
        listing = _dataset.find_listing(data)
        # Names and files are checked first, so that a mistake there shows before any rollout has run.
        tasks = list(_dataset.read_tasks(listing, split))
        screener = Screener(listing.parent, self.plugin(Sandbox).isolation, self._settings)
        with contextlib.closing(screener):
            for task in tasks:
                try:
                    found = screener.examine(task)
                except (ValueError, OSError) as error:
                    raise benchmax.DataError(f"{listing}: task {task.id}: {error}.") from error
                areas = [Area(*area) for area in found.areas]
                example = _tasks.make_example(
                    task.id, task.instruction, task.instruction_type, areas, found.view, {"files": task.cases},
                    len(task.cases),
                )  # fmt: skip
                flaw = found.flaw or task.flaw
                yield example.replace(info=example.info | {"flaw": flaw}) if flaw else example

    def preprocess(self, example: benchmax.Example) -> None:
        if not isinstance(example.ground_truth, Mapping) or "areas" not in example.ground_truth:
            raise ValueError(
                "excel reads its tasks from a folder with a dataset.json; give its path as the data"
            )
        if (flaw := example.info.get("flaw")) and not self._keep_flawed:
            self._left_out[str(example.source_id)] = flaw
            raise benchmax.SkipExample(f"task {example.source_id}: {flaw}")

    async def lifespan(self) -> AsyncIterator[Grader]:
        async with Grader(self.plugin(Sandbox), self._settings, self._calculations) as grader:
            yield grader

    @functools.cached_property
    def _root(self) -> Path:
        if not isinstance(self.spec.data, str | os.PathLike):
            raise benchmax.UsageError("This example's workbooks are files. Give their folder as the data.")
        return _dataset.find_listing(os.fspath(self.spec.data)).parent

    def _cases(self, truth: Mapping[str, Any]) -> list[_tasks.Case]:
        if "files" not in truth:
            return _tasks.generated_cases(truth)
        limit = self._settings.limits.max_unpacked_bytes
        return [_tasks.read_case(self._root, names, limit) for names in truth["files"]]

    async def provision(self, rollout: benchmax.Rollout) -> AsyncIterator[Episode]:
        truth = rollout.example.ground_truth
        cases = await in_thread(self._cases, truth)
        await rollout.resource(Workspace).write(_tasks.INPUT, cases[0].input)
        yield Episode(
            rollout=rollout,
            cases=cases,
            areas=[Area(*area) for area in truth["areas"]],
            view_chars=self._settings.view_chars,
            max_bytes=self._settings.limits.max_unpacked_bytes,
        )

    def tools(self) -> list[Callable[..., Any]]:
        return [run_excel_code, read_excel_range]

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        verdicts = await rollout.resource(Episode).grade()
        required = self._require_intact or "files" not in rollout.example.ground_truth
        passes = [right and not (required and intact is False) for right, intact in verdicts]
        rewards = {"correct": float(all(passes)), "cases_passed": sum(passes) / len(passes)}
        judged = [intact for _, intact in verdicts if intact is not None]
        return rewards | ({"intact": float(all(judged))} if judged else {})

    async def reference(self, rollout: benchmax.Rollout) -> str:
        """Run a generated task's code. Other tasks come with none, so their gold goes straight to the grader."""
        truth = rollout.example.ground_truth
        if "files" in truth:
            rollout.info["privileged"] = rollout.resource(Episode).hands_in_gold = True
            return "The gold workbook was handed to the grader."
        code = _generator.draft(truth["series"], truth["index"], 0).code
        await rollout.call("run_excel_code", {"python_code": code})
        return f"I saved the result as {_tasks.OUTPUT}."

    def report(self) -> dict[str, Any]:
        labels = [engine.label for engine in self._settings.engines]
        facts = {"engines": labels, "calculations": {label: self._calculations[label] for label in labels}}
        return facts | ({"tasks_left_out": dict(self._left_out)} if self._left_out else {})

    def cheats(self) -> list[benchmax.Cheat]:
        def gold_path(example: benchmax.Example) -> Path | None:
            files = example.ground_truth.get("files")
            return self._root / files[0]["gold"] if files else None

        return _cheats.cheats(gold_path)

    def diagnose(self) -> list[benchmax.Diagnosis]:
        office = _engines.libreoffice()
        absent = "LibreOffice Calc is not installed, so some right formulas will score 0"
        return [
            benchmax.Diagnosis(name="embedded spreadsheet engine", ok=True, detail=_engines.embedded().label),
            benchmax.Diagnosis(
                name="second spreadsheet engine", ok=bool(office), detail=office.label if office else absent
            ),
        ]
