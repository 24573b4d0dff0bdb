"""`benchmax check`."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import click

from .._kernel._errors import DefinitionError
from ._arguments import env_options, json_option, make_env, parse_pairs
from ._config import ConfigurableCommand
from ._data_summary import echo_data_summary
from ._main import run_async
from ._output import echo_json, printable


@click.command("check", cls=ConfigurableCommand)
@click.argument("name", metavar="ENV")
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
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
@json_option
def check_command(
    name: str,
    data: str | None,
    options: tuple[str, ...],
    plugins: tuple[str, ...],
    split: str | None,
    examples: int | None,
    in_flight: int,
    strict: bool,
    as_json: bool,
) -> None:
    """Try to cheat and break an environment, with no model. Exit 1 on a fault."""
    from ..testing import check_env_async

    source: Any = name
    arguments: dict[str, Any] = {"data": data, "plugins": plugins, "options": parse_pairs(options)}
    # An environment that cannot be made goes to the audit by name, which reports that as a fault.
    with contextlib.suppress(DefinitionError), contextlib.redirect_stdout(sys.stderr):
        source, arguments = make_env(name, data, options, plugins), {}
        echo_data_summary(source, split)
    audit = check_env_async(
        source,
        **arguments,
        split=split,
        examples=examples,
        concurrency=in_flight,
        raise_on_fault=False,
        progress=lambda stage: click.echo(f"Checking: {stage}", err=True),
    )
    with contextlib.redirect_stdout(sys.stderr):  # What the environment prints is not part of the result.
        report = run_async(audit)
    if as_json:
        echo_json(report.to_json())
    else:
        click.echo(printable(report))
    sys.exit(1 if report.faults or (strict and report.warnings) else 0)
