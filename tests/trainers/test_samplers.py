"""Which example comes next, and what data a training is given. None of this needs torch."""

import collections
import json

import pytest

import benchmax
from benchmax.utils import load_named
from benchmax_trainers import Part, export_env
from benchmax_trainers._train._preparation import ratio_to_split, read_splits
from support.envs import write


def part(name, share, count):
    return Part(name=name, share=share, examples=[benchmax.Example(id=f"{name}{n}") for n in range(count)])


def begun(name, *parts, **options):
    sampler = load_named("samplers", name, options)
    sampler.begin(parts, 0)
    return sampler


def draw(sampler, count, rewards):
    """Draw and tell, and return the ids. `rewards` gives an example's group from its id."""
    drawn = []
    for _ in range(count):
        drawn.append(name := sampler.next().id)
        sampler.tell(
            [
                benchmax.Outcome(rollout_id="", example_id=name, reward=r, error={} if r is None else None)
                for r in rewards(name)
            ]
        )
    return drawn


@pytest.mark.parametrize("name", ["uniform", "resting"])
def test_weights_are_true_shares_and_a_small_part_repeats(name):
    drawn = draw(begun(name, part("a", 0.9, 2), part("b", 0.1, 1000), part("c", 0, 5)), 40, lambda _: (0, 0))
    assert collections.Counter(example[0] for example in drawn) == {"a": 36, "b": 4}


def test_examples_with_equal_rewards_rest_and_are_tried_again_later():
    drawn = draw(begun("resting", part("a", 1, 40)), 600, lambda name: (0, int(name[1:]) < 10))
    teaching = [int(name[1:]) < 10 for name in drawn]
    assert sum(teaching) > 0.7 * len(drawn) and len(set(drawn[300:])) == 40


def test_an_outage_does_not_rest_an_example():
    assert draw(begun("resting", part("a", 1, 5)), 20, lambda _: (None, 1)) == draw(
        begun("uniform", part("a", 1, 5)), 20, lambda _: ()
    )


def test_stages_advance_on_reward_and_review_earlier_ones():
    sampler = begun("stages", part("a", 0.5, 9), part("b", 0.5, 9), window="4")
    assert {name[0] for name in draw(sampler, 20, lambda _: (0, 1))} == {"a"}
    draw(sampler, 4, lambda _: (1, 1))
    assert collections.Counter(name[0] for name in draw(sampler, 20, lambda _: (0, 1))) == {"a": 4, "b": 16}


@pytest.mark.parametrize("name", ["uniform", "resting", "stages"])
def test_a_restored_sampler_goes_on_as_the_first_would(name):
    first, second = (begun(name, part("a", 0.7, 30), part("b", 0.3, 7)) for _ in range(2))

    def rewards(example):
        return 1, int(example[1:]) % 2

    draw(first, 50, rewards)
    second.restore(json.loads(json.dumps(first.state())))
    assert draw(first, 50, rewards) == draw(second, 50, rewards)


def questions(path, count, copies=1):
    return write(path, "question,answer\n" + "".join(f"q{n},{n}\n" for n in range(count)) * copies)


def test_asking_for_both_splits_of_unsplit_data_warns(tmp_path, caplog):
    list(benchmax.make("qa").examples("train"))
    assert not caplog.text
    for data in (questions(tmp_path / "rows.csv", 9), [{"prompt": "a", "answer": "b"}]):
        caplog.clear()
        env = benchmax.make("qa", data=data)
        assert list(env.examples("train")) == list(env.examples("eval"))
        assert caplog.text.count("has no splits") == 1


def test_training_never_sees_an_eval_example_or_its_copy(tmp_path):
    assert ratio_to_split(benchmax.make("qa")) is None
    env = benchmax.make("qa", data=questions(tmp_path / "rows.csv", 50, copies=2))
    env.eval_ratio = ratio_to_split(env)
    splits = read_splits(env, max_examples=1000, eval_examples=1000)
    trained, held_out = (
        {e.ground_truth for e in side} for side in (splits.parts[0].examples, splits.held_out)
    )
    assert trained and held_out and not trained & held_out and len(trained | held_out) == 50


def test_an_export_gives_each_part_its_share(tmp_path):
    import pyarrow.parquet

    parts = [{"env": "qa", "data": str(questions(tmp_path / "few.csv", 2)), "weight": 9}, {"env": "qa"}]
    out = export_env(
        benchmax.make("mix", options={"parts": parts}), "verl", tmp_path / "rows.parquet", limit=40
    ).out
    prompts = [row["prompt"][-1]["content"] for row in pyarrow.parquet.read_table(out).to_pylist()]
    assert sum(prompt in ("q0", "q1") for prompt in prompts) == 36
