"""`benchmax check`."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Any

import attrs
import click

from .._kernel._env import Env
from .._kernel._errors import BenchmaxError, DataError, UsageError
from .._runs._rescore import env_of
from ..testing import CheckReport, RunWatch
from ..testing._audit import Audit
from ..testing._journal import Journal
from ..testing._plan import Plan
from ..testing._supervisor import can_fork, supervised
from ..testing._watch import find_run
from ._arguments import env_options, json_option, make_env, parse_pairs, reading_flags
from ._config import ConfigurableCommand
from ._data_summary import echo_data_summary
from ._main import OWN_PROCESS, run_async
from ._output import echo_json, printable

_USUAL_SECONDS = 10


@click.command("check", cls=ConfigurableCommand)
@click.argument("name", metavar="ENV", required=False)
@env_options
@click.option("--split", metavar="NAME", help="The split to check.  [default: eval, or all of a single file]")
@click.option(
    "-n",
    "--examples",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="Examples to play.  [default: 12, or all of --data]",
)
@click.option(
    "-c", "--in-flight", type=click.IntRange(1, 1000), default=4, metavar="N", help="Episodes at once."
)
@click.option(
    "--seconds",
    type=click.FloatRange(min=0),
    metavar="S",
    help=f"The most for the search, and again for probing every row.  [default: {_USUAL_SECONDS}]",
)
@click.option("--seed", type=int, default=0, metavar="N", help="The same seed gives the same search.")
@click.option(
    "--model", metavar="NAME", help="Also ask this model to cheat: one on --base-url, or POLICY:NAME."
)
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible server, for --model.")
@click.option("--api-key-env", metavar="VAR", help="The environment variable that holds the API key.")
@click.option(
    "--run",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Read a run or a training for signs that its reward is being gamed.",
)
@click.option("--strict", is_flag=True, help="Exit 1 on a warning, a sign or an inconclusive check too.")
@json_option
def check_command(name: str | None, run: Path | None, strict: bool, as_json: bool, **flags: Any) -> None:
    """Try to cheat and break an environment, or read a run for signs of cheating. Exit 1 on a fault."""
    if run:
        is_suspect = _read_run(run, name, flags, as_json)
        sys.exit(int(strict and is_suspect))
    if not name:
        raise UsageError("Name an environment, or a run with --run.")
    with contextlib.redirect_stdout(sys.stderr):  # What the environment prints is not part of the result.
        report = _audit(name, flags)
    if as_json:
        echo_json(report.to_json())
    else:
        click.echo(printable(report))
    sys.exit(1 if report.faults or (strict and (report.warnings or report.inconclusive)) else 0)


def _audit(name: str, flags: dict[str, Any]) -> CheckReport:
    def progress(stage: str) -> None:
        click.echo(f"Checking: {stage}", err=True)

    def build() -> Env:
        env = make_env(name, flags["data"], flags["options"], flags["plugins"])
        echo_data_summary(env, flags["split"])
        return env

    def job(plan: Plan, journal: Journal) -> CheckReport:
        audit = Audit(name, attrs.evolve(plan, model=_model(flags)), journal, progress)
        return run_async(audit.run(audit.make(build)))

    settings = {key: flags[key] for key in ("split", "examples", "seconds", "seed")}
    plan = Plan(**settings, concurrency=flags["in_flight"], usual_seconds=_USUAL_SECONDS)
    if click.get_current_context().obj is OWN_PROCESS and can_fork():
        try:
            if report := supervised(job, plan, progress):
                return report
        except KeyboardInterrupt:
            sys.exit(130)
    return job(plan, Journal())


def _model(flags: dict[str, Any]) -> Any:
    if not flags["model"]:
        if flags["base_url"] or flags["api_key_env"]:
            raise UsageError("Name the model with --model.")
        return None
    from ._run import named_policy, run_command

    defaults = run_command.make_context("run", ["ENV"]).params
    return named_policy(flags["model"], defaults | flags, {})


def _read_run(folder: Path, name: str | None, flags: dict[str, Any], as_json: bool) -> bool:
    """Print the signs, and say whether there are any, or whether most could not be looked for."""
    watch, run = RunWatch.of(folder), find_run(folder)
    if not watch.rollouts:
        raise DataError(f"{folder} has no rollouts yet.")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            options = parse_pairs(flags["options"])
            env = env_of(run, name, flags["data"], flags["plugins"], options, **reading_flags())
            run_async(watch.learn_tools(env))
    except BenchmaxError as error:
        if name:
            raise
        click.echo(
            printable(f"Warning: The run's environment is not at hand, so name it as ENV. {error}"), err=True
        )
    signs, unchecked = watch.signs(), watch.unchecked()
    inconclusive = not signs and "one-answer" in unchecked
    if as_json:
        found = {"signs": [attrs.asdict(sign) for sign in signs], "not_checked": unchecked}
        echo_json({"ok": not signs, "inconclusive": inconclusive, "rollouts": watch.rollouts, **found})
        return bool(signs) or inconclusive
    for sign in signs:
        more = f" and {sign.count - 5} more" if sign.count > 5 else ""
        click.echo(
            printable(
                f"WARNING {sign.name}: {sign.message}\n  Rollouts: {', '.join(sign.rollout_ids[:5])}{more}\n"
            )
        )
    for why in dict.fromkeys(unchecked.values()):
        click.echo(f"Not checked: {', '.join(key for key in unchecked if unchecked[key] == why)}. {why}")
    count = f"{len(signs)} sign{'s' * (len(signs) != 1)}"
    click.echo(
        printable(
            f"{folder}: {'inconclusive. ' * inconclusive}{count} of gaming in {watch.rollouts:,} rollouts."
        )
    )
    return bool(signs) or inconclusive
