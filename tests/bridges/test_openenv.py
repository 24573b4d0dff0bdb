"""OpenEnv's own template, server and client, against the bridge and against `benchmax serve --openenv`."""

import asyncio
import contextlib
import importlib
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import benchmax
from benchmax.testing import check_env_async
from benchmax_remote import Host, issue_token
from support import cli_command
from support.bridges import play, require_peer, rewards_of_run_and_rescore
from support.envs import write
from support.gym import WALK
from support.remote import SECRET, TALLY

require_peer("openenv")
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"

ENVIRONMENTS = '''
import random

from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, MCPEnvironment, Observation, State


class Guess(Action):
    """Name a number."""

    number: int


class Hint(Observation):
    hint: str


class Higher(Environment):
    state = State()

    def reset(self, seed=None, top=9):
        random.seed(seed)
        self.secret = random.randint(1, top)
        return Hint(hint=f"1 to {top}", metadata={"secret": self.secret})

    def step(self, action: Guess):
        right = self.secret / action.number == 1
        return Hint(hint=f"{self.secret > action.number}", reward=1 if right else -0.25, done=right)


class Adder(MCPEnvironment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    state = State()

    def __init__(self):
        server = FastMCP("adder")

        @server.tool
        def add(a: int, b: int) -> int:
            """Add two numbers."""
            return a + b + 0 // b

        super().__init__(server)

    def reset(self, **_):
        return Observation()

    async def step_async(self, action, **_):
        observation = await super().step_async(action)
        if getattr(observation, "result", None):
            observation.reward, observation.done = observation.result.data, observation.result.data > 9
        return observation

    def _step_impl(self, action, **_):
        raise ValueError
'''


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Our environments, and the echo environment that `openenv init` writes."""
    folder = tmp_path_factory.mktemp("openenv")
    write(folder / "own_openenvs.py", ENVIRONMENTS)
    template = Path(importlib.util.find_spec("openenv").origin).parent / "cli/templates/openenv_env"
    for path in template.rglob("*.py"):
        text = path.read_text().replace("__ENV_CLASS_NAME__", "Echo").replace("__ENV_NAME__", "echo")
        write(folder / "echo_env" / str(path.relative_to(template)).replace("__ENV_NAME__", "echo"), text)
    sys.path.append(str(folder))
    return folder


@contextlib.asynccontextmanager
async def served(app):
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await serving


def app_of(name):
    from openenv.core.env_server import CallToolAction, Observation, create_app

    if name == "echo":
        return importlib.import_module("echo_env.server.app").app
    ours = importlib.import_module("own_openenvs")
    return create_app(getattr(ours, name), ours.Guess if name == "Higher" else CallToolAction, Observation)


async def natively(url, seed, calls):
    from openenv import GenericEnvClient

    total = 0
    async with GenericEnvClient(url) as client:
        await client.reset(seed=seed)
        for name, arguments in calls:
            action = (
                arguments
                if name == "step"
                else {"type": "call_tool", "tool_name": name, "arguments": arguments}
            )
            with contextlib.suppress(RuntimeError):
                result = await client.step(action)
                total += result.reward or 0
                if result.done:
                    break
    return total


CASES = {
    "echo": (
        "echo_env/server/echo_environment.py",
        [("step", {"message": text}) for text in ("hi", "there")],
    ),
    "Higher": ("own_openenvs.py:Higher", [("step", {"number": n}) for n in (0, "x", *range(1, 10))]),
    "Adder": ("own_openenvs.py:Adder", [("add", {"a": 2, "b": b}) for b in (0, 3, 9, 1)]),
}


@pytest.mark.parametrize("name", CASES)
async def test_parity_in_process_and_on_a_server_with_one_session(name, folder):
    place, calls = CASES[name]
    async with served(app_of(name)) as url:
        expected = []
        for seed in range(3):
            expected.append(await natively(url, seed, calls))
            await asyncio.sleep(0.3)  # OpenEnv's client does not wait for its one session to be free again.
        for source in (f"{folder}/{place}", url):
            async with benchmax.make("openenv", options={"env": source, "eval_size": 3}) as env:
                outcomes = await asyncio.gather(*(play(env, [*calls, "Done."], e) for e in env.examples()))
            assert [outcome.error or outcome.reward for outcome in outcomes] == pytest.approx(expected)
            assert "secret" not in str(outcomes[0].messages)
    assert any(expected)


async def test_a_server_that_goes_away_leaves_the_rollout_unscored(folder):
    async with contextlib.AsyncExitStack() as stack:
        async with served(app_of("Higher")) as url:
            env = await stack.enter_async_context(benchmax.make("openenv", options={"env": url}))
            rollout = await env.start(next(env.examples()))
        await rollout.call("step", {"number": 1})
        assert (await rollout.finish()).error["stage"] == "tool"
    with pytest.raises(benchmax.UsageError, match="No OpenEnv server answers"):
        await benchmax.make("openenv", options={"env": url}).__aenter__()


async def test_rows_give_the_prompt_and_the_arguments_of_reset(folder):
    rows = [{"prompt": "Find it.", "seed": "4", "reset": '{"top": 1}'}]
    async with benchmax.make("openenv", data=rows, options={"env": "own_openenvs:Higher"}) as env:
        outcome = await play(env, [("step", {"number": 1})])
    assert (outcome.messages[1]["content"], outcome.reward) == ('Find it.\n\n{"hint": "1 to 1"}', 1)


async def test_check_a_rescore_and_a_bundle_that_carries_the_package(folder, tmp_path):
    env = benchmax.make("openenv", options={"env": f"{folder}/own_openenvs.py:Higher", "train_size": 20})
    await check_env_async(env, examples=2)
    assert await rewards_of_run_and_rescore(env, CASES["Higher"][1], tmp_path) == [-0.5, 0.5]

    shutil.copytree(folder / "echo_env", tmp_path / "project/echo_copy")
    options = {"env": f"{tmp_path}/project/echo_copy/server/echo_environment.py"}
    await asyncio.to_thread(benchmax.dump_bundle, "openenv", tmp_path / "echo.bmx", options=options)
    shutil.rmtree(tmp_path / "project")
    async with benchmax.make(tmp_path / "echo.bmx") as env:
        assert (await play(env, [("step", {"message": "hello"}), "Done."])).reward == 0.5


async def test_openenvs_client_plays_what_the_command_serves():
    from openenv import GenericEnvClient

    variables = {name: value for name, value in os.environ.items() if name != "BENCHMAX_SECRET"}
    command = cli_command("serve", WALK, "--openenv", "--port", 0)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            url = process.stdout.readline().strip()
            async with GenericEnvClient(url) as client:
                first = await client.reset(seed=5)
                assert first.observation["text"] == "You walk.\n\nGo 3 steps left."
                assert (await client.step({"type": "list_tools"})).observation["tools"][0]["name"] == "left"
                moved = await client.step(
                    {"type": "call_tool", "tool_name": "left", "arguments": {"steps": 3}}
                )
                assert (moved.observation["result"], moved.done) == ("Arrived.", False)
                last = await client.step({"message": "Done."})
                assert (last.reward, last.done, (await client.state())["step_count"]) == (1.875, True, 2)
                with pytest.raises(RuntimeError, match="Call reset"):
                    await client.step({"message": "Again."})
                await client.reset(seed=5)
                assert (await client.step({"message": "No."})).reward == 0
            for wrong in (url + "x", url.partition("/openenv")[0]):
                with pytest.raises(ConnectionError, match=r"40[14]"):
                    await GenericEnvClient(wrong).connect()
        finally:
            process.kill()


async def test_a_host_tells_openenvs_clients_when_it_is_full_or_a_rollout_is_unscored():
    from openenv import GenericEnvClient
    from openenv.core import MCPToolClient

    class Fragile(benchmax.Env):
        def rows(self, split):
            return [{"prompt": "Divide."}]

        def tools(self):
            return [benchmax.Tool(function=lambda n=1: 1 / n, name="divide")]

        def reward(self):
            return 1

    with pytest.raises(benchmax.UsageError, match="group rewards"):
        Host(benchmax.make(TALLY), secret=SECRET, openenv=True)
    async with Host(Fragile(), secret=SECRET, max_rollouts=1, openenv=True) as host:
        url = f"{host.url}/openenv/{issue_token(SECRET)}"
        async with MCPToolClient(url) as client, GenericEnvClient(url) as second:
            client.use_production_mode = False
            await client.reset()
            assert [tool.name for tool in await client.list_tools()] == ["divide"]
            with pytest.raises(RuntimeError, match="CAPACITY_REACHED"):
                await second.reset()
            with pytest.raises(RuntimeError, match="Invalid arguments"):
                await client.call_tool("divide", by=2)
            with pytest.raises(RuntimeError, match="unscored"):
                await client.call_tool("divide", n=0)
        assert await host.drain(60)
        with pytest.raises(ConnectionError, match="403"):
            await GenericEnvClient(f"{host.url}/openenv/{issue_token(SECRET, role='monitor')}").connect()
