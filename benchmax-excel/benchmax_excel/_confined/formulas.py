"""The text of formulas: one spelling for every engine, and which cells depend on the clock."""

from __future__ import annotations

import re
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterator

from .area import Area, Place, find_name
from .book import Book, Formula

# Functions newer than the file format are stored with a prefix, which Excel adds when one is typed.
_NEWER = frozenset(
    """ACOT ACOTH ARABIC ARRAYTOTEXT BASE BETA.DIST BETA.INV BINOM.DIST BINOM.DIST.RANGE BINOM.INV BITAND
    BITLSHIFT BITOR BITRSHIFT BITXOR BYCOL BYROW CEILING.MATH CEILING.PRECISE CHISQ.DIST CHISQ.DIST.RT
    CHISQ.INV CHISQ.INV.RT CHISQ.TEST CHOOSECOLS CHOOSEROWS COMBINA CONCAT CONFIDENCE.NORM CONFIDENCE.T COT
    COTH COVARIANCE.P COVARIANCE.S CSC CSCH DAYS DECIMAL DROP ENCODEURL ERF.PRECISE ERFC.PRECISE EXPAND
    EXPON.DIST F.DIST F.DIST.RT F.INV F.INV.RT F.TEST FILTERXML FLOOR.MATH FLOOR.PRECISE FORECAST.LINEAR
    FORMULATEXT GAMMA GAMMA.DIST GAMMA.INV GAMMALN.PRECISE GAUSS HSTACK HYPGEOM.DIST IFNA IFS ISFORMULA
    ISOWEEKNUM LAMBDA LET LOGNORM.DIST LOGNORM.INV MAKEARRAY MAP MAXIFS MINIFS MODE.MULT MODE.SNGL MUNIT
    NEGBINOM.DIST NORM.DIST NORM.INV NORM.S.DIST NORM.S.INV NUMBERVALUE PDURATION PERCENTILE.EXC
    PERCENTILE.INC PERCENTRANK.EXC PERCENTRANK.INC PERMUTATIONA PHI POISSON.DIST QUARTILE.EXC QUARTILE.INC
    RANDARRAY RANK.AVG RANK.EQ REDUCE RRI SCAN SEC SECH SEQUENCE SHEET SHEETS SKEW.P SORTBY STDEV.P STDEV.S
    SWITCH T.DIST T.DIST.2T T.DIST.RT T.INV T.INV.2T T.TEST TAKE TEXTAFTER TEXTBEFORE TEXTJOIN TEXTSPLIT TOCOL
    TOROW UNICHAR UNICODE UNIQUE VALUETOTEXT VAR.P VAR.S VSTACK WEIBULL.DIST WRAPCOLS WRAPROWS XLOOKUP XMATCH
    XOR Z.TEST AGGREGATE""".split()  # noqa: SIM905
)
_PREFIXES = dict.fromkeys(_NEWER, "_xlfn.") | dict.fromkeys(("FILTER", "SORT"), "_xlfn._xlws.")
_OUTSIDE = frozenset({"WEBSERVICE", "DDE", "RTD", "CALL", "REGISTER.ID", "INFO", "IMAGE"})
# formualizer alone is often silently wrong about these, and about array formulas.
_SUBTLE = frozenset({"INDIRECT", "LOOKUP", "MMULT", "OFFSET", "SUBTOTAL", "SUMPRODUCT"})
# LibreOffice has these only from release 24.8 or later, if at all, and gets AGGREGATE of an array wrong.
_DYNAMIC = frozenset(
    """AGGREGATE ANCHORARRAY BYCOL BYROW CHOOSECOLS CHOOSEROWS DROP EXPAND FILTER HSTACK LAMBDA LET MAKEARRAY MAP REDUCE
    SCAN SEQUENCE SORT SORTBY TAKE TEXTAFTER TEXTBEFORE TEXTSPLIT TOCOL TOROW UNIQUE VSTACK WRAPCOLS WRAPROWS
    XLOOKUP XMATCH""".split()  # noqa: SIM905
)
CLOCK = frozenset({"TODAY", "NOW"})
RANDOM = frozenset({"RAND", "RANDBETWEEN", "RANDARRAY"})

_STRING = r'"(?>(?:[^"]|"")*)"'
_QUOTED = r"'(?>(?:[^']|'')*)'"
_BRACKETS = r"\[(?>(?:[^\[\]]|\[[^\[\]]*+\])*)\]"
_LITERAL = re.compile(f"{_STRING}|{_BRACKETS}|{_QUOTED}")
_CALL = re.compile(rf"{_STRING}|{_QUOTED}|{_BRACKETS}|([\w.]++)(\((?:\s*\))?)?")
_CELLS = r"\$?[A-Z]{1,3}\$?\d+(?::\$?[A-Z]{1,3}\$?\d+)?|\$?[A-Z]{1,3}:\$?[A-Z]{1,3}|\$?\d+:\$?\d+"
_REFERENCE = re.compile(
    rf"{_STRING}|(?:(?P<sheet>{_QUOTED}|[\w.]++)!)?(?:(?P<cells>{_CELLS})(?![\w.(])|(?P<word>[\w.]++)(?P<call>\()?)"
    rf"|(?P<column>{_BRACKETS})",
    re.IGNORECASE,
)

_MEASURE = re.compile(
    rf"{_STRING}|{_QUOTED}|(?<![\w.])(ROWS?|COLUMNS?)\((?:(?:{_QUOTED}|[\w.]++)!)?({_CELLS})\)", re.IGNORECASE
)


def bare(name: str) -> str:
    return name.upper().removeprefix("_XLFN.").removeprefix("_XLWS.")


def respell(text: str, now: float) -> str:
    """The formula with prefixes as Excel stores them, the clock stopped and no call to the outside."""

    def replace(match: re.Match[str]) -> str:
        if not match[2]:
            return match[0]
        name = bare(match[1])
        if name in CLOCK and match[2] != "(":
            return f"({int(now) if name == 'TODAY' else now})"
        if name in _OUTSIDE:
            return "BLOCKED" + match[2]
        return _PREFIXES[name] + name + match[2] if name in _PREFIXES else match[0]

    syntax = _LITERAL.sub("", text)
    if syntax.count("(") != syntax.count(")"):  # Excel refuses it; LibreOffice would add what is missing.
        return "MALFORMED()"
    return _CALL.sub(replace, text)


def fold_measures(text: str) -> str:
    """Turn `ROWS(A$2:A5)` and `ROW(A1)` into numbers.

    The embedded engine takes them for reads of those cells, and so reports circular references.
    """

    def replace(match: re.Match[str]) -> str:
        try:
            area = Area.parse("", match[2] or "")
        except ValueError:
            return match[0]
        name = match[1].upper()
        first, last = (area.top, area.bottom) if name.startswith("ROW") else (area.left, area.right)
        if name.endswith("S"):
            return f"({last - first + 1})"
        return f"({first})" if first == last else match[0]

    return _MEASURE.sub(replace, text)


def _calls(text: str) -> set[str]:
    return {bare(name) for name, bracket in _CALL.findall(text) if bracket}


def called(book: Book, formulas: Collection[Formula]) -> set[str]:
    """The functions that the formulas call, less those that `LET` or a defined name gives them."""
    names = set()
    for text in {formula.text for formula in formulas}:
        names |= _calls(text) - {bare(name) for name, bracket in _CALL.findall(text) if not bracket}
    return names - {name.upper() for name, _, _ in book.defined}


def character(formulas: Collection[Formula]) -> str:
    """`dynamic` if LibreOffice may lack a function, `subtle` if formualizer is often wrong, or `plain`."""
    calls = set().union(*map(_calls, {formula.text for formula in formulas}))
    if calls & _DYNAMIC:
        return "dynamic"
    return "subtle" if calls & _SUBTLE or any(formula.kind == "array" for formula in formulas) else "plain"


class _Dependents:
    """Finds the cells that a set of functions feeds. Where a reference is computed, it errs towards more."""

    def __init__(self, book: Book, functions: frozenset[str]) -> None:
        self._book, self._functions = book, functions
        self._names: dict[str, list[str]] = defaultdict(list)
        for name, _, text in book.defined:
            self._names[name.upper()].append(text)
        self._tables = {
            table.get("displayName", "").upper(): Area.parse(sheet.name, table.get("ref", ""))
            for sheet in book.sheets()
            for table in sheet.tables
        }
        self._rows: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))

    def _inputs(self, text: str, sheet: str, seen: frozenset[str] = frozenset()) -> Iterator[Area | None]:
        """The areas that a formula reads; None stands for a call to one of the functions."""
        for match in _REFERENCE.finditer(text):
            named = (match["sheet"] or "").strip("'").replace("''", "'")
            where = find_name(named, self._book.names) or sheet
            word = bare(match["word"] or "")
            if match["cells"]:
                try:
                    yield Area.parse(where, match["cells"])
                except ValueError:
                    word = match["cells"].upper()
            if match["call"] and word in self._functions:
                yield None
            elif match["call"] and word in ("INDIRECT", "OFFSET"):
                yield from map(Area, self._book.names if word == "INDIRECT" else [sheet])
            elif word in self._tables:
                yield self._tables[word]
            elif word in self._names and word not in seen:
                for definition in self._names[word]:
                    yield from self._inputs(definition, sheet, seen | {word})
            elif match["column"]:
                yield from (table for table in self._tables.values() if table.sheet == sheet)

    def _reached(self, area: Area | None) -> bool:
        return area is None or any(
            area.left <= column <= area.right
            and (index := bisect_left(rows, area.top)) < len(rows)
            and rows[index] <= area.bottom
            for column, rows in self._rows[area.sheet].items()
        )

    def find(self) -> set[tuple[str, Place]]:
        waiting: dict[tuple[str, Place], set[Area | None]] = {}
        for sheet in self._book.sheets():
            inputs = {place: set(self._inputs(sheet.formula(place), sheet.name)) for place in sheet.formulas}
            waiting |= {(sheet.name, place): inputs[source] for place, source in sheet.calculated.items()}
        found: set[tuple[str, Place]] = set()
        while True:
            before = len(found)
            for cell in list(waiting):
                if any(map(self._reached, waiting[cell])):
                    name, (row, column) = cell
                    insort(self._rows[name][column], row)
                    found.add(cell)
                    del waiting[cell]
            if len(found) == before:
                return found


def dependents(book: Book, functions: frozenset[str]) -> set[tuple[str, Place]]:
    """Every cell whose value may depend on a call to one of `functions`."""
    texts = {formula.text for sheet in book.sheets() for formula in sheet.formulas.values()}
    texts.update(text for _, _, text in book.defined)
    mention = re.compile("|".join(functions), re.IGNORECASE)
    if not any(mention.search(text) and _calls(text) & functions for text in texts):
        return set()
    return _Dependents(book, functions).find()
