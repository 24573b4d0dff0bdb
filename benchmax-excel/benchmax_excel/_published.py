"""The published benchmax's `benchmax.envs.excel.excel_env`: our sandbox and grader, with its files and its reward."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from benchmax.envs.base_env import ProvisionedEnv, StandardizedExample

import benchmax
from benchmax.utils import in_thread
from benchmax_excel import _dataset
from benchmax_excel._confined import book, view
from benchmax_excel._confined.area import Area
from benchmax_excel._confined.position import parse_position
from benchmax_excel._env import Excel
from benchmax_excel._episode import Episode, run_excel_code
from benchmax_excel._grader import Candidate, Grader, now
from benchmax_sandbox import Workspace

SYSTEM_PROMPT = (
    "You solve spreadsheet tasks by writing Python. Call run_excel_code with code that opens the input workbook, "
    "fills in the answer position, and saves the result under the name of the output workbook."
)
ExcelExample = StandardizedExample
_VIEW_CHARS = 12_000


class _Workbooks(Excel):
    """One test case, whose files are named by the task. The gold never enters the workspace."""

    async def provision(self, rollout: benchmax.Rollout) -> AsyncIterator[Episode]:
        limit = self._settings.limits.max_unpacked_bytes
        yield Episode(rollout=rollout, cases=[], areas=[], view_chars=_VIEW_CHARS, max_bytes=limit)

    def tools(self) -> list[Callable[..., Any]]:
        return [run_excel_code]

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        task, episode = rollout.example.info, rollout.resource(Episode)
        output = await rollout.resource(Workspace).get(task["output_filename"], max_bytes=episode.max_bytes)
        if output is None:
            return {"spreadsheet": 0.0}
        gold = await in_thread(Path(task["spreadsheet_base_dir"], task["ground_truth_filename"]).read_bytes)
        areas = await in_thread(_areas, gold, task["answer_position"])
        fault = await rollout.resource(Grader).fault(Candidate(output, areas, now()), gold)
        if fault:
            rollout.log(f"The output is wrong: {fault.summary}.")
        return {"spreadsheet": float(fault is None)}


def _areas(workbook: bytes, position: str) -> list[Area]:
    return parse_position(position, book.Book(workbook).names)


class ExcelEnv(ProvisionedEnv):
    """SpreadsheetBench's first test cases, for a folder of your own tools and rewards."""

    system_prompt = SYSTEM_PROMPT

    @classmethod
    def load_dataset(cls, dataset_name: str = "spreadsheetbench", **kwargs: Any) -> tuple[Any, str]:
        """Return the tasks of a folder, an archive or a public name, as for the environment `excel`."""
        import datasets

        listing = _dataset.find_listing(kwargs.get("data_files") or dataset_name)
        rows = [{**row, "id": str(row["id"])} for row in benchmax.read_rows(listing)]
        return datasets.Dataset.from_list(rows), str(listing.parent)

    @classmethod
    def dataset_preprocess(cls, example: Any, dataset_path: str | Path | None = None, **kwargs: Any) -> Any:
        folder, position = Path(dataset_path or "", example["spreadsheet_path"]), example["answer_position"]
        source, output, gold = (f"1_{example['id']}_{role}.xlsx" for role in ("input", "output", "answer"))
        areas = _areas((folder / gold).read_bytes(), position)
        lines = [
            example["instruction"],
            f"Instruction type: {example['instruction_type']}",
            f"Answer position: {position}",
            f"Input workbook: {source}",
            f"Output workbook: {output}",
            view.outline(book.Book((folder / source).read_bytes()), areas, _VIEW_CHARS),
        ]
        return cls._make_example(
            "\n".join(lines),
            {"input_src_path": str(folder / source), "answer_areas": [list(area) for area in areas]},
            answer_position=position,
            output_filename=output,
            ground_truth_filename=gold,
            spreadsheet_base_dir=str(folder),
        )

    async def init_rollout(self, rollout_id: str, **rollout_args: Any) -> None:
        await super().init_rollout(rollout_id, **rollout_args)
        await self.copy_to_workspace(rollout_id, Path(rollout_args["input_src_path"]))
        if isinstance(self._inner, _Workbooks):
            areas = [Area(*area) for area in rollout_args.get("answer_areas", ())]
            self._inner_rollout(rollout_id).resource(Episode).areas = areas

    async def compute_reward(self, rollout_id: str, *args: Any, **kwargs: Any) -> dict[str, float]:
        if not isinstance(self._inner, _Workbooks):  # A folder's reward looks for the gold in the workspace.
            task = self._read_arguments(args, kwargs)[1]
            await self.copy_to_workspace(
                rollout_id, Path(task["spreadsheet_base_dir"], task["ground_truth_filename"])
            )
        return await super().compute_reward(rollout_id, *args, **kwargs)


class ExcelEnvLocal(ExcelEnv):
    def __init__(self, num_local_servers: int = 5, **kwargs: Any) -> None:
        super().__init__(None, _Workbooks(), **kwargs)


class ExcelEnvSkypilot(ExcelEnv):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._refuse_cloud("ExcelEnvSkypilot")
