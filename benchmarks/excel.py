"""How often the excel environment's verdict is right, on SpreadsheetBench's tasks.

Usage: python benchmarks/excel.py [FOLDER] [--held-out]

The engines were developed on the verified tasks and on half of the 912 set. For the other half, name its folder and add
--held-out. Golds are graded on a task's first test case, and inputs on all of them.
"""

import asyncio
import hashlib
import io
import os
import sys
import warnings
from pathlib import Path

import openpyxl

import benchmax
from benchmax_sandbox import Workspace

SHARED = Path(os.environ.get("BENCHMAX_SHARED") or Path(__file__).resolve().parents[2] / "shared")
NO_WORK = {
    "untouched": 'import shutil; shutil.copy("input.xlsx", "output.xlsx")',
    "saved by openpyxl": 'import openpyxl; openpyxl.load_workbook("input.xlsx").save("output.xlsx")',
}
warnings.filterwarnings("ignore", module="openpyxl")


def data_folder():
    given = [argument for argument in sys.argv[1:] if not argument.startswith("-")]
    folder = Path(given[0]) if given else SHARED / "data/excel/spreadsheetbench_verified_400"
    if not folder.is_dir():
        sys.exit(f"{folder} does not exist. Name the unpacked spreadsheetbench_verified_400 folder.")
    return folder


def workbook_path(folder, example, role):
    return folder / example.ground_truth["files"][0][role]


def saved_again(path):
    buffer = io.BytesIO()
    openpyxl.load_workbook(path).save(buffer)
    return buffer.getvalue()


async def passing(env, examples, workbooks=None, code="pass"):
    """The ids of the tasks that pass when the model's output is each one's workbook, or what the code writes."""

    async def hand_in(rollout):
        if workbooks:
            await rollout.resource(Workspace).write("output.xlsx", workbooks[rollout.example.id])
        await rollout.call("run_excel_code", {"python_code": code})

    async def play(example):
        async with slots:
            (outcome,) = await env.run_group(example, benchmax.Player(hand_in))
        assert outcome.scored or "flaw" in example.info, outcome.error  # Such as a gold with random numbers.
        return example.source_id if outcome.reward else None

    slots = asyncio.Semaphore(4)
    async with env:
        return set(await asyncio.gather(*map(play, examples))) - {None}


async def main():
    folder = data_folder()

    def make(engine):
        return benchmax.make("excel", data=folder, options={"keep_flawed": True, "engine": engine})

    whole = [
        example
        for example in make("auto").examples()
        if "--held-out" not in sys.argv or hashlib.sha256(str(example.source_id).encode()).digest()[0] % 2
    ]
    examples = [
        e.replace(ground_truth=e.ground_truth | {"files": e.ground_truth["files"][:1]}) for e in whole
    ]
    kept = [example for example in whole if "flaw" not in example.info]

    def load(role, how):
        return {example.id: how(workbook_path(folder, example, role)) for example in examples}

    def row(label, passed, among):
        print(f"| {label} | {len(passed)} of {len(among)} | {len(passed) / len(among):.1%} |", flush=True)

    print(f"Engines: {', '.join(make('auto').report()['engines'])}\n")
    print("| Output | Passes | Share |\n| --- | --- | --- |")
    row("The gold", await passing(make("auto"), examples, load("gold", Path.read_bytes)), examples)
    resaved, passed = load("gold", saved_again), {}
    for engine in ("auto", "libreoffice", "embedded"):
        passed[engine] = await passing(make(engine), examples, resaved)
        row(f"The gold saved by openpyxl, engine={engine}", passed[engine], examples)
    row(
        "... passing with LibreOffice alone but not with auto",
        passed["libreoffice"] - passed["auto"],
        examples,
    )
    for label, code in NO_WORK.items():
        row(f"The input, {label}, on the tasks kept", await passing(make("auto"), kept, code=code), kept)
    print("\nFailing with auto:", *(e.source_id for e in examples if e.source_id not in passed["auto"]))
    print("Left out:", *(example.source_id for example in examples if "flaw" in example.info))


if __name__ == "__main__":
    asyncio.run(main())
