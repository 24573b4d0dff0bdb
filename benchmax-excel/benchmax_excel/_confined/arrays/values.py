"""The values of formulas, and how Excel converts and compares them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from ..book import Error, Stored

F = TypeVar("F", bound=Callable[..., Any])

Grid = list[list[Any]]
"""An array, row by row. `OFFSET` and `INDIRECT` can make one that holds areas."""

Node = dict[str, Any]
"""A part of a formula, as formualizer parses it."""

NA, VALUE, REF, NUM, DIV, CALC = map(Error, ("#N/A", "#VALUE!", "#REF!", "#NUM!", "#DIV/0!", "#CALC!"))
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le, ">=": operator.ge, "<>": operator.ne, "<": operator.lt, ">": operator.gt, "=": operator.eq,
}  # fmt: skip
OMITTED = object()
"""An argument that was left out, which is not the same as a blank cell."""


class Unsupported(Exception):
    """The formula is beyond these rules or their budget, and formualizer must calculate it alone."""


class Failed(Exception):
    """A function's result is the error value that this holds."""


class Function(NamedTuple):
    kinds: str
    """A letter for each parameter. Those after a `|` repeat.

    Taken a value at a time: `n` a number, `i` a whole number, `t` text, `v` any value but an error, `e` any value.
    Taken whole: `a` as an array, `w` as a value or an array, `r` as it is, reference or not, and `x` as a
    reference. An array of references is taken one at a time.
    """
    run: Callable[..., Any]
    """Gets the evaluator, then the arguments. One that was left out takes its default."""

    def kind(self, index: int) -> str:
        first, _, cycle = self.kinds.partition("|")
        if index >= len(first) and not cycle:
            raise Unsupported
        return first[index] if index < len(first) else cycle[(index - len(first)) % len(cycle)]


FUNCTIONS: dict[str, Function] = {}
FORMS: dict[str, Callable[..., Any]] = {}
"""Functions that get the evaluator and their arguments' nodes, to evaluate only those that they need."""


def function(name: str, kinds: str) -> Callable[[F], F]:
    def register(run: F) -> F:
        FUNCTIONS[name] = Function(kinds, run)
        return run

    return register


def checked(value: Any) -> Any:
    if type(value) is Error:
        raise Failed(value)
    return value


def flat(grid: Grid) -> Iterator[Any]:
    return (value for row in grid for value in row)


def transposed(grid: Grid) -> Grid:
    return [list(column) for column in zip(*grid, strict=True)]


def text(value: Stored) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value + 0:.15g}".upper()
    return checked(value) or ""


def truth(value: Stored) -> bool:
    if isinstance(checked(value), str):
        if text(value).upper() not in ("TRUE", "FALSE"):
            raise Failed(VALUE)
        return text(value).upper() == "TRUE"
    return bool(value)


def rank(value: Stored) -> tuple[int, Any]:
    """Excel's order: numbers to 15 digits, text in any case, booleans, errors, then blanks."""
    if type(value) is float:
        return 0, value if value.is_integer() else float(f"{value:.15g}")
    if type(value) is str:
        return 1, value.lower()
    return (2, value) if type(value) is bool else (4, 0) if value is None else (3, 0)


def compare(sign: str, left: Stored, right: Stored) -> bool:
    # A blank is the empty value of the other side's type.
    if left is None:
        left = 0.0 if right is None else type(checked(right))()
    if right is None:
        right = type(checked(left))()
    return COMPARISONS[sign](rank(checked(left)), rank(checked(right)))


@lru_cache(maxsize=1024)
def wildcards(pattern: str) -> re.Pattern[str]:
    parts = re.findall(r"~[*?~]|.", pattern, re.DOTALL)
    return re.compile(
        "".join({"*": ".*?", "?": "."}.get(p) or re.escape(p[-1]) for p in parts), re.I | re.DOTALL
    )


def from_library(value: Any) -> Stored:
    """A result of formualizer's as a file would hold it."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int | float):
        return float(value) if abs(value) < float("inf") else NUM
    if isinstance(value, list) and value:
        return from_library(value[0])
    return Error(_ERRORS.get(value.get("kind", ""), UNSUPPORTED) if isinstance(value, dict) else UNSUPPORTED)


UNSUPPORTED = "#NAME?"
_ERRORS = {
    "Calc": CALC,
    "Circ": "#CIRCULAR!",
    "Div": DIV,
    "Na": NA,
    "Null": "#NULL!",
    "Num": NUM,
    "Ref": REF,
    "Spill": "#SPILL!",
    "Value": VALUE,
}
