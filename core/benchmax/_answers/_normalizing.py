"""Comparing short answers as text, less what does not change their meaning."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter

_ARTICLES = frozenset({"a", "an", "the"})
_SIGNS = str.maketrans({"−": "-", "–": "-", "⁄": "/", "♯": "#", "♭": "b", "’": "", "'": ""})
# An "a" is an article at the start or after one of these. Elsewhere it may be a name, as in "vitamin A deficiency".
_BEFORE_ARTICLE = re.compile("|and|or|but|not|is|was|as|at|by|for|from|in|into|like|of|on|to|with")
_POWER = re.compile(r"(?<=\d)(?=[⁰¹²³⁴-⁹⁻])")
_MINUS_BEFORE_SIGN = re.compile(r"(?<!\w)-([^\w\s.-])(?=\d)")
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_DOTTED = re.compile(r"\b(?:[a-z]\.){2,}")
_THOUSANDS = re.compile(r"(?<![\d,.])\d{1,3}(?:,\d{3})+(?!,?\d)")
_OPERATORS = re.compile(r"([<>=≠≤≥^√±])|(?<=\d) ?([+×÷]) ?(?=\d)")
_TRAILING_ZEROS = re.compile(r"(?<![\d.])(\d+)\.0+(?!\.?\d)")


def _belongs(text: str, at: int) -> bool:
    """Say whether a character carries meaning: a letter, or a sign such as those in -5, 1.5, 1/2 and C++."""
    char, before, after = text[at], text[at - 1 : at], text[at + 1 : at + 2]
    if char.isalnum() or unicodedata.category(char)[0] == "M":
        return True
    if char in "<>=≠≤≥^√±+×÷" and before == after == " ":
        return True
    if char == "-" and (before.isalpha() or after == "."):  # As in A- and AB-, or in -.5.
        is_grade = before.isalpha() and not text[max(at - 3, 0) : at].rjust(3).isalpha() and after in " ,.)*"
        return is_grade or (not before.isalnum() and text[at + 2 : at + 3].isdigit())
    if char in "-.":
        return after.isdigit() and (not before.isalnum() or (char == "." and before.isdigit()))
    if char in "/:":
        return before.isdigit() and after.isdigit()
    return char in "+#" and (before.isalnum() or before == "+") and not after.isalnum()


def normalize_answer(text: object) -> str:
    """Drop letter case, Latin accents, punctuation, articles and extra spaces.

    Signs, decimal points and comparisons stay, so `-5` is not `5` and `1.5` is not `15`. An answer made only
    of articles or symbols, such as `A` or `>`, is kept. Currency signs go: `match_answer` tells those apart.
    """
    marked = _POWER.sub("^", str(text).replace("½", " ½"))
    folded = _MINUS_BEFORE_SIGN.sub(
        r"\1-", unicodedata.normalize("NFKD", marked).casefold().translate(_SIGNS)
    )
    folded = _DOTTED.sub(lambda match: match[0].replace(".", ""), _ACCENTS.sub("", folded))
    folded = _THOUSANDS.sub(lambda match: match[0].replace(",", ""), folded)
    folded = unicodedata.normalize("NFC", _TRAILING_ZEROS.sub(r"\1", folded))
    folded = _OPERATORS.sub(lambda match: f" {match[1] or match[2]} ", folded)
    words = "".join(char if _belongs(folded, at) else " " for at, char in enumerate(folded)).split()
    kept = [
        word
        for before, word, after in zip(["", *words], words, words[1:], strict=False)
        if word not in _ARTICLES
        or (word == "a" and ((len(after) == 1 and after.isalpha()) or not _BEFORE_ARTICLE.fullmatch(before)))
    ] + words[-1:]
    return " ".join(kept or folded.split())


def token_f1(prediction: object, gold: object) -> float:
    """Return the F1 of the words that two answers share, after `normalize_answer`."""
    ours, theirs = normalize_answer(prediction).split(), normalize_answer(gold).split()
    shared = (Counter(ours) & Counter(theirs)).total()
    return 2 * shared / (len(ours) + len(theirs)) if shared else 0.0
