"""Workbooks as text for the model, within a budget of characters."""

from __future__ import annotations

import datetime
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from .area import Area, Place, address, quoted
from .book import Book, Error, Sheet, Value

MAX_SHEETS = 40
MAX_NOTES = 10
TAIL_ROWS = 2


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…(+{len(text) - limit} characters)"


def _literal(value: Value, limit: int) -> str:
    """Text is quoted, so that 12 and "12", or TRUE and "TRUE", can be told apart."""
    if value is None:
        return "(not calculated)"
    if isinstance(value, Error):
        return value[:20]
    if isinstance(value, str):
        return json.dumps(_cut(value, limit), ensure_ascii=False).replace("\xa0", "\\u00a0")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def _cell(sheet: Sheet, place: Place, limit: int) -> str:
    text = f"{address(place)}={_literal(sheet.value(place), limit)}"
    if formula := sheet.formulas.get(place):
        spelling = "=" + _cut(sheet.formula(place), 2 * limit).replace("\n", " ")
        text += f" [{{{spelling}}} over {formula.ref[:20]}]" if formula.kind == "array" else f" [{spelling}]"
    return text


def _row(sheet: Sheet, places: Sequence[Place], budget: int, limit: int) -> str:
    cells: list[str] = []
    for place in places:
        text = _cell(sheet, place, limit)
        if cells and len(text) > budget:
            cells.append(f"… {address(place)}:{address(places[-1])} not shown")
            break
        cells.append(text)
        budget -= len(text) + 3
    return " | ".join(cells)


def _grid(sheet: Sheet, area: Area, budget: int, limit: int) -> list[str]:
    """The first rows that fit, and the last two: totals and the end of the data are there."""
    places = sorted(area.select(sheet.filled))
    rows = [list(cells) for _, cells in groupby(places, key=lambda place: place[0])]
    width = budget // max(1, min(len(rows), TAIL_ROWS + 3))
    split = max(0, len(rows) - TAIL_ROWS)
    tail = [_row(sheet, row, width, limit) for row in rows[split:]]
    budget -= sum(map(len, tail))
    head: list[str] = []
    for row in rows[:split]:
        line = _row(sheet, row, width, limit)
        if head and len(line) > budget:
            head.append(f"… rows {row[0][0]} to {rows[split - 1][0][0]} not shown")
            break
        head.append(line)
        budget -= len(line) + 1
    return head + tail or ["(empty)"]


def blocks(places: Iterable[Place]) -> list[Area]:
    """Cover cells with few rectangles: runs along rows, joined downwards."""
    runs: list[list[int]] = []
    for row, column in sorted(places):
        if runs and runs[-1][0] == row and runs[-1][2] == column - 1:
            runs[-1][2] = column
        else:
            runs.append([row, column, column])
    tops: dict[tuple[int, int, int], int] = {}
    for row, left, right in runs:
        tops[row, left, right] = tops.pop((row - 1, left, right), row)
    return sorted(Area("", top, left, bottom, right) for (bottom, left, right), top in tops.items())


def _listed(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def _notes(book: Book, sheet: Sheet, area: Area, budget: int) -> list[str]:
    notes = []
    if tables := [f"{table.get('displayName')} ({table.get('ref')})"[:80] for table in sheet.tables]:
        notes.append(f"Tables: {_listed(tables, 5)}")
    if merged := [block.cells for block in sheet.merged if area.holds((block.top, block.left))]:
        notes.append(f"Merged: {_listed(merged, 8)}")
    if hidden := blocks((row, 1) for row in sheet.hidden_rows if area.top <= row <= area.bottom):
        notes.append(f"Hidden rows: {_listed([f'{block.top}:{block.bottom}' for block in hidden], 8)}")
    looks: dict[str, list[Place]] = defaultdict(list)
    for place in area.select(sheet.styles):
        if look := book.styles.look(sheet.styles[place]):
            looks[look].append(place)
    for look, places in list(looks.items())[:MAX_NOTES]:
        notes.append(f"Style of {_listed([block.cells for block in blocks(places)], 6)}: {look}")
    kept: list[str] = []
    for note in notes:
        if (budget := budget - len(note) - 1) >= 0:
            kept.append(note)
    return kept


def _section(book: Book, sheet: Sheet, area: Area, budget: int, limit: int, styles: bool) -> list[str]:
    notes = _notes(book, sheet, area, budget // 4) if styles else []
    return _grid(sheet, area, budget - sum(map(len, notes)), limit) + notes


def _bounded(lines: Iterable[str], budget: int) -> str:
    text = "\n".join(lines)
    return text if len(text) <= budget else text[: budget - 6].rpartition("\n")[0] + "\n…(cut)"


def outline(book: Book, areas: Sequence[Area], budget: int) -> str:
    """Every sheet in brief. Those that hold the answer get a double share."""
    graded = {area.sheet.casefold() for area in areas}
    shown = set(sorted(book.names, key=lambda name: name.casefold() not in graded)[: max(1, budget // 700)])
    sheets = [book[name] for name in book.names if name in shown]
    shares = {sheet.name: 2 if sheet.name.casefold() in graded else 1 for sheet in sheets}
    lines = [f"Sheets: {_listed([quoted(name[:40]) for name in book.names], MAX_SHEETS)}"]
    if names := [f"{name}={_cut(text, 60)}"[:120] for name, _, text in book.defined if "#REF!" not in text]:
        lines.append(f"Defined names: {_listed(names, 8)}")
    left = int(budget * 0.9) - sum(map(len, lines))
    sections = {}
    # Small sheets go first, so that what they leave over goes to the large ones.
    for sheet in sorted(sheets, key=lambda sheet: len(sheet.filled)):
        share = left * shares[sheet.name] // sum(shares.values()) - 150
        title = f"\n## {quoted(sheet.name[:40])}" + (f", cells {sheet.extent.cells}" if sheet.extent else "")
        title += ", hidden" if sheet.name in book.hidden else ""
        sections[sheet.name] = [title, *_section(book, sheet, Area(sheet.name), share, 80, styles=True)]
        left -= sum(len(line) + 1 for line in sections[sheet.name])
        del shares[sheet.name]
    return _bounded([*lines, *(line for sheet in sheets for line in sections[sheet.name])], budget)


def ranges(book: Book, areas: Sequence[Area], budget: int, *, styles: bool) -> str:
    """The cells of some areas. The fewer the cells, the more of a long text is shown."""
    lines = []
    for area in areas:
        lines.append(f"## {area}")
        if sheet := book.sheet(area.sheet):
            share = int(budget * 0.9) // len(areas) - 100
            lines += _section(book, sheet, area, share, max(80, share // (4 * area.size)), styles)
        else:
            lines.append(f"There is no such sheet. The sheets are {_listed(book.names, MAX_SHEETS)}.")
    return _bounded(lines, budget)
