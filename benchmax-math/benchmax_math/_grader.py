"""Deciding whether an answer is the gold: at once for plain numbers, in a worker for the rest."""

import asyncio
import os
import re
from typing import Self

from benchmax_math._effort import (
    copies_question,
    has_operator,
    hedges,
    left_undone,
    left_unrounded,
    unreduced,
)
from benchmax_math._notation import ORDER, compact, join_thousands, normalize
from benchmax_math._pool import Job, Pool, Verdict
from benchmax_math._quantities import is_common, is_qualified, is_word, number, quantity, same_number

MAX_ANSWER_CHARS = 1000
MIN_SECONDS, MAX_SECONDS = 0.1, 3600

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_BASE = re.compile(r"([0-9A-F]+)(?:_\{?\(?(\d+)\)?\}?)?")
_LABELLED = re.compile(r"\(?([A-E])(?:\):?|[.:]) (.+)")
_CHOICE_WORD = re.compile(r"(?i)^(?:option|choice) ")
_EXCLUSION = re.compile(
    r"(?P<formula>.+?)(?:[,;] ?\(?| \(| (?=[a-z]{2}))(?:(?:for|where|if|provided) )?"
    r"(?P<variable>[a-z]) ?\\ne ?(?:\\pm ?)?[-\d/., ]+\)?"
)
_COUNTED = re.compile(r"(?i)\bhow many ([a-z][a-z-]+?)s?(?![\w-])")

_SENTENCE = re.compile(r"(?:it|they|(?:the|this) ([a-z]+))(?: is| are)? (.+)")
_AMBIGUOUS_UNITS = {
    " K": r"(?i)kelvin|temperature",
    " M": r"(?i)molar|concentration",
    " T": r"(?i)tesla|magnetic",
}


class Grader:
    """Compares answers with golds, from any thread or event loop. Close it to end its processes.

    Args:
        seconds: Processor time that one comparison may take. An answer that needs more is wrong.
        workers: Most processes at once. They start when needed. By default one for each core, from 2 to 8.
    """

    def __init__(self, *, seconds: float = 5.0, workers: int | None = None) -> None:
        if not MIN_SECONDS <= seconds <= MAX_SECONDS:
            raise ValueError(f"The grader takes {MIN_SECONDS} to {MAX_SECONDS} seconds, not {seconds}.")
        if workers is not None and workers < 1:
            raise ValueError(f"The grader needs at least one worker, not {workers}.")
        self._pool = Pool(workers or min(max(os.cpu_count() or 2, 2), 8), seconds)

    def grade(self, answer: str | None, gold: str, question: str = "") -> bool:
        """Whether the answer is right. Raises GraderError if no worker can run."""
        found = _decide(answer, gold, question)
        return (self._pool.submit(found).result() if isinstance(found, Job) else found) == "right"

    async def agrade(self, answer: str | None, gold: str, question: str = "") -> bool:
        """As `grade`, without blocking the event loop."""
        return await self.averdict(answer, gold, question) == "right"

    async def averdict(self, answer: str | None, gold: str, question: str = "") -> Verdict:
        """As `agrade`, with the reason: `right`, `undone_work`, `hedge`, or else `wrong`."""
        found = _decide(answer, gold, question)
        return await asyncio.wrap_future(self._pool.submit(found)) if isinstance(found, Job) else found

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _decide(answer: str | None, gold: str, question: str) -> Verdict | Job:
    """The verdict, if the text alone gives it."""
    limit = max(MAX_ANSWER_CHARS, 2 * len(gold))
    if not answer:
        return "wrong"
    if len(answer) > limit:
        return "hedge"  # There is room in it for any number of answers.
    if answer == gold or (_INTEGER.fullmatch(answer) and _INTEGER.fullmatch(gold)):
        return "right" if answer == gold else "wrong"
    gold, answer = normalize(gold), normalize(answer)
    if not answer or len(answer) > 2 * limit:  # One Unicode sign can spell out as many letters.
        return "hedge" if answer else "wrong"
    answer = _without_exclusion(answer, gold)
    if (same := _same_text(answer, gold, question)) is not None:
        return "right" if same else "hedge" if hedges(answer, gold) else "wrong"
    if has_operator(answer, gold):
        return "undone_work"
    expected = quantity(join_thousands(gold))
    if number(expected.text) is None:
        return "undone_work" if copies_question(answer, gold, question) else Job(gold, answer, question)
    answer = _without_unit(_without_label(answer)[1], question)
    given = quantity(join_thousands(answer), symbols=True)
    if (given.text, given.mark) != (expected.text, expected.mark) and (
        left_undone(given.text, expected, question) or copies_question(answer, gold, question)
    ):
        return "undone_work"
    same = same_number(expected, given)
    if (
        same is None
        or not all(map(is_common, given.written))
        or (
            same
            and question
            and (unreduced(given.text) or left_unrounded(given.text, expected.text, question))
        )
    ):
        return Job(gold, answer, question)
    return "right" if same else "wrong"


def _same_text(answer: str, gold: str, question: str) -> bool | None:
    """Compare what needs no arithmetic: the same text, choices, words and other bases. Else None."""
    if compact(gold) == compact(answer):
        return True
    if choice := re.fullmatch(r"\(?([A-E])\)?", compact(gold)):
        answer = _CHOICE_WORD.sub("", answer)
        return (_without_label(answer)[0] or compact(answer).strip("()").upper()) == choice[1]
    is_prose = gold.lower() == "no" or any(map(is_word, re.findall(r"(?<![\\\w])\w+", gold)))
    if is_prose and gold.casefold() in (answer.casefold(), _without_subject(answer.casefold(), question)):
        return True
    ours, theirs = _BASE.fullmatch(gold), _BASE.fullmatch(answer)
    if ours and theirs and (ours[2] or theirs[2]):
        return ours[1] == theirs[1] and (ours[2] == theirs[2] or not (ours[2] and theirs[2]))
    return None


def _without_subject(answer: str, question: str) -> str:
    """`diverges` for `the series diverges`, if the question speaks of the series."""
    match = _SENTENCE.fullmatch(answer)
    if match and (not match[1] or re.search(rf"(?i)\b(?:the|this|an?) (?:\w+ )?{match[1]}\b", question)):
        return match[2]
    return answer


def _without_exclusion(answer: str, gold: str) -> str:
    """`x + 2` for `x + 2, x \\ne 2`. Where the gold is a formula, saying where it holds is no second answer."""
    match = _EXCLUSION.fullmatch(answer) if r"\ne" in answer else None
    if not match or re.search(rf"{ORDER}|[,;]", f"{gold} {match['formula']}"):
        return answer
    is_in_gold = match["variable"] in re.sub(r"\\[a-zA-Z]+", "", gold.rpartition("=")[2])
    return match["formula"] if is_in_gold else answer


def _without_label(answer: str) -> tuple[str, str]:
    """The letter and the value of a choice such as `(C) 27`. Other answers have no letter."""
    match = _LABELLED.fullmatch(answer)
    if not match or re.search(r"\b[A-E]\b", match[2]) or is_qualified(match[2]):
        return "", answer
    return match[1], match[2]


def _without_unit(answer: str, question: str) -> str:
    """Drop what only the question makes a unit: `5 dozen` for "How many dozens?", or `300 K` for kelvins."""
    if counted := _COUNTED.search(question):
        answer = re.sub(rf"(?i)(?<=\d) {counted[1]}s?\b", "", answer)
    if answer[-2:] in _AMBIGUOUS_UNITS and re.search(_AMBIGUOUS_UNITS[answer[-2:]], question):
        return answer[:-2]
    return answer
