"""What the task did not ask to change, functions that no engine has, and the 1904 calendar."""

import datetime as dt
import io

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH

import benchmax
from benchmax_excel import _generator
from support.excel import Bench, edits, play, results, workbook

pytestmark = pytest.mark.asyncio(loop_scope="module")
DATA, OTHER = {"B1": 0.1, "C1": "=B1*2", "B3": dt.datetime(2024, 3, 1), "D1": "old"}, {"A1": "keep"}
BEFORE, GOLD = workbook(DATA, Other=OTHER), workbook(DATA | {"A1": 5, "D1": "new"}, Other=OTHER)


def solves_and(change):
    return edits(A1=5).replace("book.save", f"{change}\nbook.save")


@pytest.mark.parametrize(
    ("change", "intact"),
    [
        ("", 1),
        ("sheet['D1'] = 'the gold changes this too'", 1),
        ("sheet['H9'] = book.create_sheet('Scratch')['A1'] = 'working'", 1),
        ("sheet['B1'].number_format, sheet['B3'].number_format = 'hh:mm', 'General'", 1),
        ("sheet['B1'] = 0.100001", 0),
        ("del book['Other']", 0),
        ("book['Other'].sheet_state = 'hidden'", 0),
        ("book['Other']['A1'] = None", 0),
        ("sheet['B1'] = '0.1'", 0),
        ("sheet['C1'] = 0.2", 0),
        ("sheet['B2'] = 'between the data'", 0),
    ],
)
async def test_on_tasks_from_files_intact_is_only_a_metric(bench, change, intact):
    outcome = await bench.play(GOLD, solves_and(change), before=BEFORE)
    assert (outcome.rewards["intact"], outcome.reward) == (intact, 1)


async def test_an_option_requires_it(confinement, tmp_path):
    (tmp_path / "dataset.json").write_text("[]")
    async with benchmax.make("excel", data=tmp_path, options={"require_intact": True}) as env:
        own = Bench(env, tmp_path)
        assert (await own.play(GOLD, solves_and(""), before=BEFORE)).reward == 1
        assert (await own.play(GOLD, solves_and("del book['Other']"), before=BEFORE)).reward == 0


async def test_solving_a_generated_task_and_deleting_its_data_scores_zero(confinement):
    async with benchmax.make("excel", options={"test_cases": 1}) as env:
        example = next(e for e in env.examples("eval") if e.info["family"] == "summarise")
        code = _generator.draft("eval", example.ground_truth["index"], 0).code
        assert (await play(env, example, code)).rewards == {"correct": 1, "cases_passed": 1, "intact": 1}
        spoiled = code.replace("book.save", "book.remove(sheet)\nbook.save")
        assert (await play(env, example, spoiled)).rewards == {"correct": 0, "cases_passed": 0, "intact": 0}


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ({"A1": "=STOCKHISTORY(B1,B1)"}, "STOCKHISTORY"),
        ({"A1": '=IFERROR(SUMM(B1),"")'}, "SUMM"),
        ({"A1": "=B1", "B1": "=OWNMACRO()"}, "OWNMACRO"),
        ({"A1": "=LET(f,LAMBDA(x,ROUND(x,0)),f(5))"}, None),
        ({"A1": "=1/0+LEN(TEXT(1,0))+TODAY()"}, None),
    ],
)
async def test_the_model_is_told_of_a_function_that_no_engine_has(office, cells, named):
    (shown,) = results(await office.play(GOLD, edits(**{key: repr(text) for key, text in cells.items()})))
    assert f"No engine here can calculate {named} " in shown if named else "No engine" not in shown


def from_1904(cells):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.epoch, book.active.title = MAC_EPOCH, "S"
    for address, value in cells.items():
        book.active[address] = value
    book.save(buffer)
    return buffer.getvalue()


async def test_a_number_is_a_day_of_its_own_workbooks_calendar(bench):
    start, end = dt.datetime(2024, 3, 1), dt.datetime(2024, 3, 31)
    gold = from_1904({"A1": end})
    assert await bench.reward(gold, from_1904({"A1": "=B1+30", "B1": start})) == 1
    assert await bench.reward(gold, from_1904({"A1": "=B1+1492", "B1": start})) == 0
    assert await bench.reward(gold, workbook({"A1": end})) == 1
    assert await bench.reward(gold, workbook({"A1": "=B1+30", "B1": start})) == 1
    assert await bench.reward(from_1904({"A1": 5}), workbook({"A1": 5})) == 1
