"""The calculation engines. Each takes a workbook and gives a way to look up the result of any formula."""

from __future__ import annotations

import datetime
import functools
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from openpyxl.utils.datetime import to_excel
from openpyxl.utils.formulas import FORMULAE

from .area import Area, Place
from .arrays import Evaluator, Unsupported
from .arrays.values import FORMS, FUNCTIONS, UNSUPPORTED, from_library
from .assembly import WORKBOOK, Assembly
from .book import Book, Error, Stored
from .formulas import character
from .libreoffice import Office
from .plain import plain_copy

Results = Callable[[str, Place], Stored]
Engine = Callable[[Book, datetime.datetime], Results]

MAX_TRIED = 100
_KNOWN: dict[Engine, dict[str, bool]] = {}


def _config(book: Book) -> Any:
    import formualizer

    config = formualizer.EvaluationConfig()
    config.enable_parallel = False
    config.cycle_detection = "runtime"
    config.date_system = "1904" if book.is_set("date1904") else "1900"
    if book.is_set("iterate"):
        config.cycle_policy = "iterate"
    return formualizer.WorkbookConfig(eval_config=config)


def embedded(book: Book, moment: datetime.datetime) -> Results:
    """formualizer, which comes with the pip install, under our own rules for arrays wherever those may matter.

    formualizer calculates alone, without `MAP` and the like, for a cell that reads another workbook, a random number
    or a circular reference, and once a workbook's formulas have taken the evaluator's `MAX_STEPS`.
    """
    whole = functools.cache(lambda: _formualizer(book, moment))
    evaluator = functools.cache(lambda: Evaluator(book, float(to_excel(moment, book.epoch)), _config(book)))
    is_plain = character([f for sheet in book.sheets() for f in sheet.formulas.values()]) == "plain"

    def result(sheet: str, place: Place) -> Stored:
        if is_plain and not isinstance(value := whole()(sheet, place), Error):
            return value
        try:
            return evaluator().result(sheet, place)
        except Unsupported:
            return whole()(sheet, place)

    return result


def _formualizer(book: Book, moment: datetime.datetime) -> Results:
    import formualizer

    workbook = formualizer.Workbook.from_bytes(plain_copy(book, moment, "embedded"), config=_config(book))
    known = {table["name"] for table in workbook.tables()}
    for sheet in book.sheets():
        for table in sheet.tables:
            if (name := table.get("displayName", "")) not in known:
                _, top, left, bottom, right = Area.parse(sheet.name, table.get("ref", ""))
                workbook.add_table(
                    name,
                    sheet.name,
                    (top, left, bottom, right),
                    [column.get("name", "") for column in table.iterfind("{*}tableColumns/{*}tableColumn")],
                    header_row=table.get("headerRowCount") != "0",
                    totals_row=table.get("totalsRowCount", "0") != "0",
                )
    workbook.set_temporal_egress("serial")
    workbook.evaluate_all()
    return lambda sheet, place: from_library(workbook.get_value(sheet, *place))


def _through_file(name: str, recalculate: Callable[[bytes], bytes]) -> Engine:
    def engine(book: Book, moment: datetime.datetime) -> Results:
        saved = Book(recalculate(plain_copy(book, moment, name)))
        # By position: an office suite may shorten or respell a sheet's name.
        names = dict(zip(book.tabs, saved.tabs, strict=False))
        return lambda sheet, place: saved[names[sheet]].values.get(place)

    return engine


def _excel(workbook: bytes) -> bytes:
    import xlwings

    with tempfile.TemporaryDirectory() as folder, xlwings.App(visible=False, add_book=False) as app:
        path = Path(folder, "book.xlsx")
        path.write_bytes(workbook)
        app.display_alerts = False
        opened = app.books.open(str(path), update_links=False)
        try:
            app.calculate()
            opened.save()
        finally:
            opened.close()
        return path.read_bytes()


def _trial(engine: Engine, formulas: Sequence[str]) -> list[Stored]:
    """What the engine makes of each formula on its own."""
    assembly = Assembly()
    rows = "".join(f"<row><c><f>{escape(formula)}</f></c></row>" for formula in formulas)
    link = assembly.add(WORKBOOK, "worksheet", "xl/worksheets/sheet1.xml", f"<sheetData>{rows}</sheetData>")
    book = Book(assembly.finish(f'<sheets><sheet name="S" sheetId="1" r:id="{link}"/></sheets>', ""))
    results = engine(book, datetime.datetime.now())
    return [results("S", (row, 1)) for row in range(1, len(formulas) + 1)]


def lacking(engine: Engine, functions: Collection[str]) -> list[str]:
    """Those of the functions that the engine does not have. It is asked about each one once."""
    known = _KNOWN.setdefault(engine, dict.fromkeys([*FORMS, *FUNCTIONS] if engine is embedded else [], True))
    # Every engine has the functions that are as old as the file format, but for a few that formualizer lacks.
    doubtful = sorted(name for name in functions if engine is embedded or name not in FORMULAE)[:MAX_TRIED]
    if new := [name for name in doubtful if name not in known]:
        results = _trial(engine, [f"{name}(1)" for name in new])
        known.update((name, result != UNSUPPORTED) for name, result in zip(new, results, strict=True))
    return [name for name in doubtful if not known[name]]


def start(name: str, soffice: str) -> Engine:
    """An engine that has calculated a workbook of ours, so that later failures can be laid on the workbook."""
    engine: Engine = embedded
    if name == "libreoffice":
        engine = _through_file(name, Office(Path(soffice), Path.cwd()).recalculate)
    elif name == "excel":
        engine = _through_file(name, _excel)
    if (result := _trial(engine, ["2+3"])[0]) != 5:
        raise RuntimeError(f"it gives {result!r} for =2+3")
    return engine
