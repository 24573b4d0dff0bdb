"""Word files through anydoc, and PowerPoint files through python-pptx, which tells the slides apart."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import anydoc

from ._blocks import Block, Unreadable, table
from ._mending import RAISED, tidy

_ENCRYPTED = "is encrypted. Save a copy with no password"
_BODY = "word/document.xml"
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def read_word(data: bytes) -> list[Block]:
    """A Word file's blocks, footnotes last. It has no pages until it is laid out."""
    try:
        document = anydoc.to_document(data, anydoc.format_from_bytes(data) or "docx")
    except anydoc.EncryptedError as error:
        raise Unreadable(_ENCRYPTED) from error
    except anydoc.ResourceLimitError as error:
        raise Unreadable("unpacks to more than the reader's limits") from error
    if shown := _as_shown(data):  # Only now is the file known to be within anydoc's limits.
        document = anydoc.to_document(shown, "docx")
    numbers = {note.id: number for number, note in enumerate(document.notes, 1)}
    word = _Word(numbers)
    notes = (Block(f"[{numbers[note.id]}] {word.flat(note.blocks)}") for note in document.notes)
    return [*word.blocks(document.blocks), *notes]


def _as_shown(data: bytes) -> bytes | None:
    """The file without its hidden text and with its raised digits as such, if it has either.

    anydoc reports neither, and would read 10³ as 103.
    """
    from lxml import etree

    if not zipfile.is_zipfile(io.BytesIO(data)):
        return None
    with zipfile.ZipFile(io.BytesIO(data)) as old:
        if _BODY not in old.namelist() or not re.search(rb"superscript|:vanish", xml := old.read(_BODY)):
            return None
        body = etree.fromstring(xml, etree.XMLParser(resolve_entities=False, huge_tree=True))
        for text in body.iter(f"{_W}t"):
            hidden = text.find(f"../{_W}rPr/{_W}vanish")
            if hidden is not None and hidden.get(f"{_W}val") not in ("0", "false", "off"):
                text.text = ""
            elif text.find(f"../{_W}rPr/{_W}vertAlign[@{_W}val='superscript']") is not None:
                text.text = (text.text or "").translate(RAISED)
        with zipfile.ZipFile(shown := io.BytesIO(), "w") as new:
            for name in (name for name in old.namelist() if name.endswith((".xml", ".rels"))):
                new.writestr(name, etree.tostring(body) if name == _BODY else old.read(name))
    return shown.getvalue()


class _Word:
    def __init__(self, note_numbers: dict[str, int]) -> None:
        self._note_numbers = note_numbers

    def blocks(self, blocks: Iterable[Any]) -> Iterator[Block]:
        for block in blocks:
            if block.table and block.table.kind == "data":
                grid = block.table.grid
                # A merged cell is repeated, so that each row and column that it spans can be read alone.
                cells = [[s.cell or grid[s.origin_row][s.origin_col].cell for s in row] for row in grid]
                yield table([[self.flat(cell.blocks) for cell in row] for row in cells])
            elif block.table:
                for cell in (slot.cell for row in block.table.grid for slot in row if slot.cell):
                    yield from self.blocks(cell.blocks)
            elif block.list:
                for number, item in enumerate(block.list.items, block.list.start):
                    marker = item.marker_label or (f"{number}." if block.list.marker == "decimal" else "-")
                    first, *rest = list(self.blocks(item.blocks)) or [Block()]
                    first.text = first.text and f"{marker} {first.text}"
                    yield from (first, *rest)
            elif block.blocks:
                yield from self.blocks(block.blocks)
            else:
                yield Block(tidy(block.text or self._text(block.content or [])), min(block.level or 0, 6))

    def flat(self, blocks: Iterable[Any]) -> str:
        lines = (
            line
            for b in self.blocks(blocks)
            for line in (b.text, *(", ".join(filter(None, row)) for row in b.rows))
        )
        return "; ".join(filter(None, lines))

    def _text(self, inlines: Iterable[Any]) -> str:
        return "".join(map(self._inline, inlines))

    def _inline(self, inline: Any) -> str:
        match inline.kind:
            case "link":
                return self._text(inline.content)
            case "line_break":
                return "\n"
            case "note_ref":
                return f" [{self._note_numbers.get(inline.note_id, '?')}]"
            case "checkbox":
                return "[x] " if inline.checked else "[ ] "
        return f"~~{inline.text}~~" if inline.style and inline.style.strike else str(inline.text or "")


def read_slides(data: bytes) -> list[Block]:
    """The blocks of each slide: its title, its shapes from the top down, and its speaker's notes."""
    import pptx

    if "EncryptedPackage".encode("utf-16-le") in data and not data.startswith(b"PK"):
        raise Unreadable(_ENCRYPTED)
    blocks = []
    for number, slide in enumerate(pptx.Presentation(io.BytesIO(data)).slides, 1):
        if (title := slide.shapes.title) is not None:
            blocks.append(Block(_frame_text(title.text_frame), 2, page=number))
        blocks += _shapes((shape for shape in slide.shapes if shape != title), number)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            blocks.append(Block(_frame_text(notes), page=number))
    return blocks


def _frame_text(frame: Any) -> str:
    for run in (run for paragraph in frame.paragraphs for run in paragraph.runs):
        if re.match("[1-9]", run.font._rPr.get("baseline", "")):
            run.text = run.text.translate(RAISED)
    return tidy(frame.text.replace("\v", "\n"))


def _shapes(shapes: Iterable[Any], page: int) -> Iterator[Block]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes, page)
        elif getattr(shape, "has_table", False):
            yield table(_slide_rows(shape.table), page)
        elif getattr(shape, "has_text_frame", False):
            yield Block(_frame_text(shape.text_frame), page=page)


def _slide_rows(grid: Any) -> list[list[str]]:
    cells = [list(row.cells) for row in grid.rows]
    rows = [[_frame_text(cell.text_frame) for cell in row] for row in cells]
    for y, row in enumerate(cells):
        for x, cell in enumerate(row):
            for spanned in rows[y : y + cell.span_height] if cell.is_merge_origin else ():
                spanned[x : x + cell.span_width] = [rows[y][x]] * cell.span_width
    return rows
