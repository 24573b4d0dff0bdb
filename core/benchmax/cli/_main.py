"""Finding commands, and turning their errors into messages and exit statuses."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import signal
import sys
import traceback
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

import click

from .._kernel._errors import BenchmaxError, DefinitionError
from .._loading._discovery import entries, load_entry
from .._version import __version__
from ._output import printable

T = TypeVar("T")
# The `obj` of a command that is the whole program, and was not called by another.
OWN_PROCESS = object()
_SET_UP = ("rows", "read", "tools", "lifespan", "load_dataset", "list_tools")


class _PrintableFormatter(logging.Formatter):
    """A warning may quote a file's name or a server's words."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({entry.name for entry in entries("commands")})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        command = load_entry("commands", cmd_name)
        if not isinstance(command, click.Command):
            raise DefinitionError(f"The command {cmd_name!r} is not a click.Command.")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = []
        for name in self.list_commands(ctx):
            try:
                rows.append((name, self.get_command(ctx, name).get_short_help_str(90)))
            except BenchmaxError as error:
                rows.append((name, f"(broken: {error})"))
        with formatter.section("Commands"):
            formatter.write_dl(rows)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="benchmax")
def _benchmax() -> None:
    """Reinforcement-learning environments for language models. Set BENCHMAX_DEBUG=1 for tracebacks."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit."""
    debug = bool(os.environ.get("BENCHMAX_DEBUG"))
    if debug:
        logging.basicConfig()
        logging.getLogger("benchmax").setLevel(logging.DEBUG)
    for handler in filter(None, [logging.lastResort, *(logging.root.handlers if debug else ())]):
        handler.setFormatter(_PrintableFormatter(logging.BASIC_FORMAT if debug else None))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        _benchmax.main(arguments, prog_name="benchmax", obj=OWN_PROCESS if arguments is None else None)
    except BenchmaxError as error:
        if debug:
            raise
        click.echo(f"Error: {printable(error)}", err=True)
        sys.exit(2)
    except Exception as error:
        if debug or not (place := _place_in_a_hook(error)):
            raise
        cause = printable(f"{place}: {type(error).__name__}: {error}")
        click.echo(f"Error: {cause}\nSet BENCHMAX_DEBUG=1 for the traceback.", err=True)
        sys.exit(2)


def _place_in_a_hook(error: Exception) -> str | None:
    """Locate an error that came from reading or opening an environment. Any other is a bug of ours."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if code.co_name in _SET_UP and not module.startswith("benchmax."):
            return f"{code.co_filename}, line {line}, in {code.co_name}"
    return None


def run_async(work: Coroutine[Any, Any, T]) -> T:
    """Run a command's coroutine. Ctrl-C and SIGTERM cancel it, let it clean up, and exit with 130 and 143."""
    status = 130

    async def guarded() -> T:
        task = asyncio.current_task()

        def terminate() -> None:
            nonlocal status
            status = 143
            if task and not task.cancelling():  # The signal may reach us twice, as the member of a group too.
                task.cancel()

        with contextlib.suppress(NotImplementedError, RuntimeError):  # Windows, or not the main thread.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminate)
        return await work

    try:
        return asyncio.run(guarded())
    except (KeyboardInterrupt, asyncio.CancelledError):
        click.echo("Interrupted.", err=True)
        sys.exit(status)
