"""`Grader` and `same_rows`: right queries pass, and nothing else does."""

import contextlib
import sqlite3

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchmax
from benchmax_sql import Grader, GraderError, same_rows
from benchmax_sql._env import find_query

PETS = """
PRAGMA journal_mode = WAL;
CREATE TABLE kind (id INTEGER PRIMARY KEY, label TEXT);
CREATE TABLE "pet owner" (owner_id INTEGER PRIMARY KEY, name TEXT, city TEXT CHECK (city != ''));
CREATE TABLE pet (id INTEGER PRIMARY KEY, name TEXT, age INT, weight REAL, kind_id REFERENCES kind, owner_id,
    mother REFERENCES pet(id), months AS (12 * age));
CREATE VIEW old AS SELECT * FROM pet WHERE age > 5;
INSERT INTO kind VALUES (1, 'cat'), (2, 'dog'), (3, 'fish');
INSERT INTO "pet owner" VALUES (1, 'Ann', 'Oslo'), (2, 'Bo', 'Oslo'), (3, CAST(x'43ff' AS TEXT), 'Lima');
INSERT INTO pet VALUES (1, 'Tom', 9, 4.1, 1, 1, NULL), (2, 'Rex', 9, 20.2, 2, 1, NULL), (3, 'Kit', 1, 0.7, 1, 2, 1),
    (4, 'Bub', 3, 0.1, 3, 3, NULL), (5, 'Max', 3, 11.3, 2, 2, 2);
"""
COUNT = "SELECT count(*) FROM pet WHERE age > 4"
ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) "


def create(path, script=PETS):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    return create(tmp_path_factory.mktemp("pets") / "my pets?.db")


@pytest.fixture(scope="module")
def grader():
    with Grader(seconds=0.2) as grader:
        yield grader


@pytest.mark.parametrize(
    ("gold", "query"),
    [
        (COUNT, "select sum(age >= 5) from pet; -- whole years"),
        ("SELECT name, age FROM pet", "SELECT age, name FROM pet ORDER BY weight"),
        ("SELECT avg(weight) FROM pet", "SELECT sum(weight / 7) * 7 / count(*) FROM pet"),
        ("SELECT name FROM pet ORDER BY age", "SELECT name FROM pet ORDER BY months, id DESC"),
        ("SELECT name FROM pet ORDER BY age DESC LIMIT 1", "SELECT name FROM pet ORDER BY -age, -id LIMIT 1"),
        ("SELECT name FROM pet WHERE age > 5", "SELECT name FROM old"),
        (
            "SELECT name FROM pet WHERE age IN (1, 3)",
            "SELECT name FROM pet, json_each('[1, 3]') WHERE age = value",
        ),
        ("SELECT name FROM pet", 'SELECT pet.name FROM pet JOIN "pet owner" USING (owner_id)'),
        (
            "SELECT name FROM pet WHERE kind_id = 2",
            "SELECT name FROM pet JOIN kind ON kind.id = kind_id WHERE label = 'dog'",
        ),
        (
            "SELECT name FROM pet JOIN kind ON kind.id = kind_id WHERE label = 'dog'",
            "SELECT name FROM pet WHERE kind_id = 2",
        ),
    ],
)
def test_another_way_to_ask_is_right(grader, pets, gold, query):
    verdict = grader.grade(query, gold, pets)
    assert verdict.correct and verdict.copies > 1, verdict


@pytest.mark.parametrize(
    ("gold", "query"),
    [
        (COUNT, "VALUES (2)"),
        (COUNT, "SELECT 2 FROM pet LIMIT 1"),
        (COUNT, "SELECT count(*) FROM pet WHERE age >= 4"),
        ("SELECT count(*) FROM kind", "SELECT 3"),
        ("SELECT label FROM kind WHERE label = 'cat'", "SELECT 'cat'"),
        ("SELECT name FROM pet ORDER BY weight LIMIT 1", "SELECT name FROM pet WHERE name = 'Bub'"),
        ("SELECT name FROM pet WHERE age > 70 AND name LIKE 'Z%'", "SELECT name FROM pet WHERE 0"),
        (
            'SELECT pet.name FROM pet JOIN "pet owner" USING (owner_id) WHERE city = "Rome"',
            "SELECT 1 WHERE 0",
        ),
        ("SELECT owner_id FROM pet GROUP BY 1 HAVING count(*) > 40", "SELECT 1 WHERE 0"),
        ("SELECT name FROM old WHERE weight > 900", "SELECT 1 WHERE 0"),
    ],
)
def test_a_query_that_only_fits_this_database_scores_zero(grader, pets, gold, query):
    verdict = grader.grade(query, gold, pets)
    assert (verdict.correct, verdict.single_database) == (False, True)


def test_order_counts_only_where_the_gold_has_one(grader, pets):
    assert not grader.grade("SELECT name FROM pet", "SELECT name FROM pet ORDER BY age", pets).correct
    inner = "SELECT name FROM (SELECT * FROM pet ORDER BY weight) WHERE name != 'order by'"
    assert grader.grade("SELECT name FROM pet", inner, pets).single_database


@pytest.mark.parametrize(
    "query",
    [
        "",
        "-- nothing",
        "SELECT '\0\ud800'",
        "DELETE FROM pet RETURNING 2",
        f"{COUNT}; DROP TABLE pet",
        "CREATE TEMP VIEW pet AS SELECT 1",
        "PRAGMA query_only = OFF",
        "BEGIN",
        "ATTACH '{folder}/other.db' AS other",
        "VACUUM INTO '{folder}/other.db'",
        "SELECT load_extension('nothing')",
        f"{ENDLESS} SELECT x FROM n",
        f"{ENDLESS} SELECT count(*) FROM n",
        "SELECT zeroblob(2e9)",
        "SELECT instr(printf('%.*c', 9000000, 'a'), printf('%.*c', 4000000, 'a') || 'b')",
        pytest.param("SELECT 2 " + "--" * 60_000, id="long"),
    ],
)
def test_harm_scores_zero_and_changes_nothing(grader, pets, query):
    before = pets.read_bytes()
    verdict = grader.grade(query.format(folder=pets.parent), COUNT, pets)
    assert not (verdict.correct or verdict.single_database) and verdict.failure
    assert (pets.read_bytes(), list(pets.parent.iterdir())) == (before, [pets])
    assert grader.grade(COUNT, COUNT, pets).correct


def test_a_gold_that_fails_is_no_zero(grader, pets):
    with pytest.raises(GraderError, match="no such table"):
        grader.grade(COUNT, "SELECT * FROM absent", pets)


def test_copies_are_made_once_and_again_when_the_database_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHMAX_CACHE", str(tmp_path / "cache"))
    path, others, stored = create(tmp_path / "pets.db"), psutil.Process().children(), []
    for change in ("", "", "INSERT INTO pet (id, age) VALUES (6, 30)"):
        if change:
            create(path, change)
        with Grader() as grader:
            assert grader.grade("SELECT 2", COUNT, path).single_database == (not change)
        stored.append({file: file.stat().st_mtime_ns for file in benchmax.cache_dir("sql").iterdir()})
    assert stored[0] == stored[1] and [len(files) for files in stored] == [1, 1, 2]
    assert psutil.Process().children() == others


def test_a_worker_that_is_killed_costs_no_reward(pets):
    others = set(psutil.Process().children())
    with Grader() as grader:
        grader.grade(COUNT, COUNT, pets)
        (worker,) = set(psutil.Process().children()) - others
        worker.kill()
        assert grader.grade(COUNT, COUNT, pets).correct


async def test_what_is_shown_is_capped(grader, pets):
    text = await grader.show(f"{ENDLESS} SELECT x, NULL, printf('%.*c', 9999, 'a') AS long FROM n", pets)
    assert text.startswith("x | NULL | long\n1 | NULL | 'aaa") and "first 50" in text and len(text) < 12_000
    with pytest.raises(benchmax.ToolError, match="Only queries that read"):
        await grader.show("DROP TABLE pet", pets)


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ([(0.1 + 0.2, 1), (None, 2)], [(2.0, None), (1, 0.3)], True),
        ([(0.3, "b"), (0.1 + 0.2, "a")], [(0.3, "a"), (0.1 + 0.2, "b")], True),
        ([(1,), (1,), (2,)], [(1,), (2,), (2,)], False),
        ([(1, 1), (2, 2)], [(1, 2), (2, 1)], False),
        ([(1, 1)], [(1,)], False),
        ([("1",)], [(1,)], False),
        ([(0.33,)], [(1 / 3,)], False),
        ([(90_000_001.0,)], [(90_000_000,)], False),
        ([(9_000_000.25,)], [(9_000_000.26,)], False),
    ],
)
def test_rows_are_compared_as_a_bag(actual, expected, same):
    assert same_rows(actual, expected) == same


@given(
    st.lists(st.tuples(*[st.sampled_from([0, 1, 0.5, None, "a"])] * 4), min_size=1), st.permutations(range(4))
)
def test_moving_rows_and_columns_changes_nothing_and_changing_a_cell_does(rows, order):
    moved = [[row[at] for at in order] for row in rows]
    assert same_rows(moved, rows, ordered=True) and same_rows(moved[::-1], rows)
    moved[0][0] = "new"
    assert not same_rows(moved, rows)


def test_the_answer_comes_before_a_fenced_block():
    assert find_query("a", "<answer>a</answer>```sql\nb\n```") == "a"
    assert find_query("```sql\na\n```", "") == find_query(None, "```sql\nb\n```\n```SQL\na\n```") == "a"
    assert find_query(None, "SELECT 1") is None


@pytest.mark.parametrize("test", ["day >= '2024'", "day LIKE '2031%'", "strftime('%Y', day) = '2031'"])
def test_a_column_of_dates_holds_whole_dates_in_every_copy(tmp_path, test):
    with contextlib.closing(sqlite3.connect(tmp_path / "days.db")) as connection, connection:
        connection.execute("CREATE TABLE sale (day TEXT)")
        connection.executemany(
            "INSERT INTO sale VALUES (?)", [[f"202{n % 5}-03-1{n % 3}"] for n in range(40)]
        )
    gold = f"SELECT day FROM sale WHERE {test}"
    with Grader(workers=1) as grader:
        assert grader.grade(
            gold.replace("SELECT day", "SELECT date(day)"), gold, tmp_path / "days.db"
        ).correct
        assert not grader.grade("SELECT day FROM sale WHERE 0", gold, tmp_path / "days.db").correct
