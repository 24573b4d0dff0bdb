"""A finished rollout is freed at once. A full collection, which would find one in a cycle, is rare in a long run."""

import asyncio
import gc
import weakref

import pytest

import benchmax
from support.agent_play import asks_twice
from support.envs import RIGHT, Shop


class Watched(Shop):
    def __init__(self):
        self.alive = weakref.WeakSet()

    def provision(self, rollout):
        self.alive.add(rollout)
        yield


class SoldOut(Watched):
    def tools(self):
        def price(item: str) -> str:
            """Look a price up."""
            raise benchmax.ToolError("Sold out.")

        return [price]


class Failing(Watched):
    def reward(self, rollout):
        raise ValueError("The grader is down.")


class Duet(Watched, benchmax.Game):
    roles = ("first", "second")

    def turn(self, rollout):
        return {None: ("first", "Go."), "first": ("second", "Go.")}.get(rollout.role)


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    ("kind", "agent"),
    [(Watched, None), (SoldOut, None), (Failing, None), (Duet, None), (Watched, asks_twice)],
)
async def test_finished_rollouts_are_freed_without_a_collection(kind, agent, no_collections):
    async with kind() as env:
        model = benchmax.ScriptedPolicy([("price", {"item": "apple"}), RIGHT] if agent is None else RIGHT)
        player = benchmax.Cast(env, agent=agent).around(model)
        group = await env.run_group(next(env.examples()), player, size=3)
        assert [outcome.scored for outcome in group] == [kind is not Failing] * 3
        for _ in range(1000):  # A thread may still be on its way out of a hook.
            await asyncio.sleep(0.005 if env.alive else 0)
        assert not list(env.alive)
