"""The provider that needs no Docker, and others by configuration."""

import asyncio
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import psutil
import pytest

import benchmax
from support.harbor import SOLVE, commands, play, require_harbor, results, write_task
from support.sandbox import descendants, eventually, living, run_without_root

require_harbor()

STEPS = """
ENV GREETING="hello there"
WORKDIR /srv/job
COPY . context/
COPY --chmod=755 *.sh /usr/local/bin/
COPY note.txt renamed
RUN echo "$GREETING from $PWD" > built && cat /proc/sys/kernel/random/uuid > stamp
"""


async def test_an_image_is_built_once_and_each_sibling_changes_its_own_copy(tmp_path):
    files = {
        "tool.sh": "#!/bin/sh\necho tool",
        "note.txt": "note\n",
        "gold/a": "",
        ".dockerignore": "gold\n.*\nDocker*",
    }
    task = write_task(
        tmp_path, steps=STEPS, files={f"environment/{name}": text for name, text in files.items()}
    )
    policy = commands(
        "echo $GREETING; tool.sh; ls context; cat renamed built", "echo mine >> stamp; cat stamp"
    )
    outcomes = await play(task, policy, size=3)
    (seen,) = {tuple(results(outcome)) for outcome in outcomes}
    assert seen[0] == "hello there\ntool\nnote.txt\ntool.sh\nnote\nhello there from /srv/job"
    assert re.fullmatch(r"[\da-f-]{36}\nmine", seen[1])


@pytest.fixture
def small_root(tmp_path):
    """A root file system with a few of the host's programs."""
    root = tmp_path / "root"
    for program in map(shutil.which, ["bash", "sh", "cat", "chmod", "diff", "rm", "tail"]):
        libraries = re.findall(
            r"/\S+", subprocess.run(["ldd", program], capture_output=True, text=True).stdout
        )
        for source, target in [
            (program, f"/bin/{Path(program).name}"),
            *zip(libraries, libraries, strict=True),
        ]:
            (root / target[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / target[1:])
    (root / "release").write_text("small")
    (root / "linked").symlink_to("/release")
    return root


@pytest.mark.parametrize("form", ["folder", "tar"])
async def test_a_given_root_file_system_stands_for_an_image(tmp_path, small_root, form):
    if form == "tar":
        with tarfile.open(tmp_path / "root.tar.gz", "w:gz", compresslevel=1) as archive:
            archive.add(small_root, ".")
    task = write_task(
        tmp_path / "task",
        files={"environment/Dockerfile": "FROM small:1\nWORKDIR /app\nRUN echo er >> /release"},
    )
    images = {"small:*": str(small_root if form == "folder" else tmp_path / "root.tar.gz")}
    outcome = await play(task, commands("cat /linked; type -t ls || echo no ls", SOLVE), images=images)
    assert (results(outcome)[0], outcome.reward) == ("smaller\nno ls", 1)
    assert (small_root / "release").read_text() == "small"


@pytest.mark.parametrize(
    ("declared", "option", "reached"),
    [
        (None, "task", False),
        ("public", "task", True),
        ("public", "off", False),
        (None, "on", True),
        ("no-network", "on", False),
    ],
)
async def test_there_is_no_network_unless_the_task_asks(tmp_path, declared, option, reached):
    task = write_task(tmp_path, toml=f'[environment]\nnetwork_mode = "{declared}"' if declared else "")
    with socket.create_server(("127.0.0.1", 0)) as server:
        outcome = await play(
            task, commands(f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"), network=option
        )
    assert outcome.usage["tool_errors"] == (not reached)


@pytest.mark.slow
async def test_harbors_own_template_runs_once_filled_in(tmp_path):
    wheels, uv = os.environ.get("BENCHMAX_TEST_WHEELS"), Path(sys.executable).with_name("uv")
    if not (wheels and uv.exists()):
        pytest.skip("the template's verifier needs uv and wheels of pytest, which .ci/steps/harbor provides")
    harbor = Path(sys.executable).with_name("harbor")
    subprocess.run(
        [harbor, "init", "--task", "example/demo", "-o", tmp_path], check=True, stdin=subprocess.DEVNULL
    )
    task = tmp_path / "demo"
    (task / "instruction.md").write_text("Write hello to /app/out.txt.")
    (task / "solution/solve.sh").write_text("#!/bin/bash\necho hello > /app/out.txt\n")
    (task / "tests/test_outputs.py").write_text(
        "def test_it():\n    assert open('/app/out.txt').read() == 'hello\\n'\n"
    )
    toml = task / "task.toml"
    toml.write_text(toml.read_text().replace("artifacts = []", 'artifacts = ["/app/out.txt"]'))
    (tmp_path / "uv-image").mkdir()
    shutil.copy(uv, tmp_path / "uv-image")
    options = {
        "images": {"ubuntu:*": "host", "python:*": "host", "*/uv:*": str(tmp_path / "uv-image")},
        "network": "off",
        "provider_options": {
            "readable": [wheels],
            "build_env": {"UV_FIND_LINKS": wheels, "UV_OFFLINE": "1", "UV_BREAK_SYSTEM_PACKAGES": "1"},
        },
    }
    solved, idle = await play(task, **options), await play(task, commands(), **options)
    assert (solved.reward, idle.reward, idle.info.get("wrecked")) == (1, 0, None), solved.error


async def test_another_provider_gets_its_key_by_reference_and_its_outage_is_unscored(tmp_path, monkeypatch):
    task = write_task(tmp_path / "task")
    options = {
        "provider": "support.harbor_agents:Elsewhere",
        "provider_options": {"api_key": "${SERVICE_KEY}"},
    }
    with pytest.raises(benchmax.UsageError, match="SERVICE_KEY is not set"):
        await play(task, **options)
    monkeypatch.setenv("SERVICE_KEY", "CANARY-KEY-4410")
    kept = await play(
        task,
        commands("sleep 600", SOLVE),
        command_timeout_seconds=2,
        trials_dir=str(tmp_path / "kept"),
        **options,
    )
    assert kept.reward == 1 and "Timed out" in results(kept)[0]
    files = [path for path in (tmp_path / "kept" / kept.info["trial"]).rglob("*") if path.is_file()]
    assert "result.json" in {path.name for path in files}
    assert not any(b"CANARY-KEY" in path.read_bytes() for path in files)
    assert (await play(task, commands(SOLVE, "outage"), **options)).error["type"] == "ConnectionError"


@pytest.mark.parametrize(
    "options", [{"provider": "dokker"}, {"agent": "nobody"}, {"provider_options": {"gpus": 1}}]
)
async def test_a_wrong_name_stops_before_any_trial(tmp_path, options):
    with pytest.raises(benchmax.UsageError, match=r"dokker|nobody|gpus"):
        await play(write_task(tmp_path), **options)


async def test_trials_past_the_cap_wait_for_as_long_as_the_others_work(tmp_path):
    async def slow(request):
        await asyncio.sleep(1.2)
        return benchmax.Reply(message={"content": "Done."})

    first, second = await play(write_task(tmp_path), slow, size=2, max_trials=1, stall_seconds=1)
    assert (first.reward, second.reward) == (0, 0)
    assert max(first.timing["setup"], second.timing["setup"]) > 1.2


async def test_a_batch_larger_than_the_cap_is_an_error_and_not_a_hang(tmp_path):
    options = {"max_trials": 1, "stall_seconds": 0.1}
    async with benchmax.make("harbor", data=str(write_task(tmp_path)), options=options) as env:
        example = next(env.examples())
        first = await env.start(example)
        with pytest.raises(benchmax.UsageError, match="needs max_trials of at least that batch"):
            await env.start(example)
        await first.call("bash", {"command": SOLVE})
        assert (await first.finish()).reward == 1
        assert (await (await env.start(example)).finish()).reward == 0


@pytest.mark.parametrize("count", [6, pytest.param(200, marks=[pytest.mark.slow, pytest.mark.larger])])
async def test_trials_leave_nothing_behind(tmp_path, monkeypatch, count):
    def held():
        trials = list((benchmax.cache_dir("harbor") / "trials").glob("*/task-*"))
        loggers = [name for name in logging.root.manager.loggerDict if "task-" in name]
        return descendants(), trials, loggers, os.listdir(tempfile.tempdir), len(asyncio.all_tasks())

    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    async with benchmax.make(
        "harbor", data=str(write_task(tmp_path / "task")), options={"max_trials": 4}
    ) as env:
        example, policy = next(env.examples()), commands(f"sleep 600 & {SOLVE}")
        before, descriptors = held(), psutil.Process().num_fds()
        assert [outcome.reward for outcome in await env.run_group(example, policy, size=count)] == [1] * count
        for step in range(8):
            cancelled = asyncio.create_task(env.run_group(example, policy))
            await asyncio.sleep(step * 0.04)
            cancelled.cancel()
            await asyncio.gather(cancelled, return_exceptions=True)
        assert held() == before and psutil.Process().num_fds() <= descriptors
    assert os.listdir(benchmax.cache_dir("harbor") / "trials") == []


HELD_OPEN = """
import asyncio, benchmax
async def main():
    async with benchmax.make("harbor") as env, await env.start(next(env.examples())) as rollout:
        await rollout.call("bash", {"command": "sleep 120 &"})
        print("ready", flush=True)
        await asyncio.sleep(120)
asyncio.run(main())
"""


async def test_a_killed_runner_leaves_nothing_once_the_next_has_started():
    with subprocess.Popen([sys.executable, "-c", HELD_OPEN], stdout=subprocess.PIPE) as runner:
        assert runner.stdout.readline() == b"ready\n"
        tree = psutil.Process(runner.pid).children(recursive=True)
        runner.kill()
    eventually(lambda: not living(tree))
    assert os.listdir(benchmax.cache_dir("harbor") / "trials")
    async with benchmax.make("harbor"):
        pass
    assert os.listdir(benchmax.cache_dir("harbor") / "trials") == []


def test_the_default_tasks_run_without_root():
    done = run_without_root("-m", "benchmax", "run", "harbor", "--split", "train")
    assert done.returncode == 0 and re.search(r"reward +1\.000", done.stdout), done.stdout + done.stderr
    assert re.search(r"unscored +0", done.stdout)


async def test_a_rollout_cancelled_while_its_sandbox_stops_waits_for_that(tmp_path, monkeypatch):
    from benchmax_harbor._provider import LocalEnvironment

    real, stopping, stopped = LocalEnvironment.stop, asyncio.Event(), []

    async def stop(self, delete):
        stopping.set()
        await asyncio.sleep(0.3)
        await real(self, delete)
        stopped.append(self)

    monkeypatch.setattr(LocalEnvironment, "stop", stop)
    async with benchmax.make("harbor", data=str(write_task(tmp_path / "task"))) as env:
        playing = asyncio.create_task(env.run_group(next(env.examples()), commands(SOLVE)))
        await stopping.wait()
        playing.cancel()
        await asyncio.gather(playing, return_exceptions=True)
        assert len(stopped) == 1
