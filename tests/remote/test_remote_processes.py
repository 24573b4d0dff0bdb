"""Hosts as real processes: signals, deaths and cut cables."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

import benchmax
from benchmax_remote import Hosts
from support import run_cli
from support.remote import (
    TALLY,
    Gate,
    assert_every_group_once_and_right,
    gone,
    rewards_by_example,
    run_isolated,
    sometimes_right,
    stored,
)


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_ending_one_of_two_hosts_mid_run_loses_no_group_and_gives_no_false_zero(spawn, tmp_path, how):
    gate, out = Gate(tmp_path), tmp_path / "run"
    first, second = spawn(TALLY, *gate.options), spawn(TALLY, *gate.options)
    with gate.run(out, "--hosts", f"{first.url},{second.url}") as run:
        first.send_signal(how)
    assert run.returncode == 0
    assert_every_group_once_and_right(out, 20, 2)
    reports = benchmax.Run(out).meta["summary"]["reports"]
    replayed = reports["replayed_rollouts"]
    assert reports["hosts"][first.url]["lost"] == 1 or how == signal.SIGTERM
    assert (replayed > 0, first.wait()) == ((True, -9) if how == signal.SIGKILL else (False, 0))


async def test_sigterm_lets_open_rollouts_finish(spawn):
    host = spawn(TALLY)
    async with Hosts(benchmax.make(TALLY), host.url) as hosts:
        rollout = await hosts.start(next(hosts.env.examples()))
        host.terminate()
        assert (await rollout.call("add", {"n": 1, "seconds": 0.3})).text == "1"
        assert (await rollout.finish()).reward == 1
    assert await asyncio.to_thread(host.wait) == 0


def test_an_unused_host_stops_by_itself(spawn):
    assert spawn("qa", "--idle-exit-seconds", 0.1).wait() == 0


@pytest.mark.slow
def test_local_hosts_end_with_a_killed_client_and_the_run_resumes(tmp_path):
    gate, out = Gate(tmp_path), tmp_path / "run"
    with gate.run(out, "--hosts", "local:2") as run:
        hosts = psutil.Process(run.pid).children()
        run.kill()
        run.wait()
    assert len(hosts) == 2 and len(stored(out)) == 8
    assert all(gone(host.pid) for host in hosts)
    assert run_cli("run", TALLY, *gate.options, "-g", 2, "--out", out).returncode == 0
    assert_every_group_once_and_right(out, 20, 2)


async def test_a_local_host_that_dies_is_started_again_with_the_settings_in_force(monkeypatch):
    monkeypatch.delenv("BENCHMAX_SECRET")
    env = benchmax.make(TALLY)
    env.max_turns = 2
    example, policy = next(env.examples()), benchmax.ScriptedPolicy([("add", {"n": 1})])
    async with Hosts(env, "local:1,patience_seconds=20") as hosts:
        (before,) = await hosts.run_group(example, policy)
        os.kill(int(before.rewards["pid"]), signal.SIGKILL)
        (after,) = await hosts.run_group(example, policy)
    assert after.usage["turns"] == 2 and after.rewards["pid"] != before.rewards["pid"]
    assert not psutil.pid_exists(int(after.rewards["pid"]))


@pytest.mark.slow
def test_a_local_host_that_cannot_open_says_why(tmp_path):
    code = "import benchmax\nclass E(benchmax.Env):\n def reward(self): ...\n def tools(self): return [1]"
    (tmp_path / "env.py").write_text(
        code + "\n def rows(self, split): return [{'prompt': 'x'}]\n reference = id"
    )
    result = run_cli("run", tmp_path / "env.py", "--hosts", "local:1", "--out", tmp_path / "run")
    assert result.returncode == 2 and "A tool is a function" in result.stderr


@pytest.mark.slow
def test_a_network_cut_between_namespaces_loses_no_group_and_gives_no_false_zero(tmp_path):
    run_isolated(sys.executable, Path(__file__).with_name("network_cut.py"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["math", "excel", "mcp"])
def test_a_served_bundle_and_local_hosts_give_the_same_rewards_as_in_process(spawn, tmp_path, name):
    pytest.importorskip(f"benchmax_{name}")
    # The environment is opened six times, so it starts as few helper processes as it can.
    options = {"math": {}, "excel": {"workers": 1}, "mcp": {"warm": 0}}[name]
    host = spawn(benchmax.dump_bundle(name, tmp_path / "env.bmx", options=options, episodes=0))
    env = benchmax.make(name, options=options)

    async def compare():
        policy = await sometimes_right(env, 6)
        for out, hosts in (("here", None), ("served", host.url), ("local", "local:2")):
            await benchmax.run(env, policy, out=tmp_path / out, limit=6, runner=hosts and Hosts(env, hosts))

    asyncio.run(compare())
    here = rewards_by_example(tmp_path / "here")
    assert [line["reward"] >= 1 for line in stored(tmp_path / "here")].count(True) == 3
    assert rewards_by_example(tmp_path / "served") == rewards_by_example(tmp_path / "local") == here
