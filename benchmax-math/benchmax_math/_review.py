"""A worker's verdict on an answer: its words, then its value, then whether it is finished."""

import re
from collections.abc import Callable

from benchmax_math._constants import same_but_for_constants
from benchmax_math._effort import hedges, quotes_question
from benchmax_math._finish import is_unfinished
from benchmax_math._notation import join_thousands, split
from benchmax_math._pool import Verdict
from benchmax_math._quantities import is_word, number, quantity
from benchmax_math._question import wants_order
from benchmax_math._structures import EQUALS, same_answer, statements
from benchmax_math._words import Vocabulary


def review(
    gold: str, answer: str, question: str, vocabulary: Vocabulary, restart_clock: Callable[[], None]
) -> Verdict:
    if vocabulary.changes_value(answer, gold):
        return "hedge"
    joined = join_thousands(gold), join_thousands(answer)
    try:
        right = same_answer(gold, answer, ordered=wants_order(question))
        right = right or same_but_for_constants(gold, answer, question)
    except Exception:  # sympy raises all sorts on what it cannot compare, and the reason is still wanted.
        right = False
    if not right and hedges(answer, gold):
        return "hedge"
    values = [
        quantity(side, symbols=True) for part in statements(joined[1]) for side in split(part, EQUALS)[::2]
    ]
    for value in values:
        if (right or number(value.text) is not None) and not vocabulary.knows(
            value.written, f"{question} {gold}"
        ):
            return "hedge"  # A word that we do not know could be one.
    if right:
        restart_clock()  # Reading the question must not use up the time of an answer that is right.
        return "undone_work" if is_unfinished(*joined, question) else "right"
    # Read as a formula, prose is a product with repeated letters.
    is_prose = any(map(is_word, re.findall(r"(?<![\\a-zA-Z])[a-zA-Z]{3,}", answer)))
    is_undone = quotes_question(answer, question) or (not is_prose and is_unfinished(*joined, question))
    return "undone_work" if is_undone else "wrong"
