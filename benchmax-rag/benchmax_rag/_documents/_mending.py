"""Undoing what typesetting did to words, so that a search finds them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Ligatures, Arabic letters in their joined shapes, and the radicals that some fonts put for Chinese characters.
_SHAPES = re.compile("[\u0132\u0133\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc]+")
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u00ad\u200b\u2060\ue000-\uf8ff\ufeff\ufffe\uffff]")
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uff60"
_WRAPPED = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_LETTERS = r"[^\W\d_]{1,60}"
# PDFium puts U+FFFE for a hyphen at the end of a line, where it has noticed one.
_BROKEN = re.compile(rf"(-?)\b({_LETTERS})(?:\ufffe|[-\u00ad\u2010] ?\r?\n)\s{{0,9}}({_LETTERS})(-?)")
_WORD = re.compile(rf"{_LETTERS}(?:-{_LETTERS})?")
_SPLIT_WORD = re.compile(rf"\b({_LETTERS})(?:[-\u2010] ?({_LETTERS}))?")
_OPENS_COMPOUNDS = {"well", "self", "non", "half", "full", "long", "short", "high", "low", "cross", "third"}
# As in "pre- and post-war" or "Ein- und Ausfuhr".
_CONJUNCTIONS = {"and", "or", "und", "oder", "bzw", "sowie", "och", "og", "eller"}


def tidy(text: str) -> str:
    """``text`` with plain letters for ligatures, and without characters that show nothing."""
    text = _SHAPES.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text.replace("\u00a0", " "))).strip()


def line_mender(lines: str) -> Callable[[str], str]:
    """A function that mends a paragraph of the document whose text, line by line, is ``lines``.

    A hyphen at the end of a line may belong to the word, as in "well-known". The rest of the document tells.
    """
    lines = unicodedata.normalize("NFKC", lines)
    whole = re.sub(rf"\b{_LETTERS}-\s*\n", " ", _BROKEN.sub(" ", lines)).lower()
    words = {*_WORD.findall(whole), *re.findall(_LETTERS, whole)}
    breaks = _BROKEN.findall(lines)
    # Word processors break lines only at real hyphens, unless they are told otherwise.
    hyphenates = sum((left + right).lower() in words for _, left, right, _ in breaks) > len(breaks) / 5

    def joint(left: str, right: str, *, in_compound: bool) -> str:
        first, second = left.lower(), right.lower()
        if first + second in words:
            return ""
        if right in _CONJUNCTIONS and not in_compound:
            return "- "
        keeps_hyphen = (
            in_compound
            or f"{first}-{second}" in words
            or (right[0].isupper() != left.isupper())
            or (first in _OPENS_COMPOUNDS and len(second) > 3)
            or (not hyphenates and first in words and second in words and len(first) > 2)
        )
        return "-" if keeps_hyphen else ""

    mended: dict[str, str] = {
        left + right: left + joint(left, right, in_compound=bool(before or after)) + right
        for before, left, right, after in breaks
    }

    def mend_word(match: re.Match[str]) -> str:
        left, right = match.groups("")
        if left + right in mended:
            return mended[left + right]
        return (
            mended.get(left, left)
            + match[0][len(left) : len(match[0]) - len(right)]
            + mended.get(right, right)
        )

    return lambda text: _SPLIT_WORD.sub(mend_word, _WRAPPED.sub("", tidy(text)))
