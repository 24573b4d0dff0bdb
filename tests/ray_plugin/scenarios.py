"""What test_ray.py runs, inside a network namespace. A cluster is slow to start, so each serves several checks."""

import asyncio
import contextlib
import importlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import ray
from aiohttp import web
from ray.cluster_utils import Cluster

import benchmax
from benchmax.classic import UnscoredError
from benchmax_ray import RayRunner, RayStepper
from support import cli_command
from support.gym import EARNED, WALK, walker
from support.remote import (
    TALLY,
    Events,
    Gate,
    assert_every_group_once_and_right,
    rewards_by_example,
    sometimes_right,
    stored,
    wait_until,
)

FAR = "127.0.0.2"


def one_machine(folder):
    """`--ray` with no cluster starts one, and resumes a run that began in process."""
    run = ("run", TALLY, "-o", "examples=6", "-g", 2, "--out", folder / "run")
    subprocess.run(cli_command(*run, "-n", 2), check=True)
    with subprocess.Popen(cli_command(*run, "-c", 2, "--ray")) as process:
        variables = {}
        while "HOME" not in variables:
            assert process.poll() is None
            time.sleep(0.1)
            found = [
                p.info for p in psutil.process_iter(["name", "environ"]) if p.info["name"] == "gcs_server"
            ]
            variables = (found and found[0]["environ"]) or {}
        assert variables["HOME"] != os.environ["HOME"] and variables["RAY_USAGE_STATS_ENABLED"] == "0"
        assert "local" in Path(variables["HOME"], "ray_bootstrap_config.yaml").read_text()
    assert process.returncode == 0
    assert_every_group_once_and_right(folder / "run", 6, 2)
    assert len({line["rewards"]["pid"] for line in stored(folder / "run")}) == 2
    wait_until(lambda: not any(p.name() in ("gcs_server", "raylet") for p in psutil.process_iter()))


async def same_rewards_as_in_process(folder, name):
    env = benchmax.make(name)
    policy = await sometimes_right(env, 6)
    await benchmax.run(env, policy, out=folder / "here", limit=6)
    await benchmax.run(env, policy, out=folder / "there", limit=6, runner=RayRunner(env, workers=1))
    assert rewards_by_example(folder / "there") == rewards_by_example(folder / "here")
    assert [line["reward"] >= 1 for line in stored(folder / "there")].count(True) == 3


async def a_gym_gives_its_prompt_and_tools_on_the_worker(folder):
    env = benchmax.make(WALK)
    await benchmax.run(env, walker, out=folder, runner=RayRunner(env, workers=1))
    assert sorted(line["reward"] for line in stored(folder)) == sorted(EARNED)


async def an_endpoint_gets_its_key_and_trackers_get_the_logs(folder):
    async def complete(request):
        assert request.headers["Authorization"] == "Bearer only-on-the-driver"
        call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"n": 1}'}}
        first = (await request.json())["messages"][-1]["role"] == "user"
        message = {"role": "assistant", **({"tool_calls": [call]} if first else {"content": "Done."})}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    await (server := web.AppRunner(app)).setup()
    await web.SockSite(server, listener := socket.create_server(("127.0.0.1", 0))).start()
    os.environ["MODEL_KEY"] = "only-on-the-driver"
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    policy = benchmax.Endpoint("m", base_url=url, auth=benchmax.EnvAuth("MODEL_KEY"))
    env = benchmax.make(TALLY, plugins=[events := Events()])
    async with RayRunner(env, workers=1) as runner:
        await benchmax.run(env, policy, out=folder, group_size=2, runner=runner)
        with pytest.raises(benchmax.FatalError, match="lost"):
            await runner.run_group(
                next(env.examples()), benchmax.ScriptedPolicy([("fault", {"fatal": True})])
            )
    await server.cleanup()
    assert sum(line["reward"] for line in stored(folder)) == 2 and env.released == 0
    events.assert_match_a_run_of_four_pairs(folder)


def a_stepper_serves_async_and_blocking_callers_and_never_scores_a_lost_rollout(folder):
    env = benchmax.make(TALLY, options={"reward_weights": {"pid": 1}})
    example = next(env.examples())
    methods = {name for name in vars(benchmax.classic.Stepper) if not name.startswith("_")}
    assert not methods - set(dir(RayStepper)), methods - set(dir(RayStepper))

    @ray.remote(num_cpus=0)
    def trainer(stepper):
        stepper.init_rollout_sync("a", example=example)
        return stepper.run_tool_sync("a", "add", n=1)

    async def sibling(stepper, n):
        await stepper.init_rollout(f"s{n}", example=example)
        return [await stepper.run_tool(f"s{n}", "add", n=n) for _ in range(2)][-1]

    async def siblings(stepper):
        return await asyncio.gather(*(sibling(stepper, n) for n in (1, 2, 3)))

    with RayStepper(env) as stepper:
        assert [tool.name for tool in stepper.list_tools_sync()] == ["add", "fault", "picture"]
        assert stepper.get_system_prompt_sync() == "Add up to the number."
        assert ray.get(trainer.remote(stepper)) == "1"
        assert asyncio.run(siblings(stepper)) == ["2", "4", "6"]
        (folder / "sent").write_bytes(b"\0\xff")
        stepper.copy_to_workspace_sync("a", folder / "sent")
        stepper.copy_from_workspace_sync("a", "sent", folder / "back/received")
        assert (folder / "back/received").read_bytes() == b"\0\xff"
        rewards = stepper.compute_reward_sync("a", "Done.")
        assert rewards["correct"] == 1 and stepper.outcome("a").logs == ["added 1", "scored"]
        assert stepper.compute_group_reward_sync(["a"], ["Done."], [None]) == [{}]
        with pytest.raises(benchmax.UsageError, match="init_rollout"):
            stepper.run_tool_sync("unknown", "add", n=1)
        os.kill(int(rewards["pid"]), signal.SIGKILL)

        def restarted():
            try:
                return stepper.list_tools_sync()
            except ray.exceptions.RayActorError:
                return False

        wait_until(restarted)
        with pytest.raises(UnscoredError, match="restarted"):
            stepper.compute_reward_sync("s1", "Done.")
        assert ray.get(trainer.remote(stepper)) == "1"
        assert stepper.compute_reward_sync("a", "Done.")["correct"] == 1


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def cut_off(processes):
    """The node goes on running, but nothing that is sent to its address arrives."""
    subprocess.run(["ip", "route", "add", "blackhole", FAR, "table", "local"], check=True)


def losing_a_node_loses_no_group(folder, cluster, node, lose):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    gate, out = Gate(folder), folder / "run"
    with gate.run(out, "--ray", cluster.address) as run:
        doomed = [raylet, *raylet.children(recursive=True)]
        assert len(gate.pids & {process.pid for process in doomed}) == 1
        lose(doomed)
    assert run.returncode == 0
    assert_every_group_once_and_right(out, 20, 2)
    assert len(gate.pids) == 3
    workers = benchmax.Run(out).meta["summary"]["reports"]["ray_workers"]
    assert len(workers) == 2 and len({worker["node"] for worker in workers}) == 1


def two_nodes(folder):
    small = {"num_cpus": 1, "object_store_memory": 100 << 20}
    cluster = Cluster(initialize_head=True, head_node_args=small | {"include_dashboard": False})
    ray.init(cluster.address)
    for name in ("math", "excel"):
        asyncio.run(same_rewards_as_in_process(folder / name, name))
    asyncio.run(a_gym_gives_its_prompt_and_tools_on_the_worker(folder / "gym"))
    asyncio.run(an_endpoint_gets_its_key_and_trackers_get_the_logs(folder / "endpoint"))
    a_stepper_serves_async_and_blocking_callers_and_never_scores_a_lost_rollout(folder)
    ray.shutdown()  # A driver that outlives its node is ended with status 1, and the cluster stops at exit.
    for lose in (kill, cut_off):
        node = cluster.add_node(**small, node_ip_address=FAR)
        losing_a_node_loses_no_group(folder / lose.__name__, cluster, node, lose)
        cluster.remove_node(node, allow_graceful=False)


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]
    # A node gives its agents 15 seconds to start, which is too little if they must first be compiled.
    for agent in ("ray.dashboard.agent", "ray._private.runtime_env.agent.runtime_env_agent"):
        importlib.import_module(agent)
    {"one_machine": one_machine, "two_nodes": two_nodes}[sys.argv[1]](Path(sys.argv[2]))
