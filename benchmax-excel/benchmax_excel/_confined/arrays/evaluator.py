"""Walks formulas, and calculates only the cells that are asked for and those that they read."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..area import MAX_COLUMN, MAX_ROW, Area, Place
from ..book import Book, Error, Stored
from ..formulas import RANDOM, bare, respell
from . import references
from .grids import first_of, item_at, stretch
from .library import KINDS, Library
from .syntax import parse, variable
from .values import (
    COMPARISONS,
    DIV,
    FORMS,
    FUNCTIONS,
    NUM,
    OMITTED,
    UNSUPPORTED,
    VALUE,
    Failed,
    Function,
    Grid,
    Node,
    Unsupported,
    checked,
    compare,
    text,
)

MAX_STEPS = 6_000_000
"""Values that one workbook may handle here: a few seconds. Past that, formualizer's speed matters more."""
LIBRARY_STEPS = 60
MAX_NESTED_CELLS = 12

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": math.pow}
_NEED_CELLS = frozenset({"CELL", "FORMULATEXT", "ISFORMULA", "SHEET", "SHEETS", "AREAS"})
_ERROR_LITERALS = {"#N/A", "#VALUE!", "#REF!", "#NUM!", "#DIV/0!", "#NAME?", "#NULL!"}


class Lambda(NamedTuple):
    parameters: list[str]
    body: Node
    scope: dict[str, Any]


class _TooDeep(Exception):
    """A cell to calculate before trying again, so that a long chain does not exhaust Python's stack."""


class Evaluator:
    """Values are those of `book.Stored`, a `Grid`, an `Area` for a reference, a `Lambda`, or `OMITTED`."""

    def __init__(self, book: Book, now: float, config: Any) -> None:
        self.book, self.library, self._now = book, Library(config), now
        self.here = Area("")
        """The cells of the formula that is being calculated."""
        self.scope: dict[str, Any] = {}
        """What `LET` and `LAMBDA` have named."""
        self.memo: dict[Any, Any] = {}
        """What functions have worked out about areas, whose values never change."""
        self._results: dict[tuple[str, Place], Grid] = {}
        self._open: list[tuple[str, Place]] = []
        self._steps = 0
        # A whole column is read to one row past the last that any sheet uses.
        extents = [sheet.extent for sheet in book.sheets() if sheet.extent]
        self._last_row = max((extent.bottom for extent in extents), default=0) + 1
        self._last_column = max((extent.right for extent in extents), default=0) + 1

    def result(self, sheet: str, place: Place) -> Stored:
        """The value of a cell. Raises `Unsupported`."""
        waiting = [(sheet, place)]
        while waiting:
            try:
                value = self.cell(*waiting[-1])
                waiting.pop()
            except _TooDeep as deep:
                self.spend(len(waiting))
                if deep.args in waiting:
                    raise Unsupported from None
                waiting.append(deep.args)
            except (RecursionError, TypeError, LookupError, ValueError, ArithmeticError) as error:
                raise Unsupported from error  # Such as a call with the wrong number or kind of arguments.
        return value

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps + LIBRARY_STEPS * self.library.calls > MAX_STEPS:
            raise Unsupported

    def cell(self, name: str, place: Place) -> Stored:
        sheet = self.book[name]
        origin = sheet.calculated.get(place)
        if origin is None:
            return sheet.values.get(place)
        if (name, origin) not in self._results:
            self._results[name, origin] = self._calculate(name, origin)
        value = item_at(self._results[name, origin], place[0] - origin[0], place[1] - origin[1])
        return 0.0 if value is None or value is OMITTED else VALUE if isinstance(value, tuple) else value

    def _calculate(self, name: str, place: Place) -> Grid:
        if (name, place) in self._open:
            raise Unsupported  # A circular reference.
        if len(self._open) >= MAX_NESTED_CELLS:
            raise _TooDeep(name, place)
        sheet = self.book[name]
        formula, outer = sheet.formulas[place], self.here
        is_array = formula.kind == "array"
        self.here = Area.parse(name, formula.ref) if is_array and formula.ref else Area(name, *place, *place)
        self._open.append((name, place))
        try:
            self.spend(LIBRARY_STEPS)
            with self.scoped({}):
                value = self.evaluate(parse(respell(sheet.formula(place), self._now)))
            return self.grid(value if is_array else self.intersected(value))
        finally:
            self.here = outer
            self._open.pop()

    @contextlib.contextmanager
    def scoped(self, scope: dict[str, Any]) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def intersected(self, value: Any) -> Any:
        """The one cell of an area that is in the formula's own row or column."""
        if not isinstance(value, Area):
            return value
        row = value.top if value.top == value.bottom else self.here.top
        column = value.left if value.left == value.right else self.here.left
        return Area(value.sheet, row, column, row, column) if value.holds((row, column)) else VALUE

    def trimmed(self, area: Area) -> Area:
        """The area without the unused end of whole columns and rows."""
        bottom = max(area.top, self._last_row) if area.bottom == MAX_ROW else area.bottom
        right = max(area.left, self._last_column) if area.right == MAX_COLUMN else area.right
        return area._replace(bottom=bottom, right=right)

    def grid(self, value: Any) -> Grid:
        """Any value as an array, which the caller must not change."""
        if not isinstance(value, Area):
            return value if isinstance(value, list) else [[value]]
        if value not in self.memo:
            name, top, left, bottom, right = area = self.trimmed(value)
            self.spend(area.size)
            columns = range(left, right + 1)
            self.memo[value] = [[self.cell(name, (r, c)) for c in columns] for r in range(top, bottom + 1)]
        grid: Grid = self.memo[value]
        return grid

    def values(self, value: Any) -> Any:
        """A single value, or else an array of several."""
        if not isinstance(value, Area | list):
            return value
        grid = self.grid(value)
        return self.values(grid[0][0]) if len(grid) == len(grid[0]) == 1 else grid

    def lift(self, run: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Call `run` for each place of the arrays among the arguments, which stretch to one shape."""

        def call(*values: Any) -> Any:
            try:
                return run(*values)
            except Failed as failure:
                return failure.args[0]

        grids = [argument for argument in arguments if isinstance(argument, list)]
        if not grids:
            return call(*arguments)
        height, width = max(map(len, grids)), max(len(grid[0]) for grid in grids)
        self.spend(height * width)
        stretched = [stretch(argument, height, width) for argument in arguments]
        results = [[first_of(result) for result in map(call, *rows)] for rows in zip(*stretched, strict=True)]
        self.spend(0)
        return results

    def evaluate(self, node: Node) -> Any:
        try:
            return self._evaluate(node)
        except Failed as failure:
            return failure.args[0]

    def _evaluate(self, node: Node) -> Any:
        match node["node_type"]:
            case "Literal":
                value = node["value"]
                if isinstance(value, str):
                    return Error(value) if value in _ERROR_LITERALS else value
                return value if isinstance(value, bool) else float(value)
            case "Omitted":
                return OMITTED
            case "Array":
                return [[self.values(self.evaluate(cell)) for cell in row] for row in node["rows"]]
            case "Reference":
                return (
                    self.scope[key]
                    if (key := variable(node)) in self.scope
                    else self.refer(node["reference"])
                )
            case "UnaryOp":
                return self._unary(node["operator"], self.evaluate(node["operand"]))
            case "BinaryOp":
                return self.binary(
                    node["operator"], self.evaluate(node["left"]), self.evaluate(node["right"])
                )
            case "Call":
                return self.apply(self.evaluate(node["callee"]), [self.evaluate(arg) for arg in node["args"]])
            case "Function":
                return self._function(node)
        raise Unsupported

    def refer(self, reference: str) -> Any:
        """What a reference, a table or a defined name stands for."""
        sheet, rest = references.split_sheet(self.book, reference, self.here.sheet)
        if area := references.cells(sheet, rest):
            return area
        if (definition := self._definition(rest, sheet)) is not None:
            if references.is_relative(definition):
                raise Unsupported
            with self.scoped({}):
                return self.evaluate(parse(respell(definition, self._now)))
        return references.table_part(self.book, rest, self.here) or Error(UNSUPPORTED)

    def _definition(self, name: str, sheet: str) -> str | None:
        found = {scope: body for other, scope, body in self.book.defined if other.upper() == name.upper()}
        return found.get(str(self.book.tabs.index(sheet)), found.get(None))

    def _unary(self, sign: str, value: Any) -> Any:
        if sign == "#":
            return self.spill(value)
        if sign == "@":
            return first_of(self.intersected(value))
        return value if sign == "+" else self.binary("/", value, -1.0 if sign == "-" else 100.0)

    def spill(self, anchor: Any) -> Area:
        """The cells of the array formula that starts at a cell."""
        if not isinstance(checked(anchor), Area):
            raise Failed(VALUE)
        formula = self.book[anchor.sheet].formulas.get((anchor.top, anchor.left))
        return Area.parse(anchor.sheet, formula.ref) if formula and formula.kind == "array" else Area(*anchor)

    def binary(self, sign: str, left: Any, right: Any) -> Any:
        if sign in ": ,":
            return references.combine(sign, checked(left), checked(right))
        operands = [None if value is OMITTED else self.values(value) for value in (left, right)]
        if sign in COMPARISONS:
            return self.lift(lambda a, b: compare(sign, a, b), operands)
        if sign == "&":
            return self.lift(lambda a, b: text(a) + text(b), operands)
        number, run = self.library.number, _ARITHMETIC[sign]

        def calculate(first: Stored, second: Stored) -> Stored:
            try:
                result: float = run(number(first), number(second))
            except ZeroDivisionError:
                return DIV
            except (OverflowError, ValueError):
                return NUM
            return result if math.isfinite(result) else NUM

        return self.lift(calculate, operands)

    def apply(self, callee: Any, arguments: Sequence[Any]) -> Any:
        if not isinstance(checked(callee), Lambda) or len(arguments) > len(callee.parameters):
            raise Failed(VALUE)
        self.spend(LIBRARY_STEPS // 4)
        given = dict.fromkeys(callee.parameters, OMITTED) | dict(
            zip(callee.parameters, arguments, strict=False)
        )
        with self.scoped(callee.scope | given):
            return self.evaluate(callee.body)

    def _function(self, node: Node) -> Any:
        name = bare(node["name"])
        if name in FORMS:
            return FORMS[name](self, *node["args"])
        arguments = [self.evaluate(argument) for argument in node["args"]]
        if isinstance(callee := self.scope.get(variable(node)), Lambda):
            return self.apply(callee, arguments)
        if name not in FUNCTIONS and name not in KINDS and self._definition(name, self.here.sheet):
            return self.apply(self.refer(name), arguments)
        return self.call(name, arguments)

    def call(self, name: str, arguments: Sequence[Any]) -> Any:
        if name in RANDOM or name in _NEED_CELLS:
            raise Unsupported
        function = FUNCTIONS.get(name) or Function(
            KINDS.get(name, "|w"), lambda _, *a: self.library.call(name, a)
        )
        kinds = [function.kind(index) for index in range(len(arguments))]
        given = [self._prepared(value, kind) for value, kind in zip(arguments, kinds, strict=True)]
        lifted = [index for index, kind in enumerate(kinds) if kind in "nitvex"]
        defaults = function.run.__defaults__ or ()
        first_default = function.run.__code__.co_argcount - 1 - len(defaults)

        fills_array = name not in ("OFFSET", "INDIRECT") and any(isinstance(given[i], list) for i in lifted)

        def run(*values: Any) -> Any:
            ready = list(given)
            for index, value in zip(lifted, values, strict=True):
                if value is OMITTED and name in FUNCTIONS:
                    has_default = 0 <= index - first_default < len(defaults)
                    ready[index] = (
                        defaults[index - first_default] if has_default else self._convert(None, kinds[index])
                    )
                else:
                    ready[index] = value if value is OMITTED else self._convert(value, kinds[index])
            result = function.run(self, *ready)
            return self.values(result) if fills_array else result

        return self.lift(run, [given[index] for index in lifted])

    def _prepared(self, value: Any, kind: str) -> Any:
        if kind in "rx" or value is OMITTED:
            return value
        if kind in "aw":
            self.spend(len(grid := self.grid(value)) * len(grid[0]))
        return self.grid(value) if kind == "a" else self.values(value)

    def _convert(self, value: Any, kind: str) -> Any:
        if kind == "x":
            if not isinstance(checked(value), Area):
                raise Failed(VALUE)
            return value
        value = first_of(self.values(value))
        if kind in "ni":
            number = self.library.number(value)
            return number if kind == "n" else int(round(number, 9))
        return text(value) if kind == "t" else checked(value) if kind == "v" else value
