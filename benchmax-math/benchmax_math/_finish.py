"""Whether an answer is as finished as its gold. Workers only.

An answer can have the gold's value and still hand the work back. It must be solved for the same unknown, have no
more steps pending than the gold, and be in the gold's form where the question's own formula equals the gold.
"""

import itertools
import re
from collections.abc import Iterator

from benchmax_math._effort import has_operator, left_unrounded, small_powers
from benchmax_math._expressions import Expr, as_written, equal, parse, same_relation, same_scalar
from benchmax_math._forms import MEASURES, lagging_measures, pending_steps
from benchmax_math._notation import ORDER, split
from benchmax_math._quantities import number, quantity
from benchmax_math._question import formulas
from benchmax_math._structures import EQUALS, is_name, statements

MAX_FORMULAS = 12

_RELATION = f"{EQUALS}|{ORDER}"
_ASKS_FOR_EQUATION = re.compile(
    r"(?i)\bequations? (?:of|for)\b|\b(?:line|plane|asymptote|directrix|axis)s?\b"
)
# Working these out could use up the answer's time, through no fault of the answer.
_COSTLY = re.compile(r"\^ ?(?:\{[^{}]*|\([^()]*|\d+)\^|\^ ?\{?-?\d{3}|\d{4} ?!|!\)? ?!")


def is_unfinished(gold: str, answer: str, question: str) -> bool:
    ours, theirs = statements(gold), statements(answer)
    if any(_is_unsolved(statement, ours, question) for statement in theirs):
        return True
    if not question:  # With no question there is no work to hand back, and any form of the value will do.
        return False
    golds = [value for statement in ours for value in _results(_result_last(statement, question), ours)]
    allowed = max(map(pending_steps, golds), default=None)
    if allowed is None:
        return False
    for value in (value for statement in theirs for value in _results(statement, ours)):
        if pending_steps(value) > allowed:
            return True
        partner = next((other for other in golds if same_scalar(other, value)), None)
        if partner is not None and (
            _has_work_left(value, partner, question) or _lacks_form(value, partner, question)
        ):
            return True
    return False


def _has_work_left(answer: str, gold: str, question: str) -> bool:
    """Whether an answer with the gold's value is still to be rounded, or keeps a power or a variable too many."""
    if left_unrounded(answer, gold, question):
        return True
    if number(gold) is None:
        return small_powers(gold, question) == 0 < small_powers(answer, question)
    return bool(parse(answer).free_symbols) and equal(parse(gold), parse(answer))


def _result_last(gold: str, question: str) -> str:
    """A gold that ends in the question's own formula has its result at the other end."""
    sides = split(gold, "=")[::2]
    is_given = len(sides) == 2 and not is_name(sides[0]) and number(sides[1]) is None
    return " = ".join(reversed(sides)) if is_given and sides[1] in _asked_values(question) else gold


def _results(statement: str, gold: list[str]) -> list[str]:
    """The sides that must be finished: the end of a calculation, or both sides of any other relation."""
    parts = split(statement, _RELATION)
    sides = parts[::2]
    if parts[-2:-1] == [r"\approx"] and not is_name(sides[-2]):
        # A rough figure is no proof of work, but one that is right on its own is.
        is_right = any(same_scalar(split(other, EQUALS)[-1], sides[-1]) for other in gold)
        sides = sides[-1:] if is_right and statement not in gold else sides[-2:-1]
    elif len(sides) > 1 and not re.search(ORDER, statement) and _difference(statement) is None:
        sides = sides[-1:]
    texts = [quantity(side).text for side in sides if len(sides) == 1 or not is_name(side)]
    return [text for text in texts if parse(text) is not None]


def _difference(statement: str) -> Expr:
    """Left minus right, if the statement is a condition on unknowns and not a calculation or an identity."""
    sides = [parse(side) for side in split(statement, _RELATION)[::2]]
    if len(sides) < 2 or None in sides or not (sides[0].free_symbols or sides[1].free_symbols):
        return None
    is_chain = len(sides) > 2 and not re.search(ORDER, statement)
    return None if is_chain or equal(sides[0], sides[1]) else sides[0] - sides[1]


def _subject(statement: str) -> str | None:
    """The unknown that stands alone on one side and on no other."""
    sides = split(statement, _RELATION)[::2]
    for side in filter(is_name, sides if len(sides) > 1 else []):
        unknown, others = parse(side), [parse(other) for other in sides if other is not side]
        if unknown is None or not any(other is not None and other.has(unknown) for other in others):
            return side
    return None


def _is_unsolved(statement: str, gold: list[str], question: str) -> bool:
    if len(split(statement, _RELATION)) == 1 or (given := _difference(statement)) is None:
        return False
    subject, subjects = _subject(statement), set(map(_subject, gold))
    is_bare = all(len(split(other, _RELATION)) == 1 for other in gold)
    if subject and (subject in subjects or is_bare or len(given.free_symbols) == 1):
        return False
    if len(given.free_symbols) == 1 and (None not in subjects or (is_bare and re.search(ORDER, statement))):
        return not _ASKS_FOR_EQUATION.search(question)
    # A line may be given by any of its equations, unless the question gave one and asked for another.
    asked = next((text for text in _usable(question) if _is_same_relation(text, given)), None)
    if asked is None:
        return False
    return is_bare or not any(_has_sides_of(statement, other, asked) for other in gold)


def _is_same_relation(text: str, difference: Expr) -> bool:
    other = _difference(text)
    try:
        return other is not None and same_relation(other, difference, ordered=False)
    except NotImplementedError:  # sympy cannot solve it.
        return False


def _has_sides_of(statement: str, gold: str, asked: str) -> bool:
    """Whether a rearranged equation is arranged as the gold is."""
    ours, theirs = split(gold, _RELATION)[::2], split(statement, _RELATION)[::2]
    if len(ours) != len(theirs) or any(parse(side) is None for side in ours):
        return False
    if _subject(gold) is None and ours[-1] == theirs[-1] == "0" != split(asked, _RELATION)[-1]:
        return True  # A general form is the same whatever it is multiplied by.
    return any(
        all(
            same_scalar(a, b) and "square completed" not in lagging_measures(b, a)
            for a, b in zip(ours, order, strict=True)
        )
        for order in (theirs, theirs[::-1])
    )


def _usable(question: str) -> list[str]:
    usable = [text for text in formulas(question) if not (has_operator(text, "") or _COSTLY.search(text))]
    return usable[-MAX_FORMULAS:]


def _asked_values(question: str) -> Iterator[str]:
    """The expressions of the question, and what "add", "multiply" and the like could make of two of them."""
    sides = [side for text in _usable(question) for side in split(text, _RELATION)[::2] if not is_name(side)]
    yield from sides
    if len(sides) == 2 and not any(side.isdigit() for side in sides):
        for first, second in itertools.permutations(sides):
            yield from (f"({first}){sign}({second})" for sign in ("+", "-", r"\cdot ", "/"))


def _lacks_form(answer: str, gold: str, question: str) -> bool:
    """Whether the answer leaves undone some of what turned the question's formula into the gold."""
    if as_written(answer) == as_written(gold) and MEASURES["reduced"](answer) <= MEASURES["reduced"](gold):
        return False
    value, lagging = parse(gold), lagging_measures(answer, gold)
    for asked in _asked_values(question):
        if not lagging and sorted(re.findall(r"\w", asked)) != sorted(re.findall(r"\w", answer)):
            continue  # Only a copy is left to look for, and this saves parsing the rest.
        if parse(asked) is None or not equal(value, parse(asked)):
            continue
        work = lagging_measures(asked, gold)
        if set(lagging) & set(work) or ("reduced" in lagging and (work or pending_steps(asked))):
            return True
        if parse(answer) == parse(asked) != value and (work or parse(asked).expand() != value.expand()):
            return True
    return False
