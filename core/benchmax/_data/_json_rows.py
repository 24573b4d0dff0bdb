"""Rows from JSON Lines and JSON."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

from .._kernel._errors import DataError
from .._plumbing._json import dumps, loads, too_deep
from .._plumbing._limits import MAX_DEPTH, MAX_JSON_FILE_BYTES, MAX_ROW_BYTES
from ._cells import parse_float
from ._columns import column_key
from ._layouts import PROMPT_COLUMNS
from ._splits import choose_splits, names_a_split
from ._text import ROW_TOO_LARGE, LocatedRow, RowSource, located, numbered_lines, require_text, utf8_size

_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"the row is nested deeper than the limit of {MAX_DEPTH} levels"
_CHUNK = 2**16


def _row(value: Any, origin: str, source: RowSource, text: str | None = None) -> LocatedRow:
    if not isinstance(value, dict):
        raise DataError(f"{origin}: a row is a JSON object, not {dumps(value)[:40].decode(errors='ignore')}.")
    if too_deep(value, text):
        raise DataError(f"{origin}: {_TOO_DEEP}.")
    return located(value, origin, source)


def read_json_lines(stream: TextIO, path: Path) -> Iterator[LocatedRow]:
    source, file = RowSource(path), str(path)
    for number, line in numbered_lines(stream, path):
        if line := line.strip().lstrip("\ufeff"):
            try:
                value = loads(line, parse_float)
            except ValueError as error:
                cause = (
                    f"{error.msg} (column {error.colno})"
                    if isinstance(error, json.JSONDecodeError)
                    else error
                )
                raise DataError(f"{path}, line {number}: not valid JSON: {cause}.") from None
            yield _row(value, f"{file}, line {number}", source, line)


class _Scanner:
    """Reads one JSON value at a time, holding little more than that value."""

    def __init__(self, stream: TextIO, path: Path) -> None:
        self._stream, self._path = stream, path
        self._text, self._at, self.line = "", 0, 1
        self.size = 0  # Of the last value, in bytes.
        self._decode = json.JSONDecoder(parse_float=parse_float).raw_decode

    def _read(self, chars: int = _CHUNK) -> bool:
        self._text, self._at = self._text[self._at :], 0
        more = self._stream.read(max(chars, len(self._text)))
        require_text(more, self._stream, self._path, self.line + self._text.count("\n"))
        self._text += more
        return bool(more)

    def _advance(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def peek(self) -> str:
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read():
                return self._text[self._at : self._at + 1]

    def take(self, char: str) -> bool:
        found = self.peek() == char
        self._at += found
        return found

    def error(self, cause: str, lines_on: int = 0) -> DataError:
        return DataError(f"{self._path}, line {self.line + lines_on}: {cause}.")

    def value(self, limit: int) -> Any:
        too_large = (
            ROW_TOO_LARGE
            if limit == MAX_ROW_BYTES
            else f"one object is larger than {limit >> 20} MiB; use JSONL"
        )
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except RecursionError:
                raise self.error(_TOO_DEEP) from None
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                lines_on = self._text.count("\n", self._at, error.pos)
                held = len(self._text) - self._at
                if cut_short and held > limit:
                    raise self.error(too_large) from None
                # What is too large for a row must be the whole file. Measure that first: parsed, it is far larger.
                is_file = held > MAX_ROW_BYTES
                if not cut_short or not self._read(limit + 1 - held if is_file else _CHUNK):
                    raise self.error(f"not valid JSON: {error.msg}", lines_on) from None
                if is_file and len(self._text) > limit:
                    raise self.error(too_large) from None
            except ValueError as error:
                raise self.error(f"not valid JSON: {error}") from None
            else:
                self.size = end - self._at if self._text.isascii() else utf8_size(self._text[self._at : end])
                if self.size > limit:
                    raise self.error(too_large)
                self._advance(end)
                return value


def read_json(stream: TextIO, path: Path, split: str | None, named: Collection[str]) -> Iterator[LocatedRow]:
    """Read an array of rows, a run of objects, or one object that wraps the rows."""
    scanner, source = _Scanner(stream, path), RowSource(path)
    if scanner.take("["):
        while not scanner.take("]"):
            scanner.peek()
            origin = f"{path}, line {scanner.line}"
            yield _row(scanner.value(MAX_ROW_BYTES), origin, source)
            if not scanner.take(",") and scanner.peek() != "]":
                raise scanner.error(
                    "not valid JSON: expected ',' or ']'" if scanner.peek() else "the file is cut short"
                )
        if scanner.peek():
            raise scanner.error("there is more text after the array")
        return
    for count in itertools.count():
        if not scanner.peek():
            return
        origin = f"{path}, line {scanner.line}"
        value = scanner.value(MAX_ROW_BYTES if count else MAX_JSON_FILE_BYTES)
        wrapped = _unwrap(value, path, split, named) if count == 0 and not scanner.peek() else None
        for number, item in enumerate([value] if wrapped is None else wrapped, 1):
            where = origin if wrapped is None else f"{path}, item {number}"
            row = _row(item, where, source)
            if scanner.size > MAX_ROW_BYTES and len(dumps(item)) > MAX_ROW_BYTES:
                raise DataError(f"{where}: {ROW_TOO_LARGE}.")
            yield row


def _unwrap(value: Any, path: Path, split: str | None, named: Collection[str]) -> list[Any] | None:
    """Return the rows that an object holds, or None if it is a row itself."""
    if not isinstance(value, dict):
        return None
    prompts = {*PROMPT_COLUMNS, *(column_key(name.partition(".")[0]) for name in named)}
    if (rows := _from_data_frame(value, prompts)) is not None:
        return rows
    if any(column_key(key) in prompts for key in value):
        return None
    tables = {
        key: rows
        for key, rows in value.items()
        if isinstance(rows, list) and rows and isinstance(rows[0], dict)
        if not (rows[0].keys() >= {"from", "value"} or rows[0].keys() >= {"role", "content"})
    }
    if len(tables) == 1 and not (split and names_a_split(next(iter(tables)))):
        return next(iter(tables.values()))
    if not tables:
        return None
    return [row for name in choose_splits(split, tables, str(path)) for row in tables[name]]


def _from_data_frame(value: dict[str, Any], prompts: set[str]) -> list[Any] | None:
    """Read what `DataFrame.to_json` writes with the `orient` split, columns (its default) or index."""
    match value:
        case {"columns": [*names], "data": [*rows]} if all(isinstance(name, str) for name in names):
            if all(isinstance(row, list) and len(row) == len(names) for row in rows):
                return [dict(zip(names, row, strict=True)) for row in rows]
    parts = list(value.values())
    if not parts or not all(isinstance(part, dict) and part for part in parts):
        return None
    if all(part.keys() == parts[0].keys() for part in parts) and all(map(str.isdigit, parts[0])):
        return [{name: column[index] for name, column in value.items()} for index in parts[0]]
    by_index = not prompts & set(map(column_key, value)) and prompts & set(map(column_key, parts[0]))
    return parts if by_index and not any(map(names_a_split, value)) else None
