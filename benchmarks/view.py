"""How long `benchmax view` takes to open a large run, against parsing the same file, and how much memory it takes."""

import asyncio
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
from _measure import measure

import benchmax

PLAYED = 1000
BENCHMAX = [sys.executable, "-m", "benchmax"]
WORDS = [f"word{n}" for n in range(500)]
chance = random.Random(0)


def search(query: str) -> str:
    """Search."""
    return " ".join(chance.choices(WORDS, k=100))


class Short(benchmax.Env):
    def rows(self, split):
        return [{"prompt": f"Question {n}?", "answer": "1"} for n in range(PLAYED)]

    async def reference(self, rollout):
        return f"<answer>{chance.randint(0, 1)}</answer>"

    def reward(self, rollout):
        return {"correct": float(rollout.answer == "1"), "style": chance.random()}


class Search(Short):
    def tools(self):
        return [search]

    async def reference(self, rollout):
        for _ in range(3):
            await rollout.call("search", {"query": chance.choice(WORDS)})
        return f"<think>{search('')}</think>{await super().reference(rollout)}"


# The environment, the rollouts, the group size and the repeats. An example for each rollout takes the most memory.
LOADS = [(Search, 100_000, 8, 3), (Short, 1_000_000, 1, 1)]


def write_run(folder: Path, env: type, rollouts: int, size: int) -> None:
    """Play 1,000 rollouts, and repeat them under new ids."""
    player = benchmax.ReferencePlayer()
    asyncio.run(benchmax.run(benchmax.make(env), player, out=folder, group_size=size, limit=PLAYED // size))
    for name, keys in (
        ("rollouts.jsonl", ("rollout_id", "group_id", "example_id")),
        ("examples.jsonl", ("id",)),
    ):
        records = [json.loads(line) for line in (folder / name).read_text().splitlines()]
        text = "".join(json.dumps(r | {key: f"{r[key]}@" for key in keys}) + "\n" for r in records)
        with (folder / name).open("w") as file:
            file.writelines(text.replace("@", str(copy)) for copy in range(rollouts // PLAYED))


def parse(folder: Path) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    with (folder / "rollouts.jsonl").open("rb") as lines:
        for line in lines:
            json.loads(line)
    return time.perf_counter() - wall, time.process_time() - cpu


def browse(folder: Path) -> tuple[dict[str, tuple[float, float]], int, int]:
    """Ask what the page asks. Return each step's seconds, the bytes of the first two, and the server's peak kB."""
    steps = {
        "start the command and show the overview": ["", "api/status", "api/overview", "api/signs"],
        "list, sorted by advantage": ["api/rows?sort=-advantage"],
        "search for a rare phrase": ["api/rows?q=word1+word2+word3"],
        "search for a phrase in every rollout": ["api/rows?q=answer"],
        "show a group": ["api/rollouts?sort=-reward"],
    }
    command = [*BENCHMAX, "view", str(folder), "--port", "0", "--no-open"]
    opener, times, sizes = build_opener(ProxyHandler({})), {}, []
    wall, cpu = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            url, process = server.stdout.readline().strip(), psutil.Process(server.pid)
            for name, paths in steps.items():
                sizes.append(sum(len(opener.open(url + path).read()) for path in paths))
                now, used = time.perf_counter(), sum(process.cpu_times()[:2])
                times[name], wall, cpu = (now - wall, used - cpu), now, used
        finally:
            os.kill(server.pid, signal.SIGKILL)
        return times, sum(sizes[:2]), os.wait4(server.pid, 0)[2].ru_maxrss


def report(folder: Path, rollouts: int, repeats: int) -> None:
    size, rounds = (folder / "rollouts.jsonl").stat().st_size, []
    for _ in range(repeats):
        times, sent, memory = browse(folder)
        rounds.append({"json.loads of every line": parse(folder), **times})
    print(f"{rollouts:,} rollouts, {size / 1e6:.0f} MB; medians of {repeats}\n")
    print("| Step | Wall s | CPU s | CPU against parsing |\n| --- | --- | --- | --- |")
    base = statistics.median(each["json.loads of every line"][1] for each in rounds)
    for name in rounds[0]:
        wall, cpu = (statistics.median(each[name][n] for each in rounds) for n in (0, 1))
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {cpu / base:.2f} |")
    print(f"\nSent to the browser for the overview and the list: {sent / 1e3:.0f} kB.")
    print(f"The server's peak memory: {memory / 1e3:.0f} MB.", flush=True)
    for name, arguments in {
        "`view --html`": ["view", folder, "--html", folder.with_suffix(".html")],
        "`compare` of two such runs": ["compare", folder, folder],
    }.items():
        usage = measure([*BENCHMAX, *arguments])[1]
        print(
            f"{name}: {usage.ru_maxrss / 1e3:.0f} MB, {usage.ru_utime + usage.ru_stime:.0f} CPU s.",
            flush=True,
        )
    print()


def main() -> None:
    for env, rollouts, size, repeats in LOADS:
        with tempfile.TemporaryDirectory() as scratch:
            write_run(Path(scratch, "run"), env, rollouts, size)
            report(Path(scratch, "run"), rollouts, repeats)


if __name__ == "__main__":
    main()
