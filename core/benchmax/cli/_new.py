"""`benchmax new`."""

from __future__ import annotations

import importlib.util
import os
import re
import shlex
import string
from importlib import resources
from pathlib import Path

import click

from .._kernel._errors import UsageError
from .._loading._discovery import entries
from ._arguments import json_option
from ._output import echo_json, printable

_NAME = re.compile(r"[a-z][a-z0-9]*(?:[-_][a-z0-9]+)*")
_MAX_NAME_CHARS = 40
# Each template, and where it goes.
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "environment.py": "$module/__init__.py",
    "test_environment.py": "tests/test_$module.py",
    "gitignore": ".gitignore",
}


def _names(folder: Path) -> dict[str, str]:
    name = re.sub(r"^benchmax[-_]", "", folder.name)
    if not _NAME.fullmatch(name) or len(name) > _MAX_NAME_CHARS:
        raise UsageError(
            f"{folder.name!r} cannot name an environment. Use up to {_MAX_NAME_CHARS} lower-case letters, "
            "digits and hyphens, starting with a letter, as in word-ladder."
        )
    words = re.split("[-_]", name)
    module = "_".join(["benchmax", *words])
    taken = {entry.name for entry in entries("envs")} | {"core"}
    if name in taken or importlib.util.find_spec(module):
        raise UsageError(f"The name {name!r} is taken by a package that is installed. Choose another.")
    return {
        "name": name,
        "module": module,
        "distribution": module.replace("_", "-"),
        "class_name": "".join(word.capitalize() for word in words) + "Env",
    }


@click.command("new")
@click.argument("name")
@json_option
def new_command(name: str, as_json: bool) -> None:
    """Write a package for a new environment, with tests, in the folder NAME."""
    folder = Path(name)
    names = _names(folder)
    templates = resources.files(__package__) / "_templates"
    files = {
        folder / string.Template(target).substitute(names): string.Template(
            (templates / f"{template}.in").read_text(encoding="utf-8")
        ).substitute(names)
        for template, target in _FILES.items()
    }
    files[folder / names["module"] / "py.typed"] = ""
    try:
        if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
            raise UsageError(f"{folder} already exists. Choose another name, or remove it.")
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {folder}: {error.strerror}.") from error
    if as_json:
        return echo_json(
            {"name": names["name"], "folder": str(folder), "files": [str(path) for path in files]}
        )
    # Without the "./", pip would take the folder for a name to look up.
    where = shlex.quote(os.path.join(os.curdir, folder))
    return click.echo(
        printable(
            f"Wrote {folder}. The environment is in {folder / names['module'] / '__init__.py'}. Next:\n\n"
            f"  pip install -e {where}\n  benchmax run {names['name']}\n  benchmax check {names['name']}"
        )
    )
