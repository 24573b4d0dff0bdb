"""What a training prints. Of several processes, only the first speaks."""

import os
from typing import Any

import click

from benchmax import cli


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(text: str) -> None:
    if is_first_process():
        click.echo(cli.printable(text), err=True)


def echo_result(result: dict[str, Any]) -> None:
    if "command" in result:
        click.echo(result["command"])
        return
    cli.echo_table([stage, describe_score(score)] for stage, score in result["scores"].items())
    for stage, verdict in result["comparisons"].items():
        counts = f"{verdict['better']} better, {verdict['worse']} worse, p = {verdict['sign_test_p']:.2g}"
        click.echo(f"After (B) against {stage} (A): {verdict['conclusion']} ({counts}).")
    click.echo(
        cli.printable(f"The model is in {result['model']}. Use it with --model local:{result['model']}")
    )


def describe_score(score: dict[str, Any]) -> str:
    if score["mean"] is None:
        return "nothing was scored"
    interval = "" if score["low"] is None else f"  95% CI {score['low']:.3f} to {score['high']:.3f}"
    return f"{score['mean']:.3f}{interval}"
