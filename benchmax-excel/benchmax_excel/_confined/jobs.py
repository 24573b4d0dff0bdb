"""What a worker can be asked about a workbook. Arguments and results are JSON data."""

from __future__ import annotations

import datetime
import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import Any

from . import view
from .area import Area, Place, address
from .arrays.values import UNSUPPORTED
from .book import Book, Error, Sheet, Value
from .engines import Engine, lacking
from .formulas import CLOCK, RANDOM, called, character, dependents
from .position import parse_position

Comparable = float | str | list[float] | dict[str, float]
_EPOCH = datetime.datetime(1899, 12, 30)


class BadRange(Exception):
    """A range that cannot be read, in a workbook that can."""


def _short(text: str) -> str:
    """Long texts are compared by digest: one shared string in many cells would make a huge reply."""
    return text if len(text) <= 100 else "\0" + hashlib.sha256(text.encode()).hexdigest()


def comparable(value: Value, epoch: datetime.datetime = _EPOCH) -> Comparable:
    """A value as SpreadsheetBench's rules see it, but for the rounding of numbers. Nothing becomes `""`.

    A date is its `day` in the 1900 calendar. A number of the 1904 calendar also says which day it stands for.
    """
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        since = value - _EPOCH
        return {"day": round(since.days + since.seconds / 86400, 0)}
    if isinstance(value, datetime.time):
        return str(value)[:-3]
    if isinstance(value, datetime.timedelta):
        return [value.total_seconds()]
    try:
        number = float(value)
    except ValueError:
        return _short(str(value))
    if not math.isfinite(number):
        return str(value)
    return number if epoch == _EPOCH else {"number": number, "day": number + (epoch - _EPOCH).days}


def _comparable_cells(book: Book, cells: dict[str, tuple[Sheet, Place]]) -> dict[str, Comparable]:
    return {key: comparable(sheet.value(place), book.epoch) for key, (sheet, place) in cells.items()}


def _key(sheet: str, place: Place) -> str:
    return f"{sheet}!{address(place)}"


def _graded(book: Book, areas: Iterable[Area]) -> dict[str, tuple[Sheet, Place]]:
    """The cells in `areas` that hold something, by a key that is the same in every workbook."""
    return {
        _key(area.sheet, place): (sheet, place)
        for area in areas
        if (sheet := book.sheet(area.sheet))
        for place in area.select(sheet.filled)
    }


def _locate(book: Book, position: str, answer_sheet: str | None = None) -> list[Area]:
    try:
        return parse_position(position, book.names, answer_sheet)
    except ValueError as error:
        raise BadRange(str(error)) from None


def locate(book: Book, engine: Engine, position: str, answer_sheet: str | None) -> dict[str, Any]:
    return {"areas": _locate(book, position, answer_sheet)}


def outline(book: Book, engine: Engine, areas: Sequence[Any], max_chars: int) -> dict[str, Any]:
    return {"view": view.outline(book, [Area(*area) for area in areas], max_chars)}


def gold(book: Book, engine: Engine, areas: Sequence[Any]) -> dict[str, Any]:
    """The graded cells as Excel saved them, and which of those cannot be taken at their word."""
    wanted = [Area(*area) for area in areas]
    cells = _graded(book, wanted)
    formulas = {key: (s.name, place) for key, (s, place) in cells.items() if place in s.calculated}
    missing, dated, random = [], [], []
    if formulas:
        # XlsxWriter saves 0 for every formula and asks for a calculation on load.
        zeroed = book.is_set("fullCalcOnLoad") and not any(
            sheet.values.get(place) for sheet in book.sheets() for place in sheet.formulas
        )
        by_clock, by_chance = dependents(book, CLOCK), dependents(book, RANDOM)
        for key, (name, place) in formulas.items():
            if zeroed or book[name].calculated[place] not in book[name].values:
                missing.append(key)
            if (name, place) in by_clock:
                dated.append(key)
            if (name, place) in by_chance:
                random.append(key)
    return {
        "cells": _comparable_cells(book, cells),
        "absent": [area.sheet for area in wanted if book.sheet(area.sheet) is None],
        "missing": missing,
        "dated": dated,
        "random": random,
    }


def read(
    book: Book,
    engine: Engine,
    areas: Sequence[Any] | str,
    moment: str | None,
    max_chars: int = 0,
    styles: bool = False,
) -> dict[str, Any]:
    """The cells of some areas. With a `moment`, every cached result is dropped and calculated afresh."""
    wanted = _locate(book, areas) if isinstance(areas, str) else [Area(*area) for area in areas]
    cells = _graded(book, wanted)
    formulas = [(sheet, place) for sheet, place in cells.values() if place in sheet.calculated]
    failure, random = "", False
    if formulas and moment:
        book.sheets()  # A damaged sheet is the workbook's fault, and no other engine could help.
        by_chance = dependents(book, RANDOM)
        random = any((sheet.name, place) in by_chance for sheet, place in formulas)
        try:
            results = engine(book, datetime.datetime.fromisoformat(moment))
            values = [results(sheet.name, place) for sheet, place in formulas]
        except BaseException as error:  # A panic in Rust is not an Exception.
            failure, values = f"{type(error).__name__}: {error}"[:300], [Error(UNSUPPORTED)] * len(formulas)
        for (sheet, place), value in zip(formulas, values, strict=True):
            sheet.values[place] = "" if value is None else value
    errors = {
        key: value
        for key, (sheet, place) in cells.items()
        if place in sheet.calculated and isinstance(value := sheet.values.get(place), Error)
    }
    own = [sheet.formulas[sheet.calculated[place]] for sheet, place in formulas]
    unknown = []
    if own and moment and max_chars and not failure:
        # An error may come from any cell, while IFERROR hides one only where it stands.
        suspects = (
            [formula for sheet in book.sheets() for formula in sheet.formulas.values()] if errors else own
        )
        unknown = lacking(engine, called(book, suspects))
    return {
        "cells": _comparable_cells(book, cells),
        "absent": [area.sheet for area in wanted if book.sheet(area.sheet) is None],
        "formulas": bool(formulas),
        "uncalculated": any(place not in sheet.values for sheet, place in formulas),
        "errors": list(errors),
        "unsupported": [key for key in errors if errors[key] in (UNSUPPORTED, "#CIRCULAR!", "#SPILL!")],
        "character": character(own),
        "unknown": unknown,
        "failure": failure,
        "random": random,
        "view": view.ranges(book, wanted, max_chars, styles=styles) if max_chars else "",
    }
