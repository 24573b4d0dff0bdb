"""One spelling for the words and numbers of an answer."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from ._normalizing import normalize_answer

Words = tuple[str, ...]

_SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "lakh": 10**5,
    "million": 10**6,
    "crore": 10**7,
    "billion": 10**9,
    "bn": 10**9,
    "trillion": 10**12,
}
_SCALED = re.compile(rf"(?<![\d.,])(\d{{1,15}}(?:\.\d{{1,15}})?) ?({'|'.join(_SCALES)})\b", re.I | re.A)
# The parser would read "millions" as a number, so a word that ends in s is kept from it.
_SINGULAR_WORDS = re.compile(r"\b(?:[a-z]+(?<!s)\b[ -]?)+", re.I)
_ROMAN = re.compile(r"(?![xv]$)x{0,3}(?:ix|iv|v?i{0,3})")
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_RANGE = re.compile(r"(?:^from )?(?<!\S)(\d+) to (?=\d)")
_SYNONYMS = {"bce": "bc", "ce": "ad", "mt": "mount", "saint": "st"}


def with_digits(text: str) -> str:
    """Write English numbers such as "twenty-one" and "3.5 million" in digits, and leave the rest as it is."""
    from text_to_num import alpha2digit

    def multiplied(found: re.Match[str]) -> str:
        return format((Decimal(found[1]) * _SCALES[found[2].lower()]).normalize(), "f")

    text = _SCALED.sub(multiplied, text)
    return _SCALED.sub(multiplied, _SINGULAR_WORDS.sub(lambda run: alpha2digit(run[0], "en", 0), text))


def with_plain_letters(text: str) -> str:
    """Write Latin letters such as ł and ø, and the digits of any script, in ASCII. Other scripts stay."""
    if text.isascii():
        return text
    from anyascii import anyascii

    return "".join(
        anyascii(char) if char.isdecimal() or unicodedata.name(char, "").startswith("LATIN") else char
        for char in text
    )


@functools.lru_cache(maxsize=4096)
def words_of(text: str) -> Words:
    """Return the words of `normalize_answer`, with numbers in digits, "3 to 1" as "3-1" and "Mary II" as "Mary 2"."""
    plain = normalize_answer(with_plain_letters(text).replace("&", " and "))
    words = [_SYNONYMS.get(word, word) for word in _RANGE.sub(r"\1 ", with_digits(plain)).split()]
    # A lone V or X is more often a letter, as in "chromosome X".
    if len(words) > 1 and words[-2].isalpha() and _ROMAN.fullmatch(words[-1]):
        units = words[-1].lstrip("x")
        words[-1] = str(10 * (len(words[-1]) - len(units)) + _ROMAN_UNITS.index(units))
    return tuple(words)


def run_together(words: Sequence[str]) -> str:
    """Join words so that spacing does not count, except where it keeps two numbers apart."""
    return re.sub(r"(?<=[^\W\d]) | (?=[^\W\d])", "", " ".join(words))


def singular(word: str) -> str:
    """Return a stem that a regular English noun shares with its plural."""
    if len(word) <= 3 or not word.isalpha() or word.endswith("ss"):
        return word
    return re.sub(r"(?<=[sxz])es$|(?<=[cs]h)es$|s$", "", re.sub("ies$", "y", word))


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def position_of(part: Words, whole: Words) -> int | None:
    """Return where the words of `part` stand in a row in `whole`, if they do."""
    starts = range(len(whole) - len(part) + 1) if part else ()
    return next((start for start in starts if whole[start : start + len(part)] == part), None)


def signs_differ(first: str, second: str) -> bool:
    """Say whether both have signs of a currency or a unit, which `words_of` drops, and not the same ones."""
    ours, theirs = _signs(first), _signs(second)
    return bool(ours and theirs) and ours != theirs


@functools.lru_cache(maxsize=4096)
def _signs(text: str) -> tuple[str, ...]:
    chars = dict.fromkeys(unicodedata.normalize("NFKC", text))
    return tuple(char for char in chars if char in "%‰°" or unicodedata.category(char) == "Sc")
