"""`benchmax list` and `benchmax info`."""

from __future__ import annotations

import textwrap
from typing import Any

import attrs
import click

from .._data._reading import has_users_data
from .._data._summary import summarize_data
from .._kernel._env import SETTINGS, Env
from .._kernel._errors import DataError, UsageError
from .._kernel._signatures import read_docstring
from .._loading._descriptions import described
from .._loading._discovery import entries, load_entry
from .._loading._make import find_class
from .._loading._options import describe_options
from .._plumbing._json import dumps
from .._plumbing._threads import in_thread
from ._arguments import env_options, json_option, make_env, reading_flags
from ._main import run_async
from ._output import echo_json, echo_table, printable

_GROUPS = {"envs": "Environments"} | {
    group: group.title() for group in ("plugins", "policies", "runners", "samplers")
}


@click.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List what is installed, without importing any of it."""
    found = {group: list(map(described, entries(group))) for group in _GROUPS}
    if as_json:
        return echo_json({group: [attrs.asdict(entry) for entry in items] for group, items in found.items()})
    for group, items in found.items():
        if items:
            click.echo(_GROUPS[group])
            echo_table(([e.name, f"{e.distribution} {e.version}", e.summary] for e in items), indent=2)
    return None


def _first_example(env: Env) -> dict[str, Any]:
    """Show the default split or, if the data has only others, the first of those."""
    for split in (None, "all"):
        try:
            line, warnings = summarize_data(env, split)
            example = next(env.examples(split), None)
        except DataError as error:
            if split is None and "has no split" in str(error):
                continue
            raise
        if example is not None:
            shown = {"messages": env.initial_messages(example), "ground_truth": example.ground_truth}
            return {"data": line, "warnings": warnings, "example": {"id": example.id, **shown}}
        break
    raise DataError(f"{env.spec.data or env.name} has no examples.")


async def _describe_open(env: Env) -> dict[str, Any]:
    async with env:
        return {
            **(await in_thread(_first_example, env) if has_users_data(env) else {}),
            "name": env.name,
            "settings": {name: getattr(env, name) for name in SETTINGS}
            | {"reward_weights": env.effective_weights},
            "plugins": {name: describe_options(type(plugin)) for name, plugin in env.active_plugins.items()},
            "tools": env.tool_definitions,
            "reference": hasattr(env, "reference"),
        }


@click.command("info")
@click.argument("name", metavar="ENV")
@env_options
@json_option
def info_command(
    name: str, data: str | None, options: tuple[str, ...], plugins: tuple[str, ...], as_json: bool
) -> None:
    """Show the options, tools and settings of an environment, or the options of a plugin.

    With --data, also show the first example as the model gets it.
    """
    is_plugin = name in {e.name for e in entries("plugins")} - {e.name for e in entries("envs")}
    facts: dict[str, Any] = {"name": name}
    if is_plugin:
        cls = load_entry("plugins", name)
    else:
        env = None
        try:
            env = make_env(name, data, options, plugins)
            facts |= run_async(_describe_open(env))
        except UsageError as error:
            if options or data or plugins or reading_flags() or name.lower().endswith(".bmx"):
                raise
            facts["problem"] = str(error)
        cls = type(env._benchmax.authored or env) if env else find_class(name)
    facts["description"] = read_docstring(cls)[0] if cls.__doc__ else ""
    facts["options"] = describe_options(cls) if isinstance(cls, type) else []
    return echo_json(facts) if as_json else _echo_info(facts)


def _echo_options(title: str, options: list[dict[str, Any]], prefix: str = "") -> None:
    if options:
        click.echo(f"\n{title}")
    for option in options:
        default = "required" if option["required"] else f"default {option['default']!r}"
        click.echo(printable(f"  {prefix}{option['name']}: {option['type']} ({default})"))
        if option["description"]:
            click.echo(click.wrap_text(printable(option["description"]), 110, " " * 6, " " * 6))


def _shown_part(part: dict[str, Any]) -> str:
    if part.get("type") == "text":
        return str(part.get("text"))
    url = str(part.get("image_url", {}).get("url", part.get("type")))
    return (
        f"[{url[5:].partition(';')[0]}, {len(url) * 3 // 4:,} bytes]"
        if url.startswith("data:")
        else f"[{url}]"
    )


def _echo_example(facts: dict[str, Any]) -> None:
    click.echo(printable(f"\nData: {facts['data']}"))
    for warning in facts["warnings"]:
        click.echo(printable(f"Warning: {warning}"))
    click.echo("\nThe first example, as the model gets it")
    for message in facts["example"]["messages"]:
        content = message.get("content") or ""
        text = content if isinstance(content, str) else "".join(map(_shown_part, content))
        click.echo(printable(f"  {message['role']}:\n{textwrap.indent(text, ' ' * 6)}"))
    click.echo(printable(f"Its gold: {dumps(facts['example']['ground_truth']).decode():.2000}"))


def _echo_info(facts: dict[str, Any]) -> None:
    click.echo(printable(f"{facts['name']}: {facts['description']}".rstrip(": ")))
    _echo_options("Options (-o KEY=VALUE)", facts["options"])
    for plugin, options in facts.get("plugins", {}).items():
        _echo_options(f"Options of the plugin {plugin}", options, f"{plugin}.")
    if "settings" in facts:
        click.echo("\nSettings (-o KEY=VALUE)")
        echo_table(([key, f"{value!r:.200}"] for key, value in facts["settings"].items()), indent=2)
    if tools := [tool["function"] for tool in facts.get("tools", ())]:
        click.echo("\nTools")
        for tool in tools:
            click.echo(printable(f"  {tool['name']}({', '.join(tool['parameters'].get('properties', ()))})"))
            click.echo(click.wrap_text(printable(tool["description"]), 110, " " * 6, " " * 6))
    if "example" in facts:
        _echo_example(facts)
    if "problem" in facts:
        click.echo(f"\nIt does not open as it stands: {printable(facts['problem'])}")
