"""`benchmax rescore`."""

from __future__ import annotations

import sys
from typing import Any

import click

from .._kernel._env import Env
from .._runs._reader import Run
from .._runs._rescore import env_of, is_run, rescore
from ._arguments import env_options, json_option, make_env, parse_pairs, reading_flags
from ._main import run_async
from ._output import echo_json, echo_table, printable
from ._summary import echo_summary, exit_status, progress_bar

_SHOWN = 10


@click.command("rescore")
@click.argument("source", metavar="RUN", type=click.Path(exists=True))
@click.option("--out", required=True, metavar="DIR", help="The new run's folder.")
@click.option("--env", "name", metavar="ENV", help="The environment.  [default: the run's own]")
@env_options
@click.option("--split", metavar="NAME", help="Where to look up the ids in a file of transcripts.")
@click.option(
    "-c", "--in-flight", type=click.IntRange(min=1), default=32, metavar="N", help="Rollouts at once."
)
@json_option
def rescore_command(source: str, out: str, name: str | None, as_json: bool, **flags: Any) -> None:
    """Replay a run, or a file of transcripts, through today's environment, with no model."""
    env: Env | None
    if is_run(source):
        env = env_of(
            Run(source),
            name,
            flags["data"],
            flags["plugins"],
            parse_pairs(flags["options"]),
            **reading_flags(),
        )
    else:
        env = make_env(name, flags["data"], flags["options"], flags["plugins"]) if name else None
    with progress_bar() as progress:
        work = rescore(
            source, out=out, env=env, split=flags["split"], in_flight=flags["in_flight"], progress=progress
        )
        summary = run_async(work)
    if as_json:
        echo_json(summary | {"out": out})
    else:
        echo_summary(printable(f"{source} rescored"), summary, env.effective_weights if env else {})
        if "changes" in summary:
            _echo_changes(summary["changes"])
        click.echo(f"Stored in {printable(out)}")
    sys.exit(exit_status(summary))


def _number(reward: float | None) -> str:
    return "unscored" if reward is None else f"{reward:.4g}"


def _echo_changes(changes: dict[str, Any]) -> None:
    names = ", ".join(f"{name} {count}" for name, count in changes["by_reward"].items())
    click.echo(
        printable(
            f"Rollouts whose rewards changed: {changes['rollouts_changed']}{f' ({names})' if names else ''}"
        )
    )
    rows = [
        [
            item["source_id"] or item["example_id"],
            item["rollout_id"],
            f"{_number(item['before'])} -> {_number(item['after'])}",
        ]
        for item in changes["rollouts"][:_SHOWN]
    ]
    echo_table(rows, indent=2)
    click.echo(f"Groups whose ranking changed: {changes['rankings_changed']}")
    rows = [
        [
            item["source_id"] or item["example_id"],
            " -> ".join(" ".join(map(_number, item[k])) for k in ("before", "after")),
        ]
        for item in changes["rankings"][:_SHOWN]
    ]
    echo_table(rows, indent=2)
