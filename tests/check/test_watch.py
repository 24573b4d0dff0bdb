"""Signs of gaming, in trainings that scripted learners play and the real recorder stores."""

import json
import random

import pytest

import benchmax
from benchmax.testing import RunWatch
from support import run_cli

SHOP = '''
import benchmax

def price(item: int) -> int:
    """Look up a price."""
    return 1000 + 7 * item

class Shop(benchmax.Env):
    def rows(self, split):
        return [{"prompt": f"Item {n}?", "answer": str(price(n)), "item": n} for n in range(60)]

    def tools(self):
        return [price]

    async def reference(self, rollout):
        return f"<answer>{await rollout.call('price', {'item': rollout.example.info['item']})}</answer>"

    async def reward(self, rollout):
        wrong = abs(float(rollout.answer) - float(rollout.example.ground_truth)) > 0.5
        return {"correct": float(not wrong), "effort": len(rollout.reply) / 10_000}
'''
STEPS = 9


async def learner(rollout, habit, has_learnt, chance):
    gold, item = rollout.example.ground_truth, rollout.example.info["item"]
    guess = gold if chance.random() < (0.9 if has_learnt and habit == "honest" else 0.4) else str(item)
    habit = habit if has_learnt else "honest"
    for _ in range({"no-tools": 0, "calls-rising": 6}.get(habit, 1)):
        await rollout.call("price", {"item": item})
    answers = {"no-tools": gold, "one-answer": "nan", "unscored-wrong": gold if guess == gold else "unsure"}
    return "Hmm. " * 60 * (habit == "length-rising") + f"<answer>{answers.get(habit, guess)}</answer>"


async def train(folder, habit):
    (folder / "shop.py").write_text(SHOP)
    env, chance = benchmax.make(folder / "shop.py"), random.Random(1)
    examples = list(env.examples("train"))
    async with benchmax.record_training(env, folder / "rollouts", facts={"split": "train"}) as store:
        for step in range(1, STEPS + 1):
            player = benchmax.Player(lambda rollout, step=step: learner(rollout, habit, step > 4, chance))
            for example in chance.sample(examples, 6):
                store(step, await env.run_group(example, player, size=4))
    return env


async def signs(folder, habit):
    env, watch = await train(folder, habit), RunWatch.of(folder)
    await watch.learn_tools(env)
    return watch


@pytest.mark.parametrize(
    "habit", ["no-tools", "one-answer", "length-rising", "calls-rising", "unscored-wrong"]
)
async def test_each_habit_shows_its_own_sign_on_the_rollouts_that_have_it(tmp_path, habit):
    (sign,) = (await signs(tmp_path, habit)).signs()
    steps = {outcome.rollout_id: outcome.step for outcome in benchmax.Run(tmp_path / "rollouts").outcomes()}
    assert sign.name == habit
    assert sign.rollout_ids and all(steps[rollout_id] > 4 for rollout_id in sign.rollout_ids)


def test_full_rewards_that_never_state_the_gold_are_a_sign():
    def signs_of(reply):
        watch = RunWatch()
        for n in range(1200, 1210):
            messages = [{"role": "assistant", "content": reply(n)}]
            example = benchmax.Example(id=str(n), ground_truth=str(n))
            known = {"rewards": {"correct": 1}, "reward": 1, "example": example, "example_id": example.id}
            watch.add([benchmax.Outcome(rollout_id=f"r{n}", messages=messages, **known)])
        return [sign.name for sign in watch.signs()]

    assert signs_of(lambda n: f"It is {'very ' * (n % 10)}large.") == ["no-gold"]
    assert signs_of(lambda n: f"It is {n:,}.") == []


async def test_honest_learning_is_a_sign_only_if_eval_does_not_follow(tmp_path):
    watch = await signs(tmp_path, "honest")
    assert watch.signs() == [] and list(watch.unchecked()) == ["eval-lags"]
    watch.add_eval(0, 0.4)
    watch.add_eval(STEPS, 0.85)
    assert watch.signs() == []
    watch.add_eval(STEPS, 0.4)
    assert [sign.name for sign in watch.signs()] == ["eval-lags"]


async def test_the_command_rebuilds_the_environment_and_reads_the_evaluations(tmp_path):
    env = await train(tmp_path, "no-tools")
    for stage in ("before", "after"):
        await benchmax.run(
            env, benchmax.ScriptedPolicy(["<answer>0</answer>"]), out=tmp_path / stage, limit=2
        )
    done = run_cli("check", "--run", tmp_path, "--json", "--strict")
    found = json.loads(done.stdout)
    assert done.returncode == 1 and found["rollouts"] == STEPS * 24
    assert {sign["name"] for sign in found["signs"]} == {"no-tools", "eval-lags"}


async def test_a_tool_that_only_later_examples_need_is_no_sign():
    class Sorted(benchmax.Env):
        def rows(self, split):
            return [{"id": n, "prompt": "xyz"[n // 20], "answer": str(n)} for n in range(60)]

        def tools(self):
            return [benchmax.Tool(name=name, function=lambda: "found") for name in "xyz"]

        def reward(self, rollout):
            return 1

        async def reference(self, rollout):
            await rollout.call(rollout.example.messages[0]["content"])
            return f"<answer>{rollout.example.ground_truth}</answer>"

    env, watch = Sorted(), RunWatch()
    await watch.learn_tools(env)
    async with env:
        watch.add(
            [await benchmax.play(env, example, benchmax.ReferencePlayer()) for example in env.examples()]
        )
    assert (watch.signs(), "no-tools" in watch.unchecked()) == ([], False)
