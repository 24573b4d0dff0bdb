"""The one matcher of short answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import attrs

from ._misses import closeness, contradicts, is_hedge
from ._normalizing import normalize_answer
from ._question import Question
from ._sameness import says_the_same
from ._wording import signs_differ


@attrs.frozen(kw_only=True)
class AnswerMatch:
    """How a short answer stands to its golds.

    Attributes:
        correct: It says the same as one of them.
        closeness: 1 if it is correct, 0.9 for a gold in a sentence whose other words cannot change it, up to 0.8
            for most of a gold, and otherwise 0. Give partial credit from this, not from shared words.
        contradicts: It negates every gold, or swaps its numbers, however many words they share.
        refused_for: "hedge" for several candidates, and "undone_work" for the question handed back.
    """

    correct: bool = False
    closeness: float = 0.0
    contradicts: bool = False
    refused_for: Literal["hedge", "undone_work"] | None = None


CORRECT = AnswerMatch(correct=True, closeness=1.0)


def is_too_long(answer: str, golds: Sequence[str]) -> bool:
    """An answer far longer than any gold cannot be one, and would be slow to compare."""
    return len(answer) > 1000 + 10 * max(map(len, golds), default=0)


def match_plainly(answer: str, golds: Sequence[str]) -> AnswerMatch | None:
    """Decide the cases that need no parser: no answer, the gold's own words, and one whole number for another."""
    if not answer or not golds or is_too_long(answer, golds):
        return AnswerMatch()
    if answer in golds:
        return CORRECT
    if all(text.isascii() and text.isdigit() for text in (answer, *golds)):
        return AnswerMatch(contradicts=True)
    said = normalize_answer(answer)
    return (
        CORRECT if any(said == normalize_answer(g) and not signs_differ(answer, g) for g in golds) else None
    )


def match_answer(answer: str, golds: str | Sequence[str], *, question: str = "") -> AnswerMatch:
    """Compare a short answer with the golds, any of which is right.

    Dates, numbers and quantities are compared as values. `question` tells which words may be left out or added,
    such as a unit that it names. The first comparison of two different units blocks for about a second.
    """
    answer = answer.strip()
    golds = [gold.strip() for gold in ([golds] if isinstance(golds, str) else golds) if gold.strip()]
    if (plain := match_plainly(answer, golds)) is not None:
        return plain
    asked = Question(question)
    if matched := [gold for gold in golds if says_the_same(answer, gold, asked)]:
        if any(asked.offers_both(answer, gold) for gold in matched):
            return AnswerMatch()
        undone = all(asked.is_handed_back(answer, gold) for gold in matched)
        return AnswerMatch(refused_for="undone_work") if undone else CORRECT
    if normalize_answer(answer) == asked.plain:
        return AnswerMatch(refused_for="undone_work")
    contradicted = all(contradicts(answer, gold) for gold in golds)
    near = max(closeness(answer, gold, asked) for gold in golds)
    if not near and any(is_hedge(answer, gold, asked) for gold in golds):
        return AnswerMatch(contradicts=contradicted, refused_for="hedge")
    return AnswerMatch(closeness=near, contradicts=contradicted)
