"""What the command says when it ends."""

from __future__ import annotations

from typing import Any

import click

from benchmax.cli import echo_table, printable

from ._ledger import FILTERS, Ledger
from ._model import Model
from ._plan import Plan


def summary_of(plan: Plan, ledger: Ledger, model: Model) -> dict[str, Any]:
    return {
        "kept": ledger.kept.total(),
        "tried": ledger.kept.total() + ledger.removed.total(),
        "train": ledger.kept["train"],
        "eval": ledger.kept["eval"],
        "linked": ledger.hops[2],
        "difficulty": {name: ledger.difficulty[name] for name in ("easy", "medium", "hard")},
        "documents": plan.documents,
        "gold_sources": ledger.sources(),
        "removed": {name: ledger.removed[name] for name in FILTERS},
        **model.spending(),
    }


def echo_summary(summary: dict[str, Any]) -> None:
    usage, cost = summary["usage"], summary["cost"]
    click.echo(f"Kept {summary['kept']:,} of {summary['tried']:,} questions")
    replayed = f" ({summary['replayed']:,} answered from the journal)" * bool(summary["replayed"])
    rows = [
        ["splits", f"{summary['train']:,} train, {summary['eval']:,} eval"],
        ["passages", f"{summary['kept'] - summary['linked']:,} need one, {summary['linked']:,} need two"],
        ["plain search", ", ".join(f"{count:,} {name}" for name, count in summary["difficulty"].items())],
        ["documents", f"{summary['documents']:,}, with {summary['gold_sources']:,} gold"],
        ["removed", f"{summary['tried'] - summary['kept']:,}"],
        *(
            [f"  {name}", f"{count:,}: {FILTERS[name]}"]
            for name, count in summary["removed"].items()
            if count
        ),
        ["requests", f"{summary['requests']:,}{replayed}"],
        ["tokens", f"{usage['prompt_tokens']:,} prompt, {usage['completion_tokens']:,} completion"],
        ["cost", "unknown; give --price IN,OUT" if cost is None else f"${cost:,.4f}"],
    ]
    echo_table(rows, indent=2)


def nothing_usable(ledger: Ledger) -> str:
    lines = [
        f"None of {ledger.removed.total():,} attempts gave a usable question, so no more were made. Examples:"
    ]
    for example in ledger.examples():
        lines.append(f"  {example['filter']}, where {FILTERS[example['filter']]}:")
        lines += (
            f"    {key}: {example[key]!r}"
            for key in ("sources", "question", "answer", "reply")
            if key in example
        )
    advice = {
        "known": "The model knows this corpus by heart, so its questions would not teach search.",
        "too_easy": "Lower --min-rank.",
        "no_reply": "Check the server's limits, and --max-tokens.",
    }
    return "\n".join([*lines, advice.get(ledger.removed.most_common(1)[0][0], "Try a stronger model.")])


def echo_shortfalls(summary: dict[str, Any], wanted: int, eval_share: float) -> None:
    notes = []
    if summary["kept"] < wanted:
        notes.append(
            f"Only {summary['kept']:,} of the {wanted:,} questions asked for were found: "
            "the passages have stopped yielding new ones."
        )
    if eval_share and not summary["eval"]:
        cause = (
            "the corpus is one document" if summary["documents"] == 1 else "its documents gave no question"
        )
        notes.append(
            f"There is no eval split, since {cause}, and none may be gold in both. "
            "Given train.jsonl itself as --data, benchmax train holds out some of its questions."
        )
    if not summary["train"]:
        notes.append("There is no train split, since its documents gave no question.")
    for note in notes:
        click.echo(printable(note), err=True)
