"""Cutting text into pieces of a passage's size."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from semantic_text_splitter import MarkdownSplitter, TextSplitter

HEADING = re.compile(r"^#{1,6} +(\S.*)", re.MULTILINE)


def chunks(
    kind: type[TextSplitter | MarkdownSplitter], text: str, size: int, *, overlap: bool = True
) -> Iterator[str]:
    """The splitter gets a block at a time, since its time grows with the square of a line's length."""
    splitter, start, block = kind(size, size // 8 * overlap), 0, 50 * size
    while len(text) - start > block:
        gaps = (
            text.rfind(gap, start + block // 2, start + block) for gap in ("\n#", "\n\n", "\n", ". ", " ")
        )
        end = next((at + 1 for at in gaps if at > 0), start + block)
        yield from splitter.chunks(text[start:end])
        start = end
    yield from splitter.chunks(text[start:])


def with_headings(pieces: Iterable[str]) -> Iterator[str]:
    """A heading that was cut from its long section joins the chunk that follows it."""
    held = ""
    for chunk in pieces:
        if HEADING.fullmatch(chunk):
            held += f"{chunk}\n\n"
        else:
            yield held + chunk
            held = ""
    if held:
        yield held.strip()
