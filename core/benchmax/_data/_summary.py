"""Saying what was understood of the user's data, from its first examples."""

from __future__ import annotations

import os
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from .._kernel._answer import text_of
from .._kernel._env import Env
from .._kernel._records import Example, Row
from . import _choices, _images
from ._cells import cell_text, is_blank
from ._columns import Column, column_key
from ._doubtful_golds import doubtful_golds
from ._examples import name_rows
from ._golds import DECIMAL_GOLD
from ._layouts import ALIAS_COLUMNS, CHOICES
from ._mapping import ColumnMap
from ._prompts import prompt_messages, without_reply
from ._reading import has_users_data, peek
from ._user_rows import RowReader, source_of

Pairs = list[tuple[Row, Example]]
# A column with such a name is worth a warning however short it is.
_PART_OF_TASK = (
    "input",
    "context",
    "passage",
    "body",
    "paragraphs",
    "instruction",
    "system",
    "system_prompt",
    *CHOICES,
)
# These words in a column's name say that it is rightly kept from the model, however long it is.
_NOT_FOR_MODEL = re.compile(
    r"solution|answer|rationale|explanation|reasoning|response|completion|output|(?:^|_)(?:tests?|cot|url)(?:_|$)"
    r"|licen[cs]e|^data_"
)
_WORD = re.compile(r"[^\W\d_]{2}")
_LONG_GOLD_CHARS = 200
_JOINED = re.compile(r"[^\W\d]{2} ?[/|] ?[^\W\d]{2}")


def summarize_data(env: Env, split: str | None) -> tuple[str, list[str]]:
    """Return a line on the columns of an environment that has no parts, and warnings."""
    data = env.spec.data
    if env.spec.selection:
        return f"{env.spec.selection}: examples selected from a run.", []
    if not has_users_data(env):
        return f"{env.name}'s own examples.", []
    name = os.fspath(data) if isinstance(data, str | os.PathLike) else f"the rows of {env.name}"
    maker = peek(env, split)
    reader, rows = maker.reader, [(row, e) for row, e in maker.first if not isinstance(row, Example)]
    if not maker.first:
        return f"{name}: it gave no example.", []
    if reader is None or not rows:
        return f"{name}: {env.name} makes the prompts and golds itself.", []
    unseen = _unseen(reader.columns, rows)
    parts = [_prompt_part(env, reader, rows), _gold_part(env, reader.columns, rows)]
    parts += [f"the model will not see {_quoted(unseen)}"] if unseen else []
    warnings = [*_prompt_warnings(reader, rows, unseen), *_gold_warnings(reader, rows)]
    if maker.without_gold:
        warnings.append(f"Rows with no gold are skipped: {name_rows(maker.without_gold)}.")
    return f"{name}: {'; '.join(parts)}.", warnings


def _quoted(columns: Iterable[object]) -> str:
    names = [repr(str(column)) for column in columns]
    return ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)


def _prompt_text(example: Example) -> str:
    return "\n".join(text_of(message.get("content")) for message in example.messages)


def _pieces(value: Any, *, nested: bool) -> list[str]:
    """Return the texts of a cell that holds text or a list of texts, or with `nested` those at any depth."""
    if nested and isinstance(value, list | dict):
        inner = value.values() if isinstance(value, dict) else value
        return [piece for item in inner for piece in _pieces(item, nested=True)]
    items = value if isinstance(value, list) else [value]
    return [piece.strip() for item in items if isinstance(item, str) for piece in item.split(_images.MARK)]


def _prompt_part(env: Env, reader: RowReader, rows: Pairs) -> str:
    columns = reader.columns
    used = [column for column in (columns.system, *columns.prompt) if column]
    part = f"the prompt is {_quoted(used)}" if used else f"{env.name} makes the prompt"
    part += " in the template" * bool(reader.template)
    part += f", with the choices in {_quoted(columns.choices)}" if columns.choices else ""
    return part + (f", with the images in {_quoted([columns.images])}" if columns.images else "")


def _gold_part(env: Env, columns: ColumnMap, rows: Pairs) -> str:
    if columns.gold and columns.gold.values(row for row, _ in rows):
        aliases = [key for key in rows[0][0] if column_key(key) in ALIAS_COLUMNS and key != columns.gold.key]
        part = f"the gold is {_quoted([columns.gold, *aliases])}"
        part += f" (a choice, {columns.way_of_naming})" if columns.choices else ""
        return part + " (with decimal commas)" * any(DECIMAL_GOLD in example.info for _, example in rows)
    row, example = next((pair for pair in rows if not is_blank(pair[1].ground_truth)), rows[0])
    if is_blank(example.ground_truth):
        return "there is no gold"
    if columns.prompt and _ends_with_reply(columns, row):
        return "the gold is the last reply, which is not sent"
    gold = cell_text(example.ground_truth)
    others = [key for key in row if Column(key) not in (*columns.prompt, *columns.ids)]
    holders = [key for key in others if gold in cell_text(row[key])]
    holders = [key for key in holders if _NOT_FOR_MODEL.search(column_key(key))] or holders
    return (
        f"{env.name} takes the gold from {_quoted(holders[:1])}" if holders else f"{env.name} makes the gold"
    )


def _ends_with_reply(columns: ColumnMap, row: Row) -> bool:
    try:
        return without_reply(prompt_messages(columns.prompt[0].value(row)))[1] is not None
    except ValueError:
        return False


def _unseen(columns: ColumnMap, rows: Pairs) -> dict[Any, float]:
    """Return the columns of text that are not in the prompts, each with its mean length."""
    used = (*columns.prompt, *columns.choices, *columns.ids, columns.system, columns.gold, columns.images)
    taken = {column.key for column in used if column}
    lengths: dict[Any, list[int]] = {}
    missed = set()
    for row, example in rows:
        prompt = _prompt_text(example)
        for key, value in row.items():
            if key in taken or column_key(key) in ALIAS_COLUMNS:
                continue
            of_task = column_key(key) in _PART_OF_TASK
            if any(pieces := _pieces(value, nested=of_task)):
                lengths.setdefault(key, []).append(sum(map(len, pieces)))
                is_text = of_task or any(map(_WORD.search, pieces))
                if is_text and not all(piece in prompt for piece in pieces):
                    missed.add(key)
    return {key: statistics.fmean(found) for key, found in lengths.items() if key in missed}


def _prompt_warnings(reader: RowReader, rows: Pairs, unseen: dict[Any, float]) -> Iterator[str]:
    columns, examples = reader.columns, [example for _, example in rows]
    if len(examples) > 1 and all(example.messages == examples[0].messages for example in examples):
        yield (
            f"Every prompt is the same in the first {len(examples)} examples: {_prompt_text(examples[0])[:80]!r}. "
            "Choose another column with --column prompt=NAME."
        )
    usual = statistics.fmean(len(_prompt_text(example)) for example in examples)
    for key, length in unseen.items():
        longer = length > usual and not _NOT_FOR_MODEL.search(column_key(key))
        # A column that the environment took out of `info` is one that it knows of.
        if (longer or column_key(key) in _PART_OF_TASK) and any(key in e.info for e in examples):
            template = " ".join(f"{{{column}}}" for column in (key, *columns.prompt))
            yield (
                f"The model will not see {key!r}{', which is longer than the prompt' * longer}. "
                f"If it is part of the task, add --prompt-template '{template}'."
            )
    if columns.gold in columns.prompt:
        yield f"The prompt holds the gold, {str(columns.gold)!r}."
    if not columns.images and all(_images.MARK in _prompt_text(example) for example in examples):
        yield f"The prompts have {_images.MARK} marks but no images. Name those with --column images=NAME."


def _gold_warnings(reader: RowReader, rows: Pairs) -> Iterator[str]:
    columns = reader.columns
    golds = columns.gold.values(reader.sample) if columns.gold else []
    if columns.choices and columns.way_of_naming == _choices.FROM_0 and "0" not in map(cell_text, golds):
        yield "No gold is 0, yet the choices are counted from 0, so 1 is B. If 1 is A, write the golds as letters."
    if source_of(rows[0][0]).delimiter not in ("", ";") and reader.decimal_mark == ",":
        yield "Golds such as 12,5 are taken as written: only a file with semicolons has decimal commas."
    yield from doubtful_golds(rows)
    texts = [example.ground_truth for _, example in rows if isinstance(example.ground_truth, str)]
    joined = [text for text in texts if len(text) < _LONG_GOLD_CHARS and _JOINED.search(text)]
    if len(joined) > max(2, len(rows) // 10):
        yield f"A gold such as {joined[0]!r} is one answer. If its parts are aliases, write it as a list."
    if texts and statistics.median(map(len, texts)) > _LONG_GOLD_CHARS:
        yield "Most golds are long texts, which a reward that looks for an exact match will hardly ever pay."
