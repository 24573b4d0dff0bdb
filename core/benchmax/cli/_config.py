"""`--config FILE`: a command's flags as TOML, read before the command line and written beside its results."""

from __future__ import annotations

import contextlib
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from .._data._text import read_text
from .._kernel._errors import UsageError, suggest
from .._loading._discovery import entries
from .._plumbing._files import replacing
from .._plumbing._secrets import is_secret

CONFIG = "config.toml"
_GIVEN = "benchmax.given_flags"
# These say where one attempt goes and how it is shown, so a file that repeats the work leaves them out.
_NOT_REPEATED = ("config", "out", "json", "retry-unscored", "skip-crashed", "dry-run")
# A bare word under any other key is not taken for a folder that happens to have its name.
_NAME_FOLDERS = ("data", "model")


class ConfigurableCommand(click.Command):
    """A command that also takes its flags from `--config FILE`. Its argument is the key `env`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        help_text = "A TOML file whose keys are the long flags. Flags override it."
        self.params.append(click.Option(["--config"], metavar="FILE", expose_value=False, help=help_text))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[0]
        if isinstance(path := given.get("config"), str):
            settings, keys = _read(Path(path).expanduser()), _keys(self)
            if isinstance(given.get(str(keys["env"].name)), str):
                settings.pop("env", None)
            args = [*_as_arguments(settings, keys, Path(path).expanduser()), *args]
        ctx.meta[_GIVEN] = self.make_parser(ctx).parse_args(list(args))[0]
        return super().parse_args(ctx, args)


def _keys(command: click.Command) -> dict[str, click.Parameter]:
    keys = {}
    for parameter in command.params:
        flag = max(parameter.opts, key=len).lstrip("-") if isinstance(parameter, click.Option) else "env"
        keys["options" if flag == "option" else flag] = parameter
    return keys


def _takes_pairs(parameter: click.Parameter) -> bool:
    return parameter.multiple and "=" in (parameter.metavar or "")


def _advice(text: str, error: str) -> str:
    """Name a likely cause that is hard to see in an editor."""
    if "\\" in error or "hex" in error:
        return "Put text with backslashes in 'single quotes'."
    if text.lstrip().startswith("```"):
        return "Remove the lines of the Markdown code fence."
    if set(text) & set("\xa0“”‘’"):
        return "It has no-break spaces or curly quotes, as copied text may. Outside strings, type plain ones."
    return ""


def _read(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        settings = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. {_advice(text, str(error))}".strip()) from None
    return {key.replace("_", "-"): _located(value, key, path.parent) for key, value in settings.items()}


def _located(value: Any, key: str, folder: Path) -> Any:
    """Make absolute each text, at any depth, that names a file in `folder`."""
    if isinstance(value, dict):
        return {name: _located(item, name, folder) for name, item in value.items()}
    if isinstance(value, list):
        return [_located(item, key, folder) for item in value]
    if not isinstance(value, str) or not value:
        return value
    if not value.strip("./"):  # Under most keys, "." is a full stop.
        return str((folder / value).resolve()) if key in _NAME_FOLDERS else value
    # The path may stand alone, or be one side of `file.py:Class` or `local:folder`.
    pieces = [value] if os.path.exists(folder / value) else value.split(":", 1)
    for place, piece in enumerate(pieces):
        looks_like_one = (
            "/" in piece or Path(piece).suffix or (key in _NAME_FOLDERS and place == len(pieces) - 1)
        )
        if piece and looks_like_one and os.path.exists(folder / piece) and not piece.startswith("//"):
            pieces[place] = os.path.abspath(folder / piece)
    return ":".join(pieces)


def _as_arguments(settings: dict[str, Any], keys: dict[str, click.Parameter], path: Path) -> Iterator[str]:
    for key, value in settings.items():
        key = key if key in keys else next((k for k in keys if key in (f"{k}s", k.removesuffix("s"))), key)
        if key not in keys or key == "config":
            raise UsageError(f"{path} has the unknown key {key!r}. {suggest(key, keys.keys() - {'config'})}")
        parameter, flag = keys[key], max(keys[key].opts, key=len)
        if _takes_pairs(parameter) and isinstance(value, dict):
            value = [f"{name}={_text(item)}" for name, item in _flat(value, settings)]
        if getattr(parameter, "is_flag", False):
            if not isinstance(value, bool):
                raise UsageError(f"{path}: {key} is true or false, not {value!r}.")
            yield from [flag] * value
        elif isinstance(value, bool | dict) or (isinstance(value, list) and not parameter.multiple):
            raise UsageError(f"{path}: {key} takes one number or text, not {value!r}.")
        elif key == "env":
            yield str(value)
        elif isinstance(parameter.type, click.Path):
            yield f"{flag}={path.parent / os.path.expanduser(str(value))}"
        else:
            yield from (f"{flag}={item}" for item in (value if isinstance(value, list) else [value]))


def _flat(table: dict[str, Any], settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """TOML reads `sandbox.memory_mb = 1` as a table. That of a plugin or the sampler is its dotted options."""
    named = _text([settings.get("plugin"), settings.get("plugins")])
    owners = {"sampler", *(entry.name for entry in entries("plugins"))}
    for key, value in table.items():
        if isinstance(value, dict) and (key in owners or f':{key}"' in named or f'{key}.py"' in named):
            yield from ((f"{key}.{name}", item) for name, item in value.items())
        else:
            yield key, value


def _text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, bool | dict | list) else str(value)


def _as_table(pairs: list[str]) -> dict[str, Any]:
    import tomli_w

    table: dict[str, Any] = {}
    for key, _, text in (pair.partition("=") for pair in pairs):
        table[key] = text
        with contextlib.suppress(ValueError, TypeError):  # Not JSON, or it holds a null, which TOML lacks.
            if not isinstance(value := json.loads(text), str) and (
                isinstance(value, dict | list) or _text(value) == text
            ):
                tomli_w.dumps({key: value})
                table[key] = value
    return table


def current_config() -> dict[str, Any]:
    """Return the settings of the running `ConfigurableCommand` as a config file holds them, less any secret."""
    context, settings = click.get_current_context(), {}
    for key, parameter in _keys(context.command).items():
        value = context.params.get(str(parameter.name), context.meta[_GIVEN].get(parameter.name))
        if _takes_pairs(parameter) and isinstance(value, list | tuple):
            value = _as_table([pair for pair in value if not is_secret(*pair.partition("=")[::2])])
        elif isinstance(value, tuple):
            value = list(value)
        elif isinstance(value, Path):
            value = os.path.abspath(value)
        is_set = isinstance(value, str | int | float) or (isinstance(value, list | dict) and value)
        if is_set and key not in _NOT_REPEATED and not (isinstance(value, str) and is_secret("", value)):
            settings[key] = _located(value, key, Path.cwd())
    return settings


def write_config(folder: Path, settings: Mapping[str, Any]) -> None:
    """Put `config.toml` in an output folder."""
    import tomli_w

    with replacing(folder / CONFIG) as draft:
        draft.write_text(tomli_w.dumps(settings), encoding="utf-8", errors="replace")
