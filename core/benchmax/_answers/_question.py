"""What a question says about the form of its answer."""

from __future__ import annotations

import functools
import itertools
import re

from ._normalizing import normalize_answer
from ._vocabulary import DECISIVE, FRAME, PEOPLE
from ._wording import has_digit, position_of, singular, words_of

# A longer prompt holds a passage too, and its question is taken to be at the end.
_LONGEST = 500
_ASKING = re.compile(r"\b(?:what|which|how many) (?:(?:type|kind|sort|form|species|breed) of )?(?=(.*))")
_BETWEEN_CHOICES = re.compile(r"\n|[,:?] | or |(?<!\S)\(?[A-J][.)] ")
_PLACES = frozenset({"city", "town", "village", "place"})
_ORDER = re.compile(
    r"\b(?:order\w*|sequence|sort(?! of)\w*|rank\w*|arrang\w+|revers\w+|respective\w*|from \w+ to)\b"
)


class Question:
    """The cues in a question. Each is worked out when a rule first needs it."""

    def __init__(self, text: str) -> None:
        self._has_passage = len(text) > _LONGEST
        self._text = text[-_LONGEST:]

    @functools.cached_property
    def plain(self) -> str:
        return normalize_answer(self._text)

    @functools.cached_property
    def words(self) -> tuple[str, ...]:
        return words_of(self._text)

    @functools.cached_property
    def stems(self) -> set[str]:
        return set(map(singular, self.words))

    @functools.cached_property
    def asked(self) -> set[str]:
        """The stems of what is asked for: "river" in "Which river", "gram" in "How many grams" or "in grams?"."""
        found: list[str] = []
        for phrase in _ASKING.findall(self.plain):
            found += itertools.takewhile(lambda word: word not in FRAME | DECISIVE, phrase.split()[:3])
        if self.words[-2:-1] in (("in",), ("to",)) and self.words[-1].endswith("s"):
            found.append(self.words[-1])
        if "age" in self.stems or "how old" in self.plain:
            found += ["year", "old"]
        return {singular(word) for word in found if word.isalpha()}

    @property
    def wants_a_person(self) -> bool:
        return bool(PEOPLE & self.asked or {"who", "whom", "whose"} & set(self.words))

    @property
    def wants_a_place(self) -> bool:
        return "where" in self.words or bool(_PLACES & self.asked)

    @property
    def wants_an_order(self) -> bool:
        return bool(_ORDER.search(self.plain))

    @property
    def wants_a_label(self) -> bool:
        """Whether digits name something, so that 3.10 is not 3.1."""
        return bool({"version", "release", "section", "chapter"} & self.asked) or "version" in self.stems

    def mentions(self, text: str) -> bool:
        return position_of(words_of(text), self.words) is not None

    def offers_both(self, answer: str, gold: str) -> bool:
        """Say whether they are two of the question's choices, and so differ however alike they are."""
        choices = set(map(normalize_answer, _BETWEEN_CHOICES.split(self._text)))
        return {normalize_answer(answer), normalize_answer(gold)} <= choices

    def is_handed_back(self, answer: str, gold: str) -> bool:
        """Say whether the answer repeats the very words that the question wanted in another form.

        So it is with "5 km" after "Convert 5 km to metres". A choice, a passage or a sum may hold its own answer.
        """
        said, wanted = (f" {normalize_answer(text)} " for text in (answer, gold))
        if (
            self._has_passage
            or "or" in self.words
            or said not in f" {self.plain} "
            or wanted in f" {self.plain} "
        ):
            return False
        return (
            len(words_of(answer)) > 1
            or not has_digit(words_of(answer)[0])
            or sum(map(has_digit, self.words)) < 2
        )
