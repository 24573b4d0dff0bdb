"""Single expressions and relations, on math-verify and its LaTeX parser. Imported by workers only."""

import random
import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from math_verify import verify

from benchmax_math._notation import split
from benchmax_math._quantities import (
    Quantity,
    is_qualified,
    number,
    quantity,
    rounds_to,
    same_number,
    terminates,
    words_agree,
)

Expr = Any  # sympy has no type information. None stands for text that could not be read.

# Left on, the parser reads both "2(3)" and "2 3" as the mixed number 2 + 3, and R as r.
_CONFIG = ConversionConfig(interpret_as_mixed_fractions=False, lowercase_symbols=False)
_WHOLE_NUMBERS = frozenset("kmnN")
_FUNCTION = r"\\(?:(?:arc)?(?:sin|cos|tan|cot)|sec|csc|ln|log)(?![a-z])(?:\^\{\d\})?"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\frac ?(\d|\{[^{}]*\}) ?([\da-z])", r"\\frac{\1}{\2}"),
        (r"\\frac ?([\da-z]) ?\{", r"\\frac{\1}{"),
        (r"\\frac ?([a-z]) ?([\da-z])", r"\\frac{\1}{\2}"),
        (r"\{\{(\w+)\}\}", r"{\1}"),
        (r"(\\sqrt(?:\[\d\])?) ?(\d+|[a-zA-Z]|\\pi)", r"\1{\2}"),
        (r"(?<![\d.^_])(\d+) ?\\frac\{(\d+)\}\{(\d+)\}", r"(\1+\\frac{\2}{\3})"),
        (r"\^ ?(-?\d+(?:\.\d+)?)", r"^{\1}"),
        (r"(\\log_)(\d)", r"\1{\2}"),
        (r"\\lg(?![a-z])", r"\\log"),
        (r"(\d+) ?° ?(\d+) ?'", r"(\1+\\frac{\2}{60})°"),
        (r"(\d+(?:\.\d+)?|\([^()]*\)) ?°", r"(\\frac{\1\\pi}{180})"),
        (r"(\d+(?:\.\d+)?) ?%", r"(\\frac{\1}{100})"),
        # Unbracketed, the parser lets a function swallow the factors that follow it, and takes seconds to choose.
        (rf"({_FUNCTION}) ?(\([^()]*\))(?! ?\^)", r"(\1\2)"),
        (
            rf"({_FUNCTION}) ?(\d* ?(?:[a-z]|\\(?:theta|alpha|beta|phi)))(?= ?(?:\\cdot|{_FUNCTION}|[-+)}}]|$))",
            r"(\1(\2))",
        ),
        (r"\) ?\(", r")\\cdot ("),  # The parser reads "(-2)(3)" as a mixed number, whatever its settings.
        (r"\\gamma(?![a-z])", r"\\zeta"),  # The parser takes it for Euler's constant.
    ]
]


@lru_cache(maxsize=4096)
def parse(text: str) -> Expr:
    """The exact value that the text spells, or None."""
    if (tree := as_written(text)) is None:
        return None
    try:
        value = evaluated(tree)
    except Exception:  # sympy raises all sorts on nonsense.
        return None
    return None if value.has(sympy.nan, sympy.zoo) else value


@lru_cache(maxsize=4096)
def as_written(text: str) -> Expr:
    """The expression that the text spells, with its operations not yet carried out, or None."""
    if (value := number(text)) is not None:
        return sympy.Rational(value.numerator, value.denominator)
    if is_qualified(text):
        return None
    if len(ratio := split(text, ":")) == 3:
        text = rf"\frac{{{ratio[0]}}}{{{ratio[2]}}}"
    text = _brace_arguments(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    if re.search(r"(?<![_\d])\d+ +\d|\d\.\d*\.|[,;:\"']|\\dots", text):
        return None
    text = re.sub(r"(\d*)\.(\d+)", lambda m: rf"(\frac{{{m[1]}{m[2]}}}{{{10 ** len(m[2])}}})", text)
    try:
        parsed = latex2sympy(text, normalization_config=None, conversion_config=_CONFIG)
    except Exception:  # The parser raises bare Exception for text that it cannot read.
        return None
    return parsed if isinstance(parsed, sympy.Expr) else None


def evaluated(tree: Expr) -> Expr:
    """The value of what `as_written` gave, or of a part of it."""
    return _real_roots(tree.xreplace({sympy.Symbol("i"): sympy.I, sympy.Symbol("e"): sympy.E}).doit())


def _brace_arguments(text: str) -> str:
    """`sqrt(3)` and `2^(n-1)`, as typed outside LaTeX."""
    while match := re.search(r"(?:\\sqrt(?:\[\d\])?|\^) ?\(", text):
        depth = 0
        for end in range(match.end() - 1, len(text)):
            depth += {"(": 1, ")": -1}.get(text[end], 0)
            if depth == 0:
                break
        else:
            return text
        text = f"{text[: match.end() - 1]}{{{text[match.end() : end]}}}{text[end + 1 :]}"
    return text


def _real_roots(expr: Expr) -> Expr:
    """The cube root of -8 is -2 at school, and complex in sympy."""
    return expr.replace(
        lambda e: e.is_Pow and e.base.is_negative and e.exp.is_Rational and e.exp.q % 2 == 1,
        lambda e: (-1) ** e.exp.p * (-e.base) ** e.exp,
    )


def same_scalar(gold_text: str, answer_text: str) -> bool:
    """Whether two single values agree, units and marks considered."""
    gold = quantity(gold_text)
    answer = quantity(answer_text, symbols=number(gold.text) is not None)
    if (verdict := same_number(gold, answer)) is not None:
        return verdict
    expected, given = parse(gold.text), parse(answer.text)
    if expected is None or given is None or not words_agree(gold, answer):
        return False
    if expected.has(sympy.pi):  # A family of angles may count its turns with any letter.
        ours, theirs = expected.free_symbols - given.free_symbols, given.free_symbols - expected.free_symbols
        if len(ours) == len(theirs) == 1 and {str(s) for s in ours | theirs} <= _WHOLE_NUMBERS:
            given = given.subs(theirs.pop(), ours.pop())
    if equal(expected, given):
        return True
    if gold.mark != answer.mark:
        return equal(_unmarked(expected, gold), _unmarked(given, answer))
    return _rounded(expected, answer.text, is_gold=False) or _rounded(given, gold.text, is_gold=True)


def _unmarked(value: Expr, written: Quantity) -> Expr:
    return value * {"%": sympy.Rational(1, 100), "°": sympy.pi / 180, "": 1}[written.mark]


def _rounded(value: Expr, decimal: str, *, is_gold: bool) -> bool:
    if value.is_Rational and terminates(Fraction(value.p, value.q)):
        return False
    close = approximate(value)
    return close is not None and rounds_to(close, decimal, is_gold=is_gold)


def approximate(value: Expr) -> Fraction | None:
    """A real constant to 40 figures; a rational one exactly."""
    if not value.is_Rational:
        value = value.evalf(60)
        if not value.is_Float:
            return None
        value = sympy.Rational(str(value.evalf(40)))
    return Fraction(value.p, value.q)


def equal(gold: Expr, answer: Expr) -> bool:
    """Exact for rationals, to hundreds of figures for other constants, and at sample points for formulas."""
    if gold == answer:
        return True
    if gold.is_number and answer.is_number:
        return _same_constant(gold, answer)
    agreed = 0
    for expected, given in _samples(gold, answer):
        if not (_agree_closely(expected, given) or _same_constant(expected, given)):
            return False
        agreed += 1
    return agreed >= 3 or bool(verify(gold, answer, numeric_precision=100, timeout_seconds=None))


def _agree_closely(first: Expr, second: Expr) -> bool:
    """To 100 figures, which at several sample points is enough, and far cheaper than proving a zero."""
    if first.is_Rational and second.is_Rational:
        return False
    ours, theirs = first.evalf(110), second.evalf(110)
    return bool(abs(ours - theirs) * 10**100 < abs(ours))


def _same_constant(gold: Expr, answer: Expr) -> bool:
    gap = gold - answer
    if gap.is_Rational or not gap.is_number or gap.has(sympy.oo, -sympy.oo, sympy.nan):
        return bool(gap == 0)
    size = abs(gap.evalf(20, maxn=500))
    if size == 0 or size > sympy.Float("1e-100"):
        return bool(size == 0)
    # A true zero leaves rounding noise, which shrinks with more digits. A tiny difference stays.
    return bool(abs(gap.evalf(60, maxn=1000)) < size / 1000)


def _samples(first: Expr, second: Expr) -> Iterator[tuple[Expr, Expr]]:
    """Both formulas' values at fixed points, where both are defined."""
    symbols = sorted(first.free_symbols | second.free_symbols, key=str)
    wants_real = not (first.has(sympy.I) or second.has(sympy.I))
    rng = random.Random(0)
    for low, high in [(0, 1)] * 4 + [(1, 9)] * 4 + [(-9, 0), (-1, 0), (-9, 9), (-9, 9), (9, 60), (9, 60)]:
        point = {
            symbol: sympy.Integer(rng.randint(2, 14 + max(high, 0)))
            if str(symbol) in _WHOLE_NUMBERS
            else sympy.Rational(rng.randint(low * 97 + 1, high * 97 - 1), 97)
            for symbol in symbols
        }
        pair = first.subs(point), second.subs(point)
        values = [value.evalf(20) for value in pair]
        if all(v.is_number and v.is_finite and (v.is_real or not wants_real) for v in values):
            yield pair


def solves(equation: Expr, formula: Expr) -> bool:
    """Whether `equation = 0` gives exactly this formula for the one variable that the formula lacks."""
    unknowns = equation.free_symbols - formula.free_symbols
    if len(unknowns) != 1 or not formula.free_symbols:
        return False
    solutions = sympy.solve(equation, *unknowns)
    return len(solutions) == 1 and equal(solutions[0], formula)


def same_relation(gold: Expr, answer: Expr, *, ordered: bool) -> bool:
    """Whether `gold = 0` and `answer = 0` say the same; with `ordered`, `gold < 0` and `answer < 0`."""
    if not gold.free_symbols or gold.free_symbols != answer.free_symbols:
        return False
    if equal(gold, answer):
        return True
    ratios = [a / b for a, b in _samples(gold, answer) if b != 0]
    if len(ratios) >= 3 and ratios[0] != 0 and all(_same_constant(ratios[0], r) for r in ratios[1:]):
        return not ordered or bool(ratios[0].evalf() > 0)
    if ordered or not sympy.solve(gold):  # math-verify finds any two equations without solutions equal.
        return False
    return bool(verify(sympy.Eq(gold, 0), sympy.Eq(answer, 0), numeric_precision=100, timeout_seconds=None))
