"""`benchmax bundle` and `benchmax inspect`."""

from __future__ import annotations

import json
from typing import Any

import click

from .._bundles import dump_bundle, inspect_bundle, validate_bundle
from .._kernel._spec import READING
from ._arguments import env_options, json_option, make_env
from ._output import echo_json, echo_table

_SHOWN_FILES = 40
_validate_option = click.option(
    "--validate",
    is_flag=True,
    help="Install it in a clean virtual environment and replay its episodes. Runs its code.",
)


@click.command("bundle")
@click.argument("name", metavar="ENV")
@click.option("--out", required=True, metavar="FILE.bmx")
@env_options
@click.option(
    "--pip", multiple=True, metavar="REQUIREMENT", help="A dependency, such as 'numpy>=2'. Repeatable."
)
@click.option(
    "--file", "files", multiple=True, metavar="PATH", help="Another file or folder to carry. Repeatable."
)
@click.option(
    "--episodes", type=click.IntRange(min=0), default=3, metavar="N", help="Reference episodes to record."
)
@click.option("--vendor", is_flag=True, help="Include wheels of all dependencies, for nodes with no index.")
@_validate_option
@json_option
def bundle_command(name: str, out: str, validate: bool, as_json: bool, **flags: Any) -> None:
    """Pack an environment, its files and its dependencies' names into one file."""
    env = make_env(name, flags["data"], flags["options"], flags["plugins"])
    settings = {key: flags[key] for key in ("files", "episodes", "vendor")}
    _report(str(dump_bundle(env, out, pip_dependencies=flags["pip"], **settings)), validate, as_json)


@click.command("inspect")
@click.argument("path", metavar="FILE.bmx")
@_validate_option
@json_option
def inspect_command(path: str, validate: bool, as_json: bool) -> None:
    """Check a bundle and show its manifest, without running any of it."""
    _report(path, validate, as_json)


def _report(path: str, validate: bool, as_json: bool) -> None:
    manifest = inspect_bundle(path)
    replayed = validate_bundle(path) if validate else None
    if as_json:
        return echo_json(manifest | ({"validated_episodes": replayed} if validate else {}))
    env, names = manifest["env"], list(manifest["files"])
    place = env["class"].get("$import")
    rows = [
        ["bundle", f"{path} (format {manifest['format']})"],
        ["environment", manifest["name"]],
        ["class", f"{place.get('file') or place['module']}:{place['name']}" if place else "pickled"],
        *(
            [key, f"{json.dumps(env[key]):.300}"]
            for key in ("options", "plugins", "data", *READING)
            if env.get(key)
        ),
        ["dependencies", ", ".join(manifest["pip_dependencies"]) or "none"],
        ["python", manifest["python"]],
        ["benchmax", manifest["benchmax"]],
        ["episodes", manifest.get("episodes", 0)],
        ["digest", manifest["digest"]],
        *(["" if number else "files", name] for number, name in enumerate(names[:_SHOWN_FILES])),
    ]
    if len(names) > _SHOWN_FILES:
        rows.append(["", f"and {len(names) - _SHOWN_FILES} more"])
    if validate:
        rows.append(
            ["validated", f"it opened in a clean environment, and {replayed} episodes gave their rewards"]
        )
    return echo_table(rows)
