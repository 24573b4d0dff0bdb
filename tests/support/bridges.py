"""What the bridges' tests share."""

import importlib.util
import os

import pytest

import benchmax


def require_peer(module):
    """Skip without a peer. In the bridges' own CI environment, its absence is an error."""
    if importlib.util.find_spec(module) is None:
        if os.environ.get("BENCHMAX_BRIDGES"):
            raise ModuleNotFoundError(module)
        pytest.skip(f"{module} is tested by .ci/steps/bridges, in its own venv", allow_module_level=True)


async def play(env, turns, example=None):
    """Play scripted turns on an example of an open environment, by default the first."""
    return await benchmax.play(env, example or next(env.examples()), benchmax.ScriptedPolicy(turns))


async def rewards_of_run_and_rescore(env, turns, folder, limit=2):
    """Return the sorted rewards of a run, once a rescore that builds the environment anew has given the same."""
    await benchmax.run(env, benchmax.ScriptedPolicy(turns), out=folder / "run", limit=limit)
    await benchmax.rescore(folder / "run", out=folder / "again")
    first, second = (
        {o.example_id: o.error or o.reward for o in benchmax.Run(folder / name).outcomes()}
        for name in ("run", "again")
    )
    assert first == second
    return sorted(first.values())
