"""Flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from .._kernel._env import Env
from .._kernel._errors import UsageError
from .._loading._make import make

F = TypeVar("F", bound=Callable[..., Any])


def json_option(command: F) -> F:
    """Add `--json`, as the argument `as_json`."""
    return click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(command)


def env_options(command: F) -> F:
    """Add `--data`, `-o` and `--plugin`, as the arguments `data`, `options` and `plugins` of `make_env`."""
    option_help = "An option of the environment, or PLUGIN.KEY=VALUE. Repeatable."
    command = click.option(
        "--plugin", "plugins", multiple=True, metavar="NAME", help="Add a plugin. Repeatable."
    )(command)
    command = click.option("-o", "--option", "options", multiple=True, metavar="KEY=VALUE", help=option_help)(
        command
    )
    return click.option("--data", metavar="PATH", help="A file, a folder or a Hugging Face name.")(command)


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
    return make(name, data=data, plugins=plugins, options=parse_pairs(options))
