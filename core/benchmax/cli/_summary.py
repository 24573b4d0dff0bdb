"""Showing a run's progress and its summary."""

from __future__ import annotations

import contextlib
import shutil
import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from .._runs._runner import Progress
from .._runs._summary import Summary
from ._output import echo_table


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """Draw on standard error: often on a terminal, and seldom into a log file."""
    from tqdm import tqdm

    terminal = sys.stderr.isatty()
    began = time.monotonic()
    drawn, width, resumed = 0.0 if terminal else began, 0, 0
    last: tuple[Summary, int | None] | None = None

    def draw(summary: Summary, total: int | None) -> None:
        nonlocal width
        mean = "none yet" if summary.mean_reward is None else f"{summary.mean_reward:.3f}"
        line = tqdm.format_meter(
            summary.groups,
            max(total, summary.groups) if total else 0,
            time.monotonic() - began,
            ncols=min(shutil.get_terminal_size().columns - 1, 110) if terminal and total else None,
            unit=" groups",
            postfix=f"reward {mean}, unscored {summary.rollouts - summary.scored}",
            initial=resumed,
        )
        width = max(width, len(line))
        click.echo(f"\r{line:{width}}" if terminal else line, err=True, nl=not terminal)

    def update(summary: Summary, total: int | None) -> None:
        nonlocal last, drawn, resumed, began
        if last is None:  # What a resume found, and the time that it took, are no part of the rate.
            resumed, began = summary.groups, time.monotonic()
        last = summary, total
        if (now := time.monotonic()) - drawn > (0.2 if terminal else 30) or (terminal and not summary.groups):
            drawn = now
            draw(summary, total)

    try:
        yield update
    finally:
        if last:
            draw(*last)
            click.echo(err=True, nl=terminal)


def _estimate(name: str, estimate: dict[str, Any], note: str = "") -> list[str]:
    if estimate["mean"] is None:
        return [name, "nothing was scored"]
    interval = "" if estimate["low"] is None else f"  95% CI {estimate['low']:.3f} to {estimate['high']:.3f}"
    return [name, f"{estimate['mean']:.3f}{interval}{note}"]


def _counts(counts: dict[str, Any]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())


def _tokens(usage: dict[str, Any], prefix: str = "") -> str:
    parts = []
    for whole, part in (("prompt", "cached"), ("completion", "reasoning")):
        share = usage.get(f"{prefix}{part}_tokens")
        parts.append(
            f"{usage.get(f'{prefix}{whole}_tokens', 0):,} {whole}" + (f" ({share:,} {part})" if share else "")
        )
    return ", ".join(parts)


def echo_summary(title: str, summary: dict[str, Any], weights: dict[str, float]) -> None:
    usage = summary["usage"]
    click.echo(
        f"{title}: {summary['groups']:,} examples, {summary['rollouts']:,} rollouts, {summary['seconds']:.1f} s"
    )
    rows = [_estimate("reward", summary["reward"])]
    for name, estimate in summary["rewards"].items():
        weight = weights.get(name, 1)
        rows.append(_estimate(f"  {name}", estimate, "" if weight == 1 else f"  (weight {weight:g})"))
    for name, estimate in summary.get("parts", {}).items():
        rows.append(_estimate(f"part {name}", estimate, f"  ({estimate['examples']:,} examples)"))
    rows += [_estimate(f"role {name}", estimate) for name, estimate in summary.get("roles", {}).items()]
    if summary["pass_at_k"]:
        figures = ", ".join(f"@{k} {value:.3f}" for k, value in summary["pass_at_k"].items())
        short = summary["pass_at_k_short"]
        note = f"; {short:,} with too few scored rollouts for the last k, which may make it low" * bool(short)
        rows.append(["pass@k", f"{figures}  ({summary['pass_at_k_examples']:,} examples{note})"])
    if summary["no_signal_share"] is not None:
        rows.append(["no signal", f"{summary['no_signal_share']:.0%} of groups have equal rewards"])
    if summary["stop_reasons"]:
        rows.append(["stop reasons", _counts(summary["stop_reasons"])])
    if too_long := summary["prompts_too_long"]:
        rows.append(["  prompt too long", f"{too_long:,} were scored although the model could never reply"])
    rows.append(["unscored", f"{summary['unscored']:,}"])
    for cause, count in summary["unscored_by_cause"].items():
        rows.append([f"  {cause}", f"{count:,}, such as: {summary['first_errors'][cause][:200]}"])
    if lost := summary["unscored_by_outage"]:
        rows.append(
            ["  outages", f"{lost:,} of these met a failing server; resuming the run plays them again"]
        )
    if "conversations" in summary:
        rows.append(
            ["conversations", f"{summary['conversations']:,}, with {usage.get('turns', 0):,} turns in all"]
        )
    calls, errors, as_text = (usage.get(key, 0) for key in ("tool_calls", "tool_errors", "text_tool_calls"))
    rows.append(["tool calls", f"{calls:,} ({errors:,} errors, {as_text:,} written as text)"])
    rows.append(["tokens", _tokens(usage)])
    if "judge_prompt_tokens" in usage:
        rows.append(["judge tokens", _tokens(usage, "judge_")])
    if summary["cost"] is not None:
        unpriced = "judge_prompt_tokens" in usage and "judge_cost" not in usage
        rows.append(["cost", f"${summary['cost']:,.4f}" + ", without the judge's" * unpriced])
    for name, fact in summary["reports"].items():
        rows.append([name.replace("_", " "), _counts(fact) if isinstance(fact, dict) else str(fact)])
    echo_table(rows, indent=2)


def exit_status(summary: dict[str, Any]) -> int:
    return int(
        summary["unscored"] > summary["scored"] or summary["unscored_by_outage"] > summary["rollouts"] / 4
    )
