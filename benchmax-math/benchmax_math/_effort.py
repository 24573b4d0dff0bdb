"""Undone work and hedges that the text alone gives away. `_finish.py` has the rules that need algebra."""

import math
import re
from decimal import Decimal

from benchmax_math._notation import ORDER, compact, join_thousands, split
from benchmax_math._quantities import HEDGES, WORD, Quantity, number, quantity, same_number, terminates
from benchmax_math._question import formulas

_NUMERAL = re.compile(r"\d+(?:\.\d+)?")
_FOUR_OPERATIONS = re.compile(r"(?:[-+\d.()/{} ]|\\cdot|\\div|\\frac)+")
_QUOTIENT = re.compile(r"\\frac ?\{ ?-?(\d+) ?\} ?\{ ?-?(\d+) ?\}|(?<![\d.^_])(\d++) ?/ ?(\d++)(?![.^!])")
_PIECE = re.compile(r"\\[a-zA-Z]+|[\da-zA-Z/^=!_°%<>+.-]")
_OPERATORS = [
    re.compile(pattern)
    for pattern in (
        r"\\frac ?\{ ?d\b[^{}]*(?:\{\w\}[^{}]*)?\} ?\{ ?d ?[a-z\\]|\\frac\{d[a-z]\}\{d|\bd[a-z]? ?/ ?d[a-z]\b"
        r"|\\partial|\\nabla|[)\]] ?(?:'|\^\{? ?\\prime)|\bD_",
        r"\\i+nt(?![a-z])|\\oint|∫",
        r"[\]|] ?_\{?[^{}]*\}? ?\^",
        r"(?<![a-zA-Z])lim(?![a-z])",
        r"\\sum|∑",
        r"\\prod(?![a-z])|∏",
        r"(?<![a-zA-Z])det(?![a-z])|vmatrix",
        r"(?<![a-zA-Z])(?:gcd|lcm|max|min) ?(?:_|(?:\(|\\\{)[-\d., ]+[)\\])",
    )
]
_SMALL_POWER = re.compile(r"(?<![\d._^])(\d\d?) ?\^ ?(?:\{ ?(?=\d ?\}))?(\d)(?![\d.])")
_ROUNDING = re.compile(r"(?i)\bto the nearest\b|\b(?:decimal places?|significant (?:figures|digits))\b")
_DOUBT = re.compile(r"or|either|maybe|perhaps|possibly|probably|unless")


def has_operator(answer: str, gold: str) -> bool:
    """Whether a derivative, integral, limit or the like is left to evaluate, and the gold has none."""
    result = split(answer, "=")[-1]
    return any(operator.search(result) and not operator.search(gold) for operator in _OPERATORS)


def copies_question(answer: str, gold: str, question: str) -> bool:
    """Whether the answer is the question's only formula, and the gold spells it another way.

    That is a conversion left undone. Among several formulas, one may well be the answer.
    """
    asked = [text for text in formulas(question) if not text.isdigit()]
    if not asked and re.search(r"\^|\\cdot|\de", gold):  # A whole number may be factored, or made scientific.
        asked = list(formulas(question))
    if len(asked) != 1:
        return False
    copied = _pieces(asked[0])
    given = _pieces(answer), _pieces(answer.rpartition("=")[2])
    return copied in given and sorted(copied) != sorted(_pieces(quantity(gold.rpartition("=")[2]).text))


def _pieces(text: str) -> list[str]:
    """The signs of a formula in order, which stay the same when it is only typed another way."""
    text = re.sub(r"^\\\{ ?[a-z] ?(?:\\mid|[|:])", "", join_thousands(text.strip()))
    text = re.sub(r"\\frac ?(\{[^{}]*\}|\w) ?(\{[^{}]*\}|\w)", r"\1/\2", text).replace(r"\cdot", " ")
    return _PIECE.findall(re.sub(r"(?<![\d.])0+(?=\.\d)|(?<=\.\d)0+(?!\d)", "", text))


def unreduced(text: str) -> int:
    """How many quotients of whole numbers are not in lowest terms."""
    pairs = [[int(side) for side in match if side] for match in _QUOTIENT.findall(text)]
    return sum(bottom == 1 or math.gcd(top, bottom) > 1 for top, bottom in pairs)


def left_undone(answer: str, gold: Quantity, question: str) -> bool:
    """Whether the answer is a sum still to do. Else `123 * 456` would answer "What is 123 * 456?"."""
    *steps, last = re.split(r"(=|\\approx)", answer)
    given = quantity(last.strip(), symbols=True)
    if steps and steps[-1] != "=" and not same_number(gold, given):
        return left_undone("".join(steps[:-1]), gold, question)  # A rough figure is no proof of work.
    text = given.text
    if number(text) is not None:
        is_quotient = ("/" in text or r"\frac" in text) and (number(gold.text) or 0).denominator == 1
        if not is_quotient:
            return False
    elif _FOUR_OPERATIONS.fullmatch(text) and re.search(r"\d[ )}]*(?:[-+(]|\\cdot|\\div)", text):
        return True
    if not re.search(r"[-+/^!|\\]", text.lstrip("-")):
        return False
    asked = set(map(Decimal, _NUMERAL.findall(re.sub(r"(?<=\d),(?=\d{3})", "", question))))
    reused = [Decimal(numeral) in asked for numeral in _NUMERAL.findall(text)]
    return sum(reused) >= 2 or reused == [True]


def left_unrounded(answer: str, gold: str, question: str) -> bool:
    """Whether the question asks for a rounded decimal, as the gold is, and the answer is an exact value instead."""
    value = number(answer)
    is_decimal = value is not None and terminates(value)
    return not is_decimal and bool(re.fullmatch(r"-?\d*\.\d+", gold) and _ROUNDING.search(question))


def small_powers(text: str, question: str) -> int:
    """How many powers of the question's own numbers are left, though they are easy to work out, as in `3^2 \\pi`."""
    asked = set(_NUMERAL.findall(question)) - {"10"}
    return sum(
        base in asked and int(base) ** int(power) < 10_000 for base, power in _SMALL_POWER.findall(text)
    )


def quotes_question(answer: str, question: str) -> bool:
    """Whether a refused answer is one of the question's formulas, which the parser may be unable to read."""
    return number(answer) is None and compact(answer) in map(compact, formulas(question))


def hedges(answer: str, gold: str) -> bool:
    """Whether a refused answer offers more values than the gold has, or words that doubt or deny its value."""
    gold, answer = join_thousands(gold), join_thousands(answer)
    room = len(re.findall(r"[,;&]|\\\\|\b(?:and|or)\b|\\cup|\\pm|\\ne|\|", gold))
    offered = [
        part for part in split(answer, r"[,;]|\b(?:and|or)\b")[::2] if re.search(r"\d|\b[A-Z]\b", part)
    ]
    if len(offered) + answer.count(r"\pm") > room + 1:
        return True
    words = set(re.findall(r"(?<![\\\w])[a-z']{2,}", answer.lower())) - set(re.findall(r"\w+", gold.lower()))
    if number(quantity(gold).text) is not None:
        is_range = re.search(rf"{ORDER}|\d(?: +| to )-?\d|[(\[].*\d ?, ?-?\d", answer)
        # The number is right, so it was the words after it that changed the value.
        if re.fullmatch(rf"{re.escape(gold)}(?: {WORD})+", answer):
            return True
        return any(map(HEDGES.fullmatch, words)) or bool(is_range and number(quantity(answer).text) is None)
    return any(map(_DOUBT.fullmatch, words - ({"or", "either"} if room else set())))
