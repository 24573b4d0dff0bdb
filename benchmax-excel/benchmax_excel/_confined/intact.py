"""Whether an output leaves alone what its task did not ask to change.

One worker, which sees only the data set's files, works out what must be kept and a digest of it. Another takes the
same digest of the model's output.
"""

from __future__ import annotations

import base64
import datetime
import hashlib
from collections.abc import Sequence
from typing import Any

from openpyxl.utils.datetime import to_excel

from .area import Area, Place
from .book import Book, Sheet, Value
from .engines import Engine
from .view import blocks

_MILLISECONDS_A_DAY = 86_400_000


def _spelled(value: Value, epoch: datetime.datetime) -> str:
    """A date is spelled as its number, since only a style tells them apart. Saving rounds it to a millisecond."""
    if isinstance(value, datetime.datetime | datetime.time | datetime.timedelta):
        value = float(to_excel(value, epoch))
    if isinstance(value, float):
        return f"number {round(value * _MILLISECONDS_A_DAY, 0) + 0:.13g}"
    return f"{type(value).__name__} {value}".replace("\r", "")


def _contents(book: Book, sheet: Sheet, within: Area | None, free: Sequence[Area]) -> dict[Place, str]:
    """Each cell's formula, or else its value, in a spelling that saving the workbook again does not change."""
    places = set(within.select(sheet.filled)) if within else set()
    for area in free:
        places.difference_update(area.select(places))
    contents = {}
    for place in places:
        if place in sheet.formulas:
            contents[place] = "=" + sheet.formula(place).replace("\r", "")
        elif place not in sheet.calculated and (value := sheet.value(place)) not in (None, ""):
            contents[place] = _spelled(value, book.epoch)
    return contents


def _digest(book: Book, sheet: Sheet, within: Area | None, free: Sequence[Area]) -> str:
    state = (sheet.name in book.hidden, sorted(_contents(book, sheet, within, free).items()))
    return hashlib.sha256(ascii(state).encode()).hexdigest()


def to_keep(book: Book, engine: Engine, gold: str, areas: Sequence[Any]) -> dict[str, Any]:
    """For each sheet of the input: its name, the area in use, the parts of that which may change, and a digest.

    The task asked to change its answer position, and whatever its gold changes or removes.
    """
    solved, answer = Book(base64.b64decode(gold)), [Area(*area) for area in areas]
    sheets, is_anything_kept = [], False
    for sheet in book.sheets():
        other = solved.sheet(sheet.name)
        if other is None or (other.name in solved.hidden) != (sheet.name in book.hidden):
            continue
        free = [area for area in answer if solved.sheet(area.sheet) is other]
        before = _contents(book, sheet, sheet.extent, free)
        after = _contents(solved, other, sheet.extent, free)
        changed = {place for place in before.keys() | after.keys() if before.get(place) != after.get(place)}
        is_anything_kept = is_anything_kept or not free or bool(before.keys() - changed)
        free += blocks(changed)
        sheets.append([sheet.name, sheet.extent, free, _digest(book, sheet, sheet.extent, free)])
    return {"sheets": sheets if is_anything_kept else []}


def damage(book: Book, engine: Engine, sheets: Sequence[Any]) -> dict[str, Any]:
    """What an output did to the `sheets` of `to_keep`, or None."""
    for name, within, free, digest in sheets:
        sheet = book.sheet(name)
        if sheet is None:
            return {"damage": f"the sheet {name!r} is gone"}
        if _digest(book, sheet, within and Area(*within), [Area(*area) for area in free]) != digest:
            return {"damage": f"the sheet {name!r} was changed outside the answer position"}
    return {"damage": None}
