"""No process, folder or descriptor outlives its owner (case A9)."""

import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile

import psutil
import pytest

from benchmax_sandbox import Sandbox, SandboxError
from support.sandbox import descendants, eventually, living

RUNNER = """
import asyncio, os, sys, time
from benchmax_sandbox import Sandbox

async def main():
    async with Sandbox(isolation=sys.argv[1]) as sandbox, sandbox.workspace() as workspace:
        process = await workspace.spawn(["sh", "-c", "setsid sleep 120 & echo up; sleep 120"])
        await process.stdout.readline()
        if sys.argv[2] == "fork":  # Like a data loader's worker, it inherits the runner's sockets.
            if (worker := os.fork()) == 0:
                time.sleep(120)
                os._exit(0)
        print(worker if sys.argv[2] == "fork" else 0, flush=True)
        await process.wait()

asyncio.run(main())
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("mode", ["plain", "fork"])
def test_a_killed_runner_leaves_nothing(isolation, temporary, mode):
    with subprocess.Popen([sys.executable, "-c", RUNNER, isolation, mode], stdout=subprocess.PIPE) as runner:
        worker = int(runner.stdout.readline())
        tree = psutil.Process(runner.pid).children(recursive=True)
        runner.kill()
    try:
        assert len(tree) >= 4
        eventually(lambda: {process.pid for process in living(tree)} <= {worker})
        assert list(temporary.iterdir()) == []
    finally:
        if worker:
            os.kill(worker, 9)


async def test_the_next_run_sweeps_up_after_a_kill_of_every_process(isolation, temporary):
    with subprocess.Popen(
        [sys.executable, "-c", RUNNER, isolation, "plain"], stdout=subprocess.PIPE
    ) as runner:
        runner.stdout.readline()
        tree = [psutil.Process(runner.pid), *psutil.Process(runner.pid).children(recursive=True)]
        for signal in (19, 9):
            for process in tree:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(signal)
    eventually(lambda: not living(tree))
    assert bool(list(temporary.iterdir())) == (isolation == "landlock")
    async with Sandbox(isolation=isolation):
        pass
    assert list(temporary.iterdir()) == []


async def test_a_killed_warm_interpreter_fails_its_calls_and_is_replaced(isolation, temporary):
    before = descendants()
    async with Sandbox(isolation=isolation) as sandbox:
        server = max(descendants() - before, key=lambda process: len(process.parents()))
        async with sandbox.workspace() as workspace:
            call = asyncio.create_task(workspace.run_shell("touch began; sleep 120 & sleep 120"))
            while not await workspace.files():
                await asyncio.sleep(0.01)
            tree = server.children(recursive=True)
            server.kill()
            with pytest.raises(SandboxError):
                await call
        async with sandbox.workspace() as workspace:
            assert (await workspace.run_python("print(1)")).ok
    assert living(tree) == [] and descendants() <= before and list(temporary.iterdir()) == []


async def test_cancelling_at_any_moment_leaves_nothing(isolation, temporary):
    async def use(sandbox):
        async with sandbox.workspace() as workspace:
            await workspace.write("a", "b")
            await workspace.run_shell("sleep 120")

    async with Sandbox(isolation=isolation) as sandbox:
        processes, descriptors = descendants(), psutil.Process().num_fds()
        for step in range(30):
            task = asyncio.create_task(use(sandbox))
            await asyncio.sleep(step**2 / 30_000)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        assert descendants() <= processes
        eventually(lambda: psutil.Process().num_fds() <= descriptors)  # The watchdog may be reading /proc.
        assert list(temporary.glob("*/*")) == []


@pytest.mark.parametrize("count", [24, pytest.param(512, marks=[pytest.mark.slow, pytest.mark.larger])])
async def test_many_workspaces_at_once_keep_apart_and_leave_nothing(isolation, temporary, count):
    before, descriptors, barrier = descendants(), psutil.Process().num_fds(), asyncio.Barrier(count)

    async def use(sandbox, number):
        async with sandbox.workspace() as workspace:
            await workspace.write("number", str(number))
            await barrier.wait()
            return (await workspace.run_python("print(open('number').read())")).text

    async with Sandbox(isolation=isolation) as sandbox:
        assert await asyncio.gather(*(use(sandbox, n) for n in range(count))) == list(map(str, range(count)))
    assert descendants() <= before
    eventually(lambda: psutil.Process().num_fds() <= descriptors)
    assert list(temporary.iterdir()) == []
