"""Flags that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from .._kernel._env import Env
from .._kernel._errors import UsageError
from .._loading._make import make

F = TypeVar("F", bound=Callable[..., Any])
_READING = "benchmax.reading"


def json_option(command: F) -> F:
    """Add `--json`, as the argument `as_json`."""
    return click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(command)


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    if value is not None and value != ():
        context.meta.setdefault(_READING, {})[parameter.name] = value


def reading_flags() -> dict[str, Any]:
    """Return the running command's `--column`, `--prompt-template` and `--encoding`, as arguments for `make`."""
    context = click.get_current_context(silent=True)
    given: dict[str, Any] = context.meta.get(_READING, {}) if context else {}
    return given | ({"columns": parse_pairs(given["columns"])} if "columns" in given else {})


def env_options(command: F) -> F:
    """Add `--data`, `-o` and `--plugin`, as the arguments `data`, `options` and `plugins` of `make_env`.

    It also adds `--column`, `--prompt-template` and `--encoding`. The command gets no argument for those:
    `make_env` finds them in click's context.
    """
    option_help = "An option of the environment, or PLUGIN.KEY=VALUE. Repeatable."
    command = click.option(
        "--plugin", "plugins", multiple=True, metavar="NAME", help="Add a plugin. Repeatable."
    )(command)
    command = click.option("-o", "--option", "options", multiple=True, metavar="KEY=VALUE", help=option_help)(
        command
    )
    unexposed = functools.partial(click.option, expose_value=False, callback=_remember)
    command = unexposed(
        "--encoding", metavar="NAME", help="The data's encoding, such as cp1252.  [default: UTF-8]"
    )(command)
    command = unexposed(
        "--prompt-template", metavar="TEXT", help="Build the prompt from columns: '{Body} {Question}'."
    )(command)
    command = unexposed(
        "--column",
        "columns",
        multiple=True,
        metavar="FIELD=PATH",
        help="The data's column for prompt, answer, id, choices or images. Repeatable.",
    )(command)
    return click.option("--data", metavar="PATH", help="A file, a folder or a Hugging Face name.")(command)


def cast_options(command: F) -> F:
    """Add `--agent`, `--agent-command` and `--role`, as `Cast`'s arguments `agent`, `agent_command` and `roles`."""
    role_help = "A fixed opponent in a game: a model, MODEL@URL, local:NAME or file.py:function. Repeatable."
    command = click.option("--role", "roles", multiple=True, metavar="NAME=MODEL", help=role_help)(command)
    command = click.option(
        "--agent-command",
        metavar="CMD",
        help="Your agent as a shell command, with the task on standard input.",
    )(command)
    return click.option(
        "--agent", metavar="FILE.py:FUNCTION", help="Your agent as a function. The model answers its calls."
    )(command)


def parse_pairs(pairs: Sequence[str]) -> dict[str, str]:
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise UsageError(f"Write KEY=VALUE, not {pair!r}.")
        plugin, dot, option = key.strip().rpartition(".")
        parsed[plugin + dot + option.replace("-", "_")] = value
    return parsed


def make_env(
    name: str, data: str | None = None, options: Sequence[str] = (), plugins: Sequence[str] = ()
) -> Env:
    """Call `make` with what `env_options` collected."""
    return make(name, data=data, plugins=plugins, options=parse_pairs(options), **reading_flags())
