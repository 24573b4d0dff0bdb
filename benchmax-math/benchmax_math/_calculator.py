"""Exact arithmetic on fractions. Limits on length and digits bound the time, so it can run on the loop."""

import math
import re
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

from benchmax import ToolError
from benchmax_math._quantities import terminates

MAX_CHARS = 1000
MAX_DIGITS = 1000
MAX_DEPTH = 50

_TOO_BIG = 10**MAX_DIGITS
_SIGNS = str.maketrans({"×": "*", "·": "*", "÷": "/", "−": "-", "–": "-", "$": ""})
_TOKEN = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[a-zA-Z_]+|\*\*|//|\S")
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d)")


def evaluate(expression: str) -> str:
    """The value as an integer, a decimal if one is exact, or else a fraction and its rough size."""
    if len(expression) > MAX_CHARS:
        raise ToolError(f"The expression is longer than {MAX_CHARS} characters.")
    if not expression.isascii() or "$" in expression:
        expression = expression.translate(_SIGNS)
    if "," in expression and not re.search("[a-zA-Z]{2}", expression):  # In a call, commas part arguments.
        expression = _GROUPED.sub(lambda match: match[0].replace(",", ""), expression)
    parser = _Parser(_TOKEN.findall(expression))
    try:
        value = parser.sum()
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    parser.expect("")
    if value.denominator == 1:
        return str(value.numerator)
    if terminates(Fraction(value)):
        return f"{Context(prec=5 * MAX_DIGITS).divide(value.numerator, value.denominator):f}"
    return f"{value} ≈ {Context(prec=12).divide(value.numerator, value.denominator):f}"


Number = int | Fraction


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self.tokens = ["", *reversed(tokens)]
        self.depth = 0

    def take(self, wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens[-1] == wanted else None

    def expect(self, wanted: str) -> None:
        if self.take(wanted) is None:
            raise self.unexpected()

    def unexpected(self) -> ToolError:
        found = f"Unexpected {self.tokens[-1][:20]!r}" if self.tokens[-1] else "The expression ends too soon"
        return ToolError(f"{found}. Use numbers, + - * / // % ^ ! ( ) and {', '.join(_FUNCTIONS)}.")

    def sum(self) -> Number:
        value = self.product()
        while self.tokens[-1] in ("+", "-"):
            sign = self.tokens.pop()
            value = _bounded(value + self.product() if sign == "+" else value - self.product())
        return value

    def product(self) -> Number:
        value = self.signed()
        while self.tokens[-1] in ("*", "/", "//", "%"):
            sign, other = self.tokens.pop(), self.signed()
            if sign in "*/":
                value = _bounded(value * other if sign == "*" else Fraction(value, other))
            else:
                value = _bounded(value // other if sign == "//" else value % other)
        return value

    def signed(self) -> Number:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ToolError(f"The expression is nested more than {MAX_DEPTH} deep.")
        if self.tokens[-1] in ("+", "-"):
            value = self.signed() if self.tokens.pop() == "+" else -self.signed()
        else:
            value = self.atom()
            if self.tokens[-1] == "!":
                self.tokens.pop()
                value = _factorial(value)
            if self.tokens[-1] in ("^", "**"):
                self.tokens.pop()
                value = _power(value, self.signed())
        self.depth -= 1
        return value

    def atom(self) -> Number:
        token = self.tokens[-1]
        if token.isdigit() and token.isascii():
            return int(self.tokens.pop())
        if self.take("("):
            value = self.sum()
            self.expect(")")
            return value
        if token in _FUNCTIONS:
            return self.call(self.tokens.pop())
        if not (token.isascii() and token.lstrip(".")[:1].isdigit()):
            raise self.unexpected()
        digits, _, exponent = self.tokens.pop().lower().partition("e")
        return _bounded(Fraction(Decimal(digits)) * _power(10, int(exponent or 0)))

    def call(self, name: str) -> Number:
        self.expect("(")
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        self.expect(")")
        try:
            return _bounded(_FUNCTIONS[name](*arguments))
        except TypeError:
            raise ToolError(f"{name} cannot take {len(arguments)} argument(s).") from None


def _too_big() -> ToolError:
    return ToolError(f"A number in this calculation would have more than {MAX_DIGITS} digits.")


def _bounded(value: Number) -> Number:
    if abs(value.numerator) >= _TOO_BIG or value.denominator >= _TOO_BIG:
        raise _too_big()
    return value


def _whole(value: Number, at_most: int = _TOO_BIG) -> int:
    if value.denominator != 1 or value < 0:
        raise ToolError("This function needs whole numbers that are not negative.")
    if value > at_most:
        raise _too_big()
    return int(value)


def _power(base: Number, exponent: Number) -> Number:
    if exponent.denominator != 1:
        base = Fraction(*(_root(part, exponent.denominator) for part in (base.numerator, base.denominator)))
    if base in (0, 1, -1) and abs(exponent.numerator) > 2:
        return Fraction(base) ** ((2 - exponent.numerator % 2) * (1 if exponent > 0 else -1))
    size = max(abs(base.numerator), base.denominator).bit_length() - 1
    if size * abs(exponent.numerator) > _TOO_BIG.bit_length():
        raise _too_big()
    return _bounded(Fraction(base) ** exponent.numerator)


def _root(value: int, degree: int) -> int:
    if value < 0 and degree % 2:
        return -_root(-value, degree)
    if value in (0, 1):
        return value
    if value > 0 and degree <= value.bit_length():
        # Newton's method, from just above the root so that it needs few steps.
        shift = max(value.bit_length() // degree - 40, 0)
        root = (int(2 ** (math.log2(value) / degree - shift) * (1 + 1e-9)) + 1) << shift
        while (better := ((degree - 1) * root + value // root ** (degree - 1)) // degree) < root:
            root = better
        if root**degree == value:
            return root
    raise ToolError("That root is not a rational number, and this calculator is exact. Keep it as a radical.")


def _factorial(value: Number) -> Number:
    return _bounded(math.factorial(_whole(value, 500)))


def _comb(n: Number, k: Number) -> Number:
    total, chosen = _whole(n), _whole(k)
    fewer = min(chosen, total - chosen)
    if fewer > 0 and fewer * ((total // fewer).bit_length() - 1) > _TOO_BIG.bit_length():
        raise _too_big()
    return math.comb(total, chosen)


def _round(value: Number, places: Number = 0) -> Number:
    """Halves go away from zero, as at school."""
    scale: int = 10 ** _whole(places, MAX_DIGITS)
    return Fraction(
        math.floor(abs(Fraction(value)) * scale + Fraction(1, 2)) * (1 if value > 0 else -1), scale
    )


def _lcm(*values: Number) -> Number:
    result: Number = 1
    for value in values:
        result = _bounded(math.lcm(int(result), _whole(max(value, -value))))
    return result


_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "abs": abs,
    "ceil": math.ceil,
    "comb": _comb,
    "factorial": _factorial,
    "floor": math.floor,
    "gcd": lambda *values: math.gcd(*(_whole(abs(value)) for value in values)),
    "lcm": _lcm,
    "max": max,
    "min": min,
    "round": _round,
    "sqrt": lambda value: _power(value, Fraction(1, 2)),
}
