"""An agent's command leaves no process behind, however its rollout ends."""

import asyncio
import json
import shlex
import subprocess
import sys
import time

import psutil
import pytest

from support.agent_play import play_agent, script
from support.envs import write

DAEMON = """
import subprocess
children = [subprocess.Popen(["sleep", "600"], start_new_session=escapes) for escapes in (False, True)]
json.dump([os.getpid(), *(child.pid for child in children)], open("draft", "w"))
os.rename("draft", "pids")
"""


def running(folder):
    return [pid for pid in json.loads((folder / "pids").read_text()) if psutil.pid_exists(pid)]


@pytest.mark.parametrize("then", ["print(ask())", "while True: ask()"])
async def test_a_commands_processes_end_with_the_rollout(then, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (await play_agent(script(DAEMON + then))).scored and running(tmp_path) == []


async def test_they_also_end_when_the_rollout_is_cancelled_as_its_command_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = shlex.join([sys.executable, "-c", f"import json, os{DAEMON}children[0].wait()"])
    playing = asyncio.ensure_future(play_agent(command))

    class SlowToReturn(subprocess.Popen):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            while not (tmp_path / "pids").exists():
                assert self.poll() is None
                time.sleep(0.05)
            playing.cancel()

    monkeypatch.setattr(subprocess, "Popen", SlowToReturn)
    await asyncio.wait([playing], timeout=60)
    assert playing.cancelled() and running(tmp_path) == []


@pytest.mark.parametrize("with_its_children", [False, True])
def test_they_also_end_when_the_run_is_killed(with_its_children, tmp_path):
    program = f"""
        import asyncio, benchmax
        env = benchmax.make("qa")
        cast = benchmax.Cast(env, agent_command={script(DAEMON + "children[0].wait()")!r})
        asyncio.run(benchmax.run(env, cast.around(benchmax.ScriptedPolicy("")), out="run", limit=1))
    """
    with subprocess.Popen([sys.executable, write(tmp_path / "run.py", program)], cwd=tmp_path) as run:
        while not (tmp_path / "pids").exists():
            assert run.poll() is None
            time.sleep(0.05)
        for child in psutil.Process(run.pid).children() if with_its_children else ():
            child.terminate()
        run.kill()
    deadline = time.monotonic() + 120
    while running(tmp_path):
        assert time.monotonic() < deadline
        time.sleep(0.05)
