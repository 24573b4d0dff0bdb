"""A run's folder: what it holds, and how it survives."""

import json
import os
import resource
import signal
import subprocess
import time

import pytest

import benchmax
from support import cli_command, run_cli
from support.envs import RIGHT, Shop, read_lines, write, write_rows

GATED = """
    import asyncio, os
    import benchmax

    class Gated(benchmax.Env):
        def rows(self, split):
            return [{"id": n, "prompt": f"Say {n}.", "answer": str(n)} for n in range(40)]

        async def reference(self, rollout):
            if int(rollout.example.source_id) >= int(os.environ.get("GATE", 99)):
                await asyncio.Event().wait()
            return f"<answer>{rollout.example.ground_truth}</answer>"

        def reward(self, rollout):
            return {"correct": float(rollout.answer == rollout.example.ground_truth)}
"""


@pytest.fixture
def gated(tmp_path):
    return write(tmp_path / "gated.py", GATED)


@pytest.fixture
def stuck(gated, tmp_path):
    """A process that has stored ten groups of two and waits for ever on the rest."""
    command = cli_command("run", gated, "-g", 2, "--out", tmp_path / "run")
    # A shell starts a background job with SIGINT ignored, and only a handler is not inherited.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, env=os.environ | {"GATE": "10"}, stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, previous)
    path = tmp_path / "run/rollouts.jsonl"
    while not path.exists() or path.read_text().count("\n") < 20:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    yield process
    process.kill()
    process.communicate()


def assert_whole(folder, before=""):
    lines = read_lines(folder / "rollouts.jsonl")
    assert sorted((int(line["source_id"]), line["index"]) for line in lines) == [
        (n, i) for n in range(40) for i in (0, 1)
    ]
    assert len(read_lines(folder / "examples.jsonl")) == 40
    assert json.loads((folder / "run.json").read_text())["summary"]["rollouts"] == 80
    assert (folder / "rollouts.jsonl").read_text().startswith(before)


def test_a_killed_run_with_a_damaged_tail_resumes_exactly_what_is_owed(stuck, gated, tmp_path):
    out = tmp_path / "run"
    second = run_cli("run", gated, "-g", 2, "--out", out)
    assert second.returncode == 2 and "Another run" in second.stderr
    stuck.kill()
    stuck.wait()
    stored = (out / "rollouts.jsonl").read_text()
    last = stored.splitlines()[-1]
    lone = json.dumps(json.loads(last) | {"group_id": "half", "example_id": "other"})
    (out / "rollouts.jsonl").write_text(f"{stored}{last}\n{lone}\n{last[:50]}")
    assert run_cli("run", gated, "-g", 2, "-c", 3, "--out", out).returncode == 0
    assert_whole(out, stored)
    assert len((out / "damaged.txt").read_text().splitlines()) == 3

    gated.write_text(gated.read_text().replace("==", "!="))
    refused = run_cli("run", gated, "-g", 2, "--out", out)
    assert refused.returncode == 2 and "rescore" in refused.stderr
    assert_whole(out, stored)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_run_keeps_its_groups_and_says_how_to_resume(stuck, tmp_path, number, status):
    stuck.send_signal(number)
    message = stuck.stderr.read()
    meta = benchmax.Run(tmp_path / "run").meta
    assert (stuck.wait(), meta["status"], meta["summary"]["groups"]) == (status, "interrupted", 10)
    assert "resume" in message and "Traceback" not in message


def test_a_disk_that_takes_no_more_loses_no_stored_group(gated, tmp_path):
    command = cli_command("run", gated, "-g", 2, "--out", tmp_path / "run")
    full = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert full.returncode == 2 and "resume" in full.stderr and "Traceback" not in full.stderr
    stored = (tmp_path / "run/rollouts.jsonl").read_text()
    assert stored.endswith("\n") and stored.count("\n") % 2 == 0
    subprocess.run(command, capture_output=True, check=True)
    assert_whole(tmp_path / "run", stored)


def test_the_main_job_stores_the_documented_fields(scripted_server, tmp_path):
    url = scripted_server([{"match": "Peru", "turns": [{"content": "<answer>Lima</answer>"}]}])
    data = write_rows(
        tmp_path / "q.jsonl", [{"prompt": "Peru?", "answer": "Lima"}, {"prompt": "Chad?", "answer": "N"}]
    )
    flags = [
        "--model",
        "scripted",
        "--base-url",
        url,
        "--api-key-env",
        "KEY",
        "--temperature",
        0.3,
        "-g",
        4,
        "--json",
    ]
    done = run_cli("run", "qa", "--data", data, *flags, cwd=tmp_path, env={"KEY": "CANARY"})
    summary = json.loads(done.stdout)
    out = tmp_path / summary["out"]
    meta = json.loads((out / "run.json").read_text())
    assert (done.returncode, summary["reward"]["mean"], summary["pass_at_k"]["4"]) == (0, 0.5, 0.5)
    assert (summary["no_signal_share"], summary["usage"]["completion_tokens"]) == (1, 80)
    assert (meta["format"], meta["model"], meta["sampling"], meta["env"]["name"]) == (
        1,
        "scripted",
        {"temperature": 0.3},
        "qa",
    )
    fields = "rollout_id group_id index group_size example_id source_id messages rewards reward advantage stop_reason"
    assert {*fields.split(), "error", "usage", "seconds", "logs"} <= set(
        read_lines(out / "rollouts.jsonl")[0]
    )
    assert not any("CANARY" in path.read_text() for path in out.iterdir())


def test_mostly_unscored_exits_1_and_bad_usage_exits_2(scripted_server, tmp_path):
    url = scripted_server([{"match": "", "turns": [{"status": 500}]}])
    down = run_cli(
        "run", "qa", "-n", 2, "--model", "scripted", "--base-url", url, "--retries", 0, cwd=tmp_path
    )
    assert down.returncode == 1 and "HTTP 500" in down.stdout
    wrong = run_cli("run", "qa", "--model", "scripted", cwd=tmp_path)
    assert wrong.returncode == 2 and "--base-url" in wrong.stderr


def qa(*golds):
    return benchmax.make(
        "qa", data=[{"prompt": f"Question {n}", "answer": gold} for n, gold in enumerate(golds)]
    )


async def test_a_resume_may_ask_for_more_but_not_for_something_else(tmp_path):
    policy = benchmax.ScriptedPolicy(RIGHT)
    await benchmax.run(qa(3, 3, 3), policy, out=tmp_path, limit=2)
    for env, player, settings, message in [
        (qa(3, 4, 3), policy, {}, "gold.*rescore"),
        (qa(3), policy, {}, "not in this data"),
        (qa(3, 3, 3), policy, {"group_size": 2}, "group_size"),
        (qa(3, 3, 3), benchmax.ReferencePlayer(), {}, "model"),
    ]:
        with pytest.raises(benchmax.UsageError, match=message):
            await benchmax.run(env, player, out=tmp_path, **settings)
    assert (await benchmax.run(qa(3, 3, 3), policy, out=tmp_path))["groups"] == 3


async def test_unscored_groups_are_played_again_only_on_request(tmp_path):
    await benchmax.run(qa(3), benchmax.ScriptedPolicy([OSError()]), out=tmp_path)
    assert (await benchmax.run(qa(3), benchmax.ScriptedPolicy(RIGHT), out=tmp_path))["unscored"] == 1
    again = await benchmax.run(qa(3), benchmax.ScriptedPolicy(RIGHT), out=tmp_path, retry_unscored=True)
    assert (again["rollouts"], again["unscored"]) == (1, 0) and benchmax.Run(tmp_path).summary()[
        "scored"
    ] == 1


async def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(benchmax.UsageError, match="not a run"):
        await benchmax.run(Shop(), benchmax.ScriptedPolicy(RIGHT), out=tmp_path)
    assert os.listdir(tmp_path) == ["thesis.tex"]


async def test_a_bad_row_in_a_file_stops_the_run_before_any_model_call(tmp_path):
    data = write_rows(tmp_path / "q.jsonl", [{"prompt": "a", "answer": 1}] * 500)
    data.write_text(data.read_text() + '{"prompt": "b", "answer"\n')
    calls = []
    with pytest.raises(benchmax.DataError, match="line 501"):
        await benchmax.run(
            benchmax.make("qa", data=data), benchmax.ScriptedPolicy(calls.append), out=tmp_path / "run"
        )
    assert not calls


def test_intervals_and_pass_at_k_match_the_textbook():
    mean = benchmax.Mean()
    for value in (2, 4, 4, 4, 5, 5, 7, 9):
        mean.add(value)
    assert mean.interval == pytest.approx((3.2125, 6.7875), abs=2e-3)
    summary = benchmax.Summary()
    summary.add([benchmax.Outcome(rollout_id="", rewards={"r": r}, reward=r) for r in (1, 0, 0, 0)])
    assert summary.to_json()["pass_at_k"] == pytest.approx({"1": 0.25, "2": 0.5, "4": 1})
    assert summary.to_json()["reward"]["low"] is None
