"""Golds that were probably saved in a form other than the one meant. None can be mended without a guess."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._kernel._answer import text_of
from .._kernel._records import Example, Row
from ._cells import cell_text

_PLACEHOLDERS = ("n/a", "null", "tbd", "todo", "?", "--", "\\n")
_DAY_OR_MONTH_FIRST = re.compile(r"0?([1-9]|1[0-2])([./-])(?!0?\1\2)0?(?:[1-9]|1[0-2])\2[12]\d{3}")
_ACCOUNTANTS_MINUS = re.compile(r"[$€£]?\([$€£]?\d+(?:,\d{3})*(?:\.\d+)?\)|\d[\d,.]*-")
# A spreadsheet counts days from 1900, so these are the years from 1927 to 2064.
_DAY_COUNT = re.compile(r"[1-5]\d{4}")
_ASKS_FOR_A_DATE = re.compile(r"(?i)^when (?:did|was|were|is|does|will)\b|\b(?:what|which) date\b")


def _doubt(gold: str, example: Example) -> tuple[str, str] | None:
    """Return what may be wrong with a gold, and the remedy."""
    if gold.lower() in _PLACEHOLDERS:
        return "is taken for the gold", "To skip a row, leave its gold blank"
    if _DAY_OR_MONTH_FIRST.fullmatch(gold):
        return "may have its day or its month first, so it is compared as text", "Write dates as 2024-01-31"
    if _ACCOUNTANTS_MINUS.fullmatch(gold):
        return "is not read as a negative number", "If it is one, put a minus sign before it"
    if _DAY_COUNT.fullmatch(gold) and _ASKS_FOR_A_DATE.search(text_of(example.messages[-1].get("content"))):
        return "looks like a date that a spreadsheet saved as a number", "Write dates as 2024-01-31"
    return None


def doubtful_golds(rows: Sequence[tuple[Row, Example]]) -> Iterator[str]:
    """Yield a warning about the first gold of each doubtful kind."""
    warned = set()
    for row, example in rows:
        doubt = _doubt(cell_text(example.ground_truth).strip(), example)
        if doubt and doubt not in warned:
            warned.add(doubt)
            yield f"In {getattr(row, 'origin', 'a row')}, {example.ground_truth!r} {doubt[0]}. {doubt[1]}."
