"""Comparing short answers written in words."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import Counter

_ARTICLES = frozenset({"a", "an", "the"})
_SIGNS = str.maketrans({"−": "-", "⁄": "/", "’": "", "'": ""})
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_DOTTED = re.compile(r"\b(?:[a-z]\.){2,}")
_THOUSANDS = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?!,?\d)")
_OPERATORS = re.compile(r"([<>=≠≤≥^])|(?<=\d) ?([+×÷]) ?(?=\d)")
_TRAILING_ZEROS = re.compile(r"(?<![\d.])(\d+)\.0+(?!\.?\d)")


def _belongs(text: str, at: int) -> bool:
    """Say whether a character carries meaning: a letter, or a sign such as those in -5, 1.5, 1/2 and C++."""
    char, before, after = text[at], text[at - 1 : at], text[at + 1 : at + 2]
    if char.isalnum() or unicodedata.category(char)[0] == "M":
        return True
    if char in "<>=≠≤≥^+×÷" and before == after == " ":
        return True
    if char in "-.":
        return after.isdigit() and (not before.isalnum() or (char == "." and before.isdigit()))
    if char in "/:":
        return before.isdigit() and after.isdigit()
    return char in "+#" and (before.isalpha() or before == "+") and not after.isalnum()


def normalize_answer(text: object) -> str:
    """Drop letter case, Latin accents, punctuation, articles and extra spaces.

    Signs, decimal points and comparisons stay, so `-5` is not `5` and `1.5` is not `15`. An answer made only
    of articles or symbols, such as `A` or `>`, is kept.
    """
    folded = unicodedata.normalize("NFKD", str(text).replace("½", " ½")).casefold().translate(_SIGNS)
    folded = _DOTTED.sub(lambda match: match[0].replace(".", ""), _ACCENTS.sub("", folded))
    folded = _THOUSANDS.sub(lambda match: match[0].replace(",", ""), folded)
    folded = unicodedata.normalize("NFC", _TRAILING_ZEROS.sub(r"\1", folded))
    folded = _OPERATORS.sub(lambda match: f" {match[1] or match[2]} ", folded)
    words = "".join(char if _belongs(folded, at) else " " for at, char in enumerate(folded)).split()
    # An "a" that is last, or before another letter, is a name, as in "vitamin A" and "A, B".
    kept = [
        word
        for word, after in itertools.pairwise(words)
        if word not in _ARTICLES or (word == "a" and len(after) == 1 and after.isalpha())
    ] + words[-1:]
    return " ".join(kept or folded.split())


def token_f1(prediction: object, gold: object) -> float:
    """Return the F1 of the words that two answers share, after `normalize_answer`."""
    ours, theirs = normalize_answer(prediction).split(), normalize_answer(gold).split()
    shared = (Counter(ours) & Counter(theirs)).total()
    return 2 * shared / (len(ours) + len(theirs)) if shared else 0.0
