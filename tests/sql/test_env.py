"""The `sql` environment: its formats and its generated tasks."""

import contextlib
import itertools
import sqlite3

import pytest

import benchmax
from benchmax.testing import check_env
from support import shared_path


async def play(env, example, query):
    (outcome,) = await env.run_group(example, benchmax.ScriptedPolicy(f"```sql\n{query}\n```"))
    return outcome.rewards


@pytest.fixture
def towns(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "towns.db")) as connection:
        connection.executescript(
            "CREATE TABLE town (name, people); INSERT INTO town VALUES ('A', 5), ('B', 9)"
        )
    return tmp_path / "towns.db"


@pytest.mark.slow
def test_the_check_finds_nothing():
    report = check_env("sql", examples=4)
    assert report.warnings == [] and report["typed result"].status == "passed"


def test_generated_questions_hardly_repeat_and_never_cross_splits():
    env = benchmax.make("sql")
    train = {row["question"] for row in itertools.islice(env.rows("train"), 2000)}
    assert len(train) > 1900 and not train & {row["question"] for row in env.rows("eval")}


async def test_your_own_database_and_questions(towns):
    rows = towns.with_name("questions.csv")
    rows.write_text("id,Question,SQL\nall,How many people?,SELECT sum(people) FROM town\nbad,Who?,SELECT x\n")
    async with benchmax.make("sql", data=rows, options={"database": str(towns)}) as env:
        (example,) = env.examples()
        assert "CREATE TABLE town" in example.messages[0]["content"]
        assert await play(env, example, "SELECT total(people) FROM town") == {
            "correct": 1,
            "single_database": 1,
        }
        assert await play(env, example, "VALUES (14)") == {"correct": 0, "single_database": 1}
        assert list(env.reports()["skipped_rows"]) == ["bad: its gold query fails: no such column: x"]


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"query": "Who?", "SQL Query": "SELECT name FROM town"}, {}),
        ({"question": "Who?", "sql": "{'select': []}", "query": "SELECT name FROM town"}, {}),
        ({"question": "Who?", "expected_answer": "```sql\nSELECT name FROM town\n```"}, {}),
        ({"question": "Who?", "sql": "SELECT 1", "mended": "SELECT name FROM town"}, {"answer": "mended"}),
    ],
)
def test_the_gold_is_found_and_a_row_without_one_is_skipped(towns, row, columns):
    blank = row | {list(row)[-1]: ""}
    env = benchmax.make("sql", data=[row, row, blank], columns=columns, options={"database": str(towns)})
    assert [example.ground_truth for example in env.examples()] == ["SELECT name FROM town"] * 2


async def test_a_gold_that_no_copy_changes_is_reported(towns):
    rows = [{"id": "fixed", "question": "Six times seven?", "sql": "SELECT 6 * 7"}]
    async with benchmax.make("sql", data=rows, options={"database": str(towns)}) as env:
        assert (await play(env, next(env.examples()), "SELECT 42"))["correct"] == 1
        assert env.reports()["no_telling_copy"] == {"tasks": 1, "first": ["fixed"]}


@pytest.mark.parametrize(
    ("row", "database", "why"),
    [
        ({}, "towns.db", "no gold query"),
        ({"sql": "SELECT 1"}, None, "-o database=FILE"),
        ({"sql": "SELECT 1"}, "absent.db", "cannot be read"),
        ({"sql": "SELECT 1", "db_id": "absent"}, ".", "no database 'absent'"),
    ],
)
def test_a_row_that_cannot_be_read_says_why(towns, row, database, why):
    options = {"database": database and str(towns.parent / database)}
    with pytest.raises(benchmax.DataError, match=why):
        list(benchmax.make("sql", data=[{"question": "q", **row}], options=options).examples())


async def test_spiders_official_verdicts_are_matched():
    folder = shared_path("data/sql/spider")
    queries = (folder / "predictions/graphix_result.txt").read_text().splitlines()
    verdicts = benchmax.read_rows(folder / "predictions/official_verdicts.jsonl")
    official = {row["index"]: row["exec_keep_distinct"] for row in verdicts if "graphix" in row["file"]}
    async with benchmax.make("sql", data=folder) as env:
        examples = list(env.examples())
        for index in range(0, len(queries), 20):
            assert (await play(env, examples[index], examples[index].ground_truth))["correct"] == 1
            assert (await play(env, examples[index], queries[index]))["single_database"] == official[index]
    assert len(examples) == len(queries)


async def test_bird_is_read_with_its_evidence():
    async with benchmax.make("sql", data=shared_path("data/sql/bird")) as env:
        example = next(env.examples())
        (outcome,) = await env.run_group(example, benchmax.ReferencePlayer())
    assert "Evidence: super power of" in example.messages[0]["content"]
    assert (example.source_id, outcome.reward) == ("718", 1)
