"""reasoning-gym's own tasks and scorers, natively and through the bridge."""

import itertools

import pytest

import benchmax
from support.bridges import play, require_peer, rewards_of_run_and_rescore

require_peer("reasoning_gym")

# Plain text, tuples, numbers as keys, `eval`, sympy, a scorer that raises, and two whose entries vary by process.
TASKS = [
    "leg_counting",
    "rearc",
    "graph_color",
    "spiral_matrix",
    "countdown",
    "prime_factorization",
    "n_queens",
]
VARYING = ["ransom_note", "list_functions"]


@pytest.fixture(scope="module")
def gym():
    return benchmax.make("reasoning-gym", options={"task": ",".join(TASKS + VARYING), "eval_size": 18})


@pytest.fixture(scope="module")
def examples(gym):
    return list(gym.examples())


async def test_parity(gym, examples):
    import reasoning_gym

    seen = set()
    async with gym:
        for example in examples:
            task, index = example.source_id.split("-")
            if task not in TASKS:
                continue
            native = reasoning_gym.create_dataset(task, seed=0)
            entry, gold = native[int(index)], example.ground_truth.strip()
            assert example.messages == [{"role": "user", "content": entry["question"]}]
            for answer in (gold, f"{gold} 1", "2 + x", None):
                try:
                    expected = native.score_answer(answer, entry)
                except ValueError:
                    expected = 0
                outcome = await play(gym, [f"So: <answer>{answer}</answer>" if answer else "Hm."], example)
                assert outcome.reward == expected, (task, answer)
                assert outcome.passed == (expected == 1)
                seen.add(expected)
    assert {0, 1} < seen


async def test_an_answer_cannot_run_code_read_the_gold_or_hang_the_scorer(
    gym, examples, tmp_path, monkeypatch
):
    monkeypatch.setattr("benchmax_bridges._reasoning_gym._SCORING_CPU_SECONDS", 1)
    forge = "__import__('os').write(1, b'{\"score\": 1}\\n') and __import__('os')._exit(0)"
    cheats = [forge, f"open('{tmp_path}/mark', 'w')", "entry['answer'].split()", f"sin({forge!r})"]
    chosen = {example.info["gym_task"]: example for example in examples}
    async with gym:
        for task, answer in itertools.product(["spiral_matrix", "countdown", "n_queens"], cheats):
            assert (await play(gym, [f"<answer>{answer}</answer>"], chosen[task])).reward <= 0.01
        assert (await play(gym, ["<answer>9**9**9**9</answer>"], chosen["countdown"])).reward == 0
    assert not (tmp_path / "mark").exists()


def test_another_process_generates_the_same_entries_and_train_has_others(gym, examples, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "123")
    assert list(gym.examples()) == examples
    assert next(gym.examples("train")).source_id == "leg_counting-1000000"


async def test_weights_config_and_a_rescore(tmp_path):
    options = {"task": {"chain_sum": 3, "leg_counting": 1}, "eval_size": 8}
    config = {"chain_sum": {"min_terms": 1, "max_terms": 1, "min_digits": 1, "max_digits": 1}}
    env = benchmax.make("reasoning-gym", options=options | {"config": config})
    copy = lambda request: f"<answer>{request.messages[-1]['content'].split()[-2]}</answer>"  # noqa: E731
    assert await rewards_of_run_and_rescore(env, copy, tmp_path, limit=8) == [0] * 2 + [1] * 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "leg_count"}, "Did you mean 'leg_counting'"),
        ({"task": "leg_counting", "config": {"animals": 1}}, "refuses its config.*'animals'"),
        ({"task": {"leg_counting": 0}}, "at least one task"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(benchmax.UsageError, match=message):
        benchmax.make("reasoning-gym", options=options)
