"""The functions that formualizer calculates, one call at a time, and what their parameters take."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

from ..book import Error, Stored
from .values import OMITTED, UNSUPPORTED, VALUE, Failed, Unsupported, checked, from_library

# A function that is not here gets its arguments as they are.
_KINDS = {
    "|n": """ABS ACOS ASIN ATAN ATAN2 CEILING CEILING.MATH CHAR COMBIN COS DATE DAY DAYS DAYS360 DEGREES EDATE
        EOMONTH EVEN EXP FACT FLOOR FLOOR.MATH FV HOUR INT IPMT ISEVEN ISODD ISOWEEKNUM LN LOG LOG10 MINUTE MOD
        MONTH MROUND NPER ODD PMT POWER PPMT PV QUOTIENT RADIANS RATE ROUND ROUNDDOWN ROUNDUP SECOND SEQUENCE SIGN
        SIN SQRT TAN TIME TRUNC UNICHAR WEEKDAY WEEKNUM YEAR YEARFRAC BITAND BITOR BITXOR DOLLAR FIXED ROMAN""",
    "|t": "CLEAN CODE CONCATENATE DATEVALUE EXACT LEN LOWER NUMBERVALUE PROPER TIMEVALUE TRIM UNICODE UPPER",
    "t|i": "LEFT MID REPT RIGHT",
    "|v": "ADDRESS BASE BIN2DEC CONVERT DEC2BIN DEC2HEX DECIMAL HEX2DEC",
    "tti": "FIND",
    "ttti": "SUBSTITUTE",
    "tiit": "REPLACE",
    "nnt": "DATEDIF",
    "tr|v": "TEXTAFTER TEXTBEFORE",
    "trr|e": "TEXTSPLIT",
    "nna": "NETWORKDAYS WORKDAY",
    "nnva": "NETWORKDAYS.INTL WORKDAY.INTL",
    "n|a": "FORECAST FORECAST.LINEAR",
    "e": "ERROR.TYPE",
}
KINDS = {name: kinds for kinds, names in _KINDS.items() for name in names.split()}

_AMOUNT = re.compile(r" *([-+(]?) *[$€£]?(-?(?:\d[\d,]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?) *(%?)(\)?) *")
_RUN_TOGETHER = re.compile(r"(\d{1,2})[ /-]?([A-Za-z]{3,9})[ /-]?(\d{4}|\d\d)")


def _literal(value: Any) -> str:
    if isinstance(value, list):
        # An array has no blanks, but functions skip text as they skip a range's blanks.
        rows = (",".join(_literal("" if cell is None else cell) for cell in row) for row in value)
        return "{" + ";".join(rows) + "}"
    if value is OMITTED or isinstance(value, Error):
        return "" if value is OMITTED else str(value)
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    return str(value).upper() if isinstance(value, bool) else repr(value or 0)


class Library:
    def __init__(self, config: Any) -> None:
        import formualizer

        self._scratch = formualizer.Workbook(config=config)
        self._scratch.add_sheet("S")
        self._scratch.set_temporal_egress("serial")
        self._results: dict[str, Any] = {}

    @property
    def calls(self) -> int:
        return len(self._results)

    def call(self, name: str, arguments: Sequence[Any]) -> Any:
        formula = f"={name}({','.join(map(_literal, arguments))})"
        if formula not in self._results:
            self._results[formula] = self._calculate(formula)
        return self._results[formula]

    def _calculate(self, formula: str) -> Any:
        def spilled(row: int, column: int) -> Stored:
            return from_library(self._scratch.get_value("S", row, column))

        try:
            self._scratch.set_formula("S", 1, 1, formula)
            first = from_library(self._scratch.evaluate_cell("S", 1, 1))
        except Exception as error:  # formualizer's errors share no base class.
            raise Unsupported from error
        if first is None or (isinstance(first, Error) and first == UNSUPPORTED):
            raise Unsupported
        height = next(row for row in itertools.count(1) if spilled(row + 1, 1) is None)
        width = next(column for column in itertools.count(1) if spilled(1, column + 1) is None)
        if height == width == 1:
            return first
        return [[spilled(row + 1, column + 1) for column in range(width)] for row in range(height)]

    def number(self, value: Stored) -> float:
        """The value as a number. Text is read as Excel reads what is typed, dates and amounts included."""
        if not isinstance(value, str):
            return float(value or 0)
        if (match := _AMOUNT.fullmatch(checked(value))) and (match[1] == "(") == bool(match[4]):
            amount = float(match[2].replace(",", "")) / (100 if match[3] else 1)
            return -amount if match[1] in ("-", "(") else amount
        if not any(map(str.isdigit, value)):
            raise Failed(VALUE)
        if match := _RUN_TOGETHER.fullmatch(value.strip()):
            value = f"{match[1]}-{match[2][:3]}-{match[3]}"
        return float(checked(self.call("VALUE", [value])))
