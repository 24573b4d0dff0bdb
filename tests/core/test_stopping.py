"""Runs that should stop: outages, budgets and crashes. Each can be resumed with nothing lost."""

import contextlib
import json
import os
import signal
import subprocess
import time

import psutil
import pytest

import benchmax
from support import cli_command, run_cli
from support.envs import write
from support.servers import completion, model_server, refusal


def qa(count):
    return benchmax.make("qa", data=[{"id": n, "prompt": f"Question {n}", "answer": 3} for n in range(count)])


@pytest.mark.parametrize(
    ("outage", "most_requests"),
    [
        (refusal(401, "The key has expired."), 20),
        (refusal(400, "API key expired. Please renew the API key."), 10),
        (refusal(402, "Insufficient Balance"), 10),
        (refusal(429, "You exceeded your current quota.", code="insufficient_quota"), 10),
        ({"error": {"message": "Insufficient credits", "code": 402}}, 10),
        (refusal(503, "No healthy upstream"), 100),
    ],
)
async def test_an_outage_stops_the_run_soon_and_a_plain_resume_plays_what_it_cost(
    tmp_path, outage, most_requests
):
    settings = {"out": tmp_path, "group_size": 2, "in_flight": 4}
    async with model_server(lambda _: completion() if len(server.seen) <= 11 else outage) as (
        server,
        endpoint,
    ):
        said = (outage[1] if isinstance(outage, tuple) else outage)["error"]["message"]
        with pytest.raises(benchmax.FatalError, match=said):
            await benchmax.run(qa(40), endpoint, **settings)
        assert len(server.seen) - 11 <= most_requests
        assert benchmax.Run(tmp_path).meta["status"] == "interrupted"
        kept = {o.rollout_id for g in benchmax.Run(tmp_path).groups() for o in g if all(o.scored for o in g)}
        server.answer = completion()
        summary = await benchmax.run(qa(40), endpoint, **settings)
    assert (summary["scored"], summary["unscored"]) == (80, 0)
    assert kept and kept <= {outcome.rollout_id for outcome in benchmax.Run(tmp_path).outcomes()}


async def test_a_server_that_dies_stops_the_run(tmp_path):
    def last_words(_):
        server.shutdown()
        server.server_close()
        return 200, completion(), {"Connection": "close"}

    async with model_server(last_words) as (server, endpoint):
        with pytest.raises(benchmax.FatalError, match=r"out of service\. Cannot reach"):
            await benchmax.run(qa(40), endpoint, out=tmp_path, in_flight=1)
    assert benchmax.Run(tmp_path).summary()["groups"] == 2


async def test_examples_that_always_fail_neither_stop_a_healthy_run_nor_block_a_resume(tmp_path):
    def answer(seen):
        return (
            refusal(500, "Bad image")
            if int(seen.body["messages"][-1]["content"].split()[1]) in bad
            else completion()
        )

    async with model_server(answer, retries=0) as (_, endpoint):
        bad = range(0, 40, 2)
        summary = await benchmax.run(qa(40), endpoint, out=tmp_path / "scattered", in_flight=2)
        assert (summary["scored"], summary["unscored_by_outage"]) == (20, 20)
        bad = range(20)
        for _ in range(2):
            with contextlib.suppress(benchmax.FatalError):
                await benchmax.run(qa(40), endpoint, out=tmp_path / "together", in_flight=1)
    assert benchmax.Run(tmp_path / "together").summary()["scored"] == 20


def test_every_k_is_over_the_same_examples():
    def group(*rewards):
        return [benchmax.Outcome(rollout_id="", rewards={"correct": r}, reward=r) for r in rewards]

    summary = benchmax.Summary()
    for rewards in [(1, 1, 1, None), (0, 0, 0, 0), (None,) * 4]:
        summary.add(group(*rewards))
    figures = summary.to_json()
    assert figures["pass_at_k"] == {"1": 0.5, "2": 0.5, "4": 0.5}
    assert (figures["pass_at_k_examples"], figures["pass_at_k_short"]) == (2, 1)


async def test_the_servers_own_cost_counts_towards_the_limit_and_an_unknown_one_is_refused(tmp_path):
    async with model_server(completion(usage={"cost": 0.25})) as (server, endpoint):
        with pytest.raises(benchmax.FatalError, match=r"cost \$1.0000"):
            await benchmax.run(qa(6), endpoint, out=tmp_path / "a", in_flight=1, max_cost=1)
        assert len(server.seen) == 4
        assert (await benchmax.run(qa(6), endpoint, out=tmp_path / "a", max_cost=2))["cost"] == 1.5
        server.answer = completion()
        with pytest.raises(benchmax.UsageError, match="--price"):
            await benchmax.run(qa(6), endpoint, out=tmp_path / "b", in_flight=1, max_cost=1)


async def test_a_price_puts_the_cost_in_the_summary_and_a_resume_remembers_it(tmp_path):
    async with model_server(completion(usage={"prompt_tokens": 10**6, "completion_tokens": 10**5})) as (
        server,
        _,
    ):
        command = ["run", "qa", "-n", 4, "-c", 1, "--model", "m", "--base-url", server.url, "--out", tmp_path]
        stopped = run_cli(*command, "--price", "1,10", "--max-cost", 3)
        finished = run_cli(*command)
    assert stopped.returncode == 2 and "$4.0000" in stopped.stderr and "resume" in stopped.stderr
    assert finished.returncode == 0 and "$8.0000" in finished.stdout and "(4 examples)" in finished.stdout
    assert benchmax.Run(tmp_path).summary()["cost"] == 8


FRAGILE = """
    import asyncio, ctypes, os, re, resource, sys, time
    import benchmax
    from benchmax.cli import _watcher

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _watcher._LEAST_PATIENCE = 2
    FAULTS = {
        "segfault": lambda: ctypes.string_at(0),
        "exit": lambda: os._exit(0),
        "kill": lambda: os.kill(os.getppid(), 9) or time.sleep(60),
        "spin": lambda: re.match(r"(a+)+$", "a" * 64 + "b"),
    }

    class Fragile(benchmax.Env):
        reward_timeout_seconds = 2

        def rows(self, split):
            return [{"id": f"row-{n}", "prompt": f"Say {n}.", "answer": n} for n in range(8)]

        async def reference(self, rollout):
            if os.environ["FAULT"] == "sys.exit":
                sys.exit(0)
            return "Done."

        async def reward(self, rollout):
            await asyncio.sleep(0.01)
            if rollout.example.source_id in os.environ.get("ROWS", "row-3").split():
                await benchmax.utils.in_thread(FAULTS[os.environ["FAULT"]])
            return 1
"""


@pytest.fixture
def fragile(tmp_path):
    path = write(tmp_path / "fragile.py", FRAGILE.replace("import benchmax\n", "import benchmax.utils\n"))
    return ["run", path, "--out", tmp_path / "run"]


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [("segfault", 139, "Segmentation fault"), ("exit", 2, "exit status 0"), ("spin", 2, "stood still")],
)
def test_a_reward_that_kills_or_freezes_the_run_is_named_and_can_be_skipped(fragile, fault, status, words):
    died = run_cli(*fragile, "-c", 1, env={"FAULT": fault})
    assert died.returncode == status and words in died.stderr, died.stderr
    assert "the example 'row-3'." in died.stderr and "--skip-crashed" in died.stderr
    done = run_cli(*fragile, "--skip-crashed", "--json", env={"FAULT": fault})
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["scored"], summary["unscored_by_cause"]) == (0, 7, {"crash: Crash": 1})


def test_only_the_examples_that_crash_alone_are_skipped(fragile, tmp_path):
    done = run_cli(
        *fragile, "-g", 2, "--skip-crashed", "--retry-unscored", env={"FAULT": "exit", "ROWS": "row-0 row-5"}
    )
    assert done.returncode == 0, done.stderr
    outcomes = list(benchmax.Run(tmp_path / "run").outcomes())
    assert len(outcomes) == 16 and {o.source_id for o in outcomes if not o.scored} == {"row-0", "row-5"}


def test_sys_exit_is_no_success(fragile):
    done = run_cli(*fragile, env={"FAULT": "sys.exit"})
    assert done.returncode == 2 and "unfinished" in done.stderr


def test_ctrl_c_for_the_whole_job_ends_a_frozen_run(fragile, tmp_path):
    process = subprocess.Popen(
        cli_command(*fragile, "-c", 1, "-o", "reward_timeout_seconds=900"),
        env=os.environ | {"FAULT": "spin"},
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    stored = tmp_path / "run/rollouts.jsonl"
    while not stored.exists() or stored.read_text().count("\n") < 3:
        assert process.poll() is None
        time.sleep(0.05)
    (child,) = psutil.Process(process.pid).children()
    busy = child.cpu_times().user + 0.2
    while child.cpu_times().user < busy:
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGINT)
    assert "'row-3'" in process.communicate()[1] and process.returncode == 130


def test_an_example_is_not_blamed_for_a_kill_from_outside(fragile, tmp_path):
    assert run_cli(*fragile, "-c", 1, env={"FAULT": "kill"}).returncode == -signal.SIGKILL
    done = run_cli(*fragile, "--skip-crashed", "--json", env={"FAULT": "kill", "ROWS": "none"})
    assert json.loads(done.stdout)["scored"] == 8 and "'row-3'" in done.stderr
