"""How long `benchmax run` takes to resume a killed run of a million rollouts, against parsing its file.

The run is `qa` on a JSONL file. A hundred groups are played, and stored again for the other examples through the
writer that a run uses. Each resume is the whole command, which plays the last ten examples and prints the summary.
"""

import itertools
import json
import math
import sys
import tempfile
import time
from pathlib import Path

from _measure import measure

import benchmax
from benchmax._runs._writer import RunWriter

ROLLOUTS = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
GROUP_SIZES = (8, 4, 1)
PLAYED, OWED = 100, 10


def command(data: Path, folder: Path, size: int, examples: int) -> list:
    flags = ["--data", data, "-g", size, "-n", examples, "--out", folder, "--json"]
    return [sys.executable, "-m", "benchmax", "run", "qa", *flags]


def write_run(data: Path, folder: Path, size: int, examples: int) -> None:
    with data.open("w") as rows:
        for n in range(examples + 10 * OWED):
            print(json.dumps({"prompt": f"What is {n} * 37?", "answer": str(n * 37)}), file=rows)
    measure(command(data, folder, size, PLAYED))
    groups = list(benchmax.Run(folder).groups())
    others = itertools.islice(benchmax.make("qa", data=data).examples(), PLAYED, examples)
    with RunWriter(folder) as writer:
        writer.write_meta(writer.previous | {"status": "running"})
        for number, (example, group) in enumerate(zip(others, itertools.cycle(groups))):
            score = float(number % 4 > 0)
            own = {"example_id": example.id, "group_id": f"g{number}", "reward": score}
            writer.add(example, [o.replace(**own, rollout_id=f"r{number}-{o.index}") for o in group])


def parse(folder: Path) -> tuple[float, int, float]:
    """Return the CPU seconds of reading every line, with the number of rollouts and their mean reward."""
    cpu = time.process_time()
    with (folder / "rollouts.jsonl").open("rb") as lines:
        rewards = [json.loads(line)["reward"] for line in lines]
    return time.process_time() - cpu, len(rewards), sum(rewards) / len(rewards)


def tear_last_line(folder: Path) -> None:
    with (folder / "rollouts.jsonl").open("ab") as file:
        file.write(b'{"rollout_id": "torn')


# The first resume also notes the example of each row, as a run does while it plays.
STATES = {
    "with the data file saved again": lambda folder: folder.with_name("rows.jsonl").touch(),
    "as a kill leaves it": lambda folder: None,
    "with a torn last line": tear_last_line,
    "with .blocks deleted": lambda folder: (folder / ".blocks").unlink(),
}


def main() -> None:
    print(f"{ROLLOUTS:,} rollouts\n")
    print("| Group size | The folder | Wall s | CPU s | CPU against parsing | Memory, MB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for size in GROUP_SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            data, folder, examples = Path(scratch, "rows.jsonl"), Path(scratch, "run"), ROLLOUTS // size
            write_run(data, folder, size, examples)
            for state, damage in STATES.items():
                damage(folder)
                examples += OWED
                began = time.perf_counter()
                text, usage = measure(command(data, folder, size, examples))
                wall, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
                summary, (base, count, mean) = json.loads(text), parse(folder)
                if not summary["rollouts"] == count == examples * size:
                    sys.exit(f"The file has {count:,} rollouts, and the summary is {summary}")
                if not math.isclose(summary["reward"]["mean"], mean, rel_tol=1e-9):
                    sys.exit(f"The file's mean reward is {mean}, and the summary is {summary}")
                figures = f"{wall:.1f} | {cpu:.1f} | {cpu / base:.2f} | {usage.ru_maxrss / 1e3:.0f}"
                print(f"| {size} | {state} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
