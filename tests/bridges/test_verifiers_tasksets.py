"""Task sets under verifiers' own harness, and through the bridge."""

import asyncio
import json
import os
import sys

import pytest
from aiohttp import test_utils, web

import benchmax
from benchmax.testing import check_env_async
from support.bridges import play, require_peer, rewards_of_run_and_rescore
from support.envs import write

require_peer("verifiers")
os.environ["PRIME_RUNS_MODE"] = "disabled"

# verifiers' own TextArena environment, with a game that needs no word list.
ARENA = """
from verifiers.v1.tasksets.textarena import taskset as theirs
import verifiers.v1 as vf

__all__ = ["Numbers", "TextArenaEnv"]
TextArenaEnv = theirs.TextArenaEnv


class Config(vf.TasksetConfig):
    game: str = "GuessTheNumber-v0"


class Numbers(vf.Taskset[theirs.TextArenaTask, Config]):
    INFINITE = True
    load = theirs.TextArenaTaskset.load
"""
COUNTER = '''
import verifiers.v1 as vf

__all__ = ["Counting"]


class Count(vf.State):
    total: int = 0


class Counter(vf.Toolset[vf.ToolsetConfig, Count]):
    @vf.tool
    def add(self, amount: int) -> str:
        """Add to the total."""
        self.state.total += amount
        return f"Now {self.state.total}."


class Task(vf.Task[vf.TaskData, Count]):
    @classmethod
    def toolsets(cls, config):
        return [Counter(vf.ToolsetConfig())]

    @vf.stop
    async def too_much(self, trace: vf.Trace) -> bool:
        return trace.state.total > 9

    @vf.reward(weight=0.5)
    async def total(self, trace: vf.Trace) -> float:
        return trace.state.total

    @vf.metric
    async def turns(self, trace: vf.Trace) -> float:
        return trace.num_turns


class Counting(vf.Taskset[Task, vf.TasksetConfig]):
    def load(self):
        return [Task(vf.TaskData(prompt="Count.", system_prompt="Use the tool."), self.config.task)]


if __name__ == "__main__":
    Counter.run()
'''
REVERSE = """
import verifiers.v1 as vf

__all__ = ["Words", *EXPORTS]


class Data(vf.TaskData):
    answer: str


class Task(vf.Task[Data]):
    NEEDS_CONTAINER = CONTAINER

    @vf.reward
    async def exact(self, trace: vf.Trace ARGUMENT) -> float:
        return float(trace.last_reply == self.data.answer)


class Words(vf.Taskset[Task, vf.TasksetConfig]):
    def load(self):
        return [Task(Data(prompt=f"Reverse {word}.", answer=word[::-1])) for word in ("planet", "garden")]


class Twice(vf.SingleAgentEnv):
    async def run(self, task, agents):
        await agents.agent.run(task)
        await agents.agent.run(task)
"""


def reverse(folder, exports=(), container=False, argument=""):
    text = REVERSE.replace("EXPORTS", repr(exports)).replace("= CONTAINER", f"= {container}")
    write(folder / "reverse.py", text.replace(" ARGUMENT", argument))
    return str(folder / "reverse.py")


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Make two task sets importable, and let verifiers' harness use this Python instead of installing its own."""
    import nltk
    from verifiers.v1.runtimes.subprocess import SubprocessRuntime

    async def prepare(self, script, *_, **__):
        write(tmp_path / "harness_program.py", script)
        return [sys.executable, str(tmp_path / "harness_program.py")]

    write(tmp_path / "arena_numbers.py", ARENA)
    write(tmp_path / "counting.py", COUNTER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(SubprocessRuntime, "prepare_uv_script", prepare)
    monkeypatch.setattr(nltk, "download", lambda *_, **__: True)


async def natively(taskset, role, turns):
    import verifiers.v1 as vf

    async def stream(request):
        messages = (await request.json())["messages"]
        turn = turns[sum(message["role"] == "assistant" for message in messages)]
        delta = {"role": "assistant", "content": turn}
        if not isinstance(turn, str):
            function = {"name": turn[0], "arguments": json.dumps(turn[1])}
            call = {"index": 0, "id": f"c{len(messages)}", "type": "function", "function": function}
            delta = {"role": "assistant", "tool_calls": [call]}
        choice = {"index": 0, "delta": delta, "finish_reason": "stop"}
        chunk = {
            "id": "1",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": "m",
            "choices": [choice],
        }
        return web.Response(
            text=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", content_type="text/event-stream"
        )

    app = web.Application()
    app.router.add_post("/chat/completions", stream)
    agent = {"harness": {"id": "null"}, "runtime": {"type": "subprocess"}}
    env = vf.load_environment(vf.resolve_env_config({"taskset": {"id": taskset}, role: agent}))
    async with test_utils.TestServer(app) as server, env.serving():
        client = vf.EvalClientConfig(base_url=str(server.make_url("")), api_key_var="NO_SUCH_KEY")
        [trace] = (await env.run_episode(next(iter(env.taskset)), vf.ModelContext("m", client))).traces
    assert trace.ok, trace.errors
    return trace


@pytest.mark.parametrize(
    ("taskset", "role", "turns", "reward"),
    [
        ("arena-numbers", "player", ["[10]", "[13]"], 1),
        ("counting", "agent", [("counter_add", {"amount": n}) for n in (4, 7, 1)], 5.5),
    ],
)
async def test_parity(installed, taskset, role, turns, reward):
    trace = await natively(taskset, role, turns)
    async with benchmax.make("verifiers", options={"taskset": taskset}) as env:
        outcome = await play(env, turns)
    assert outcome.rewards == {name: reward.value for name, reward in trace.rewards.items()}
    assert (outcome.reward, outcome.info["metrics"]) == (reward, trace.metrics)
    assert [m["content"] or "" for m in outcome.messages[:4]] == [m.content or "" for m in trace.messages[:4]]


async def test_an_endless_task_set_has_two_splits_and_our_limit_scores_an_episode_as_it_stands(installed):
    options = {"taskset": "arena-numbers", "eval_size": 2, "train_size": 3, "max_turns": 2}
    async with benchmax.make("verifiers", options=options) as env:
        assert len({example.id for split in ("train", "eval") for example in env.examples(split)}) == 5
        outcome = await play(env, ["[1]", "[2]"])
    assert (outcome.reward, outcome.stop_reason) == (0, "max_turns_exceeded")


async def test_check_a_rescore_and_a_bundle(tmp_path):
    env = benchmax.make("verifiers", options={"taskset": reverse(tmp_path)})
    report = await check_env_async(env, examples=1, raise_on_fault=False)
    assert [report[name].status for name in ("reference", "near-miss", "odd-answers")] == ["passed"] * 3
    assert await rewards_of_run_and_rescore(env, ["tenalp"], tmp_path) == [0, 1]
    await asyncio.to_thread(benchmax.dump_bundle, env, tmp_path / "words.bmx")
    (tmp_path / "reverse.py").unlink()
    async with benchmax.make(tmp_path / "words.bmx") as env:
        assert (await play(env, ["tenalp"])).reward == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"container": True}, "needs a container"),
        ({"argument": ", runtime"}, "needs a runtime for 'exact'"),
        ({"exports": ["Twice"]}, "several conversations"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_at_the_start(tmp_path, change, message):
    with pytest.raises(benchmax.UsageError, match=message):
        await benchmax.make("verifiers", options={"taskset": reverse(tmp_path, **change)}).__aenter__()


async def test_a_reward_gets_its_runtime_when_the_user_allows_it(tmp_path):
    options = {"taskset": reverse(tmp_path, argument=", runtime"), "unconfined": True}
    async with benchmax.make("verifiers", options=options) as env:
        assert (await play(env, ["tenalp"])).reward == 1
