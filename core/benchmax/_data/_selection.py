"""A file of examples chosen from a run, given as data to the environment that made them.

Each line is a finished `Example` with `selected_from`: the environment's name, its data and the split. The examples
are used as they are, ids included, and the environment gets its original data, where their files may lie.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from .._kernel._errors import DataError, UsageError
from .._kernel._records import Example
from .._kernel._spec import Spec
from .._plumbing._json import loads
from ._locate import read_rows
from ._text import open_text

_MAX_LINE_BYTES = 2**26


def _origin(path: Any) -> dict[str, Any]:
    if not isinstance(path, str | os.PathLike) or not (file := Path(path).expanduser()).is_file():
        return {}
    try:
        with open_text(file) as lines:
            first = lines.readline(_MAX_LINE_BYTES)
        origin = loads(first)["selected_from"] if first.startswith("{") else None
    except (DataError, ValueError, KeyError):
        return {}
    return origin if isinstance(origin, dict) else {}


def with_selection(spec: Spec, name: str) -> Spec:
    """Recognise a selection among the data. To any other environment the file is ordinary rows."""
    origin = _origin(spec.data)
    if origin.get("env") != name:
        return spec
    return attrs.evolve(
        spec, data=origin.get("data"), selection=os.path.abspath(os.path.expanduser(spec.data))
    )


def selected_examples(path: str, split: str | None) -> Iterator[Example]:
    origin = _origin(path)
    if split not in (None, "train", "all", origin.get("split") or "eval"):
        raise UsageError(f"{path} is a selection of examples to train on. It has no split {split!r}.")
    seen = set()
    for number, row in enumerate(read_rows(path), 1):
        where = getattr(row, "origin", f"{path}, row {number}")
        source = row.get("selected_from")
        if not isinstance(source, dict) or any(source.get(key) != origin.get(key) for key in ("env", "data")):
            raise DataError(f"{where}: this example is not from the same environment and data as the first.")
        example = Example.from_json(row)
        if not example.id or not isinstance(example.messages, list) or not example.messages:
            raise DataError(f"{where}: a selected example needs its id and its messages.")
        if example.id in seen:
            raise DataError(f"{where}: the example {example.id} is there twice.")
        seen.add(example.id)
        yield example
