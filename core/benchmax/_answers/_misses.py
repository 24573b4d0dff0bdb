"""What an answer that is not right comes to: a hedge, a contradiction, or nearly the gold."""

from __future__ import annotations

import itertools
import re
from collections import Counter

from ._question import Question
from ._sameness import items_of, says_the_same
from ._vocabulary import ALTERNATIVES, DECISIVE, FRAME, NEGATIONS
from ._wording import Words, has_digit, position_of, signs_differ, singular, words_of

# The whole gold in a sentence ranks above any part of it.
_IN_A_SENTENCE, _MOST_FOR_A_PART = 0.9, 0.8
_WORDS_IN_A_GUESS = 4


def is_hedge(answer: str, gold: str, question: Question) -> bool:
    """Say whether the answer offers more candidates than the gold has."""
    ours, theirs = words_of(answer), words_of(gold)
    if ALTERNATIVES & (Counter(ours) - Counter(theirs)).keys():
        return True
    if all(re.fullmatch(r"[\d.-]+", word) for word in ours + theirs) and len(ours) > len(theirs):
        return not re.fullmatch(r"\d+([./-])\d+\1\d+", answer)  # That is one date.
    guesses = [
        guess
        for item in items_of(answer)
        for guess in re.split(r" / |\||(?<=[^\W\d]{3})/(?=[^\W\d]{3})| \((?=[A-Z\d])", item)
        if not question.mentions(guess) or question.mentions(gold)
    ]
    extra = len(guesses) - len(items_of(gold))
    # Candidates look alike, whereas "Paris, the capital" goes on to explain, and "Tucson, Arizona" is one place.
    shapes = {(has_digit(guess), guess.strip()[:1].isupper()) for guess in guesses}
    if extra < 1 or len(shapes) > 1 or any(len(words_of(guess)) > _WORDS_IN_A_GUESS for guess in guesses):
        return False
    if question.wants_a_place and len(guesses) <= 3 and answer.count(",") == len(guesses) - 1:
        return False
    return extra > 1 or any(
        says_the_same(guess, item, question) for guess in guesses for item in items_of(gold)[:20]
    )


def contradicts(answer: str, gold: str) -> bool:
    """Say whether the answer adds or drops a negation, adds an alternative, or swaps a number or a currency."""
    ours, theirs = Counter(words_of(answer)), Counter(words_of(gold))
    added = (ours - theirs).keys()
    # A part of the gold may well lack its "but", and "never" may stand for its "not".
    denials = [sum(words[word] for word in NEGATIONS - {"but"}) for words in (ours, theirs)]
    return (
        denials[0] != denials[1]
        or bool((ALTERNATIVES | {"but"}) & added)
        or (any(map(has_digit, added)) and any(map(has_digit, theirs)))
        or signs_differ(answer, gold)
    )


def closeness(answer: str, gold: str, question: Question) -> float:
    """Return more than 0 only for the gold among words that cannot change it, or for most of the gold."""
    ours, theirs = words_of(answer), words_of(gold)
    if not ours or not theirs or signs_differ(answer, gold):
        return 0.0
    if _is_in_a_sentence(answer, gold, question):
        return _IN_A_SENTENCE
    overlap = 2 * min(len(ours), len(theirs)) / (len(ours) + len(theirs))
    if overlap > 0.5 and (_is_part(answer, gold, question) or _is_labelled_number(ours, theirs, question)):
        return min(overlap, _MOST_FOR_A_PART)
    return 0.0


def _decides(word: str) -> bool:
    return word in DECISIVE or has_digit(word) or not word.isalpha()


def _is_in_a_sentence(answer: str, gold: str, question: Question) -> bool:
    # A question that names the gold names its rivals too, so then its words are not free.
    borrowed = set() if question.mentions(gold) else question.stems - NEGATIONS - ALTERNATIVES

    def is_free(word: str) -> bool:
        return word in FRAME or singular(word) in borrowed

    ours, theirs = words_of(answer), words_of(gold)
    if (start := position_of(theirs, ours)) is not None:
        before, after = ours[:start], ours[start + len(theirs) :]
        return all(map(is_free, before + after)) and not any(map(_decides, before[-1:] + after[:1]))
    # The gold may be there in another form, such as a date in another order.
    rest = answer.split()
    for _end in ("start", "end"):
        rest = list(
            itertools.dropwhile(lambda w: all(is_free(x) and not _decides(x) for x in words_of(w)), rest)
        )[::-1]
    core = " ".join(rest)
    return says_the_same(core, gold, question) and not question.is_handed_back(core, gold)


def _is_part(answer: str, gold: str, question: Question) -> bool:
    """Say whether the answer is a run of the gold's words that adds to the question and lacks no decisive one."""
    ours, theirs = words_of(answer), words_of(gold)
    if (start := position_of(ours, theirs)) is None:
        return False
    if all(word in FRAME or singular(word) in question.stems for word in ours):
        return False
    # Half of a compound, as of "sugar-free", may be its opposite.
    compounds = [set(words_of(word)) for word in gold.split()]
    if any(compound & set(ours) and compound - set(ours) for compound in compounds):
        return False
    return not any(map(_decides, theirs[:start] + theirs[start + len(ours) :]))


def _is_labelled_number(ours: Words, theirs: Words, question: Question) -> bool:
    """Say whether the answer is a bare number of a gold with one noun, as "port 1234", where no unit was asked for."""
    labels = [word for word in ours if word not in theirs]
    is_labelled = len(theirs) == len(labels) == 1 and has_digit(theirs[0]) and not _decides(labels[0])
    return is_labelled and theirs[0] in ours and "how many" not in question.plain
