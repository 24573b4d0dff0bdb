"""Verifiers that cannot pass their own solution, and what an outside agent's model needs back."""

import json

import pytest

import benchmax
from benchmax.testing import CheckFailed, check_env_async
from support.harbor import SOLVE, commands, play, require_harbor, write_task
from support.servers import completion, model_server

require_harbor()

# The form of Terminal-Bench's verifiers, with a tool that no machine has.
NO_TOOL = "if absent-runner pytest; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
NOT_FOUND = "absent-runner: command not found"


def names(data, **options):
    env = benchmax.make("harbor", data=str(data), options={"network": "off", **options})
    return sorted(example.info["task"] for example in env.examples()), env.reports().get("skipped_rows", {})


def test_a_task_that_fails_its_own_solution_is_left_out_with_the_verifiers_output(tmp_path, caplog):
    write_task(tmp_path / "fine")
    write_task(tmp_path / "unsolved", solve=None)
    write_task(tmp_path / "zero", test=NO_TOOL)
    write_task(tmp_path / "dies", test="absent-runner pytest")
    kept, skipped = names(tmp_path)
    assert kept == ["fine", "unsolved"]
    assert sorted(reason.split()[0] for reason in skipped if NOT_FOUND in reason) == ["dies", "zero"]
    assert sum(NOT_FOUND in message for message in caplog.messages) == 2
    assert len(names(tmp_path, screen=False)[0]) == 4


async def test_a_zero_from_a_task_that_was_not_screened_is_unscored_and_shows_no_secret(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("JUDGE_SECRET", "CANARY-4410")
    task = write_task(tmp_path, test=f"echo key $JUDGE_KEY; {NO_TOOL}")
    outcome = await play(task, commands(SOLVE), verifier_env={"JUDGE_KEY": "${JUDGE_SECRET}"})
    assert outcome.reward is None and "its own solution reward 0" in outcome.error["message"]
    assert NOT_FOUND in outcome.logs[-1] and "CANARY-4410" not in json.dumps(outcome.to_json())


async def test_a_real_zero_stays_one_and_logs_why(tmp_path):
    test = "if cat /app/out.txt; then echo 1; else echo 0; fi | tail -1 > /logs/verifier/reward.txt"
    outcome = await play(write_task(tmp_path, test=test), commands())
    assert outcome.reward == 0 and "No such file" in outcome.logs[-1]


async def test_check_shows_the_verifiers_output(tmp_path):
    with pytest.raises(CheckFailed, match=NOT_FOUND):
        await check_env_async(benchmax.make("harbor", data=str(write_task(tmp_path, test=NO_TOOL))))


async def test_the_server_gets_back_the_fields_that_an_agent_drops_and_each_sibling_its_seed(tmp_path):
    function = {"name": "bash", "arguments": json.dumps({"command": SOLVE})}
    call = {"id": "c", "type": "function", "function": function, "extra_content": {"signature": "s"}}
    first = {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": ""}

    def answer(seen):
        if len(seen.body["messages"]) == 1:
            return completion(first)
        return completion(finish_reason="content_filter") if seen.body["messages"][1] == first else (400, {})

    async with model_server(answer, seed=7) as (server, endpoint):
        outcomes = await play(write_task(tmp_path), endpoint, size=2, agent="support.harbor_agents:Forgetful")
    assert [(outcome.reward, outcome.stop_reason) for outcome in outcomes] == [(1, "content_filter")] * 2
    assert len({seen.body["seed"] for seen in server.seen}) == 2
