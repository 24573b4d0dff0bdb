"""Whether the words around a number leave its value alone, in any language. Workers only.

A word is dropped only if it is known: English, a unit or currency in Unicode's locale data (CLDR, through
Babel), or a word of the question. So a hedge or a multiple that nobody listed is refused.
"""

import pickle
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from babel.localedata import resolve_locale_filename
from spellchecker import SpellChecker

from benchmax_math._quantities import WORD, is_common

_LANGUAGES = (
    "ar bg bn ca cs da de el en es fa fi fil fr gu he hi hr hu id it ja kn ko ml mr ms nl no pa pl pt ro ru sk "
    "sr sv sw ta te th tr uk ur vi zh zh_Hant"
)
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
# What CLDR lacks: words that only count things, and the "is" that ends a sentence.
_COUNTERS = (
    "个 個 只 件 本 人 名 位 次 张 条 块 种 岁 歳 枚 匹 つ です 개 명 마리 권 입니다 คน ตัว ชิ้น шт штук stück"
)
# Bounds and multiples that a question may itself use, which would make them known.
_BOUNDS = re.compile(
    "mehr|weniger|mindestens|höchstens|nicht|dutzend|moins|pas|non|douzaines?|más|menos|mais|meno|più|docenas?|"
    "больше|более|меньше|менее|не|дюжин.*|.*(?:以上|以下|以内|未満|至少|最多|不|倍|이상|이하).*|.*多"
)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _words(text: str) -> list[str]:
    return re.findall(WORD, _fold(text))


def _texts(tree: Any) -> Iterator[str]:
    """Every pattern in a branch of the locale data."""
    if isinstance(tree, dict):
        for branch in tree.values():
            yield from _texts(branch)
    elif isinstance(text := getattr(tree, "pattern", tree), str):
        yield text


class Vocabulary:
    """Takes about a second to build, so a worker has one."""

    def __init__(self) -> None:
        self._english = SpellChecker(language="en")
        self._units = set(_COUNTERS.split())
        self._unit_parts: set[str] = set()
        """Words such as "square" and "per", which are harmless only beside a unit."""
        self._changing: set[str] = set()
        for language in _LANGUAGES.split():
            # Babel's own loader would keep every language's calendars and time zones in memory.
            self._learn(pickle.loads(Path(resolve_locale_filename(language)).read_bytes()))

    def _learn(self, locale: dict[str, Any]) -> None:
        scales = locale.get("compact_decimal_formats", {})
        for text in (
            *_texts(scales.get("long") or scales.get("short")),
            *_texts(locale["list_patterns"].get("or")),
        ):
            self._changing.update(_words(text))
        for unit, lengths in locale["unit_patterns"].items():
            if unit.startswith("concentr-per") and unit != "concentr-percent":  # "Per mille" is a multiple.
                continue
            for words in map(_words, _texts(lengths)):
                (self._units if len(words) == 1 else self._unit_parts).update(words)
        names = {*_texts(locale["currency_names"]), *_texts(locale["currency_names_plural"])}
        names = {_fold(name) for name in names if "(" not in name}
        self._units.update(word for name in names for word in _words(name))
        # Where words are not spaced, "dollar" is the start or end that several currencies share.
        ends = Counter(
            end
            for name in filter(_UNSPACED.match, names)
            for size in range(1, len(name))
            for end in (name[: size + 1], name[-size:])
        )
        self._units.update(end for end, count in ends.items() if count >= 5)

    def changes_value(self, answer: str, gold: str) -> bool:
        """Whether the answer has a word for "or", "thousand" or the like that the gold lacks."""
        words = set(_words(re.sub(r"\\[a-zA-Z]+", " ", answer))) - set(_words(gold))
        return any(self._is_changing(word) for word in words if len(word) > 2 or not word.isascii())

    def _is_changing(self, word: str) -> bool:
        if is_common(word) or (word in self._units and word not in self._changing):
            return False
        if word in self._changing or _BOUNDS.fullmatch(word):
            return True
        if word not in self._english and any(word[:size] in self._changing for size in range(5, len(word))):
            return True
        return bool(_UNSPACED.match(word)) and (
            unicodedata.numeric(word[0], 1) != 1
            or any(part in word for part in self._changing if _UNSPACED.match(part))
        )

    def knows(self, words: Sequence[str], context: str) -> bool:
        """Whether all the words around one value are known. `context` is the question and the gold."""
        folded, context = [_fold(word) for word in words], _fold(context)
        has_unit = any(word in self._units and len(word) > 2 for word in folded)
        return all(
            not self._is_changing(word)
            and (self._is_known(word, context) or (has_unit and word in self._unit_parts))
            for word in folded
        )

    def _is_known(self, word: str, context: str) -> bool:
        if is_common(word) or word in self._units:
            return True
        if word.isascii() and all(part in self._english for part in word.split("-")):
            return True
        if _UNSPACED.match(word):
            cuts = [0, *(size for size in range(1, len(word)) if word[:size] in self._units)]
            return any(word[cut:] in self._units or word[cut:] in context for cut in cuts)
        stem = word[: max(4, len(word) - 2)]  # An ending may differ with number and case.
        return any(other.startswith(stem) for other in _words(context))
