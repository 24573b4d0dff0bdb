"""Cutting the lines of a CSV or TSV file into cells.

A spreadsheet puts quotes around a cell of a TSV that holds a line break, while most programs write none and
leave any quote in the text as it is. So in a TSV a quote counts only where the lines are not whole rows without it.
"""

from __future__ import annotations

import collections
import csv
import functools
from collections.abc import Iterator
from pathlib import Path

from .._kernel._errors import DataError
from .._kernel._tracking import logger
from .._plumbing._limits import MAX_ROW_BYTES
from ._text import ROW_TOO_LARGE, utf8_size


class _Lines:
    """Lines for `csv.reader`. It keeps those of the current record, so that they can be read again."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines, self._again = lines, collections.deque[str]()
        self.taken: list[str] = []
        self.size = 0

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        line = self._again.popleft() if self._again else next(self._lines)
        self.taken.append(line)
        self.size += utf8_size(line)
        if self.size > MAX_ROW_BYTES:
            raise csv.Error(f"{ROW_TOO_LARGE}, or a quote is never closed")
        return line

    def keep_only_first(self) -> None:
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def read_records(
    lines: Iterator[str], delimiter: str, path: Path, number: int
) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and the cells of each record. The first is the header, on the line `number`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    feed, width, file = _Lines(lines), 0, str(path)
    reader = csv.reader(feed, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    is_tsv = delimiter == "\t" and ".csv" not in path.name.lower()
    while True:
        number += len(feed.taken)
        feed.taken, feed.size, origin = [], 0, f"{file}, line {number}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cells = _split(feed.taken[0], delimiter)
            if not is_tsv or len(cells) < width:
                cause = "a quote is never closed" if "end of data" in str(error) else error
                cause = "text follows a closing quote" if "expected after" in str(error) else cause
                raise DataError(f"{origin}: {cause}.") from None
            feed.keep_only_first()
        else:
            if len(feed.taken) > 1 or len(cells) < width:
                rows = [_split(line, delimiter) for line in feed.taken if line.strip()]
                whole = sum(len(row) == width and bool(row[0].strip()) for row in rows) if width > 1 else 0
                if is_tsv and rows and whole == len(rows):
                    cells = rows[0]
                    feed.keep_only_first()
                elif is_tsv and whole > 1 and 2 * whole > len(rows) and "\t" in "".join(cells):
                    raise DataError(
                        f"{origin}: a quote joins {len(feed.taken)} lines that look like rows. "
                        "Remove the quote, or save the file as CSV."
                    )
                elif whole == len(rows) > 2:
                    _warn_once(
                        f"{origin}: a quote joins {whole} lines into one row, though each looks like a row."
                    )
        width = width or len(cells)
        yield origin, cells


def _split(line: str, delimiter: str) -> list[str]:
    return line.rstrip("\r\n").split(delimiter)


@functools.lru_cache(maxsize=256)
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
