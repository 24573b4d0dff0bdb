"""What the text of a reference points at: cells, or a part of a table."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from ..area import Area, find_name
from ..book import Book, Error
from .values import REF, VALUE, Failed, Unsupported

_ON_SHEET = re.compile(r"(?:'((?:[^']|'')+)'!|([^'!\[]+)!)?(.+)", re.DOTALL)
_CELLS = re.compile(
    r"(?i)\$?[A-Z]{1,3}\$?\d+(?::\$?[A-Z]{1,3}\$?\d+)?|\$?[A-Z]{1,3}:\$?[A-Z]{1,3}|\$?\d+:\$?\d+"
)
_TABLE_PART = re.compile(r"\[((?:'.|[^\[\]])*)\]", re.DOTALL)


def split_sheet(book: Book, reference: str, here: str) -> tuple[str, str]:
    """The sheet that a reference is on, and the rest of it."""
    match = _ON_SHEET.fullmatch(reference)
    if match is None:
        raise Failed(REF)
    named = (match[1] or "").replace("''", "'") or match[2] or here
    if (reference.startswith("[") and "!" in reference) or re.search(r"[\[:]", named):
        raise Unsupported  # Another workbook, or a run of sheets.
    if (sheet := find_name(named, book.names)) is None:
        raise Failed(REF)
    return sheet, match[3]


def cells(sheet: str, text: str) -> Area | None:
    try:
        return Area.parse(sheet, text) if _CELLS.fullmatch(text) else None
    except ValueError:
        return None


def table_part(book: Book, text: str, here: Area) -> Area | None:
    """The area of `Sales`, `Sales[Units]`, `[@Units]` or `Sales[[#Headers],[A]:[C]]`, if there is such a table."""
    name, bracket, _ = text.partition("[")
    for sheet in book.sheets():
        for table in sheet.tables:
            whole = Area.parse(sheet.name, table.get("ref", ""))
            is_own = not name and sheet.name == here.sheet and whole.holds((here.top, here.left))
            if is_own or table.get("displayName", "").lower() == name.lower():
                return _within(table, whole, text[len(name) :] if bracket else "", here)
    return None


def _within(table: Element, whole: Area, selector: str, here: Area) -> Area:
    first = whole.top + (table.get("headerRowCount") != "0")
    last = whole.bottom - (table.get("totalsRowCount", "0") != "0")
    bands = {
        "#all": (whole.top, whole.bottom),
        "#data": (first, last),
        "#headers": (whole.top, first - 1),
        "#totals": (last + 1, whole.bottom),
        "#this row": (here.top, here.top),
    }
    parts = [part.lower().removeprefix("@") for part in _TABLE_PART.findall(selector)]
    parts += ["#this row"] * selector.startswith("[@")
    if "#this row" in parts and not first <= here.top <= last:
        raise Failed(VALUE)
    rows = [bands[part] for part in parts if part in bands] or [bands["#data"]]
    headers = [item.get("name", "").lower() for item in table.iterfind("{*}tableColumns/{*}tableColumn")]
    names = [re.sub(r"'(.)", r"\1", part) for part in parts if part and part not in bands]
    if not set(names) <= set(headers):
        raise Unsupported
    if any(top > bottom for top, bottom in rows):
        raise Failed(REF)
    columns = [whole.left + headers.index(name) for name in names] or [whole.left, whole.right]
    return Area(whole.sheet, min(rows)[0], min(columns), max(bottom for _, bottom in rows), max(columns))


def is_relative(definition: str) -> bool:
    """Whether a defined name points at different cells from different places."""
    return bool(re.search(r"[!:](?:[A-Z]{1,3}\$?\d|\$[A-Z]{1,3}\d)", definition))


def combine(sign: str, first: object, second: object) -> Area:
    """`A1:C3` spans two areas, and a space leaves what they share."""
    if sign == "," or not (isinstance(first, Area) and isinstance(second, Area)):
        raise Unsupported
    if first.sheet != second.sheet:
        raise Failed(VALUE)
    low, high = (min, max) if sign == ":" else (max, min)
    corners = low(first.top, second.top), low(first.left, second.left)
    area = Area(first.sheet, *corners, high(first.bottom, second.bottom), high(first.right, second.right))
    if area.top > area.bottom or area.left > area.right:
        raise Failed(Error("#NULL!"))
    return area
