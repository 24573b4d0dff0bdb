"""A command's output: what it prints, and the folder that it writes by default."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from .._kernel._errors import UsageError
from .._plumbing._json import dumps, loads

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Escape control characters, so that a model's or a file's text cannot steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def echo_json(value: Any) -> None:
    click.echo(json.dumps(loads(dumps(value)), indent=2))


def echo_table(rows: Iterable[Sequence[object]], *, indent: int = 0) -> None:
    """Print rows in aligned columns, one line each."""
    table = [[" ".join(printable(cell).split("\n")) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in table:
        for column, cell in enumerate(row[:-1]):
            widths[column] = max(widths.get(column, 0), len(cell))
    for row in table:
        click.echo(
            " " * indent + "  ".join(cell.ljust(widths.get(n, 0)) for n, cell in enumerate(row)).rstrip()
        )


def new_run_folder(name: str) -> Path:
    """Create `runs/NAME-TIME`."""
    stem = f"{re.sub(r'[^A-Za-z0-9_-]', '-', name)}-{time.strftime('%Y%m%d-%H%M%S')}"
    number = 1
    while True:
        folder = Path("runs", f"{stem}-{number}" if number > 1 else stem)
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            number += 1
        except OSError as error:
            raise UsageError(
                f"Cannot create {folder}: {error.strerror}. Choose a folder with --out."
            ) from error
        else:
            return folder
