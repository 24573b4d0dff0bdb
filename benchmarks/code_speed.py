"""What a HumanEval rollout costs beside a fresh interpreter, and whether 256 at once leave anything behind."""

import asyncio
import collections
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from _measure import SHARED

import benchmax
from benchmax_sandbox import Sandbox
from sandbox import cpu_seconds, held

DATA = SHARED / "data/code/humaneval/HumanEval.jsonl.gz"
AT_ONCE = 256


async def main(folder):
    rows = list(benchmax.read_rows(DATA))
    scripts = [
        f"{r['prompt']}{r['canonical_solution']}\n{r['test']}\ncheck({r['entry_point']})" for r in rows
    ]
    env = benchmax.make("code", data=DATA, options={"screen": False})
    examples = list(env.examples())

    async def rollout(index):
        (outcome,) = await env.run_group(examples[index % len(rows)], benchmax.ReferencePlayer())
        assert outcome.reward == 1, outcome

    async def fresh(index):
        subprocess.run([sys.executable, "-c", scripts[index]], check=True)

    async def fresh_and_confined(index):
        async with env.plugin(Sandbox).workspace() as workspace:
            assert (await workspace.run_shell("python -", stdin=scripts[index])).ok

    async def nothing_confined(index):
        async with env.plugin(Sandbox).workspace() as workspace:
            assert (await workspace.run_python("import os; os._exit(0)")).ok

    sides = {
        "A rollout": rollout,
        "A fresh interpreter": fresh,
        "A fresh interpreter in the sandbox": fresh_and_confined,
        "A sandbox call that does nothing": nothing_confined,
    }
    async with env:
        await rollout(0)
        before = held()[:2]
        await asyncio.gather(*map(rollout, range(AT_ONCE)))
        left = [now - then for now, then in zip(held(), before, strict=False)]
        left.append(len(list(Path(folder).glob("*/*"))))
        spent = collections.Counter()
        for start in range(0, len(rows), 21):  # The sides take turns, so that other load falls on all.
            for name, side in sides.items():
                began = cpu_seconds()
                for index in range(start, min(start + 21, len(rows))):
                    await side(index)
                spent[name] += cpu_seconds() - began
    print("| HumanEval's own solutions | CPU for each | Against a rollout |\n| --- | --- | --- |")
    for name, seconds in spent.items():
        print(f"| {name} | {1000 * seconds / len(rows):.1f} ms | {seconds / spent['A rollout']:.2f} |")
    print(f"\n{AT_ONCE} at once all passed. Processes, descriptors and folders left: {left}.")
    print(f"Processes left after closing: {len(psutil.Process().children(recursive=True))}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TMPDIR"]:
        tempfile.tempdir = os.environ["TMPDIR"]
        asyncio.run(main(tempfile.tempdir))
