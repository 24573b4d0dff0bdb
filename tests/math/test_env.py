import json
import operator
import subprocess
import sys
from fractions import Fraction

import pytest
import pytest_asyncio
from hypothesis import given, settings
from hypothesis import strategies as st

import benchmax
from benchmax.testing import check_env
from benchmax_math._calculator import evaluate
from support import run_cli, shared_path


def data_file(tmp_path, *rows):
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


async def finish(env, reply, row=0):
    async with await env.start(list(env.examples())[row]) as rollout:
        await rollout.step(reply)
        return await rollout.finish()


REWARDS = [
    # B3
    ("47", "<answer>47</answer>", 1),
    ("47", "", 0),
    ("47", "<answer></answer>", 0),
    ("47", "<answer>147</answer>", 0),
    ("47", "<answer>1 2 3 4 5 6 7 8 9</answer>", 0),
    ("47", "<answer>46 or 47 or 48</answer>", 0),
    # B4
    ("0", "<answer>0</answer>", 1),
    (0, "<answer>0</answer>", 1),
    (0, "<answer></answer>", 0),
    (12, "<answer>12</answer>", 1),
    ("1/2", "<answer>0.5</answer>", 1),
    (1200, "<answer>1,200</answer>", 1),
    (58, "Final answer: **58**", 1),
    (58, "<answer>Final answer: **58**</answer>", 1),
    ("[1.5, 2.25]", "<answer>[1.5,2.25]</answer>", 1),
    ([1.5, 2.25], "<answer>[1.5,2.25]</answer>", 1),
    # B5
    (r"\frac{1}{2^{70}}", r"<answer>\frac{1}{2^{71}}</answer>", 0),
    ("6", r"<answer>6\sqrt(3)</answer>", 0),
    ("2*x-5*y+7=0", "<answer>x + 9y + 1=0</answer>", 0),
    # Other places for the answer, and other forms of gold.
    (1e-07, r"So \boxed{10^{-7}}.", 1),
    ("3 + 4 = <<3+4=7>>7\n#### 2,125", "A: 2125", 1),
    ("5", r"<think>\boxed{5}</think>No idea.", 0),
    ("5", "<think>\nA: 5", 0),
    ("5", r"\boxed{5} <answer>4</answer>", 0),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def golds(tmp_path_factory):
    """One environment with a row for each of REWARDS, since starting its grader takes a second."""
    rows = [{"question": f"Case {number}?", "answer": gold} for number, (gold, _, _) in enumerate(REWARDS)]
    async with benchmax.make("math", data=data_file(tmp_path_factory.mktemp("golds"), *rows)) as env:
        yield env


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize("number", range(len(REWARDS)), ids=[f"{gold}-{reply}" for gold, reply, _ in REWARDS])
async def test_reward(golds, number):
    _, reply, reward = REWARDS[number]
    assert (await finish(golds, reply, number)).rewards == {"correct": reward}


async def test_a_box_in_the_prompt_is_not_an_answer(tmp_path):
    data = data_file(tmp_path, {"question": r"Repeat \boxed{5}", "answer": "5"})
    async with benchmax.make("math", data=data) as env:
        assert (await finish(env, "No.")).reward == 0


async def test_a_grader_that_cannot_start_leaves_the_rollout_unscored(tmp_path, monkeypatch):
    async with benchmax.make(
        "math", data=data_file(tmp_path, {"question": "?", "answer": r"\sqrt{8}"})
    ) as env:
        monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))
        outcome = await finish(env, r"<answer>2\sqrt{2}</answer>")
    assert outcome.reward is None
    assert "could not start" in str(outcome.error)


@pytest.mark.parametrize("level", [1, 2, 3, 4])
async def test_the_reference_solves_generated_problems_from_the_prompt(level):
    async with benchmax.make("math", options={"level": level}) as env:
        for example in list(env.examples())[:15]:
            async with await env.start(example.replace(ground_truth=None)) as rollout:
                reply = await env.reference(rollout)
                assert [call.name for call in rollout.calls] == ["calculate"]
            assert reply == f"<answer>{example.ground_truth}</answer>"


async def test_a_model_solves_the_default_problems_through_the_calculator(scripted_server):
    async with (
        benchmax.make("math") as env,
        benchmax.Endpoint("scripted", base_url=scripted_server()) as model,
    ):
        (outcome,) = await env.run_group(next(env.examples()), model)
    assert (outcome.reward, outcome.usage["tool_calls"]) == (1, 3)


def prompts(split, **options):
    return [e.messages[-1]["content"] for e in benchmax.make("math", options=options).examples(split)]


def test_the_seed_picks_train_and_leaves_eval_alone():
    train = prompts("train", train_size=50)
    assert len(train) == 50
    assert train == prompts("train", train_size=80)[:50] != prompts("train", train_size=50, seed=1)
    assert prompts("eval") == prompts("eval", seed=1, train_size=5)
    assert not set(train) & set(prompts("eval"))


@pytest.mark.parametrize("option", ["level=5", "train_size=0", "grade_seconds=1e300"])
def test_a_bad_option_is_named(option):
    result = run_cli("run", "math", "-o", option)
    assert result.returncode == 2
    assert option.partition("=")[0] in result.stderr


def test_math_rows_with_only_a_solution_load_and_rows_without_a_gold_are_refused(tmp_path):
    data = data_file(tmp_path, {"problem": "?", "solution": r"So $\boxed{\frac{1}{2}}$."}, {"problem": "??"})
    examples = iter(benchmax.make("math", data=data).examples())
    assert next(examples).ground_truth == r"\frac{1}{2}"
    with pytest.raises(benchmax.DataError, match="no answer"):
        next(examples)


@pytest.mark.parametrize(("name", "longest"), [("gsm8k/test", 12), ("math500/test", 80)])
def test_public_files_load_as_they_are(name, longest):
    examples = list(benchmax.make("math", data=str(shared_path(f"data/math/{name}.jsonl.gz"))).examples())
    assert len(examples) > 300
    assert all(0 < len(example.ground_truth) <= longest for example in examples)


@pytest.mark.slow
def test_sympy_stays_out_of_the_main_process():
    code = "import sys, benchmax_math as m; assert m.Grader().grade('1,2,3', '3,2,1'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert not {"sympy", "math_verify"} & set(modules.split())


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        ("7 / 3", "7/3 ≈ 2.33333333333"),
        ("2^3^2 - -2**2", "516"),
        ("2^-3", "0.125"),
        ("$1,200 × 3 ÷ 4 − 1", "899"),
        ("17 // 5 + 17 % 5", "5"),
        ("1.5e3 + .5", "1500.5"),
        ("5! / comb(5, 2)", "12"),
        ("max(1,200) + gcd(12, 18) + lcm(4, 6)", "218"),
        ("sqrt(9/4) + (-27)^(1/3)", "-1.5"),
        ("sqrt(10^400 + 2*10^200 + 1) - 10^200", "1"),
        ("round(2.5) + round(-0.125, 2) + floor(-1/2) + ceil(1/2) + abs(-1)", "3.87"),
        ("(-1)^(10^900 + 1)", "-1"),
    ],
)
def test_the_calculator_is_exact(expression, result):
    assert evaluate(expression) == result


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "ends too soon"),
        ("(1 + 2", "ends too soon"),
        ("1 2", "Unexpected '2'"),
        ("__import__('os')", "Unexpected '__import__'"),
        ("1 / 0", "Division by zero"),
        ("0^-5", "Division by zero"),
        ("sqrt(2)", "not a rational"),
        ("sqrt(-4)", "not a rational"),
        ("2^(1/10^900)", "not a rational"),
        ("sqrt(1, 2)", "2 argument"),
        ("(1/2)!", "whole numbers"),
        ("9^9^9^9", "1000 digits"),
        ("1e999999999", "1000 digits"),
        ("99999999!", "1000 digits"),
        ("comb(10^900, 10^800)", "1000 digits"),
        ("10^999 * 10", "1000 digits"),
        ("(" * 400 + "1" + ")" * 400, "nested"),
        ("1+" * 600 + "1", "1000 characters"),
    ],
)
def test_the_calculator_tells_the_model_what_it_cannot_do(expression, message):
    with pytest.raises(benchmax.ToolError, match=message):
        evaluate(expression)


OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
FRACTIONS = st.fractions().filter(bool)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(FRACTIONS, st.sampled_from(sorted(OPERATORS)), FRACTIONS)
def test_the_calculator_agrees_with_fractions(a, sign, b):
    assert Fraction(evaluate(f"({a}) {sign} ({b})").split()[0]) == OPERATORS[sign](a, b)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"0129.()+-*/%^!,e²٣", "999", "sqrt(", "comb(", "round(", "max("]), max_size=9)
)
def test_the_calculator_gives_a_number_or_a_tool_error(pieces):
    try:
        result = evaluate("".join(pieces))
    except benchmax.ToolError:
        return
    assert str(Fraction(result.split()[0]))


@pytest.mark.parametrize("level", [1, 4])
def test_math_passes_check(level):
    assert not check_env("math", options={"level": level}).warnings


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gsm8k/test", "math500/test"])
def test_math_passes_check_on_public_data(name):
    assert check_env("math", data=str(shared_path(f"data/math/{name}.jsonl.gz")), examples=60).ok
