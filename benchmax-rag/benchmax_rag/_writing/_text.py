"""Words, and the language that they are in."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RAISED = "⁰¹²³⁴-⁹"
# Vowel signs, which are no letters to \w.
_MARKS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_WORD = re.compile(rf"\d+(?:[.,]\d+)+|[{_UNSPACED}{_RAISED}]|(?:[^\W_{_UNSPACED}{_RAISED}]|[{_MARKS}])+")
_CHARACTER = re.compile(f"[{_UNSPACED}]")
# How much likelier, in natural logarithms, one language must be than another for that to count.
_MARGIN = 10


def words(text: str) -> list[str]:
    """The words and numbers of ``text``. In a script with no spaces, each character is one."""
    return _WORD.findall(unicodedata.normalize("NFC", text))


def folded(text: str) -> list[str]:
    return words(text.casefold())


def length(tokens: Sequence[str]) -> float:
    """About how many words there are, with two characters to a word where there are no spaces."""
    return len(tokens) - sum(bool(_CHARACTER.match(token)) for token in tokens) / 2


def holds(tokens: Sequence[str], part: Sequence[str]) -> bool:
    return bool(part) and f" {' '.join(part)} " in f" {' '.join(tokens)} "


def _likelihoods(text: str) -> dict[str, float]:
    """Each language's score for ``text``, best first. Names and numbers say nothing of it, and are left out."""
    import py3langid

    pieces = dict.fromkeys(text[:2_000].split())
    common = [p for at, p in enumerate(pieces) if not p[0].isdigit() and not (at and p[0].isupper())]
    return dict(py3langid.rank(" ".join(piece for piece in common if words(piece))))


def language_of(text: str) -> str | None:
    """The ISO code of a passage's language, or None where that is not plain, as in a table of figures."""
    (best, score), (_, second), *_ = _likelihoods(text).items()
    return best if score - second > _MARGIN and best != "zxx" else None


def may_be_in(question: str, language: str) -> bool:
    scores = _likelihoods(question)
    return max(scores.values()) - scores[language] < _MARGIN


def language_name(code: str) -> str:
    import babel

    return str(babel.Locale("en").languages.get(code, code))
