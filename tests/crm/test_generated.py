"""The generated org and its tasks."""

import asyncio
import itertools
import json
from collections import Counter

import psutil
import pytest

import benchmax
from benchmax.testing import check_env
from benchmax_crm import generate_org
from support import run_cli, shared_path


def examples(split, count=None, **options):
    return list(itertools.islice(benchmax.make("crm", options=options).examples(split), count))


async def assert_reference_is_perfect(count, **options):
    """Play with the gold hidden from the player, then put it back for scoring."""

    async def blind(rollout):
        example, rollout.example = rollout.example, rollout.example.replace(ground_truth=None)
        reply = await rollout.env.reference(rollout)
        rollout.example = example
        return reply

    async with benchmax.make("crm", options={"train_size": count, **options}) as env:
        played = 0
        for example in env.examples("train"):
            (outcome,) = await env.run_group(example, benchmax.Player(blind))
            assert outcome.reward == 1, (example, outcome.answer, outcome.error)
            assert outcome.usage["tool_calls"] > 0
            played += 1
        assert played == count


@pytest.mark.parametrize("tool_set", ["query", "task"])
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=[pytest.mark.slow, pytest.mark.larger]) for seed in range(1, 5))]
)
async def test_the_reference_scores_1_on_1000_tasks_over_five_seeds(seed, tool_set):
    await assert_reference_is_perfect(200, seed=seed, tool_set=tool_set)


@pytest.mark.parametrize("tool_set", ["query", "task"])
@pytest.mark.parametrize("cases", [100, pytest.param(30_000, marks=[pytest.mark.slow, pytest.mark.larger])])
async def test_the_reference_scores_1_at_any_size_and_with_small_pages(cases, tool_set):
    await assert_reference_is_perfect(54, cases=cases, tool_set=tool_set, max_rows=12)


async def test_the_reference_asks_for_withheld_details():
    await assert_reference_is_perfect(18, withhold_details=True)


def test_check_finds_no_fault():
    report = check_env("crm")
    assert report.ok
    assert {report[name].status for name in ("constant-answer", "always answer None", "hedge with None")} == {
        "passed"
    }


def test_there_are_nine_types_and_no_constant_answer_pays():
    tasks = examples("train", 900)
    assert set(Counter(task.info["task"] for task in tasks).values()) == {100}
    (commonest, count), (_, runner_up) = Counter(task.ground_truth for task in tasks).most_common(2)
    assert commonest == "None"
    assert 45 < count < 135
    assert runner_up < 36


def test_a_seed_fixes_the_tasks_whatever_else_is_asked_for():
    first = examples("train", 45)
    assert first == examples("train", train_size=45)
    assert examples("train", 5, task_types=["handle_time"]) == [
        e for e in first if e.info["task"] == "handle_time"
    ]
    assert not {e.id for e in first} & {e.id for e in examples("train", 45, seed=1, cases=100)}


@pytest.mark.slow
def test_tasks_are_the_same_in_another_process(tmp_path):
    done = run_cli("run", "crm", "-n", 18, "--out", tmp_path, env={"PYTHONHASHSEED": 7})
    assert done.returncode == 0, done.stderr
    stored = map(json.loads, (tmp_path / "examples.jsonl").read_text().splitlines())
    assert {e["id"]: e["ground_truth"] for e in stored} == {
        e.id: e.ground_truth for e in examples("eval", 18)
    }


def test_no_eval_question_is_trained_on_even_when_questions_run_out():
    def asked(split):
        tasks = examples(
            split, 600, cases=100, task_types=["knowledge_qa", "policy_violation_identification"]
        )
        return {json.dumps(task.info["request"]) for task in tasks}

    held_out, trained = asked("eval"), asked("train")
    assert len(held_out) > 30
    assert not held_out & trained


def test_a_table_fitted_on_train_knows_no_answer_of_eval_or_of_a_later_org():
    kinds = ["case_routing", "top_issue_identification"]
    train, held_out = examples("train", 100, task_types=kinds), examples("eval", task_types=kinds)
    first, second, evaluated = (
        {e.ground_truth for e in part} - {"None"} for part in (train[:50], train[50:], held_out)
    )
    assert min(map(len, (first, second, evaluated))) > 5
    assert not (first | second) & evaluated
    assert not first & second


async def test_tasks_about_different_orgs_are_played_at_once_and_from_a_file():
    options = {"cases": 100, "task_types": ["case_routing"], "train_orgs": 2}
    tasks = [*examples("train", 51, **options)[::25], *examples("eval", 1, **options)]
    assert [task.info.get("train_org") for task in tasks] == [0, 1, 0, None]
    async with benchmax.make("crm", options=options) as env:
        groups = await asyncio.gather(*(env.run_group(t, benchmax.ReferencePlayer(), size=2) for t in tasks))
        rows = list(itertools.islice(env.rows("train"), 25, 26))
    assert {outcome.reward for group in groups for outcome in group} == {1}
    async with benchmax.make("crm", data=rows, options=options) as env:
        (outcome,) = await env.run_group(next(env.examples()), benchmax.ReferencePlayer())
        assert (outcome.reward, env.report()) == (1, {})


async def test_a_training_org_keeps_no_connection_once_its_rollouts_are_over():
    def open_orgs():
        return {file.path for file in psutil.Process().open_files() if file.path.endswith(".sqlite")}

    options = {"cases": 100, "task_types": ["case_routing"], "train_orgs": 2}
    async with benchmax.make("crm", options=options) as env:
        before = open_orgs()
        for task in examples("train", 26, **options)[::25] * 2:
            assert [o.reward for o in await env.run_group(task, benchmax.ReferencePlayer(), size=2)] == [1, 1]
        assert open_orgs() <= before


def test_every_lookup_of_the_org_resolves():
    with generate_org() as org:
        lookups = [(e.name, f) for e in org.schema.objects for f in e.parents.values()]
        assert len(lookups) > 20
        for name, field in lookups:
            assert org.query(f"SELECT COUNT() FROM {name} WHERE {field.relationship}.Id = null").total == 0


def test_the_org_has_crmarenas_objects_and_fields():
    tables = json.loads(shared_path("data/crm/crmarena/full_database_tables.json").read_text())
    with generate_org() as org:
        assert {entity.name for entity in org.schema.objects} == set(tables)
        for name, table in tables.items():
            assert org.query(f"SELECT {', '.join(table['columns'])} FROM {name} LIMIT 1").total == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cases": 5}, "100 to"),
        ({"max_rows": 0}, "max_rows"),
        ({"task_types": ["handle"]}, "handle_time"),
        ({"org": "some.db"}, "give --data"),
        ({"org": "some.db", "seed": 3}, "cannot go with org"),
        ({"judge_model": "judge"}, "judge_base_url"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(benchmax.UsageError, match=message):
        examples("eval", **options)
