"""Functions that sum, count or join many values, with or without conditions."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..area import Area
from ..book import Error, Stored
from .evaluator import Evaluator
from .values import (
    COMPARISONS,
    DIV,
    NA,
    NUM,
    OMITTED,
    VALUE,
    Failed,
    Grid,
    checked,
    flat,
    function,
    rank,
    text,
    truth,
    wildcards,
)

_BY_NUMBER = """AVERAGE COUNT COUNTA MAX MIN PRODUCT STDEV STDEVP SUM VAR VARP MEDIAN MODE LARGE SMALL PERCENTILE
    QUARTILE PERCENTILE.EXC QUARTILE.EXC""".split()  # noqa: SIM905
_WITH_NO_NUMBERS = dict.fromkeys(("PRODUCT", "SUMSQ", "NPV"), 0.0) | dict.fromkeys(("MODE", "RANK"), NA)
_CRITERION = re.compile(f"({'|'.join(COMPARISONS)})?(.*)", re.DOTALL)


def _all(e: Evaluator, arguments: Sequence[Any]) -> Iterator[Stored]:
    for argument in arguments:
        grid = e.grid(None if argument is OMITTED else argument)
        e.spend(len(grid) * len(grid[0]) // 4)
        for value in flat(grid):
            yield e.grid(value)[0][0] if isinstance(value, Area) else value


def _numbers(e: Evaluator, arguments: Sequence[Any]) -> list[float]:
    """Text and booleans count as numbers when given directly, and are skipped in a range or an array."""
    numbers = []
    for argument in arguments:
        if isinstance(argument, Area | list):
            numbers += [value for value in _all(e, [argument]) if isinstance(checked(value), float)]
        elif argument is not None:
            numbers.append(e.library.number(None if argument is OMITTED else argument))
    return numbers  # type: ignore[return-value]


def _average(numbers: Sequence[float]) -> Stored:
    return math.fsum(numbers) / len(numbers) if numbers else DIV


_SUMMARIES: dict[str, Callable[[Sequence[float]], Stored]] = {
    "SUM": math.fsum,
    "AVERAGE": _average,
    "MAX": lambda numbers: max(numbers, default=0.0),
    "MIN": lambda numbers: min(numbers, default=0.0),
}


def _nth(e: Evaluator, source: Any, place: float, *, largest: bool) -> Stored:
    numbers = sorted(_numbers(e, [source]), reverse=largest)
    index = math.ceil(place) if largest else int(place)
    return numbers[index - 1] if 1 <= index <= len(numbers) else NUM


def _truths(e: Evaluator, arguments: Sequence[Any]) -> list[bool]:
    truths = [bool(v) for v in _all(e, arguments) if isinstance(checked(v), bool | float)]
    if not truths:
        raise Failed(VALUE)
    return truths


function("SMALL", "rn")(lambda e, source, place: _nth(e, source, place, largest=False))
function("LARGE", "rn")(lambda e, source, place: _nth(e, source, place, largest=True))
function("COUNT", "|r")(lambda e, *values: float(sum(type(value) is float for value in _all(e, values))))
function("COUNTA", "|r")(lambda e, *values: float(sum(value is not None for value in _all(e, values))))
function("COUNTBLANK", "x")(
    lambda e, area: float(area.size - sum(v not in (None, "") for v in _all(e, [area])))
)
function("AND", "|r")(lambda e, *values: all(_truths(e, values)))
function("OR", "|r")(lambda e, *values: any(_truths(e, values)))
function("CONCAT", "|r")(lambda e, *values: "".join(map(text, _all(e, values))))


def _on_numbers(name: str, kinds: str) -> None:
    """Give formualizer only the numbers of the `r` parameters: in an array, it would not skip text."""

    def run(e: Evaluator, *arguments: Any) -> Any:
        start = kinds.replace("|", "").index("r")
        end = len(arguments) if "|" in kinds else start + 1
        if not (numbers := _numbers(e, arguments[start:end])):
            return _WITH_NO_NUMBERS.get(name, DIV if name.startswith(("STDEV", "VAR")) else NUM)
        return e.library.call(name, [*arguments[:start], [numbers], *arguments[end:]])

    function(name, kinds)(run)


for _kinds, _names in {
    "|r": """AVEDEV GEOMEAN MEDIAN MODE MODE.MULT MODE.SNGL PRODUCT STDEV STDEV.P STDEV.S STDEVP SUMSQ VAR VAR.P
        VAR.S VARP""",
    "rn": "IRR PERCENTILE PERCENTILE.EXC PERCENTILE.INC QUARTILE QUARTILE.EXC QUARTILE.INC TRIMMEAN",
    "rnn": "PERCENTRANK PERCENTRANK.EXC PERCENTRANK.INC",
    "nrn": "RANK RANK.AVG RANK.EQ",
    "n|r": "NPV",
}.items():
    for _name in _names.split():
        _on_numbers(_name, _kinds)


@function("TEXTJOIN", "r|r")
def _join(e: Evaluator, separators: Any, skip_empty: Any, *values: Any) -> str:
    skips = skip_empty is OMITTED or truth(e.grid(skip_empty)[0][0])
    parts = [part for part in map(text, _all(e, values)) if part or not skips]
    between = list(map(text, _all(e, [separators])))
    return "".join((between[(i - 1) % len(between)] if i else "") + part for i, part in enumerate(parts))


@function("SUMPRODUCT", "|a")
def _sum_product(e: Evaluator, *grids: Grid) -> float:
    columns = [[v if type(checked(v)) is float else 0.0 for v in _all(e, [grid])] for grid in grids]
    if len({(len(grid), len(grid[0])) for grid in grids}) > 1:
        raise Failed(VALUE)
    return math.fsum(map(math.prod, zip(*columns, strict=True)))


def _shown(e: Evaluator, source: Any, *, hidden: bool, nested: bool) -> list[Stored]:
    """The values of a range, less its hidden rows and its own subtotals if those are to be left out."""
    if not isinstance(source, Area):
        return list(_all(e, [source]))
    sheet, area = e.book[source.sheet], e.trimmed(source)
    e.spend(area.size)
    return [
        e.cell(sheet.name, place)
        for place in area.places()
        if not (hidden and place[0] in sheet.hidden_rows)
        and not (
            nested
            and place in sheet.formulas
            and re.search(r"(?i)(SUBTOTAL|AGGREGATE)\(", sheet.written(place))
        )
    ]


def _by_number(e: Evaluator, number: int, values: list[Stored], *rest: Any) -> Any:
    if not 1 <= number <= len(_BY_NUMBER):
        raise Failed(VALUE)
    return e.call(_BY_NUMBER[number - 1], [[values or [None]], *rest])


@function("SUBTOTAL", "i|x")
def _subtotal(e: Evaluator, number: int, *areas: Area) -> Any:
    values = []
    for area in areas:
        is_filtered = bool(e.book[area.sheet].filter or e.book[area.sheet].tables)
        values += _shown(e, area, hidden=number > 100 or is_filtered, nested=True)
    return _by_number(e, number % 100, values)


@function("AGGREGATE", "ii|r")
def _aggregate(e: Evaluator, number: int, options: int, *arguments: Any) -> Any:
    sources, rest = (arguments[:1], arguments[1:]) if number > 13 else (arguments, ())
    values = [
        v for source in sources for v in _shown(e, source, hidden=bool(options & 1), nested=options < 4)
    ]
    return _by_number(e, number, [v for v in values if not (options & 2 and type(v) is Error)], *rest)


def _test(e: Evaluator, criterion: Stored) -> Callable[[Stored], bool]:
    """What a criterion such as `">=5"` or `"a*"` accepts."""
    sign, wanted = "", 0.0 if criterion is None else criterion
    if type(wanted) is str:
        sign, wanted = _CRITERION.findall(wanted)[0]
        with contextlib.suppress(Failed):
            wanted = e.library.number(wanted)
        with contextlib.suppress(Failed):
            wanted = truth(wanted) if isinstance(wanted, str) else wanted
    kind, key = rank(wanted)
    if sign not in ("", "=", "<>"):
        return lambda value: type(value) is type(wanted) and COMPARISONS[sign](rank(value)[1], key)

    def is_equal(value: Stored) -> bool:
        if wanted == "":
            return value is None or (value == "" and not sign)
        if isinstance(wanted, str):
            return isinstance(value, str) and bool(wildcards(wanted).fullmatch(value))
        if type(value) is str and kind == 0 and sign != "<>":  # Text that reads as the number is equal to it.
            with contextlib.suppress(Failed):
                value = e.library.number(value)
        return rank(value) == (kind, key)

    return (lambda value: not is_equal(value)) if sign == "<>" else is_equal


def _places(e: Evaluator, area: Area) -> dict[tuple[type, Stored], list[int]]:
    """Where each distinct value of an area stands, so that a criterion tests it once."""
    if ("places", area) not in e.memo:
        places: dict[tuple[type, Stored], list[int]] = {}
        for index, value in enumerate(flat(e.grid(area))):
            places.setdefault((type(value), value), []).append(index)
        e.memo["places", area] = places
    return e.memo["places", area]  # type: ignore[no-any-return]


def _meeting(e: Evaluator, pairs: Sequence[Any]) -> set[int]:
    """The places that meet every pair of an area and its criterion."""
    if len({(area.bottom - area.top, area.right - area.left) for area in pairs[::2]}) > 1:
        raise Failed(VALUE)
    found = []
    for area, criterion in zip(pairs[::2], pairs[1::2], strict=True):
        if (key := (area, type(criterion), criterion)) not in e.memo:
            test, places = _test(e, criterion), _places(e, area)
            e.memo[key] = {
                index for (_, value), indices in places.items() if test(value) for index in indices
            }
            e.spend(len(places) + len(e.memo[key]) // 4)
        found.append(e.memo[key])
    e.spend(min(map(len, found)) // 4)
    return set.intersection(*sorted(found, key=len))


def _register(name: str, summary: Callable[[Sequence[float]], Stored]) -> None:
    def where(e: Evaluator, area: Area, *pairs: Any) -> Stored:
        if e.call("ROWS", [area]) != e.call("ROWS", [pairs[0]]):
            raise Failed(VALUE)
        # Only the cells that count are read, so the range may hold the formula itself.
        width = len(e.grid(pairs[0])[0])
        places = [(area.top + index // width, area.left + index % width) for index in _meeting(e, pairs)]
        e.spend(len(places))
        cells = [e.cell(area.sheet, place) for place in places]
        return summary([value for value in map(checked, cells) if type(value) is float])

    def where_one(e: Evaluator, tested: Area, criterion: Stored, area: Area | None = None) -> Stored:
        size = [e.call(measure, [tested]) for measure in ("ROWS", "COLUMNS")]
        # Only the first cell of the range to sum counts: it takes the shape of the tested one.
        return where(e, checked(e.call("OFFSET", [area or tested, 0.0, 0.0, *size])), tested, criterion)

    function(name, "|r")(lambda e, *values: summary(_numbers(e, values)))
    function(name + "IFS", "x|xe")(where)
    if name in ("SUM", "AVERAGE"):
        function(name + "IF", "xex")(where_one)


for _name, _summary in _SUMMARIES.items():
    _register(_name, _summary)


@function("COUNTIF", "xe")
@function("COUNTIFS", "|xe")
def _count_where(e: Evaluator, *pairs: Any) -> float:
    unread = pairs[0].size - e.trimmed(pairs[0]).size
    counts_blanks = unread and all(_test(e, criterion)(None) for criterion in pairs[1::2])
    return float(len(_meeting(e, pairs)) + (unread if counts_blanks else 0))
