"""Functions that choose among their arguments, name values, call a `LAMBDA`, or ask what a value is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..area import Area
from ..book import Error, Stored
from .evaluator import Evaluator, Lambda
from .syntax import variable
from .values import (
    CALC,
    FORMS,
    NA,
    OMITTED,
    VALUE,
    Failed,
    Grid,
    Node,
    checked,
    flat,
    function,
    rank,
    transposed,
    truth,
    wildcards,
)

_FALSE: Node = {"node_type": "Literal", "value": False}


def _choose(e: Evaluator, selector: Any, options: tuple[Node, ...], pick: Callable[[Any], int]) -> Any:
    """A single selector evaluates one option, which may be a reference. An array of them needs every option."""

    def option(node: Node) -> Any:
        return 0.0 if (value := e.evaluate(node)) is OMITTED else value

    if not isinstance(selector := e.values(selector), list):
        return option(options[pick(selector)])
    return e.lift(lambda key, *values: values[pick(key)], [selector, *(e.values(option(n)) for n in options)])


def _if(e: Evaluator, condition: Node, then: Node, otherwise: Node = _FALSE) -> Any:
    return _choose(e, e.evaluate(condition), (then, otherwise), lambda value: not truth(value))


def _choose_by_number(e: Evaluator, index: Node, *options: Node) -> Any:
    def pick(value: Stored) -> int:
        if not 1 <= (number := int(e.library.number(value))) <= len(options):
            raise Failed(VALUE)
        return number - 1

    return _choose(e, e.evaluate(index), options, pick)


def _catching(catches: Callable[[Any], bool]) -> Callable[..., Any]:
    def form(e: Evaluator, tried: Node, fallback: Node) -> Any:
        value = e.values(e.evaluate(tried))
        if not any(map(catches, flat(e.grid(value)))):
            return value
        return e.lift(lambda a, b: b if catches(a) else a, [value, e.values(e.evaluate(fallback))])

    return form


def _let(e: Evaluator, *nodes: Node) -> Any:
    with e.scoped(e.scope):
        for name, node in zip(nodes[:-1:2], nodes[1::2], strict=True):
            e.scope = e.scope | {variable(name): e.evaluate(node)}
        return e.evaluate(nodes[-1])


def _is_na(value: Any) -> bool:
    return type(value) is Error and value == NA


FORMS.update(
    IF=_if,
    CHOOSE=_choose_by_number,
    IFERROR=_catching(lambda value: type(value) is Error),
    IFNA=_catching(_is_na),
    LET=_let,
    LAMBDA=lambda e, *nodes: Lambda([variable(node) for node in nodes[:-1]], nodes[-1], e.scope),
)


@function("IFS", "|e")
def _ifs(e: Evaluator, *pairs: Stored) -> Stored:
    return next((value for test, value in zip(pairs[::2], pairs[1::2], strict=True) if truth(test)), NA)


@function("SWITCH", "v|e")
def _switch(e: Evaluator, key: Stored, *cases: Stored) -> Stored:
    found = (value for case, value in zip(cases[::2], cases[1::2], strict=False) if rank(case) == rank(key))
    return next(found, cases[-1] if len(cases) % 2 else NA)


def _single(e: Evaluator, callee: Any, *arguments: Any) -> Any:
    """An array cannot hold another."""
    return CALC if isinstance(value := e.values(e.apply(callee, arguments)), list) else value


def _parts(e: Evaluator, value: Any) -> Grid:
    """The cells of a reference stay references, as `OFFSET` inside a `LAMBDA` needs."""
    if not isinstance(value, Area):
        return e.grid(value)
    sheet, top, left, bottom, right = area = e.trimmed(value)
    e.spend(area.size)
    return [[Area(sheet, r, c, r, c) for c in range(left, right + 1)] for r in range(top, bottom + 1)]


@function("MAP", "|r")
def _map(e: Evaluator, *arguments: Any) -> Any:
    *arrays, callee = arguments
    return e.lift(lambda *values: _single(e, callee, *values), [_parts(e, array) for array in arrays])


@function("REDUCE", "rrr")
def _reduce(e: Evaluator, total: Any, array: Any, callee: Any) -> Any:
    for value in flat(_parts(e, array)):
        total = value if total is OMITTED else e.apply(callee, [total, value])
    return total


@function("SCAN", "rrr")
def _scan(e: Evaluator, total: Any, array: Any, callee: Any) -> Any:
    def step(value: Any) -> Any:
        nonlocal total
        total = e.values(value) if total is OMITTED else _single(e, callee, total, value)
        return total

    return e.lift(step, [_parts(e, array)])


@function("BYROW", "rr")
def _by_row(e: Evaluator, array: Any, callee: Any) -> Grid:
    return [
        [_single(e, callee, e.call("INDEX", [array, row + 1.0, 0.0]))] for row in range(len(e.grid(array)))
    ]


@function("BYCOL", "rr")
def _by_column(e: Evaluator, array: Any, callee: Any) -> Grid:
    columns = range(len(e.grid(array)[0]))
    return transposed(
        [[_single(e, callee, e.call("INDEX", [array, 0.0, column + 1.0]))] for column in columns]
    )


@function("MAKEARRAY", "iir")
def _make_array(e: Evaluator, height: int, width: int, callee: Any) -> Grid:
    if min(height, width) < 1:
        raise Failed(VALUE)
    return [[_single(e, callee, row + 1.0, column + 1.0) for column in range(width)] for row in range(height)]


@function("SEARCH", "tti")
def _search(e: Evaluator, pattern: str, within: str, start: int = 1) -> Stored:
    match = wildcards(pattern).search(within, start - 1) if 1 <= start <= len(within) + 1 else None
    return match.start() + 1.0 if match else VALUE


@function("TEXT", "vt")
def _text(e: Evaluator, value: Stored, code: str) -> Any:
    try:
        return e.library.call("TEXT", [value if isinstance(value, bool) else e.library.number(value), code])
    except Failed:
        return value


function("ISERROR", "e")(lambda e, value: type(value) is Error)
function("ISERR", "e")(lambda e, value: type(value) is Error and value != NA)
function("ISNA", "e")(lambda e, value: _is_na(value))
function("ISNUMBER", "e")(lambda e, value: type(value) is float)
function("ISTEXT", "e")(lambda e, value: type(value) is str)
function("ISNONTEXT", "e")(lambda e, value: type(value) is not str)
function("ISLOGICAL", "e")(lambda e, value: type(value) is bool)
function("ISBLANK", "e")(lambda e, value: value is None)
function("ISREF", "r")(lambda e, value: isinstance(value, Area))
function("ISOMITTED", "r")(lambda e, value: value is OMITTED)
function("NOT", "v")(lambda e, value: not truth(value))
function("N", "v")(lambda e, value: 0.0 if isinstance(value, str) else float(value or 0))
function("T", "v")(lambda e, value: value if isinstance(value, str) else "")
function("VALUE", "v")(lambda e, value: VALUE if isinstance(value, bool) else e.library.number(value))
function("HYPERLINK", "ve")(lambda e, link, label=None: link if label is None else checked(label))
function("SINGLE", "r")(lambda e, value: e.grid(e.intersected(value))[0][0])
function("ANCHORARRAY", "r")(Evaluator.spill)
