"""The default agent through the command line, Harbor's agents, and a user's own."""

import asyncio
import json
import shutil
import subprocess
import sys

import pytest

import benchmax
from support import run_cli
from support.harbor import SOLVE, play, require_harbor, write_task

require_harbor()

RELAY = "support.harbor_agents:Relay"


async def relay(task, turns, habit="", **options):
    policy = turns if callable(turns) else benchmax.ScriptedPolicy(turns)
    return await play(task, policy, agent=RELAY, agent_options={"habit": habit}, **options)


def test_a_served_model_solves_a_task_through_the_default_agent_and_the_run_replays(
    tmp_path, scripted_server
):
    turns = [{"tool_calls": [{"name": "bash", "arguments": {"command": SOLVE}}]}, {"content": "Done."}]
    url = scripted_server([{"match": "password", "turns": turns}])
    task = write_task(tmp_path / "task")
    done = run_cli(
        "run", "harbor", "--data", task, "--model", "scripted", "--base-url", url, "--out", tmp_path / "a"
    )
    assert done.returncode == 0, done.stderr
    assert run_cli("rescore", tmp_path / "a", "--out", tmp_path / "b").returncode == 0
    for name in "ab":
        outcome = json.loads((tmp_path / name / "rollouts.jsonl").read_text())
        assert outcome["reward"] == 1
        assert [message["role"] for message in outcome["messages"]] == [
            "system",
            "user",
            "assistant",
            "tool",
            "assistant",
        ]


@pytest.mark.slow
def test_the_default_tasks_are_solved_by_their_solutions(tmp_path):
    """`check`, below, plays those of `eval`."""
    assert run_cli("run", "harbor", "--split", "train", "--out", tmp_path / "run").returncode == 0
    assert [
        json.loads(line)["reward"] for line in (tmp_path / "run/rollouts.jsonl").read_text().splitlines()
    ] == [1] * 3


@pytest.mark.slow
def test_the_default_tasks_pass_check():
    done = run_cli("check", "harbor", "--seconds", 1)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("habit", ["", "stream"])
async def test_an_outside_agents_model_calls_become_the_transcript(tmp_path, habit):
    def sampled(text, prompt_ids, output_ids):
        return benchmax.Reply(
            message={"content": text}, tokens=benchmax.Sample(prompt_ids=prompt_ids, output_ids=output_ids)
        )

    outcome = await relay(
        write_task(tmp_path), [sampled(SOLVE, [1], [2]), sampled("Done.", [1, 2, 9], [3])], habit
    )
    assert [message["content"] for message in outcome.completion] == [SOLVE, "Output: ", "Done."]
    assert (outcome.reward, outcome.usage["turns"], outcome.info.get("history_rewritten")) == (1, 2, None)
    assert [(segment.ids, segment.mask) for segment in outcome.tokens] == [([2, 9, 3], [1, 0, 1])]


async def test_a_rewritten_history_is_flagged_and_nothing_is_lost(tmp_path):
    outcome = await relay(write_task(tmp_path), [SOLVE, "Done."], "compact")
    assert outcome.reward == 1 and outcome.info["history_rewritten"] is True
    assert outcome.messages[0]["content"].startswith("Summary")
    assert [message["content"] for message in outcome.info["earlier_conversations"][0]][1:] == [SOLVE]


@pytest.mark.parametrize(
    ("turns", "habit", "stage"),
    [
        ([SOLVE], "crash", "agent"),
        ([SOLVE], "wrong key", "agent"),
        ([SOLVE, benchmax.EndpointError("down")], "", "policy"),
    ],
)
async def test_a_failing_agent_or_endpoint_is_unscored_although_the_task_is_solved(
    tmp_path, turns, habit, stage
):
    outcome = await relay(write_task(tmp_path), turns, habit)
    assert (outcome.reward, outcome.error["stage"]) == (None, stage)


async def test_a_wrong_endpoint_stops_the_run(tmp_path):
    with pytest.raises(benchmax.UsageError, match="no such model"):
        await relay(write_task(tmp_path), [benchmax.UsageError("no such model")])


@pytest.mark.parametrize(
    ("turns", "habit", "reason"),
    [
        ([SOLVE], "hang", "timeout"),
        ([SOLVE], "", "max_turns_exceeded"),
        ([SOLVE, benchmax.ContextExceeded()], "", "context_exceeded"),
    ],
)
async def test_an_outside_agent_at_a_limit_is_scored(tmp_path, turns, habit, reason):
    task = write_task(tmp_path, toml="[agent]\ntimeout_sec = 3" if habit else "")
    outcome = await relay(task, turns, habit, max_turns=3)
    assert (outcome.reward, outcome.stop_reason) == (1, reason)


async def test_waiting_for_the_model_is_not_the_agents_time(tmp_path):
    async def slow(request):
        await asyncio.sleep(3.2)
        return benchmax.Reply(message={"content": "Done."})

    task = write_task(tmp_path, toml="[agent]\ntimeout_sec = 3")
    outcomes = await asyncio.gather(relay(task, slow), play(task, slow))
    assert [outcome.stop_reason for outcome in outcomes] == ["finished", "finished"]


async def test_the_reference_plays_whichever_agent_is_set(tmp_path):
    assert (await play(write_task(tmp_path), agent=RELAY)).reward == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tmux"), reason="Terminus needs tmux")
async def test_harbors_terminus_agent_uses_the_rollouts_model(tmp_path):
    def turn(keys, complete):
        steps = [{"keystrokes": keys + "\n", "duration": 2}] if keys else []
        return json.dumps({"analysis": "", "plan": "", "commands": steps, "task_complete": complete})

    policy = benchmax.ScriptedPolicy([turn(SOLVE, False), turn("", True)])
    outcome = await play(
        write_task(tmp_path), policy, agent="terminus-2", agent_options={"record_terminal_session": False}
    )
    assert (outcome.reward, outcome.info.get("history_rewritten")) == (1, None), outcome.error
    assert outcome.usage["turns"] == sum(message["role"] == "assistant" for message in outcome.messages) >= 2


PLAY_BUNDLE = """
import asyncio, sys, benchmax
async def main():
    async with benchmax.make(sys.argv[1], data=sys.argv[2]) as env:
        print((await env.run_group(next(env.examples()), benchmax.ScriptedPolicy(["Done."])))[0].reward)
asyncio.run(main())
"""
OWN_AGENT = """
from pathlib import Path
from harbor.agents.nop import NopAgent

class Mine(NopAgent):
    async def run(self, instruction, environment, context):
        await environment.upload_file(Path(__file__).with_name("password.txt"), "/app/out.txt")
"""


@pytest.mark.slow
def test_a_users_agent_and_its_files_travel_in_a_bundle(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "my_agent.py").write_text(OWN_AGENT)
    (project / "password.txt").write_text("CANARY-7731\n")
    done = run_cli(
        "bundle",
        "harbor",
        "-o",
        "agent=my_agent.py:Mine",
        "--episodes",
        1,
        "--out",
        tmp_path / "own.bmx",
        cwd=project,
    )
    assert done.returncode == 0, done.stderr
    shutil.rmtree(project)
    command = [sys.executable, "-c", PLAY_BUNDLE, tmp_path / "own.bmx", write_task(tmp_path / "task")]
    played = subprocess.run(command, capture_output=True, text=True)
    assert played.stdout == "1.0\n", played.stderr
