"""Kill and resume runs and a training 200 times, against servers that misbehave, and check what they stored.

Arguments: the trials to run (all by default), and `--keep FOLDER` to keep their files. It needs Linux and the `train`
extra, and uv must be able to find Python 3.12, for Harbor. `_chaos/__init__.py` lists the parts.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from _chaos.checks import COMMON
from _chaos.processes import adopt_orphans, end_strays, files_left, own_folders
from _chaos.run_checks import RUNS, garbled, honest, scored
from _chaos.runs import run_trial
from _chaos.training import train_trial
from _chaos.training_checks import TRAINING, every_line
from _chaos.trials import TRIALS

NAMES = ["training", *TRIALS]
TRIALS_AT_ONCE = 4  # Much of a trial is waiting for a server that hangs.


def require_that_leftovers_show(folder):
    """Leave a real daemon and a real file, since a planted fault cannot show that the search for them works."""
    subprocess.run(
        "setsid sleep 60 & mktemp",
        shell=True,
        env=os.environ | own_folders(folder),
        stdout=subprocess.DEVNULL,
    )
    if (len(end_strays(seconds=0)), len(files_left(folder))) != (1, 1):
        sys.exit("A process or a file that was left on purpose was not found.")


def play(name, folder):
    """Run a trial, in a process of its own.

    Returns its row of the table, the ways of its kills, the faults by check, and the checks that found a planted one.
    """
    adopt_orphans()
    require_that_leftovers_show(folder / f"{name}-on-purpose")
    began = time.monotonic()
    try:
        evidence = (
            train_trial(folder / name) if name == "training" else run_trial(TRIALS[name], folder / name)
        )
    finally:
        end_strays(seconds=0)
    if name == "training":
        checks, counts = COMMON + TRAINING, [len(every_line(evidence.killed)), "", "", ""]
    else:
        checks, stored = COMMON + RUNS, len(evidence.stored)
        counts = [stored, len(honest(evidence)), len(garbled(evidence)), stored - len(scored(evidence))]
    ways = [life.kill for life in evidence.lives if life.kill]
    row = [name, len(ways), *counts, round(time.monotonic() - began), round(sum(os.times()[:4]))]
    faults = {check.name: check.find(evidence) for check in checks}
    return row, ways, faults, {check.name for check in checks if check.finds_a_planted_fault(evidence)}


def play_apart(name, folder):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(play, name, folder).result()


def main(names, folder):
    os.environ.update(HARBOR_TELEMETRY="off", HF_HUB_DISABLE_TELEMETRY="1")
    counts, can_fail, kills = collections.Counter(), set(), collections.Counter()
    print("| Trial | Kills | Rollouts | Correct | Nonsense | Unscored | Seconds | CPU seconds |")
    print("| --- " * 8 + "|", flush=True)
    with contextlib.ExitStack() as stack:
        pool = concurrent.futures.ThreadPoolExecutor(TRIALS_AT_ONCE)
        stack.callback(pool.shutdown, cancel_futures=True)  # After Ctrl-C, no further trial begins.
        for trial in concurrent.futures.as_completed(
            [pool.submit(play_apart, name, folder) for name in names]
        ):
            if error := trial.exception():  # The other trials still have something to say.
                traceback.print_exception(error)
                counts["Trials that broke off"] += 1
                continue
            row, ways, faults, found_planted = trial.result()
            print("|", " | ".join(map(str, row)), "|", flush=True)
            kills.update(ways)
            can_fail |= found_planted
            for check, found in faults.items():
                counts[check] += len(found)
                for fault in found[:5]:
                    print(f"{row[0]}: {check}: {fault}", file=sys.stderr)
    print(f"\n{kills.total()} kills: {', '.join(f'{count} {way}' for way, count in kills.most_common())}.")
    print("\n| Check | Faults (must be 0) | It finds a planted one |\n| --- | --- | --- |")
    for check, count in counts.items():
        print(f"| {check} | {count} | {'yes' if check in can_fail else 'no'} |")
    return counts.total() > 0 or (names == NAMES and can_fail != set(counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(NAMES))
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - set(NAMES):
        parser.error(f"There is no trial named {min(unknown)!r}.")
    if arguments.keep and any(arguments.keep.glob("*")):
        parser.error(f"{arguments.keep} is not empty.")
    with tempfile.TemporaryDirectory(prefix="benchmax-stress-") as temporary:
        sys.exit(main(arguments.trials or NAMES, Path(arguments.keep or temporary).absolute()))
