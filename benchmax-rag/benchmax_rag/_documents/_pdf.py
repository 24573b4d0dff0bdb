"""PDF. LiteParse finds the layout, and PDFium's characters supply what that leaves out."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import liteparse
import pypdfium2

from ._blocks import Block, Unreadable, table
from ._mending import RAISED, line_mender

MAX_PAGES = 5_000
# A picture with less text than this, such as a scanner's stamp, is a scan.
_STAMP_CHARS = 60
_EMPHASIS_OR_ESCAPE = re.compile(r"\\([\\*_])|\*+")
_WORD_OR_NUMBER = re.compile(r"(?<![\w.,])(\w(?:[\w.,]{0,40}\w)?)")
_WITH_MARK = re.compile(rf"{_WORD_OR_NUMBER.pattern}(?:\r\n(\d{{1,2}})\b)?")
# What a font with no map to Unicode leaves in place of letters.
_GIBBERISH = re.compile(r"[\x00-\x1f!#$%&'+*()/\\\]\ue000-\uf8ff\ufffd]")
_LOWERED_BY_LITEPARSE = str.maketrans("¹²³", "123")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_CUT_WORD = re.compile(r"[^\W\d_][-\u2010]$")


def read_pdf(data: bytes) -> tuple[list[Block], list[int]]:
    """The blocks of a PDF, and the pages that are pictures or have unreadable fonts."""
    # Anything else would make LiteParse look for a program to convert it with.
    if (start := data.find(b"%PDF-", 0, 1024)) < 0:
        raise Unreadable("is damaged, or is not a PDF")
    data = data[start:]
    texts, marks, unread = [], [], []
    with _open(data) as document:
        if len(document) > MAX_PAGES:
            raise Unreadable(f"has more than the limit of {MAX_PAGES:,} pages")
        for number, page in enumerate(document, 1):
            characters = page.get_textpage()
            texts.append(characters.get_text_range())
            marks.append(_raised_digits(characters, texts[-1]))
            if _is_unreadable(page, texts[-1]):
                unread.append(number)
            page.close()
    # Its own removal of headers also takes sentences that differ only in their numbers.
    parser = liteparse.LiteParse(
        ocr_enabled=False,
        quiet=True,
        extract_blocks=True,
        extract_links=False,
        keep_headers_footers=True,
        max_pages=MAX_PAGES,
    )
    pages = [
        list(_blocks(page, texts[page.page_num - 1]))
        for page in parser.parse(data).pages
        if page.page_num not in unread
    ]
    blocks, split_words = _across_pages(_without_running_lines(pages))
    mend = line_mender("\n.\n".join([*texts, *split_words]))

    def clean(text: str, page: int) -> str:
        return mend(_WORD_OR_NUMBER.sub(lambda match: marks[page - 1].get(match[0], match[0]), text))

    for block in blocks:
        block.text = clean(block.text, block.page)
        block.rows = [[clean(cell, block.page) for cell in row] for row in block.rows]
    return blocks, unread


def _open(data: bytes) -> Any:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
        raise Unreadable("is encrypted. Save a copy with no password" if locked else "is damaged") from error


def _is_unreadable(page: Any, text: str) -> bool:
    shown = "".join(text.split())
    if len(_GIBBERISH.findall(shown)) > 0.4 * len(text):
        return True
    if len(shown) >= _STAMP_CHARS:
        return False
    width, height = page.get_size()
    pictures = (item.get_bounds() for item in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    return bool(area > (0.7 * width * height if shown else 0))


def _raised_digits(characters: Any, text: str) -> dict[str, str]:
    """The words that end in a footnote's mark or a power, as they should read: 453 with note 2 is not 4532."""

    def box(at: int) -> Any:
        return characters.get_charbox(
            pypdfium2.raw.FPDFText_GetCharIndexFromTextIndex(characters, at), loose=True
        )

    # PDFium counts in UTF-16, and takes a raised character for a new line.
    text = re.sub("[^\0-\uffff]", "  ", text)
    readings: dict[str, set[str]] = defaultdict(set)
    for match in _WITH_MARK.finditer(text):
        word = match[1] + (match[2] or "")
        if len(word) < 2 or not word[-1].isdigit():
            continue
        places = [*range(*match.span(1)), *range(*match.span(2))]
        _, bottom, _, top = box(places[0])
        plain = len(word)
        while plain > 1 and word[plain - 1].isdigit():
            _, low, _, high = box(places[plain - 1])
            if not (bottom + 0.2 * (top - bottom) < low < top and high - low < 0.9 * (top - bottom)):
                break
            plain -= 1
        readings[word.translate(_LOWERED_BY_LITEPARSE)].add(word[:plain] + word[plain:].translate(RAISED))
    # A page with both 10³ and 103 is left as it is.
    return {word: min(forms) for word, forms in readings.items() if len(forms) == 1 and word not in forms}


def _blocks(page: Any, text: str) -> Iterator[Block]:
    def plain(markdown: str | None) -> str:
        return _EMPHASIS_OR_ESCAPE.sub(r"\1", markdown or "")

    number = page.page_num
    if len(_RIGHT_TO_LEFT.findall(text)) > len(text) / 10:  # LiteParse would shuffle the words.
        yield Block(" ".join(text.split()), page=number)
        return
    for block in page.blocks or []:
        if block.kind == "table":
            yield table([[cell.text for cell in row] for row in [block.header or [], *block.rows]], number)
        elif block.lines:
            yield Block("\n".join(block.lines), page=number)
        elif block.kind == "list_item":
            yield Block(f"{block.marker if block.ordered else '-'} {plain(block.text)}", page=number)
        elif words := plain(block.text):
            is_title = block.bold and len(words) < 80 and words[-1].isalnum()
            level = block.level if block.kind == "heading" else 6 * is_title
            yield Block(words, level, page=number)


def _without_running_lines(pages: list[list[Block]]) -> list[list[Block]]:
    """Drop page numbers, and keep only the first of a line that heads or ends most pages."""

    def key(block: Block) -> str:
        return re.sub(rf"(?<![\d.,]){block.page}(?![\d.,])", "#", block.text)

    def edges(page: list[Block]) -> list[Block]:
        return [b for b in (page[0], page[-1]) if 0 < len(b.text) < 120] if len(page) > 1 else []

    counts = Counter(text for page in pages for text in set(map(key, edges(page))))
    seen, dropped = {"#"}, set()
    for block in itertools.chain.from_iterable(map(edges, pages)):
        if key(block) in seen:
            dropped.add(id(block))
        elif counts[key(block)] >= max(3, len(pages) / 2):
            seen.add(key(block))
    return [[block for block in page if id(block) not in dropped] for page in pages]


def _across_pages(pages: list[list[Block]]) -> tuple[list[Block], list[str]]:
    """Give a table that goes on its header again, and bring back the end of a word from the next column or page.

    Also returns those words, with their line breaks.
    """
    blocks, split_words = [block for page in pages for block in page], []
    for before, after in itertools.pairwise(blocks):
        if before.rows and after.rows and before.page + 1 == after.page:
            header, first = before.rows[0], after.rows[0]
            if len(header) == len(first) and header != first and any(map(str.isdigit, "".join(first))):
                after.rows.insert(0, header)
        elif _CUT_WORD.search(before.text[-2:]) and after.text[:1].islower():
            end, _, after.text = after.text.partition(" ")
            split_words.append(f"{before.text.split()[-1]}\n{end}")
            before.text += end
    return blocks, split_words
