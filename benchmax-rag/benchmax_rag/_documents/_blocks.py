"""What every format is read into, and how that becomes Markdown."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import msgspec


class Unreadable(Exception):
    """A file is left out. The message says why, and follows the file's name."""


class Verdict(msgspec.Struct):
    """Why a file is left out, or else which of its pages are."""

    problem: str = ""
    unread_pages: list[int] = []


class Block(msgspec.Struct, array_like=True):
    """A heading (``level`` 1 to 6), a table (``rows``, header first) or a paragraph. ``page`` 0 is unknown."""

    text: str = ""
    level: int = 0
    rows: list[list[str]] = []
    page: int = 0


def table(rows: Sequence[Sequence[str]], page: int = 0) -> Block:
    """A table with one line in each cell, and no empty row."""
    cells = ([" ".join(cell.split()) for cell in row] for row in rows)
    return Block(rows=[row for row in cells if any(row)], page=page)


def markdown_pages(blocks: Sequence[Block], size: int) -> Iterator[tuple[int, str]]:
    """Each page's number and text. A table over ``size`` characters is cut, and each piece has the header."""
    for page, group in itertools.groupby(blocks, lambda block: block.page):
        yield page, "\n\n".join(piece for block in group for piece in _markdown(block, size))


def _markdown(block: Block, size: int) -> Iterator[str]:
    if block.level:
        yield f"{'#' * block.level} {' '.join(block.text.split())}"
    elif not block.rows:
        # A line of a script or a "# of items" is no heading.
        yield f"\n{block.text}".replace("\n#", "\n\\#")[1:]
    else:
        first, *lines = ("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in block.rows)
        piece = header = f"{first}\n|{'---|' * len(block.rows[0])}"
        for line in lines:
            if piece != header and len(piece) + len(line) >= size > 2 * len(header):
                yield piece
                piece = header
            piece += f"\n{line}"
        yield piece
