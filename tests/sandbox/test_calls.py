"""Confined code behaves as it would in a fresh interpreter or shell."""

import asyncio
import subprocess
import sys

import pytest

import benchmax
from benchmax_sandbox import Sandbox, SandboxError


@pytest.mark.parametrize(
    ("code", "stdout", "exit_code"),
    [
        ("print(2 + 2)", "4\n", 0),
        ("print(__name__, end='')", "__main__", 0),
        ("import sys; sys.exit(3)", "", 3),
        ("import sys; sys.exit('no')", "", 1),
        ("exit()", "", 0),
        ("print('é中😀')", "é中😀\n", 0),
        ("import os; os.write(1, b'\\xff')", "\ufffd", 0),
        ("def f(:", "", 1),
        ("print(1)\0", "", 1),
        ("print('\ud800')", "", 1),
        ("input()", "", 1),
        ("import ctypes; ctypes.string_at(0)", "", -11),
        ("import atexit; atexit.register(print, 'bye')", "bye\n", 0),
        ("import threading; threading.Timer(0.05, print, ['late']).start()", "late\n", 0),
        ("import asyncio; print(asyncio.run(asyncio.sleep(0, 5)))", "5\n", 0),
        ("import pickle\nclass A: pass\nprint(type(pickle.loads(pickle.dumps(A()))).__name__)", "A\n", 0),
        ("import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(7)'])", "7\n", 0),
        ("import tempfile; tempfile.NamedTemporaryFile().write(b'x')", "", 0),
    ],
)
async def test_python_gives_its_output_and_exit_code(workspace, code, stdout, exit_code):
    result = await workspace.run_python(code)
    assert (result.stdout, result.exit_code, result.limit) == (stdout, exit_code, None), result.stderr


async def test_a_traceback_shows_the_model_its_own_lines_alone(workspace):
    result = await workspace.run_python("def half(x):\n    return x / 0\nhalf(1)")
    assert "return x / 0" in result.text and result.text.endswith("division by zero\n[Exit code 1]")
    assert "_inside" not in result.text


async def test_files_left_open_are_flushed(workspace):
    await workspace.run_python("import csv\nfile = open('a.csv', 'w')\ncsv.writer(file).writerow([1, 2])")
    await workspace.run_python("loop = [open('b', 'w')]; loop.append(loop); loop[0].write('kept')")
    assert (await workspace.read("a.csv"), await workspace.read("b")) == (b"1,2\r\n", b"kept")


async def test_an_open_file_is_flushed_although_the_code_freezes_the_collector_at_exit(workspace):
    await workspace.run_python(
        "import atexit, gc; atexit.register(gc.freeze); f = open('a', 'w'); f.write('kept'); f.me = f"
    )
    assert await workspace.read("a") == b"kept"


async def test_files_last_between_calls_and_variables_do_not(workspace):
    await workspace.run_python("import os; os.kept = 1; open('helper.py', 'w').write('VALUE = 6')")
    result = await workspace.run_python("import helper, os; print(helper.VALUE, hasattr(os, 'kept'))")
    assert result.stdout == "6 False\n"


async def test_calls_draw_different_random_numbers(isolation):
    async with Sandbox(isolation=isolation, preload=["random"]) as sandbox, sandbox.workspace() as workspace:
        draws = {(await workspace.run_python("import random; print(random.random())")).stdout for _ in "ab"}
    assert len(draws) == 2


async def test_shell_takes_input_and_variables(workspace):
    result = await workspace.run_shell(
        "wc -c; echo $A >/dev/stderr; exit 4", stdin=b"x" * 10**6, env={"A": "b"}
    )
    assert (result.stdout.strip(), result.stderr, result.exit_code) == ("1000000", "b\n", 4)
    assert (await workspace.run_shell("yes | head -1")).text == "y"


@pytest.mark.parametrize(
    "command", ["echo \0", "-x", "echo " + "a" * 300_000, "kill -9 $$", "echo \ud800"], ids=len
)
async def test_a_command_that_cannot_run_is_a_result(workspace, command):
    assert not (await workspace.run_shell(command)).ok


async def test_a_wrecked_workspace_still_takes_calls(workspace):
    await workspace.run_shell('rm -rf "$PWD" "$TMPDIR"; chmod 000 .; kill -9 0')
    assert (await workspace.run_python("print(1)")).stdout == "1\n"
    assert await workspace.get("output.txt") is None


async def test_code_that_removes_its_unconfined_workspace_does_not_fail_the_sandbox():
    async with Sandbox(isolation="none") as sandbox, sandbox.workspace() as workspace:
        assert (await workspace.run_shell('rmdir "$PWD"')).ok
        assert (await workspace.run_python("print(1)")).stdout == "1\n"


async def test_code_keeps_the_runners_time_zone(isolation, monkeypatch):
    monkeypatch.setenv("TZ", "EAST-13")
    async with Sandbox(isolation=isolation) as sandbox, sandbox.workspace() as workspace:
        assert (await workspace.run_python("import time; print(time.strftime('%z'))")).text == "+1300"


def test_on_windows_the_import_says_what_to_use():
    code = "import sys, benchmax; sys.platform = 'win32'; import benchmax_sandbox"
    assert "WSL 2" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


async def test_preloaded_modules_are_there_already_and_benchmax_is_not(isolation):
    async with Sandbox(isolation=isolation, preload=["sqlite3"]) as sandbox, sandbox.workspace() as workspace:
        result = await workspace.run_python(
            "import sys; print('sqlite3' in sys.modules, 'benchmax' in sys.modules)"
        )
    assert result.stdout == "True False\n"


async def test_a_spawned_process_talks_through_pipes_and_ends_with_its_workspace(sandbox, canary):
    async with sandbox.workspace(readable=[str(canary)]) as workspace:
        process = await workspace.spawn(["sh", "-c", f"read line; echo $line $(cat {canary}); sleep 600"])
        process.stdin.write(b"hello\n")
        assert await process.stdout.readline() == b"hello CANARY-7731\n"
        assert process.returncode is None
    assert await process.wait() == -9
    with pytest.raises(SandboxError, match="closed"):
        await workspace.run_python("1")


async def test_spawning_a_missing_program_names_it(workspace):
    with pytest.raises(SandboxError, match="no-such-program"):
        await workspace.spawn(["no-such-program"])


async def test_time_in_the_queue_is_not_counted(isolation):
    async with Sandbox(isolation=isolation, max_parallel=1) as sandbox, sandbox.workspace() as workspace:
        holder = asyncio.create_task(workspace.run_shell("touch held; sleep 600"))
        while not await workspace.files():
            await asyncio.sleep(0.01)
        queued = asyncio.create_task(workspace.run_python("print(1)", timeout_seconds=2))
        await asyncio.sleep(2.1)
        assert not queued.done()
        holder.cancel()
        assert (await queued).ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preload": ["no_such_module"]}, "Cannot preload 'no_such_module'"),
        ({"preload": "json"}, "must be a list"),
        ({"readable": ["/no/such/path"]}, "does not exist"),
        ({"readable": ["/"]}, "of its own"),
        ({"memory_mb": 0}, "memory_mb must be a positive"),
        ({"memory_mb": 1}, "raise memory_mb"),
        ({"timeout_seconds": float("nan")}, "timeout_seconds"),
        ({"isolation": "docker"}, "isolation must be"),
        ({"tools": ["run_ruby"]}, "run_ruby"),
    ],
)
async def test_a_bad_option_is_named(options, message):
    with pytest.raises(benchmax.UsageError, match=message):
        async with Sandbox(**{"isolation": "none"} | options):
            pass
