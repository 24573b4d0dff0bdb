"""Numbers, sums of money and measurements, compared as values."""

from __future__ import annotations

import functools
import math
import re
import threading
from fractions import Fraction
from typing import Any, NamedTuple

from ._question import Question
from ._wording import singular, with_digits, with_plain_letters, words_of

_LONGEST = 100
_QUANTITY = re.compile(
    r"""(?P<minus>-|minus\ |negative\ )?\+?
    (?P<before>[a-z]{0,2}[$¢-¥\u20a0-\u20c0]|[a-z]{2,3}(?=\ ))?\ ?(?P<late_minus>-)?
    (?:(?:(?P<whole>\d+)\ )?(?P<fraction>\d+/[1-9]\d*)
      |(?P<decimal>(?:[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+|(?:\ \d{3})+)|[1-9]\d*|0|(?=\.\d))
                   (?:\.\d+)?(?:e[+-]?\d\d?)?))
    [\ -]?(?P<after>(?:[^\d\s.,+-][^\d]*?(?:\^?[23])?)?)""",
    re.IGNORECASE | re.VERBOSE,
)
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"[−–]", "-"),
        (r"\s+", " "),
        (r" ?½", " 1/2"),
        (r"^ |^an? (?!hundred|thousand|dozen|\w+illion)", ""),
        (r"^an? ", "one "),
        (r"(?<=\w second)$", "s"),  # Or it would be read as an ordinal.
        (r"(?<=[$£€])([\d.]+) ?k\b", r"\1 thousand"),
        (r"(?<=[$£€])([\d.]+) ?m\b", r"\1 million"),
        (r"%|\bper cent\b", " percent"),
        (r" ?(?:°|\bdegrees?) ?(?:c|celsius|centigrade)\b", " celsius"),
        (r" ?(?:°|\bdegrees?) ?(?:f|fahrenheit)\b", " fahrenheit"),
        (r"°", " degree"),
        (r"  ", " "),
    )
]
_registry_lock = threading.Lock()


class Quantity(NamedTuple):
    value: Fraction
    unit: str  # Whatever words and signs stand beside the number.
    is_fraction: bool


@functools.lru_cache(maxsize=4096)
def read_quantity(text: str) -> Quantity | None:
    """Read a text that is one number, perhaps with a unit. Digits with leading zeros, as in 007, are a name."""
    if len(text) > _LONGEST:
        return None
    text = with_plain_letters(text).strip(" \n*`\"'").removesuffix(".")
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    if not (found := _QUANTITY.fullmatch(with_digits(text))):
        return None
    if found["fraction"] and found["fraction"] not in text:  # "six/two" is two alternatives.
        return None
    value = Fraction(found["fraction"] or re.sub("[, ]", "", found["decimal"])) + int(found["whole"] or 0)
    unit = " ".join(filter(None, found.group("before", "after")))
    return Quantity(-value if found["minus"] or found["late_minus"] else value, unit, bool(found["fraction"]))


def same_quantity(answer: Quantity, gold: Quantity, question: Question) -> bool:
    """A unit may be missing on one side if it is a sign such as $ or %, or if the question names it."""
    # 6/8 and 3/4 may be metres in music, or a fraction that was to be reduced.
    if (answer.is_fraction and gold.is_fraction) or question.wants_a_label:
        return False
    if answer.unit and gold.unit:
        return _same_measure(answer, gold)
    bare, other = sorted((answer, gold), key=lambda quantity: bool(quantity.unit))
    if bare.value == other.value and (
        other.unit in ("", "percent", "degree")
        or set(_stems(other.unit)) <= question.asked
        or _currencies(other.unit)
    ):
        return True
    return bool(other.unit) and any(_same_measure(bare._replace(unit=unit), other) for unit in question.asked)


def _stems(unit: str) -> list[str]:
    return [singular(word) for word in words_of(unit)]


def _same_measure(first: Quantity, second: Quantity) -> bool:
    if first.value == second.value and (
        _stems(first.unit) == _stems(second.unit) or _currencies(first.unit) & _currencies(second.unit)
    ):
        return True
    # Only plain names reach the unit parser, which would otherwise work out whatever expression it is given.
    if not all(
        re.fullmatch(r"[a-zA-Zµμ]+(?:[ /][a-zA-Z]+){0,3}(?:\^?[23]|[²³])?", q.unit) for q in (first, second)
    ):
        return False
    with _registry_lock:
        ours, theirs = _pint_unit(first.unit), _pint_unit(second.unit)
        if ours is None or theirs is None:
            return False
        if ours == theirs:
            return first.value == second.value
        try:
            converted = _registry().convert(float(first.value), ours, theirs)
        except (TypeError, ValueError, ArithmeticError):  # Such as a temperature and a difference of two.
            return False
    return math.isclose(converted, second.value, rel_tol=1e-12)


def _currencies(unit: str) -> set[str]:
    """Return the codes of the currencies that a unit may mean, as "dollars" may mean several."""
    names = _currency_names()
    return names.get(unit.lower()) or names.get(" ".join(_stems(unit)), set())


@functools.cache
def _currency_names() -> dict[str, set[str]]:
    from babel import Locale

    english, names = Locale("en"), {"us$": {"USD"}}
    for code, sign in english.currency_symbols.items():
        # Among the others' codes and names are ordinary words, such as ALL and TOP.
        if sign != code and not code.startswith("X"):
            stems = _stems(english.currencies[code])
            for name in (code.lower(), sign.lower(), " ".join(stems), stems[-1]):
                names.setdefault(name, set()).add(code)
    return names


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _pint_unit(unit: str) -> Any:
    unit = re.sub(r"(?<=[a-z])(?=[23]$)", "^", unit)
    for spelling in (unit, unit.lower()):
        try:
            return _registry().parse_units(spelling)
        except Exception:  # Pint raises many kinds of error for words that are no unit.
            continue
    return None
