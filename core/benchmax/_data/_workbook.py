"""Rows from an Excel workbook. Cells become the text that was typed, as in a CSV file."""

from __future__ import annotations

import contextlib
import itertools
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from .._kernel._errors import DataError
from .._plumbing._limits import MAX_JSON_FILE_BYTES, MAX_ROW_BYTES
from ._cells import cell_text
from ._splits import choose_splits, names_a_split
from ._tables import LINES_BEFORE_HEADER, find_header, rows_under_header
from ._text import ROW_TOO_LARGE, LocatedRow, RowSource, utf8_size

MAX_UNPACKED_BYTES = MAX_JSON_FILE_BYTES
_DIGITS_FORMAT = re.compile(r"[#,]*(?P<whole>0*)(?:\.(?P<places>0*)#*)?(?P<percent> ?%)?")


def read_workbook(path: Path, split: str | None, named: Collection[str]) -> Iterator[LocatedRow]:
    import openpyxl

    try:
        with path.open("rb") as file:
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise DataError(
                    f"{path} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB. Save it as CSV UTF-8."
                )
            with warnings.catch_warnings(action="ignore"):  # They are about styles and charts.
                book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with contextlib.closing(book):
                for sheet, above in _chosen_sheets(book, path, split, named):
                    records = _records(sheet, above, f"{path}, sheet {sheet.title}")
                    yield from rows_under_header(records, RowSource(path, "\t"))
    except DataError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise DataError(f"{path}: not readable as an Excel workbook: {error}") from error


def _chosen_sheets(book: Any, path: Path, split: str | None, named: Collection[str]) -> list[tuple[Any, int]]:
    """Return sheets with the position of their header. Among several tables, the split names one."""
    headers = {}
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some programs record a wrong size, and rows would be lost.
            headers[sheet.title] = find_header(
                list(itertools.islice(_grid(sheet), LINES_BEFORE_HEADER)), named
            )
    titles = [title for title, (score, _) in headers.items() if score[0] > 1]
    titles = titles or [title for title, (score, _) in headers.items() if any(score)]
    if len(titles) > 1 and split is None and not any(map(names_a_split, titles)):
        raise DataError(
            f"{path} has the sheets {', '.join(titles)}. Name one with --split, or use --split all."
        )
    if len(titles) > 1 or (titles and split and names_a_split(titles[0])):
        titles = choose_splits(split, titles, str(path))
    return [(book[title], headers[title][1]) for title in titles]


def _grid(sheet: Any) -> Iterator[list[str]]:
    return ([_typed(cell) for cell in row] for row in sheet.iter_rows())


def _records(sheet: Any, above: int, place: str) -> Iterator[tuple[str, list[str]]]:
    width = 0
    for number, cells in enumerate(itertools.islice(_grid(sheet), above, None), above + 1):
        if sum(map(utf8_size, cells)) > MAX_ROW_BYTES:
            raise DataError(f"{place}, row {number}: {ROW_TOO_LARGE}.")
        width = width or max((n for n, cell in enumerate(cells, 1) if cell.strip()), default=0)
        # Cells to the right of the header are notes in the margin.
        yield f"{place}, row {number}", cells[:width] + [""] * (width - len(cells))


def _typed(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):
        return value.replace("_x000D_", "")
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return cell_text(value)
    return _number(value, cell.number_format or "")


def _number(value: float, number_format: str) -> str:
    """Add the zeros and the percent sign that the format shows, but never round: `007`, `1.10`, `12.5%`."""
    shape = _DIGITS_FORMAT.fullmatch(number_format.partition(";")[0].removesuffix("_ ").removesuffix("_)"))
    percent = bool(shape and shape["percent"])
    value = value * 100 if percent else value
    # A spreadsheet keeps 15 digits, so that 0.1 + 0.2 is 0.3.
    digits = cell_text(abs(value) if isinstance(value, int) else float(f"{abs(value):.15g}"))
    whole, _, places = digits.removesuffix(".0").partition(".")
    if shape:
        whole, places = whole.zfill(len(shape["whole"])), places.ljust(len(shape["places"] or ""), "0")
    return "-" * (value < 0) + whole + "." * bool(places) + places + "%" * percent
