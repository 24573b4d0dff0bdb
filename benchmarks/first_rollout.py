"""CPU time from the start of a run on 100,000 rows to its first request, against the first release."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from _measure import ROOT, measure

RELEASE = "82eb045"
ROWS = 100_000
ROUNDS = 3  # The versions take turns, and the best time of each counts.
# `benchmax._qa` is a name that both versions have.
RUN = """
import sys; sys.path.insert(0, sys.argv[1])
import asyncio, os, time, benchmax, benchmax.cli
from benchmax._qa import QA

async def model(request):
    print(time.process_time(), flush=True)
    os._exit(0)

assert benchmax.__file__.startswith(sys.argv[1])
env = benchmax.make(QA, data=sys.argv[2])
getattr(benchmax.cli, "echo_data_summary", id)(env)
asyncio.run(benchmax.run(env, model, out=sys.argv[3]))
"""


def seconds(root, data):
    out = tempfile.mkdtemp(dir=data.parent)
    return float(measure([sys.executable, "-c", RUN, root / "core", data, out])[0])


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    archive = subprocess.run(["git", "archive", RELEASE, "core"], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "x", "-C", folder], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "core", ROOT / "core"], check=True)
    rows = [
        {
            "question": f"A crate holds {n} pears. How many do 37 crates hold?",
            "answer": str(n * 37),
            "topic": "sums",
        }
        for n in range(ROWS)
    ]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with (folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])

    print("| File | The first release | Now | Ratio |\n| --- | --- | --- | --- |")
    for data in (folder / "rows.jsonl", folder / "rows.csv"):
        rounds = [[seconds(root, data) for root in (folder, ROOT)] for _ in range(ROUNDS)]
        then, now = map(min, zip(*rounds, strict=True))
        print(f"| {data.suffix[1:].upper()} | {then:.2f} s | {now:.2f} s | {now / then:.2f} |")
