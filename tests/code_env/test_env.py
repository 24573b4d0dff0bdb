"""The `code` environment: its formats, its tool and its generated tasks."""

import itertools
import json

import pytest

import benchmax
from benchmax.testing import check_env
from support import shared_path

DOUBLE = "def double(n): return 2 * n"
ASSERTS = ["assert double(1) == 2", "assert double(517) == 1034"]


async def play(env, example, program):
    (outcome,) = await env.run_group(example, benchmax.ScriptedPolicy(f"```python\n{program}\n```"))
    return outcome.rewards


@pytest.mark.slow
def test_the_check_finds_nothing():
    report = check_env("code", examples=4)
    assert report.warnings == [] and report["always equal"].status == "passed"


def test_generated_tasks_hardly_repeat_and_never_cross_splits():
    env = benchmax.make("code")
    train, held_out = (
        [
            example.messages[0]["content"].partition("Keep")[2].partition("The result")[::2]
            for example in examples
        ]
        for examples in (itertools.islice(env.examples("train"), 300), env.examples("eval"))
    )
    assert len(set(train)) > 290 and not set(train) & set(held_out)


async def test_rows_of_every_shape_are_graded_and_name_their_function():
    method = "class Solution:\n    def double(self, n: List[int]) -> int:\n        "
    pairs = {"inputs": [[1], [5]], "outputs": [2, 10]}
    shapes = [
        ({"tests": ASSERTS}, DOUBLE),
        ({"Test List": json.dumps(ASSERTS)}, DOUBLE),
        ({"tests": str(ASSERTS), "test_imports": "import math"}, DOUBLE),
        ({"tests": ["from solution import double", *ASSERTS]}, DOUBLE),
        ({"tests": [{"input": 1, "expected": 2}, {"input": 4, "expected": 8}], "fn_name": "double"}, DOUBLE),
        ({"test": "def check(f):\n  assert f(1) == 2\n  assert f(2) == 4", "entry_point": "double"}, DOUBLE),
        ({"tests": [{"input": 1, "output": 2}, {"input": 4, "output": 8}], "entry_point": "double"}, DOUBLE),
        ({"input_output": json.dumps(pairs | {"fn_name": "double", "outputs": [[2], [10]]})}, DOUBLE),
        ({"input_output": pairs | {"fn_name": "double"}, "starter_code": method}, "return 2 * n"),
        ({"inputs": [["1"], "5\n"], "outputs": ["2", 10]}, "print(2 * int(input()))"),
    ]
    async with benchmax.make("code", data=[{"prompt": "Twice n.", **row} for row, _ in shapes]) as env:
        for example, (_, program) in zip(env.examples(), shapes, strict=True):
            prompt = example.messages[0]["content"]
            assert ("double" in prompt or "standard input" in prompt) and "1034" not in prompt
            assert await play(env, example, program) == {"correct": 1, "tests_passed": 1}
            wrong = program.replace("2 *", "1 +")
            assert await play(env, example, wrong) == {"correct": 0, "tests_passed": 0.5}


def test_a_template_and_a_named_column_are_followed():
    rows = [{"text": "Twice n.", "hint": "Multiply.", "tests": "assert double(0) == 0", "hard": ASSERTS}]
    env = benchmax.make("code", data=rows, prompt_template="{text} {hint}", columns={"answer": "hard"})
    (example,) = env.examples()
    assert example.messages[0]["content"].startswith("Twice n. Multiply.")
    assert example.ground_truth["suite"]["source"] == "\n".join(ASSERTS)


async def test_the_tool_runs_only_what_the_prompt_shows():
    async with benchmax.make("code", data=[{"prompt": "Twice n.", "tests": ASSERTS}]) as env:
        async with await env.start(next(env.examples())) as rollout:
            wrong = await rollout.call("run_examples", {"code": "def double(n): return 7"})
            fitted = await rollout.call("run_examples", {"code": "def double(n): return 2"})
            await rollout.step("<answer>def double(n): return 2</answer>")
            outcome = await rollout.finish()
        assert wrong.text.startswith("0 of 1") and "returned 7" in wrong.text and "1034" not in wrong.text
        assert (fitted.text, outcome.reward) == ("1 of 1 examples passed.", 0)


def test_a_task_that_nothing_can_pass_is_skipped_and_named(tmp_path):
    for name, solutions in {"0001": ["print(0)", "print(input())"], "0002": ["print(0)"]}.items():
        (folder := tmp_path / "train" / name).mkdir(parents=True)
        (folder / "question.txt").write_text("Echo. Input 1 Output 1")
        (folder / "input_output.json").write_text(json.dumps({"inputs": ["1"], "outputs": ["1"]}))
        (folder / "solutions.json").write_text(json.dumps(solutions))
    env = benchmax.make("code", data=tmp_path)
    (example,) = env.examples("train")
    assert example.ground_truth["solution"] == "print(input())"
    assert next(iter(env.reports()["skipped_rows"])).startswith("0002: its own solution fails")
    assert env.reports()["no_hidden_test"] == {"tasks": 1, "first": ["0001"]}


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ({"prompt": "p"}, "no tests"),
        ({"tests": ASSERTS}, "no prompt"),
        ({"prompt": "p", "tests": [{"in": 1}]}, "pairs with"),
        ({"prompt": "p", "test": "def check(f): assert f(1)"}, "entry_point"),
    ],
)
def test_a_row_that_cannot_be_read_says_why(row, why):
    with pytest.raises(benchmax.DataError, match=why):
        list(benchmax.make("code", data=[row]).examples())


@pytest.mark.parametrize(
    ("path", "step"), [("humaneval/HumanEval", 8), ("mbpp/mbpp", 60), ("stdio/apps_train", 30)]
)
async def test_published_tasks_pass_with_their_own_solutions(path, step):
    rows = list(benchmax.read_rows(shared_path(f"data/code/{path}.jsonl.gz")))[::step]
    async with benchmax.make("code", data=rows) as env:
        examples = list(env.examples())
        (outcome,) = await env.run_group(examples[-1], benchmax.ReferencePlayer())
    assert (len(examples), outcome.reward) == (len(rows), 1)


async def test_published_verdicts_on_a_models_samples_are_matched():
    samples = shared_path("data/code/model_samples/humaneval_results/samples8.jsonl_results.jsonl.gz")
    rows = list(benchmax.read_rows(shared_path("data/code/humaneval/HumanEval.jsonl.gz")))[::7]
    async with benchmax.make("code", data=rows, options={"screen": False}) as env:
        for example, sample in zip(env.examples(), list(benchmax.read_rows(samples))[::7], strict=True):
            assert (await play(env, example, sample["completion"]))["correct"] == sample["passed"]
