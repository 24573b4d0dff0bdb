"""Which time counts against a rollout, and which turn `respond` sees."""

import asyncio
import time

import pytest

import benchmax
from benchmax.utils import TimeLimit, clock_stopped
from support.envs import RIGHT, Shop, play


async def test_a_sibling_that_blocks_the_loop_uses_none_of_the_others_time():
    waiting, blocked = [], asyncio.Event()

    class Blocking(Shop):
        timeout_seconds = reward_timeout_seconds = 1

        def tools(self):
            async def wait() -> str:
                waiting.append(True)
                await blocked.wait()
                await asyncio.sleep(0.06)
                return "done"

            return [wait]

        async def reward(self, rollout):
            if not rollout.calls:
                while len(waiting) < 7:
                    await asyncio.sleep(0)
                time.sleep(1.2)
                blocked.set()
            return super().reward(rollout)

    first = iter([RIGHT, *[("wait", {})] * 7])
    group = await play(Blocking(), [lambda _: next(first), ("wait", {}), RIGHT], size=8)
    assert [(outcome.reward, outcome.stop_reason) for outcome in group] == [(1, "finished")] * 8


async def test_overlapping_waits_stop_every_limit_around_them_until_the_last_ends():
    async def queue(seconds):
        with clock_stopped():
            await asyncio.sleep(seconds)

    async with TimeLimit(0.4) as outer, TimeLimit(0.4):
        await asyncio.gather(queue(0.01), queue(0.6))
    assert outer.seconds_spent < 0.4
    with pytest.raises(TimeoutError):
        async with TimeLimit(0.05):
            await queue(0.01)
            await asyncio.Event().wait()


@pytest.mark.parametrize("silence", ["", "<think>e4 again?</think>"])
async def test_respond_sees_this_turns_text_and_rewards_see_the_last_thing_said(silence):
    class Game(Shop):
        max_turns = 2

        def respond(self, rollout):
            rollout.info.setdefault("moves", []).append(rollout.reply)
            return "Your move."

        def reward(self, rollout):
            return {"said": float(rollout.reply == "e4")}

    (outcome,) = await play(Game(), benchmax.ScriptedPolicy(["e4", silence]))
    assert (outcome.info["moves"], outcome.reward) == (["e4", ""], 1)
