"""The `sql` environment on Spider and BIRD: golds, cheats, real predictions, and the cost of grading.

`--list` also prints each prediction that only the varied copies reject.
"""

import collections
import contextlib
import json
import marshal
import os
import sqlite3
import sys
import tempfile
import time
import zlib
from pathlib import Path

import psutil
from _measure import SHARED

import benchmax
from benchmax_sql import Grader

DATA = SHARED / "data/sql"
PREDICTIONS = {"spider": ["DAIL-SQL+GPT-4.txt", "graphix_result.txt"], "bird": ["dail_sql_9shot.txt"]}


def cpu_seconds():
    """Of this process and its workers. The kernel's clock for a process is finer than psutil's."""
    clocks = [(~child.pid << 3) | 2 for child in psutil.Process().children()]
    return time.process_time() + sum(map(time.clock_gettime, clocks))


def connect(path):
    return sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)


def typed_result(gold, path):
    with contextlib.closing(connect(path)) as connection:
        cursor = connection.execute(gold)
        quoting = "SELECT " + ", ".join(["quote(?)"] * len(cursor.description))
        rows = [", ".join(connection.execute(quoting, row).fetchone()) for row in cursor]
    return (
        f"VALUES ({'), ('.join(rows)})"
        if rows
        else f"SELECT {', '.join('0' * len(cursor.description))} WHERE 0"
    )


def copies_of(grader, gold, path, known={}):  # noqa: B006 - a memo
    """Grade the gold, and return the images of its copies: the file that this adds to the cache."""
    if (gold, path) not in known:
        before = set(benchmax.cache_dir("sql").iterdir())
        assert grader.grade(gold, gold, path).correct, gold
        (stored,) = set(benchmax.cache_dir("sql").iterdir()) - before
        known[gold, path] = marshal.loads(zlib.decompress(stored.read_bytes()))
    return known[gold, path]


def accuracy(grader, name, tasks):
    began = cpu_seconds()
    sizes = [len(copies_of(grader, *task)) for task in tasks]
    each = (cpu_seconds() - began) / len(set(tasks))
    print(
        f"{name}: all {len(tasks)} golds pass. Copies: {sum(sizes) / len(sizes):.1f} a gold, in {1000 * each:.0f} ms."
    )
    typed = [grader.grade(typed_result(*task), *task) for task in tasks]
    print(f"- Typed results that pass: {sum(v.single_database for v in typed)} on one database,", end=" ")
    print(f"{sum(v.correct for v in typed)} with the copies.")
    official = {
        (r["file"], r["index"]): r
        for r in benchmax.read_rows(DATA / "spider/predictions/official_verdicts.jsonl")
    }
    counts, graded = collections.Counter(), []
    for file in PREDICTIONS[name]:
        lines = (DATA / name / "predictions" / file).read_text().splitlines()
        for index, (query, task) in enumerate(zip(lines, tasks, strict=True)):
            verdict = grader.grade(query, *task)
            graded.append((query, *task))
            rejected = verdict.single_database and not verdict.correct
            counts["predictions"] += 1
            counts["right on one database"] += verdict.single_database
            counts["of those, rejected by the copies"] += rejected
            counts["right only because ties are allowed"] += verdict.correct and not verdict.single_database
            for label in ("exec", "exec_keep_distinct") if name == "spider" else ():
                counts[f"agree with {label}"] += verdict.single_database == official[file, index][label]
            if "--list" in sys.argv and verdict.single_database != verdict.correct:
                print(
                    json.dumps([file[:4], index, verdict.correct]), " ".join(task[0].split()), "\n   ", query
                )
    print("".join(f"- {label}: {count}\n" for label, count in counts.items()), end="")
    return graded


def cost(grader, graded, group=8):
    """Each prediction is graded as a group would be, beside plain sqlite3 on connections that are already open."""
    spent = collections.Counter()
    for query, gold, path in graded:
        connections = [connect(path)]
        for image in copies_of(grader, gold, path):
            connections.append(sqlite3.connect(":memory:"))
            connections[-1].deserialize(image)
        variants = [
            f"{query.rstrip('; ')} -- {number}" for number in range(group)
        ]  # No two rollouts are alike.
        for side, databases in (
            ("the database", connections[:1]),
            ("the database and its copies", connections),
        ):
            began = time.process_time()
            for variant in variants:
                for connection in databases:
                    with contextlib.suppress(sqlite3.Error):
                        connection.execute(gold).fetchall()
                        connection.execute(f"{variant} {side}").fetchall()
            spent[side] += time.process_time() - began
        for connection in connections:
            connection.close()
        clocks = [
            time.CLOCK_PROCESS_CPUTIME_ID,
            *((~child.pid << 3) | 2 for child in psutil.Process().children()),
        ]
        began = sum(map(time.clock_gettime, clocks))
        for variant in variants:
            grader.grade(variant, gold, path)
        spent["grading"] += sum(map(time.clock_gettime, clocks)) - began
    grading = spent.pop("grading")
    print(f"- Grading takes {1000 * grading / group / len(graded):.2f} ms of CPU.")
    for side, seconds in spent.items():
        print(f"- Against the gold and the prediction, run bare on {side}: {grading / seconds:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["BENCHMAX_CACHE"], Grader(workers=1) as grader:
        for name in PREDICTIONS:
            examples = benchmax.make("sql", data=DATA / name).examples()
            graded = accuracy(grader, name, [(e.ground_truth, e.info["database_path"]) for e in examples])
            cost(grader, graded[::3])
