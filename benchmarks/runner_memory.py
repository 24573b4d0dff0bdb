"""A runner's memory over a long run of a mixture, played by the reference player. Linux only.

Arguments: the number of rollouts (40,000), and the mixture's parts as JSON. It fails if the last quarter of the run
takes over 3% more than the quarter before. The sandbox's and the graders' own processes are not counted.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROLLOUTS = int(sys.argv[1]) if sys.argv[1:] else 40_000
WEIGHTS = {"math": 30, "crm": 20, "rag": 20, "wiki": 20, "sql": 5, "code": 2, "excel": 1}
WEIGHTS = json.loads(sys.argv[2]) if sys.argv[2:] else WEIGHTS
GROUP_SIZE, STRETCHES, MOST_GROWTH = 4, 8, 1.03


def sample_run(out):
    """Return, about every tenth of a second, the rollouts stored and the resident and shared megabytes."""
    examples = ROLLOUTS // GROUP_SIZE
    parts = [
        {
            "env": name,
            "weight": weight,
            "options": {"train_size": 1 + examples * weight // sum(WEIGHTS.values())},
        }
        for name, weight in WEIGHTS.items()
    ]
    flags = [
        "-o",
        f"parts={json.dumps(parts)}",
        "--split",
        "train",
        "-n",
        examples,
        "-g",
        GROUP_SIZE,
        "--out",
        out,
    ]
    command = [sys.executable, "-m", "benchmax", "run", "mix", *map(str, flags)]
    samples, stored, read = [], 0, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            time.sleep(0.1)
            with contextlib.suppress(
                FileNotFoundError, IndexError, psutil.NoSuchProcess
            ):  # It is starting or ending.
                with (out / "rollouts.jsonl").open("rb") as lines:
                    lines.seek(read)
                    stored, read = stored + lines.read().count(b"\n"), lines.tell()
                memory = (
                    psutil.Process(process.pid).children()[0].memory_info()
                )  # The command only watches its child.
                samples.append((stored, memory.rss / 2**20, memory.shared / 2**20))
    if process.returncode or stored != examples * GROUP_SIZE:
        sys.exit(f"The run ended with status {process.returncode}, after {stored} rollouts.")
    return samples


def medians(samples, start, end):
    within = [sample[1:] for sample in samples if start * ROLLOUTS <= sample[0] < end * ROLLOUTS]
    return [statistics.median(column) for column in zip(*within, strict=True)]


with tempfile.TemporaryDirectory() as folder:
    samples = sample_run(Path(folder, "run"))
print("| Up to rollout | Resident, MB | Of that, mapped files |\n| --- | --- | --- |")
for n in range(1, STRETCHES + 1):
    resident, shared = medians(samples, (n - 1) / STRETCHES, n / STRETCHES)
    print(f"| {ROLLOUTS * n // STRETCHES:,} | {resident:.0f} | {shared:.0f} |")
growth = medians(samples, 0.75, 1)[0] / medians(samples, 0.5, 0.75)[0]
print(f"\nThe last quarter against the one before: {growth:.3f} (target {MOST_GROWTH}).")
sys.exit(growth > MOST_GROWTH)
