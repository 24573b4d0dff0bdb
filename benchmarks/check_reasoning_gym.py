"""What `benchmax check` finds in reasoning-gym's scorers, each task with its default settings.

pip install reasoning-gym==0.1.25
python benchmarks/check_reasoning_gym.py [TASK]...

The scorers run as published, in the check's own child process, so that their flaws show.
"""

import functools
import importlib.util
import os
import sys
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # A process with threads is not forked.
if not importlib.util.find_spec("reasoning_gym"):
    print("Left out. It needs: pip install reasoning-gym==0.1.25")
    sys.exit()

import reasoning_gym

import benchmax
from benchmax.testing import check_env

ROWS, SECONDS = 12, 1


class Gym(benchmax.Env):
    """One task of reasoning-gym.

    Args:
        task: Its name.
    """

    system_prompt = "Put the final answer in <answer></answer>."
    check_exceptions = {"stable-ids": "Only the scorers are measured here."}

    def __init__(self, *, task: str = "chain_sum"):
        self.dataset = reasoning_gym.create_dataset(task, size=ROWS, seed=1)

    @functools.cached_property
    def entries(self):
        return [self.dataset[number] for number in range(ROWS)]

    def rows(self, split):
        entries = enumerate(self.entries if split == "eval" else [])
        return [{"id": n, "prompt": it["question"], "answer": it["answer"], "at": n} for n, it in entries]

    def reward(self, rollout):
        try:
            return float(self.dataset.score_answer(rollout.answer, self.entries[rollout.example.info["at"]]))
        except Exception:  # Several scorers raise on text that they cannot parse.
            return 0.0


def main():
    tasks = sys.argv[1:] or sorted(set(reasoning_gym.factory.DATASETS) - {"composite"})
    print("| Task | Check | Finding | Reply |\n| --- | --- | --- | --- |")
    faulty, inconclusive = [], []
    for task in tasks:
        name = f"{Path(__file__).resolve()}:Gym"
        report = check_env(name, options={"task": task}, seconds=SECONDS, raise_on_fault=False)
        faulty += [task] * (not report.ok)
        inconclusive += [task] * report.inconclusive
        for fault in report.faults:
            reply = str(fault.transcript[-1].get("content")) if fault.transcript else ""
            print(f"| {task} | {fault.name} | {fault.message[:200]} | `{reply[:100]!r}` |", flush=True)
    print(
        f"\n{len(faulty)} of {len(tasks)} tasks have a fault. Inconclusive: {', '.join(inconclusive) or 'none'}."
    )


if __name__ == "__main__":
    main()
