"""Which of a file's columns are the prompt, the gold, the choices and the images.

The choice is made once, from the first rows, so that a blank cell never makes another column stand in.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from .._kernel._errors import DataError, UsageError, suggest
from .._kernel._records import Row
from .._kernel._spec import Spec
from . import _choices, _images
from ._cells import is_blank, unpack_cell
from ._columns import Column, column_key, locate, require_column, spellings
from ._layouts import CHOICE_GOLDS, CHOICES, GOLDS, ID_COLUMNS, IMAGES, LABEL_COLUMN, PROMPTS, PromptLayout
from ._prompts import Template
from ._text import check_encoding

SAMPLE_ROWS = 200
FIELDS = ("prompt", "answer", "id", "choices", "images")
_SYNONYMS = {"ground_truth": "answer", "source_id": "id", "image": "images"}
_OPTIONAL = ("id", "choices", "images")  # An empty name turns one off.
_NO_LAYOUT = PromptLayout("prompt")
_LABEL = re.compile(r"[\w./-]+(?: [\w-]+)?", re.ASCII)


def checked_settings(columns: Any, prompt_template: Any, encoding: Any) -> dict[str, Any]:
    """Return `make`'s arguments about reading data, as fields of a spec, or raise UsageError."""
    if not isinstance(columns, Mapping | None):
        raise UsageError(f"columns maps fields to columns, as in {{'prompt': 'text'}}, not {columns!r:.80}.")
    columns = {_SYNONYMS.get(column_key(key), column_key(key)): v for key, v in (columns or {}).items()}
    for field, path in columns.items():
        if field not in FIELDS:
            raise UsageError(
                f"--column takes FIELD=COLUMN, and {field!r} is no field. {suggest(field, FIELDS)}"
            )
        if not isinstance(path, str) or not (path.strip() or field in _OPTIONAL):
            raise UsageError(f"Name the column that holds the {field}, as in --column {field}=NAME.")
    if not isinstance(prompt_template, str | None):
        raise UsageError(f"The prompt template is text, not {prompt_template!r:.80}.")
    if (
        prompt_template is not None
        and "prompt" not in Template(prompt_template).fields
        and "prompt" in columns
    ):
        raise UsageError("With --column prompt=..., the prompt template must use that column, as {prompt}.")
    if encoding is not None:
        check_encoding(encoding)
    return {"columns": columns, "prompt_template": prompt_template, "encoding": encoding}


def merged_reading(
    stored: Mapping[str, Any], given: Mapping[str, Any], *, other_data: bool
) -> dict[str, Any]:
    """Put the caller's settings over those of a run or a bundle. An encoding holds only for the data it came with."""
    columns, template = dict(stored.get("columns", {})), stored.get("prompt_template")
    if "prompt_template" in given or "prompt" in given.get("columns", {}):
        columns.pop("prompt", None)
        template = given.get("prompt_template")
    return {
        "columns": columns | given.get("columns", {}),
        "prompt_template": template,
        "encoding": given.get("encoding") or (None if other_data else stored.get("encoding")),
    }


def named_columns(spec: Spec) -> list[str]:
    """Return the columns that the user has named, by which a table's header can be known."""
    fields = Template(spec.prompt_template).fields if spec.prompt_template else []
    return [path for path in (*spec.columns.values(), *fields) if path]


@attrs.frozen(kw_only=True)
class ColumnMap:
    """The columns of each part of an example. With a template, `prompt` has one for each of its fields."""

    prompt: list[Column]
    system: Column | None
    gold: Column | None
    ids: list[Column]
    choices: list[Column]
    way_of_naming: str  # How a gold names its choice.
    images: Column | None


def choose_columns(sample: list[Row], spec: Spec, barred: Iterable[str] = ()) -> ColumnMap:
    """Choose from the first rows of a file. A column whose `column_key` is `barred` is no prompt or gold."""
    names = spellings(dict.fromkeys(key for row in sample for key in row))
    free = {name: key for name, key in names.items() if column_key(key) not in barred}
    given = {
        field: [require_column(path, sample, f"--column {field}")] if path else []
        for field, path in spec.columns.items()
    }
    layout = _prompt_layout(free, sample)
    if spec.prompt_template:
        prompt = [
            given[field][0] if given.get(field) else require_column(field, sample, "--prompt-template")
            for field in Template(spec.prompt_template).fields
        ]
    elif "prompt" in given:
        prompt = given["prompt"]
    else:
        parts = [_first(free, paths, sample) for paths in ([layout.column], layout.continued_in)]
        prompt = [column for column in parts if column]
    free = {name: key for name, key in free.items() if Column(key) not in prompt}
    gold = given["answer"][0] if "answer" in given else _first(free, (*GOLDS, *layout.golds), sample)

    choices = given.get("choices", _choice_columns(names, sample))
    choice_gold = gold or _first(free, CHOICE_GOLDS, sample)
    way = _way_of_naming(choices, choice_gold, sample) if choices else None
    if way is None and "choices" not in given:
        choices = []
    return ColumnMap(
        prompt=prompt,
        system=_first(free, layout.system, sample),
        gold=choice_gold if choices else gold,
        ids=given.get("id", [Column(names[name]) for name in ID_COLUMNS if name in names]),
        choices=choices,
        way_of_naming=way or _choices.BY_LETTER,
        images=next(iter(given["images"]), None)
        if "images" in given
        else _image_column(names, prompt, sample),
    )


def _first(names: Mapping[Any, Any], paths: Iterable[str], sample: list[Row]) -> Column | None:
    """Return the first of these columns that has a value, or else the first that is there."""
    found = [column for path in paths if (column := locate(names, path))]
    filled = (column for column in found if column.values(sample))
    return next(filled, None) or next((column for column in found if not column.inner), None)


def _prompt_layout(names: Mapping[Any, Any], sample: list[Row]) -> PromptLayout:
    found = {layout.column: layout for layout in PROMPTS if locate(names, layout.column)}
    if LABEL_COLUMN in found and len(found) > 1:
        tasks = Column(names[LABEL_COLUMN]).values(sample)
        is_label = all(isinstance(task, str) and _LABEL.fullmatch(task.strip()) for task in tasks)
        if is_label or next(iter(found)) != LABEL_COLUMN:
            del found[LABEL_COLUMN]
    column = _first(names, found, sample)
    return next((layout for path, layout in found.items() if locate(names, path) == column), _NO_LAYOUT)


def _choice_columns(names: Mapping[Any, Any], sample: list[Row]) -> list[Column]:
    column = _first(names, CHOICES, sample)
    return [column] if column else _choices.choice_columns(names)


def _way_of_naming(columns: list[Column], gold: Column | None, sample: list[Row]) -> str | None:
    """Columns count as choices only if the golds name them: `a` and `b` may as well be a sum's terms."""
    rows = []
    for row in sample:
        with contextlib.suppress(DataError):  # A damaged cell is reported when its row is read.
            if (
                gold
                and not is_blank(value := gold.value(row))
                and (found := _choices.read_choices(row, columns))
            ):
                rows.append((unpack_cell(value), found))
    way = _choices.way_of_naming(rows)
    return None if columns[0].key == "a" and way != _choices.BY_LETTER else way


def _image_column(names: Mapping[Any, Any], prompt: list[Column], sample: list[Row]) -> Column | None:
    for column in filter(None, (locate(names, path) for path in IMAGES)):
        with contextlib.suppress(DataError):
            items = (item for value in column.values(sample) for item in _images.listed_images(value))
            if any(map(_images.is_picture, items)):
                return column
        if any(_images.MARK in str(value) for part in prompt for value in part.values(sample)):
            return column
    return None
