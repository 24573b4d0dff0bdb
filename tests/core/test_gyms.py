"""A prompt and tools that come from `provision`, and rewards that are paid step by step."""

import json

import pytest

import benchmax
from benchmax import Run, ScriptedPolicy
from benchmax.classic import Stepper
from benchmax.testing import CheckFailed, check_env_async
from support.gym import EARNED, WALK, Walk, walker


def names(tools):
    return [tool["function"]["name"] for tool in tools]


async def test_each_example_has_its_own_prompt_tools_and_payments():
    async with Walk() as env:
        outcomes = [await benchmax.play(env, example, walker) for example in env.examples()]
        assert env.tool_definitions == []
    assert [outcome.reward for outcome in outcomes] == EARNED
    second = outcomes[1]
    assert [m["content"] for m in second.messages[: second.prompt_length]] == [
        "You walk.",
        "Go 3 steps left.",
    ]
    assert names(second.info["tools"]) == ["left"]
    assert second.rewards == {"score": 1.625, "moves": 3}
    assert [step["turn"] for step in second.info["step_rewards"]] == [1, 2, 3]


async def test_open_rollouts_do_not_share_tools():
    async with Walk() as env:
        first, second = [await env.start(example) for example in list(env.examples())[:2]]
        assert "no tool named 'left'" in (await first.call("left", {"steps": 2})).text
        assert (await second.call("go", {"steps": 3})).text == "Arrived."
        await first.step('<tool_call>{"name": "right", "arguments": {"steps": 2}}</tool_call>')
        assert (await first.finish()).reward == 1.875


async def test_a_model_that_takes_no_step_is_scored():
    async with Walk() as env:
        outcome = await benchmax.play(env, next(env.examples()), ScriptedPolicy(""))
    assert outcome.rewards == {"score": 0}
    assert "step_rewards" not in outcome.info


class Talk(benchmax.Env):
    def rows(self, split):
        return [{"prompt": "Say numbers."}]

    async def respond(self, rollout):
        rollout.add_reward(float(rollout.reply))
        return "More."

    async def reward(self):
        return 0


async def test_payments_from_respond_are_replayed_and_their_order_does_not_count(tmp_path):
    for name, replies in (("a", ["0.1", "0.2", "0.3"]), ("b", ["0.3", "0.2", "0.1"])):
        env = benchmax.make(Talk, options={"max_turns": 3})
        await benchmax.run(env, ScriptedPolicy(replies), out=tmp_path / name)
        await benchmax.rescore(tmp_path / name, env=env, out=tmp_path / f"{name}2")
    assert {next(Run(tmp_path / name).outcomes()).reward for name in ("a", "a2", "b", "b2")} == {0.6}


async def test_a_payment_that_is_not_finite_leaves_the_rollout_unscored():
    async with Talk() as env:
        outcome = await benchmax.play(env, next(env.examples()), ScriptedPolicy("nan"))
    assert "a reward is a finite number" in outcome.error["message"]


async def test_a_late_prompt_and_a_repeated_tool_are_the_authors_mistakes():
    async with Walk() as env, await env.start(next(env.examples())) as rollout:
        with pytest.raises(benchmax.DefinitionError, match="offer a tool named 'right'"):
            rollout.add_tools([benchmax.Tool(function=lambda: "", name="right")])
        await rollout.call("right", {"steps": 1})
        with pytest.raises(benchmax.DefinitionError, match="Call set_prompt in provision"):
            rollout.set_prompt("Another game.")


async def test_a_rescore_repeats_a_seeded_game_and_will_not_score_another(tmp_path):
    for seeded in (True, False):
        run, again = tmp_path / f"run{seeded}", tmp_path / f"again{seeded}"
        await benchmax.run(benchmax.make(WALK, options={"seeded": seeded}), walker, out=run)
        await benchmax.rescore(run, out=again)
    assert sorted(o.reward for o in Run(tmp_path / "againTrue").outcomes()) == sorted(EARNED)
    errors = [o.error["message"] for o in Run(tmp_path / "againFalse").outcomes()]
    assert len(errors) == 4 and all("another prompt than the model saw" in error for error in errors)


async def test_a_prepared_transcript_is_scored_under_the_real_prompt(tmp_path):
    call = '<tool_call>{"name": "right", "arguments": {"steps": 2}}</tool_call>'
    (tmp_path / "said.jsonl").write_text(json.dumps({"prompt": "Game eval 0", "completion": call}))
    await benchmax.rescore(tmp_path / "said.jsonl", env=Walk(), out=tmp_path / "run")
    [outcome] = Run(tmp_path / "run").outcomes()
    assert (outcome.reward, outcome.messages[1]["content"]) == (1.875, "Go 2 steps right.")


def test_a_classic_trainer_is_told_the_prompt_and_tools():
    with Stepper(Walk()) as stepper:
        first = stepper.init_rollout_sync("r", example=next(stepper.env.examples()))
        assert (first.messages[-1]["content"], names(first.tools)) == ("Go 2 steps right.", ["right"])
        stepper.run_tool_sync("r", "right", steps=2)
        assert stepper.compute_reward_sync("r", "Done.") == {"score": 1.875}


def test_a_bundle_plays_the_same(tmp_path):
    benchmax.dump_bundle(WALK, tmp_path / "walk.bmx")
    env = benchmax.load_bundle(tmp_path / "walk.bmx")
    with Stepper(env) as stepper:
        assert names(stepper.init_rollout_sync("r", example=next(env.examples())).tools) == ["right"]


class Careless(benchmax.Env):
    def rows(self, split):
        return [{"prompt": f"Game {split} {n}", "answer": f"key-{n}4711x"} for n in range(4)]

    async def provision(self, rollout):
        def divide(by: int) -> float:
            """Divide."""
            return 1 / by

        rollout.set_prompt(f"The answer is {rollout.example.ground_truth}.")
        rollout.add_tools([divide])
        yield

    async def reward(self, rollout):
        return float(rollout.answer == rollout.example.ground_truth)


async def test_check_reads_the_prompt_and_tries_the_tools_that_provision_gave():
    await check_env_async(Walk(), examples=2)
    with pytest.raises(CheckFailed) as failed:
        await check_env_async(Careless(), examples=2)
    assert {result.name for result in failed.value.report.faults} == {"leak-prompt", "odd-arguments"}
