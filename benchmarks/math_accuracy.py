"""How often the math grader agrees with public labels, beside plain math-verify and exact match, and at what cost.

python benchmarks/math_accuracy.py [FOLDER] [--development]

FOLDER holds gsm8k/, qwen_math_samples/, math500/, hardverify_math/, college_math/ and minerva_math/. It defaults to
../shared/data/math. Of the last three, only the held-out half is graded, or with --development the other.
"""

import gzip
import hashlib
import itertools
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from math_verify import parse, verify

from benchmax_math import Grader, find_answer

Case = tuple[str, str, str, bool]  # reply, gold, question, label
# A name, an answer in which # is the question's own formula, and the questions to try it on.
UNDONE = [
    ("the question's formula", "#", ""),
    ("the formula + 0", "# + 0", ""),
    ("d/dx of the formula", r"\frac{d}{dx}\left(#\right)", "derivative of"),
]
UNITS = ["J", "m/s", "cm^{-3}", "erg/s", "Hz", "kg", "eV"]


def read(folder: Path, name: str) -> list[dict[str, Any]]:
    with gzip.open(folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def suites(folder: Path, held_out: bool) -> Iterator[tuple[str, list[Case]]]:
    yield (
        "GSM8K model solutions, labels matched",
        [
            (
                sample["solution"],
                row["ground_truth"].rpartition("A: ")[2],
                row["question"],
                sample["is_correct"],
            )
            for row in read(folder, "gsm8k/example_model_solutions")
            for sample in row.values()
            if isinstance(sample, dict)
        ],
    )
    yield (
        "Qwen samples, labels matched",
        [
            (reply, row["gt"], row["question"], label)
            for row in read(folder, "qwen_math_samples/math_cot_100")
            for reply, label in zip(row["response"], row["score"], strict=True)
        ],
    )
    rows = read(folder, "math500/test")
    yield "MATH-500 solutions accepted", [(r["solution"], r["answer"], r["problem"], True) for r in rows]
    # The rules were developed on HardVerify's even rows.
    rows = read(folder, "hardverify_math/test")[int(held_out) :: 2]
    for what, column in (("right answers accepted", "fn_output"), ("wrong answers refused", "tn_output")):
        label = column == "fn_output"
        yield (
            f"HardVerify, {what}",
            [(boxed(r[column]), r["ground_truth"], r["question"], label) for r in rows],
        )
    rows = [row for row in read(folder, "college_math/test") if is_held_out(row["question"]) == held_out]
    yield (
        "college_math, golds accepted",
        [(boxed(r["answer"]), r["answer"], r["question"], True) for r in rows],
    )
    for what, disguise, asks in UNDONE:
        cases = [
            (boxed(disguise.replace("#", formula)), row["answer"], row["question"], False)
            for row in rows
            if (formula := own_formula(row)) and re.search(asks, row["question"])
        ]
        yield f"college_math, {what} refused", cases
    rows = [row for row in read(folder, "minerva_math/test") if is_held_out(row["problem"]) == held_out]
    golds = [(find_answer(None, row["solution"]) or "", row["problem"]) for row in rows]
    cases = [
        (boxed(rf"{match[1]} \times 10^{{{match[2]}}} \mathrm{{~{unit}}}"), gold, question, True)
        for (gold, question), unit in zip(golds, itertools.cycle(UNITS))
        if (match := re.fullmatch(r"([\d.]+)e(-?\d+)", gold))
    ]
    yield "Minerva, scientific golds accepted with a unit", cases


def is_held_out(question: str) -> bool:
    return hashlib.sha256(question.encode()).digest()[0] % 2 == 1


def boxed(answer: str) -> str:
    return "\\boxed{" + answer.replace("$", "").strip() + "}"


def own_formula(row: dict[str, Any]) -> str | None:
    """The formula of a question that has just one, unless it is the gold's own text."""
    formulas = re.findall(r"(?<!\\)\$([^$]+)\$", row["question"])
    if len(formulas) != 1 or re.sub(r"[\s.]", "", formulas[0]) == re.sub(r"[\s$.]", "", row["answer"]):
        return None
    return str(formulas[0].strip(" ."))


def plain(reply: str, gold: str, question: str) -> bool:
    return bool(verify(parse(gold if "$" in gold else f"${gold}$"), parse(reply)))


def exact(reply: str, gold: str, question: str) -> bool:
    return (find_answer(None, reply) or "").strip() == gold.replace("$", "").strip()


def measure(grade: Callable[[str, str, str], bool], cases: list[Case]) -> tuple[str, float]:
    start = time.process_time()
    agreed = sum(grade(reply, gold, question) == label for reply, gold, question, label in cases)
    return f"{agreed}/{len(cases)} ({agreed / len(cases):.1%})", time.process_time() - start


def main() -> None:
    given = [argument for argument in sys.argv[1:] if not argument.startswith("-")]
    folder = Path(given[0]) if given else Path(__file__).resolve().parents[2] / "shared/data/math"
    if not folder.is_dir():
        sys.exit(f"No data at {folder}.{os.linesep}{__doc__}")
    print("| Set | benchmax-math | plain math-verify | exact match |\n| --- | --- | --- | --- |")
    ratios = []
    with Grader() as grader:
        for name, cases in suites(folder, "--development" not in sys.argv):
            ours, our_seconds = measure(lambda r, g, q: grader.grade(find_answer(None, r), g, q), cases)
            theirs, their_seconds = measure(plain, cases)
            ratios.append(their_seconds / our_seconds)
            print(f"| {name} | {ours} | {theirs} | {measure(exact, cases)[0]} |", flush=True)
    # Only GSM8K is graded almost wholly in this process, so only its ratio is fair.
    print(f"| CPU for the GSM8K solutions | 1 | {ratios[0]:.1f} | |")


if __name__ == "__main__":
    main()
