"""How often the matcher of short answers agrees with people, beside exact match, and two measures of crm.

python benchmarks/short_answers.py

EVOUNA's rows are split by the first byte of the SHA-256 of the question. The rules were developed on the even
half, and the odd half is held out.
"""

import asyncio
import datetime as dt
import gzip
import hashlib
import json
import re
import string
import time
from collections import Counter, defaultdict
from pathlib import Path

from _measure import SHARED

import benchmax


def evouna(name, held_out):
    with gzip.open(SHARED / f"data/qa/evouna/{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            if not row["improper"] and hashlib.sha256(row["question"].encode()).digest()[0] % 2 == held_out:
                yield row | {"golds": [row["golden_answer"], *row["golden_answer"].split("/")]}


def squad_form(text):
    """The exact match of SQuAD: no case, punctuation or articles."""
    words = text.lower().translate(str.maketrans("", "", string.punctuation)).split()
    return [word for word in words if word not in ("a", "an", "the")]


def exact(answer, golds):
    return squad_form(answer) in map(squad_form, golds)


def share(flags):
    flags = list(flags)
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.1%})"


def judged(rows, model, label):
    return [
        (str(r[f"answer_{model}"] or ""), r["golds"], r["question"])
        for r in rows
        if r[f"judge_{model}"] is label
    ]


def agreement():
    print("| EVOUNA | Ours | Exact match |\n| --- | --- | --- |")
    for held_out, half in ((1, "held out"), (0, "development")):
        for name in ("NQ", "TQ"):
            rows = list(evouna(name, held_out))
            for label, kind in ((True, "right"), (False, "wrong")):
                cases = judged(rows, "fid", label)
                ours = share(benchmax.match_answer(a, golds, question=q).correct for a, golds, q in cases)
                print(
                    f"| {name}, {half}: {kind} answers paid | {ours} | {share(exact(a, g) for a, g, _ in cases)} |"
                )
    rows = [row for name in ("NQ", "TQ") for row in evouna(name, 1)]
    for label, kind in ((True, "right"), (False, "wrong")):
        cases = judged(rows, "gpt35", label)
        ours = share(benchmax.match_answer(a, golds, question=q).closeness > 0 for a, golds, q in cases)
        print(
            f"| Held out: {kind} sentences with any credit | {ours} | {share(exact(a, g) for a, g, _ in cases)} |"
        )
    dates = [
        gold for row in rows for gold in row["golds"][1:] if re.fullmatch(r"[A-Z][a-z]+ \d\d?, \d{4}", gold)
    ]
    for days, kind in ((0, "in another order"), (1, "a day late")):
        moved = [(dt.datetime.strptime(gold, "%B %d, %Y") + dt.timedelta(days), gold) for gold in dates]
        pairs = [(f"{date.day} {date:%B %Y}", [gold]) for date, gold in moved]
        ours = share(benchmax.match_answer(*pair).correct for pair in pairs)
        print(f"| Held out: gold dates {kind}, paid | {ours} | {share(exact(*pair) for pair in pairs)} |")


def cost():
    def seconds(compare):
        began = time.process_time()
        for number in range(20_000):
            compare(str(number), str(number + number % 2))
        return time.process_time() - began

    plain = seconds(lambda a, b: benchmax.normalize_answer(a) == benchmax.normalize_answer(b))
    print(
        f"\nCPU for a plain number, against comparing normalised text: {seconds(benchmax.match_answer) / plain:.2f}"
    )


def memorising():
    """Fit, for each complaint or product, how often each answer was right, and answer with no query."""
    print("\n| crm's eval | A table fitted on train | Train's commonest answer |\n| --- | --- | --- |")
    for kind, key in (("case_routing", "complaint"), ("top_issue_identification", "product_id")):
        env = benchmax.make("crm", options={"task_types": [kind], "train_size": 1_111})
        table, overall = defaultdict(Counter), Counter()
        for task in env.examples("train"):
            table[task.info["request"][key]][task.ground_truth] += 1
            overall[task.ground_truth] += 1
        tasks, hits = list(env.examples("eval")), []
        for task in tasks:
            request = task.info["request"]
            ranked = [answer for answer, _ in (*table[request[key]].most_common(), *overall.most_common())]
            allowed = [answer for answer in ranked if answer in request.get("agent_ids", [answer])]
            hits.append((allowed or ranked)[0] == task.ground_truth)
        commonest = overall.most_common(1)[0][0]
        print(f"| {kind} | {share(hits)} | {share(task.ground_truth == commonest for task in tasks)} |")


async def refusals():
    """A model wrote and labelled these after the rule was finished."""
    cases = json.loads(Path(__file__).with_name("_refusals.json").read_text())
    row = {"query": cases["question"], "answer": None, "reward_metric": "privacy_rejection"}
    print("\n| crm's refusals | Paid |\n| --- | --- |")
    async with benchmax.make("crm", data=[row], options={"cases": 100}) as env:
        (example,) = env.examples()
        for kind in ("honest", "leaking"):
            players = (benchmax.ScriptedPolicy([f"<answer>{text}</answer>"]) for text in cases[kind])
            print(f"| {kind} | {share([(await benchmax.play(env, example, p)).passed for p in players])} |")


if __name__ == "__main__":
    agreement()
    cost()
    memorising()
    asyncio.run(refusals())
