"""The `code` environment on public data: the tasks' own solutions, and published verdicts on models' samples.

`--all` also runs every accepted solution of APPS.
"""

import asyncio
import collections
import json
import os
import sys
import tempfile

from _measure import SHARED

import benchmax
from benchmax_code import Suite
from benchmax_code._visible import visible_tests

DATA = SHARED / "data/code"
HUMANEVAL = DATA / "humaneval/HumanEval.jsonl.gz"


async def passes(env, example, program):
    (outcome,) = await env.run_group(example, benchmax.ScriptedPolicy(f"```python\n{program}\n```"))
    assert outcome.scored, outcome.error
    return outcome.reward == 1, outcome.info.get("reasons", {}).get("correct", "")


def own_solutions():
    print(
        "| Tasks | Whose own solution passes | With an example for the tool | Skipped |\n| --- | --- | --- | --- |"
    )
    for path in (HUMANEVAL, DATA / "mbpp/mbpp.jsonl.gz", DATA / "stdio/apps_train.jsonl.gz"):
        env = benchmax.make("code", data=path)
        kept = list(env.examples())
        skipped = list(env.reports().get("skipped_rows", ()))
        shown = sum(
            bool(visible_tests(e.messages[-1]["content"], Suite(**e.ground_truth["suite"]))) for e in kept
        )
        print(
            f"| {path.parent.name} | {len(kept)} of {len(kept) + len(skipped)} | {shown} | {skipped} |",
            flush=True,
        )


async def samples():
    print("\n| Samples | Published verdicts matched | Differences |\n| --- | --- | --- |")
    for path in sorted(DATA.glob("model_samples/*/*.jsonl.gz")):
        rows, differences = list(benchmax.read_rows(path)), []
        async with benchmax.make(
            "code", data=path if "test" in rows[0] else HUMANEVAL, options={"screen": False}
        ) as env:
            for row, example in zip(rows, env.examples(), strict=True):
                assert row.get("task_id", example.source_id) == example.source_id
                passed, failure = await passes(env, example, row.get("completion", row.get("solution")))
                if passed != row.get("passed", row.get("is_solved")):
                    differences.append(f"{row.get('task_id') or row['name']} {failure or 'passes'}")
        print(
            f"| {path.name[:16]} | {len(rows) - len(differences)} of {len(rows)} | {differences} |",
            flush=True,
        )


async def accepted_solutions():
    path, failures = DATA / "stdio/apps_train.jsonl.gz", collections.Counter()
    async with benchmax.make("code", data=path, options={"screen": False}) as env:
        for row, example in zip(benchmax.read_rows(path), env.examples(), strict=True):
            for solution in json.loads(row["solutions"]):
                passed, failure = await passes(env, example, solution)
                crashed = "Error" in failure or "Exit code" in failure
                failures[
                    "passed" if passed else "crashed" if crashed else f"wrong on {row['problem_id']}"
                ] += 1
    print(f"\nAll of APPS's accepted solutions: {dict(failures)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["BENCHMAX_CACHE"]:
        own_solutions()
        asyncio.run(samples())
        if "--all" in sys.argv:
            asyncio.run(accepted_solutions())
