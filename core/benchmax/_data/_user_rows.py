"""From a row of the user's data to an example, by the columns that were chosen for the file."""

from __future__ import annotations

import datetime
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import attrs

from .._kernel._answer import Message
from .._kernel._errors import DataError, SkipExample
from .._kernel._records import Example, Row
from .._kernel._spec import Spec
from . import _choices, _images
from ._cells import cell_text, is_blank, unpack_cell
from ._columns import Column, column_key
from ._decimal_commas import decimal_mark, with_point
from ._golds import DECIMAL_GOLD, MEANT, NOT_A_NUMBER, SPREADSHEET_ERROR, MissingGold
from ._layouts import ALIAS_COLUMNS, ANSWER_COLUMNS, ANSWER_LISTS, LABEL_COLUMN, PROMPT_COLUMNS
from ._mapping import ColumnMap, choose_columns
from ._prompts import EMPTY_PROMPT, Template, prompt_messages, with_text_added, without_reply
from ._standard import no_prompt_column, other_columns
from ._text import LocatedRow, RowSource

_MAX_MAPS = 1000
_TOTALS = re.compile(r"(?i)\s*(?:grand |sub-?)?totals?:?\s*")
_NO_FILE = RowSource(Path("rows"))


def source_of(row: Row) -> RowSource:
    return row.source if isinstance(row, LocatedRow) else _NO_FILE


class RowReader:
    """Reads the rows of one data set. `begin` comes before the `preprocess` hooks, and `finish` after them."""

    def __init__(self, sample: list[Row], spec: Spec) -> None:
        self.sample, self.spec = sample, spec
        self.columns = choose_columns(sample, spec)
        self.template = Template(spec.prompt_template) if spec.prompt_template else None
        self._maps: dict[tuple[Any, ...], ColumnMap] = {}
        golds = self.columns.gold.values(sample) if self.columns.gold else []
        self.decimal_mark = decimal_mark(gold for gold in golds if isinstance(gold, str))

    def columns_of(self, row: Row) -> ColumnMap:
        if (columns := self._maps.get(keys := tuple(row))) is None:
            if len(self._maps) >= _MAX_MAPS:
                self._maps.clear()
            columns = self._maps[keys] = self._adapted(row)
        return columns

    def _adapted(self, row: Row) -> ColumnMap:
        """Data that was joined from several files may use other names further down.

        A row that lacks the file's column may use another, unless that one stands beside the file's column
        elsewhere, and so means something else.
        """
        ours, barred = self.columns, set()
        lacking = [c for c in (*ours.prompt[:1], ours.gold) if c is not None and c.key not in row]
        for column in lacking:
            barred |= {column_key(key) for other in self.sample if column.key in other for key in other}
        barred -= {column_key(column.key) for column in (*ours.prompt, ours.gold) if column}
        if ours.prompt and column_key(ours.prompt[0].key) != LABEL_COLUMN:
            barred.add(LABEL_COLUMN)
        own = choose_columns([row], attrs.evolve(self.spec, columns={}, prompt_template=None), barred)
        named = self.spec.columns
        fixed = self.template or "prompt" in named or (ours.prompt and ours.prompt[0] not in lacking)
        changes: dict[str, Any] = {} if "id" in named else {"ids": own.ids}
        if not fixed and own.prompt:
            changes |= {"prompt": own.prompt, "system": own.system}
        if own.choices and "choices" not in named and not own.choices[0].values(self.sample):
            changes |= {"choices": own.choices, "way_of_naming": own.way_of_naming}
        names_hidden_choice = own.choices and not changes.get("choices", ours.choices)
        if "answer" not in named and (ours.gold is None or ours.gold in lacking) and not names_hidden_choice:
            changes["gold"] = own.gold
        if ours.images is None and "images" not in named:
            changes["images"] = own.images
        return attrs.evolve(ours, **changes)

    def for_hooks(self, row: Row) -> Row:
        """Return the row with each column that the user named also under its field's name."""
        if not self.spec.columns:
            return row
        columns = self.columns_of(row)
        found = {"answer": columns.gold, "id": next(iter(columns.ids), None)}
        found["prompt"] = None if self.template else next(iter(columns.prompt), None)
        named = {field: c.value(row) for field, c in found.items() if c and field in self.spec.columns}
        return {**row, **named}

    def begin(self, row: Row) -> Example:
        """Return the example for the hooks. It has no messages if the row has no prompt: a hook may give it one."""
        columns, source = self.columns_of(row), source_of(row)
        try:
            messages, reply = self._messages(row, columns, source)
        except ValueError:
            messages, reply = [], None
        gold = columns.gold.value(row) if columns.gold else None
        if source.delimiter and _is_row_of_totals(messages, gold):
            raise SkipExample("a row of totals")
        if isinstance(gold, str):
            if SPREADSHEET_ERROR.fullmatch(text := gold.strip()):
                raise MissingGold(f"no answer: {text} is a spreadsheet's error, not a gold.")
            gold = None if text in NOT_A_NUMBER else gold
        elif isinstance(gold, datetime.date | datetime.time | Decimal):
            gold = cell_text(gold)
        # Columns other than the standard ones stay in `info`, where an environment may expect them.
        prompt_key = _standard_key(columns.prompt[0], PROMPT_COLUMNS) if messages else None
        # Beside choices, a column of aliases holds the position of one, which must not be read as an answer.
        golds = (*ANSWER_COLUMNS, *ALIAS_COLUMNS) if columns.choices else ANSWER_COLUMNS
        info = other_columns(row, prompt_key, _standard_key(columns.gold, golds))
        if is_blank(gold):
            gold = gold if reply is None else reply
        elif columns.gold:
            info |= self._notes_on(gold, columns.gold, row, columns)
        source_id = None
        for column in columns.ids:
            if not is_blank(value := column.value(row)):
                source_id = str(value)
                break
        return Example(source_id=source_id, messages=messages, ground_truth=gold, info=info)

    def _messages(self, row: Row, columns: ColumnMap, source: RowSource) -> tuple[list[Message], str | None]:
        if not columns.prompt:
            raise ValueError(no_prompt_column(row))
        first = columns.prompt[0]
        if first.key not in row and not self.template:
            has = ", ".join(map(repr, list(row)[:20]))
            raise ValueError(f"no prompt. This row lacks the column {first.key!r}, and has {has}")
        reply = None
        if self.template:
            messages = [{"role": "user", "content": self._filled(self.template, row, columns)}]
        else:
            try:
                messages = prompt_messages(first.value(row), in_table=bool(source.delimiter))
                messages, reply = without_reply(messages)
            except ValueError as error:
                raise ValueError(f"column {str(first)!r}: {error}") from None
            for column in columns.prompt[1:]:
                if (more := cell_text(column.value(row))).strip():
                    messages = with_text_added(messages, more)
        if columns.system and messages and messages[0]["role"] != "system":
            system = cell_text(columns.system.value(row))
            messages = [{"role": "system", "content": system}, *messages] if system.strip() else messages
        return messages, reply

    def _filled(self, template: Template, row: Row, columns: ColumnMap) -> str:
        values = [column.value(row) for column in columns.prompt]
        blank = [column for column, value in zip(columns.prompt, values, strict=True) if is_blank(value)]
        for column in blank:
            if len(blank) == len(values) or column_key(column.key) in ("prompt", "question", "problem"):
                raise ValueError(f"column {str(column)!r}: {EMPTY_PROMPT}")
        if len(columns.choices) == 1 and columns.choices[0] in columns.prompt:
            shown = _choices.lettered(_choices.read_choices(row, columns.choices))
            values[columns.prompt.index(columns.choices[0])] = shown
        return template.fill(dict(zip(template.fields, values, strict=True)))

    def why_no_prompt(self, row: Row) -> str:
        try:
            self._messages(row, self.columns_of(row), source_of(row))
        except ValueError as error:
            return str(error)
        return EMPTY_PROMPT

    def _notes_on(self, gold: Any, column: Column, row: Row, columns: ColumnMap) -> dict[str, Any]:
        """Return what `accepted_answers` needs to know of a gold that does not mean just what it says."""
        delimiter = source_of(row).delimiter
        try:
            if columns.choices and (choices := _choices.read_choices(row, columns.choices)):
                right = _choices.right_choice(gold, choices, columns.way_of_naming)
                return {MEANT: (gold, _choices.ways_to_answer(right, choices))}
            if column_key(column.key) in ANSWER_LISTS:
                return {MEANT: (gold, (unpack_cell(gold),))}
            if delimiter == ";" and (number := with_point(cell_text(gold), self.decimal_mark)):
                return {DECIMAL_GOLD: number}
            # A file with lists of its own would use one, except that verl's golds must be text.
            may_be_printed = delimiter or column.inner == ("ground_truth",)
            if may_be_printed and gold != "{}" and (meant := unpack_cell(gold)) is not gold:
                return {MEANT: (gold, meant)}
        except DataError as error:
            return {MEANT: (gold, error)}
        return {}

    def finish(self, row: Row, begun: Example, example: Example) -> Example:
        """Show the choices and the images, unless the hooks have done so in their own way."""
        columns = self.columns_of(row)
        if MEANT in example.info:
            example = example.replace(info={key: v for key, v in example.info.items() if key != MEANT})
        if columns.choices and (choices := _choices.read_choices(row, columns.choices)):
            untouched = example.messages == begun.messages
            if not _choices.are_shown(choices, example.messages, with_letters=untouched):
                example = example.replace(
                    messages=with_text_added(example.messages, _choices.lettered(choices))
                )
                saved, meant = begun.info.get(MEANT, (None, None))
                if isinstance(meant, tuple) and example.ground_truth == saved and saved not in meant:
                    example = example.replace(ground_truth=meant[0])
        if columns.images:
            cell, folder = columns.images.value(row), source_of(row).path.parent
            messages = _images.with_images(example.messages, _images.listed_images(cell), folder)
            info = dict(example.info)
            if messages is not example.messages and not columns.images.inner and not isinstance(cell, str):
                info.pop(columns.images.key, None)  # A run need not store each picture twice.
            example = example.replace(messages=messages, info=info)
        return example


def _is_row_of_totals(messages: list[Message], gold: Any) -> bool:
    prompt = messages[-1].get("content") if messages else None
    return isinstance(prompt, str) and bool(_TOTALS.fullmatch(prompt)) and any(map(str.isdigit, str(gold)))


def _standard_key(column: Column | None, standard: tuple[str, ...]) -> Any:
    return column.key if column and not column.inner and column_key(column.key) in standard else None
