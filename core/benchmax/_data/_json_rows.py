"""Rows from JSON Lines and JSON."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from .._kernel._errors import DataError
from .._kernel._json import dumps, loads, too_deep
from .._kernel._limits import MAX_DEPTH, MAX_JSON_FILE_BYTES, MAX_ROW_BYTES
from ._examples import PROMPT_COLUMNS, column_key
from ._splits import choose_splits, names_a_split
from ._text import ROW_TOO_LARGE, LocatedRow, located, numbered_lines, require_text

_SPACE = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = f"the row is nested deeper than the limit of {MAX_DEPTH} levels"
_CHUNK = 2**16


def _row(value: Any, origin: str) -> LocatedRow:
    if not isinstance(value, dict):
        raise DataError(f"{origin}: a row is a JSON object, not {dumps(value)[:40].decode(errors='ignore')}.")
    if too_deep(value):
        raise DataError(f"{origin}: {_TOO_DEEP}.")
    return located(value, origin)


def read_json_lines(stream: TextIO, path: Path, split: str | None) -> Iterator[LocatedRow]:
    for number, line in numbered_lines(stream, path):
        if line := line.strip().lstrip("\ufeff"):
            try:
                value = loads(line)
            except ValueError as error:
                cause = (
                    f"{error.msg} (column {error.colno})"
                    if isinstance(error, json.JSONDecodeError)
                    else error
                )
                raise DataError(f"{path}, line {number}: not valid JSON: {cause}.") from None
            yield _row(value, f"{path}, line {number}")


class _Scanner:
    """Reads one JSON value at a time, holding little more than that value."""

    def __init__(self, stream: TextIO, path: Path) -> None:
        self._stream, self._path = stream, path
        self._text, self._at, self.line = "", 0, 1
        self._decode = json.JSONDecoder().raw_decode

    def _read(self, chars: int = _CHUNK) -> bool:
        self._text, self._at = self._text[self._at :], 0
        more = self._stream.read(max(chars, len(self._text)))
        require_text(more, self._path, self.line + self._text.count("\n"))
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
                if end - self._at > limit:
                    raise self.error(too_large)
                self._advance(end)
                return value


def read_json(stream: TextIO, path: Path, split: str | None) -> Iterator[LocatedRow]:
    """Read an array of rows, a run of objects, or one object that wraps the rows."""
    scanner = _Scanner(stream, path)
    if scanner.take("["):
        while not scanner.take("]"):
            scanner.peek()
            origin = f"{path}, line {scanner.line}"
            yield _row(scanner.value(MAX_ROW_BYTES), origin)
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
        if count == 0 and not scanner.peek() and (wrapped := _unwrap(value, path, split)) is not None:
            yield from (_row(item, f"{path}, item {number}") for number, item in enumerate(wrapped, 1))
        else:
            yield _row(value, origin)


def _unwrap(value: Any, path: Path, split: str | None) -> list[Any] | None:
    if not isinstance(value, dict) or any(column_key(key) in PROMPT_COLUMNS for key in value):
        return None
    tables = {
        key: rows
        for key, rows in value.items()
        if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    if len(tables) == 1 and not (split and names_a_split(next(iter(tables)))):
        return next(iter(tables.values()))
    if not tables:
        return None
    return [row for name in choose_splits(split, tables, str(path)) for row in tables[name]]
