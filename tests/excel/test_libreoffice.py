"""LibreOffice as the second opinion."""

import asyncio
import contextlib
import datetime
import http.server
import threading

import openpyxl
import psutil
import pytest
from openpyxl.worksheet.formula import ArrayFormula

import benchmax
from benchmax_excel import _engines
from benchmax_excel._confined import engines, libreoffice
from benchmax_excel._confined.book import Book
from support.excel import Bench, edits, needs_libreoffice, play, results, workbook, writes
from support.sandbox import require

pytestmark = [
    needs_libreoffice,
    pytest.mark.usefixtures("confinement"),
    pytest.mark.slow,
    pytest.mark.asyncio(loop_scope="module"),
]
DATA = {"B1": 1, "B2": 2, "B3": None, "C1": "a", "C2": "b", "C3": "c"}
LAST_FILLED = workbook(DATA | {"A1": "=INDEX(C1:C3,MDETERM({2,0;0,1}))"})
"""Excel gives "b". The embedded engine does not."""
SLOW = workbook(
    {"A1": ArrayFormula("A1", "=SUM(MMULT(ROW(1:3000)*COLUMN(A:DKJ),ROW(1:3000)*COLUMN(A:DKJ)))")}
)


def office_processes():
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process] if "libreoffice" in process.cmdline() else []
    return found


async def test_a_mismatch_with_formulas_is_confirmed_and_the_model_sees_the_right_value(office, bench):
    gold = workbook({"A1": "b"})
    assert await bench.reward(gold, LAST_FILLED) == 0, "choose a formula that the embedded engine gets wrong"
    outcome = await office.play(gold, writes(LAST_FILLED))
    assert outcome.reward == 1
    assert 'A1="b"' in results(outcome)[0]
    assert await office.reward(workbook({"A1": "c"}), LAST_FILLED) == 0


async def test_libreoffice_is_not_asked_about_a_match_or_about_constants(office):
    label = _engines.libreoffice().label
    before = office.env.report()["calculations"][label]
    assert await office.reward(workbook({"A1": 5}), workbook({"A1": "=2+3"})) == 1
    assert await office.reward(workbook({"A1": 5}), workbook({"A1": 6})) == 0
    assert office.env.report()["calculations"][label] == before
    assert await office.reward(workbook({"A1": 5}), workbook({"A1": "=2+4"})) == 0
    assert office.env.report()["calculations"][label] == before + 1


async def test_a_random_guess_gets_no_second_draw(office):
    before = office.env.report()["calculations"]
    assert await office.reward(workbook({"A1": 5}), workbook({"A1": "=B1", "B1": "=RANDBETWEEN(1,4)"})) == 0
    label = _engines.libreoffice().label
    assert office.env.report()["calculations"][label] == before[label]


async def test_a_gold_with_no_saved_value_goes_to_the_engine_that_suits_it(office):
    assert await office.reward(LAST_FILLED, workbook({"A1": "b"})) == 1
    assert await office.reward(workbook(DATA | {"A1": "=XLOOKUP(2,B1:B3,C1:C3)"}), workbook({"A1": "b"})) == 1


@pytest.mark.parametrize("formula", ['=VLOOKUP("2",B1:C3,2,FALSE)', "=INDEX(C1:C3,2"])
async def test_what_excel_rejects_is_not_rescued_by_libreoffice(office, formula):
    assert await office.reward(workbook({"A1": "b"}), workbook(DATA | {"A1": formula})) == 0


async def test_killing_libreoffice_mid_run_loses_nothing(office):
    example = office.task((workbook({}), workbook({"A1": "b"})))
    await play(office.env, example, writes(LAST_FILLED))
    running = [asyncio.ensure_future(play(office.env, example, writes(LAST_FILLED))) for _ in range(8)]
    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    victims = office_processes()
    assert victims
    for process in victims:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    assert [outcome.reward for outcome in await asyncio.gather(*running)] == [1] * 8


@pytest.fixture(scope="module", params=["landlock", "none"])
def isolation(request):
    require(request.param)
    return request.param


async def test_outside_files_and_servers_are_not_read_under_weaker_isolation(tmp_path, isolation):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            requests.append(self.client_address)

    (tmp_path / "dataset.json").write_text("[]")
    canary = tmp_path / "canary.xlsx"
    canary.write_bytes(workbook({"A1": "CANARY-7731"}))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        formulas = [
            f"='{tmp_path}/[canary.xlsx]S'!A1",
            f"='{canary.as_uri()}'#$S.A1",
            f"=INDIRECT(\"'{canary.as_uri()}'#$S.A1\")",
            f"=INDIRECT(\"'{tmp_path}/[canary.xlsx]S'!A1\")",
            f'=DDE("soffice","{canary}","S.A1")',
            f'=_xlfn.WEBSERVICE("{url}")',
            f"='{url}/[canary.xlsx]S'!A1",
            "=[1]S!A1",
            "=2+3",
        ]
        book = openpyxl.Workbook()
        book.active.title = "S"
        for formula in formulas:
            book.active.append([formula])
        link = openpyxl.workbook.external_link.ExternalLink(
            externalBook=openpyxl.workbook.external_link.external.ExternalBook(
                sheetNames=openpyxl.workbook.external_link.external.ExternalSheetNames(["S"]), id="rId1"
            )
        )
        link.file_link = openpyxl.packaging.relationship.Relationship(
            type="externalLinkPath", Target=canary.as_uri(), TargetMode="External", Id="rId1"
        )
        book._external_links.append(link)
        book.save(tmp_path / "output.xlsx")
        options = {"isolation": isolation, "engine": "libreoffice"}
        async with benchmax.make("excel", data=tmp_path, options=options) as env:
            output = writes((tmp_path / "output.xlsx").read_bytes())
            outcome = await Bench(env, tmp_path).play(canary.read_bytes(), output, areas=[("S", 1, 1, 9, 1)])
        server.shutdown()
    assert "A9=5 " in results(outcome)[0]
    assert "CANARY" not in results(outcome)[0]
    assert (outcome.reward, requests) == (0, [])


async def test_a_workbook_that_hangs_the_engine_scores_zero_and_spares_the_next(tmp_path):
    (tmp_path / "dataset.json").write_text("[]")
    options = {"engine": "libreoffice", "calculation_seconds": 2}
    async with benchmax.make("excel", data=tmp_path, options=options) as env:
        own = Bench(env, tmp_path)
        outcome = await own.play(workbook({"A1": 5}), writes(SLOW))
        assert outcome.reward == 0
        assert "more than 2 seconds" in results(outcome)[0]
        assert (await own.play(workbook({"A1": 5}), edits(A1="'=2+3'"))).reward == 1


@pytest.mark.parametrize("kit", [["libmergedlo.so"], []], ids=["does not start", "calculates nothing"])
async def test_a_broken_libreoffice_stops_the_run(tmp_path, monkeypatch, kit):
    program = tmp_path / "office" / "program"
    program.mkdir(parents=True)
    for name in ("soffice", "libsclo.so", *kit):
        (program / name).touch(0o755)
    (program / "soffice").write_text("#!/bin/sh\n")
    monkeypatch.setenv("PATH", str(program), prepend=":")
    (tmp_path / "dataset.json").write_text("[]")
    async with benchmax.make("excel", data=tmp_path) as env:
        with pytest.raises(benchmax.FatalError, match="engine=embedded"):
            await Bench(env, tmp_path).play(workbook({"A1": 5}), edits(A1="'=2+4'"))


async def test_without_the_kit_soffice_is_started_for_each_workbook(tmp_path, monkeypatch):
    soffice = _engines.libreoffice().soffice
    monkeypatch.setattr(libreoffice, "kit_library", lambda program: None)
    monkeypatch.setattr(libreoffice.os, "environ", {})
    monkeypatch.chdir(tmp_path)
    engine = engines.start("libreoffice", str(soffice))
    assert engine(Book(LAST_FILLED), datetime.datetime(2024, 1, 1))("S", (1, 1)) == "b"
