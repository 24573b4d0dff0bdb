"""`benchmax export`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import attrs
import click
from click.core import ParameterSource

from benchmax import UsageError
from benchmax.cli import cast_options, echo_json, env_options, json_option, make_env, printable

from ._export import ENV_FORMATS, RUN_FORMATS, export_env, export_run
from ._sft import check_sft

_FLAGS = {
    "sft": {"min_reward", "dialect", "skip_invalid", "check"},
    "dpo": {"min_reward", "skip_invalid"},
    "parquet": {"min_reward"},
    "examples": {"min_reward", "pass_rate"},
} | {name: {"data", "options", "plugins", "split", "limit"} for name in ENV_FORMATS}
_CAST = ("agent", "agent_command", "roles")
_FLAGS["verl"] |= set(_CAST)


@click.command("export")
@click.argument("source", metavar="RUN|ENV")
@click.option(
    "--format",
    "format_name",
    required=True,
    type=click.Choice([*RUN_FORMATS, *ENV_FORMATS]),
    help="verl and skyrl take an environment; the others take a run.",
)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE")
@click.option(
    "--min-reward",
    type=float,
    metavar="R",
    help="The least total reward.  [default for sft: those that passed]",
)
@click.option(
    "--pass-rate", type=(float, float), metavar="LOW HIGH", help="For examples.  [default: all but 0 and 1]"
)
@click.option("--dialect", type=click.Choice(["hf", "openai"]), default="hf", help="For sft.  [default: hf]")
@click.option("--skip-invalid", is_flag=True, help="List transcripts with faults, and export the rest.")
@click.option("--check", is_flag=True, help="Write nothing: validate the sft file given in place of RUN.")
@env_options
@cast_options
@click.option(
    "--split", metavar="NAME", help="For verl and skyrl.  [default: train, or all of a single file]"
)
@click.option(
    "-n", "--examples", "limit", type=click.IntRange(min=1), metavar="N", help="For verl and skyrl."
)
@json_option
def export_command(source: str, format_name: str, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Write a run, or an environment's examples, as a file for training."""
    context = click.get_current_context()
    for parameter in context.command.params:
        given = context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
        if given and parameter.name in flags.keys() - _FLAGS[format_name]:
            raise UsageError(f"{parameter.opts[-1]} does not apply to --format {format_name}.")
    if flags["check"] == (out is not None):
        raise UsageError(
            "--check writes nothing; drop --out." if out else "Name the file to write with --out."
        )
    if out is None:
        _check(source, as_json)
        return
    if format_name in ENV_FORMATS:
        if Path(source, "run.json").is_file():
            raise UsageError(f"{source} is a run, and --format {format_name} takes an environment.")
        env = make_env(source, flags["data"], flags["options"], flags["plugins"])
        result = export_env(env, format_name, out, **{key: flags[key] for key in ("split", "limit", *_CAST)})
    else:
        settings = {key: flags[key] for key in ("min_reward", "pass_rate", "dialect", "skip_invalid")}
        result = export_run(source, format_name, out, **settings)
    if as_json:
        echo_json(attrs.asdict(result))
        return
    for fault in result.faults:
        click.echo(printable(fault), err=True)
    click.echo(printable(f"Wrote {result.rows:,} row{'s' * (result.rows != 1)} to {result.out}"))
    for reason, count in result.left_out.items():
        click.echo(printable(f"  left out, {reason}: {count:,}"))


def _check(path: str, as_json: bool) -> None:
    faults = check_sft(path)
    if as_json:
        echo_json({"faults": faults})
    else:
        click.echo(printable("\n".join(faults) or f"{path} is valid."))
    sys.exit(1 if faults else 0)
