"""Sets of real numbers, written as intervals, inequalities or in set-builder form. Workers only."""

import re
from typing import NamedTuple

import sympy

from benchmax_math._expressions import Expr, approximate, parse
from benchmax_math._notation import ORDER, inside, split
from benchmax_math._quantities import quantity

SIGNS = re.compile(rf"{ORDER}|\\(?:cup|infty|setminus|mid|mathbb\{{R)|\\\{{ ?[a-z] ?[|:]")
_VARIABLE = re.compile(r"(?!\\(?:pi|infty)$|e$)(?:[a-zA-Z]|\\[a-z]+)(?:_\{?\w+\}?)?(?: ?\([a-z]\))?")
_FLIPPED = {"<": ">", ">": "<", r"\le": r"\ge", r"\ge": r"\le", r"\ne": r"\ne", "=": "="}


class Region(NamedTuple):
    points: Expr
    variables: frozenset[str]


def region(text: str) -> Region | None:
    """The numbers that the text describes, or None if it is not such a set with known ends."""
    variables: set[str] = set()
    try:
        points = _read(text, variables)
    except ValueError:
        return None
    return Region(points, frozenset(variables)) if len(variables) < 2 else None


def _read(text: str, variables: set[str]) -> Expr:
    if len(parts := split(text, r",? ?\bor\b|\\cup|(?<=[)\]]) ?U(?= ?[(\[])")[::2]) > 1:
        return sympy.Union(*(_read(part, variables) for part in parts))
    if len(parts := split(text, r",? ?\band\b|[,;]")[::2]) > 1:
        # "x > 1 and x < 3" narrows, while "x < 1, x > 3" can only be a list of pieces.
        pieces = [_read(part, variables) for part in parts]
        common = sympy.Intersection(*pieces)
        return sympy.Union(*pieces) if common.is_empty else common
    if len(parts := split(text, r"\\in(?![a-z])|=(?= ?(?:[(\[]|\\\{))")[::2]) == 2:
        if not _VARIABLE.fullmatch(parts[0]):
            raise ValueError(text)
        return _read(parts[1], variables)
    if len(parts := split(text, r"\\setminus|-(?= ?\\\{)")[::2]) == 2:
        return _read(parts[0], variables) - _read(parts[1], variables)
    if text in (r"\mathbb{R}", "R"):
        return sympy.Interval(-sympy.oo, sympy.oo)
    if (body := inside(text, r"\{", r"\}")) is not None:
        if len(parts := split(body, r"\||\\mid|:")[::2]) == 2 and not re.search(r"\\in(?!.*R)", parts[0]):
            return _read(parts[1], set())
        return sympy.FiniteSet(*map(_end, split(body, ",")[::2]))
    if (body := inside(text, ("(", "["), (")", "]"))) is not None and len(parts := split(body, "[,;]")) == 3:
        low, high = _end(parts[0]), _end(parts[2])
        if low >= high:
            raise ValueError(text)
        return sympy.Interval(low, high, text[0] == "(", text[-1] == ")")
    return _inequality(split(text, f"{ORDER}|="), variables)


def _inequality(parts: list[str], variables: set[str]) -> Expr:
    names = [index for index in range(0, len(parts), 2) if _VARIABLE.fullmatch(parts[index])]
    if len(names) != 1 or (len(parts), names[0]) not in ((3, 0), (3, 2), (5, 2)):
        raise ValueError(parts)
    at = names[0]
    variables.add(parts[at])
    bounds = [(_FLIPPED[parts[at - 1]], parts[at - 2])] if at else []
    bounds += [(parts[at + 1], parts[at + 2])] if at + 1 < len(parts) else []
    points = sympy.Interval(-sympy.oo, sympy.oo)
    for sign, text in bounds:
        if sign in ("=", r"\ne"):
            ends = sympy.FiniteSet(*(_end(text.replace(r"\pm", each)) for each in "+-"))
            points = points & ends if sign == "=" else points - ends
        elif sign in ("<", r"\le"):
            points &= sympy.Interval(-sympy.oo, _end(text), True, sign == "<")
        else:
            points &= sympy.Interval(_end(text), sympy.oo, sign == ">", True)
    if points.is_empty:
        raise ValueError(parts)
    return points


def _end(text: str) -> Expr:
    value = parse(quantity(text).text)
    if value in (sympy.oo, -sympy.oo):
        return value
    close = None if value is None else approximate(value)
    if close is None:
        raise ValueError(text)
    return sympy.Rational(close.numerator, close.denominator)
