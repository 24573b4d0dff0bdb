"""The rules by which an answer says the same as a gold. None of them lets one answer stand for two."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ._dates import same_date
from ._names import same_name
from ._quantities import read_quantity, same_quantity
from ._question import Question
from ._vocabulary import DECISIVE, FRAME
from ._wording import has_digit, run_together, signs_differ, singular, words_of

_PREPOSITION = re.compile(r"(?:in|on|at) ", re.IGNORECASE)
# A comma inside a number or before a date's year does not separate items.
_SEPARATOR = re.compile(
    r"[;\n&]|(?<!\d),|,(?!\d{3}\b)(?<![a-z] \d,)(?<![a-z] \d\d,)|,(?! ?\d)|\band\b", re.IGNORECASE
)
_NOTE = re.compile(r"([^()]*[^\s()]) \(([^()=+*^]+)\)\.?")


def items_of(text: str) -> list[str]:
    return [item.strip() for item in _SEPARATOR.split(text) if any(map(str.isalnum, item))]


def says_the_same(answer: str, gold: str, question: Question) -> bool:
    if signs_differ(answer, gold):
        return False
    if (note := _NOTE.fullmatch(answer)) and says_the_same(note[1], gold, question):
        # What an answer adds in brackets could be a second guess, unless it is the initials or the gold again.
        initials = "".join(word[0] for word in note[1].split() if word[0].isupper())
        if note[2] == initials or says_the_same(note[2], gold, question):
            return True
    pairs = [(answer, form) for form in _forms(gold, question)]
    if _PREPOSITION.match(answer) and not _PREPOSITION.match(gold):
        pairs += [(answer[3:], form) for _, form in pairs]
    return any(_same(ours, theirs, question) for ours, theirs in pairs)


def _forms(gold: str, question: Question) -> Iterator[str]:
    """Yield the gold, and what is left of it without the parts that only explain it."""
    yield gold
    if note := _NOTE.fullmatch(gold):
        yield (gold := note[1])
    if _PREPOSITION.match(gold) and (gold[0].islower() or has_digit(gold)):
        yield (gold := gold[3:])
    if "'s " in gold:
        yield gold.replace("'s ", " ")
    if nickname := re.fullmatch(r'([^"]*)"(\w+)" ([^"]+)', gold):
        yield from (nickname[1] + nickname[3], f"{nickname[2]} {nickname[3]}")
    # "pigeons or doves" offers two answers, but "Truth or Consequences" and "five or more" are one each.
    options = gold.split(" or ")
    if len(options) == 2 and all((text.islower() or text.isupper()) and _is_plain(text) for text in options):
        yield from options
    if (
        re.fullmatch(r"[A-Z][^,\d]*(?:, [A-Z][^,\d]*){1,2}", gold)
        and " and " not in gold
        and question.wants_a_place
    ):
        yield gold.partition(",")[0]
    described = re.fullmatch(r"(?:[Tt]he )?((?:\w+ ){0,2}[a-z]{4,}) ((?:[A-Z][\w.]* ){0,3}[A-Z]\w+)", gold)
    if described and _is_plain(described[1]) and question.wants_a_person:
        yield described[2]


def _is_plain(text: str) -> bool:
    """Say whether a text is a few words of content."""
    words = words_of(text)
    return 0 < len(words) <= 3 and all(
        w.isalpha() and len(w) > 2 and w not in DECISIVE | FRAME for w in words
    )


def _same(answer: str, gold: str, question: Question) -> bool:
    ours, theirs = words_of(answer), words_of(gold)
    if not ours or not theirs:
        return False
    if run_together(ours) == run_together(theirs) or same_date(answer, gold, question):
        return True
    if (wanted := read_quantity(gold)) and (given := read_quantity(answer)):
        return same_quantity(given, wanted, question)
    # A common noun may be singular or plural. In a name the s counts: Williams is not William.
    if gold.split()[-1].islower() and ours[:-1] == theirs[:-1] and singular(ours[-1]) == singular(theirs[-1]):
        return True
    return _same_list(answer, gold, question) or same_name(answer, gold, question)


def _same_list(answer: str, gold: str, question: Question) -> bool:
    """Items that the gold joins with "and" may come in any order, unless the question asks for one."""
    ours, theirs = ([run_together(words_of(item)) for item in items_of(text)] for text in (answer, gold))
    if len(theirs) < 2:
        return False
    return ours == theirs or (
        sorted(ours) == sorted(theirs) and "and" in words_of(gold) and not question.wants_an_order
    )
