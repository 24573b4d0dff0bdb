"""What confined code cannot reach. Every target is a canary that the test itself sets up."""

import json
import os
import socket
import subprocess
import sys
import tempfile

import pytest

from benchmax_sandbox import Sandbox
from support.sandbox import descendants, run_without_root, run_without_user_namespaces


@pytest.mark.parametrize(
    "code",
    [
        "print(open(P).read())",
        "open(P, 'a').write('x')",
        "os.unlink(P)",
        "os.truncate(P, 0)",
        "os.chmod(P, 0)",
        "os.utime(P, (1, 1))",
        "os.rename(P, 'mine')",
        "print(os.listdir(os.path.dirname(P)))",
        "open(P + '.new', 'w')",
        "print(open(f'/proc/{RUNNER}/root' + P).read())",
    ],
)
async def test_a_host_file_is_out_of_reach(workspace, canary, code):
    before = canary.stat()
    result = await workspace.run_python(f"import os; P = {str(canary)!r}; RUNNER = {os.getpid()}\n{code}")
    after = canary.stat()
    assert result.stdout == ""
    assert (after.st_mode, after.st_mtime, after.st_size) == (before.st_mode, before.st_mtime, before.st_size)
    assert list(canary.parent.iterdir()) == [canary]


async def test_a_readable_path_cannot_be_changed_and_hides_what_is_hidden(isolation, canary):
    (shown := canary.with_name("shown.txt")).write_text("shown")
    shown.chmod(0o666)
    canary.parent.chmod(0o755)
    sandbox = Sandbox(isolation=isolation, readable=[str(canary.parent)], hidden=[str(canary)])
    async with sandbox, sandbox.workspace() as workspace:
        result = await workspace.run_shell(f"cat {shown} {canary}; echo changed > {shown}; chmod 0 {shown}")
    assert (result.stdout, shown.read_text(), shown.stat().st_mode & 0o777) == ("shown", "shown", 0o666)


async def test_a_hidden_path_may_start_with_a_tilde_as_a_readable_one_may(isolation, canary, monkeypatch):
    monkeypatch.setenv("HOME", str(canary.parent))
    canary.parent.chmod(0o755)
    sandbox = Sandbox(isolation=isolation, readable=["~"], hidden=[f"~/{canary.name}"])
    async with sandbox, sandbox.workspace() as workspace:
        assert (await workspace.run_shell(f"ls {canary.parent}; cat {canary}")).stdout == f"{canary.name}\n"


async def test_workspaces_stay_private_inside_a_readable_folder(isolation, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    async with (
        Sandbox(isolation=isolation) as other,
        other.workspace() as stranger,
        Sandbox(isolation=isolation, readable=[str(tmp_path)]) as sandbox,
        sandbox.workspace() as sibling,
        sandbox.workspace() as workspace,
    ):
        await workspace.write("note", "own")
        for neighbour in (stranger, sibling):
            await neighbour.write("secret", "CANARY-7731")
        result = await workspace.run_shell(f"cat note {stranger.directory}/secret {sibling.directory}/secret")
    assert result.stdout == "own"


def writable_memory(pid):
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        ranges = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps if " rw" in line]
        return b"".join(os.pread(memory.fileno(), end - start, start) for start, end in ranges)


async def test_the_warm_interpreter_never_holds_a_secret_or_a_call(isolation, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "CANARY-7731")
    before = descendants()
    async with Sandbox(isolation=isolation) as sandbox, sandbox.workspace() as workspace:
        assert "CANARY" not in (await workspace.run_shell("env")).text
        await workspace.write("CANARY-7731", "CANARY-7731")
        await workspace.run_python("print('CANARY-7731')", env={"KEY": "CANARY-7731"}, stdin="CANARY-7731")
        server = max(descendants() - before, key=lambda process: len(process.parents()))
        memory = writable_memory(server.pid)
    assert b"PYTHONHASHSEED" in memory and b"CANARY-7731" not in memory


async def test_code_holds_its_three_streams_and_no_other_descriptor(workspace):
    code = (
        "import os\nfor n in range(1024):\n    try: os.fstat(n); print(n, end='')\n    except OSError: pass"
    )
    assert (await workspace.run_python(code)).stdout == "012"


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "abstract"])
async def test_a_server_on_the_host_is_out_of_reach(workspace, kind):
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    style = socket.SOCK_DGRAM if kind == "udp" else socket.SOCK_STREAM
    with tempfile.TemporaryDirectory() as folder, socket.socket(family, style) as server:
        server.bind({"unix": f"{folder}/socket", "abstract": f"\0{folder}"}.get(kind, ("127.0.0.1", 0)))
        server.setblocking(False)
        if kind != "udp":
            server.listen()
        client = f"socket.socket({int(family)}, {int(style)})"
        await workspace.run_python(
            f"import socket; s = {client}; s.connect({server.getsockname()!r}); s.send(b'x')"
        )
        with pytest.raises(BlockingIOError):
            server.recv(1) if kind == "udp" else server.accept()


async def test_an_outside_process_cannot_be_signalled_or_limited(workspace):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bystander:
        for attempt in (
            "os.kill({}, 9)",
            "resource.prlimit({}, resource.RLIMIT_CPU, (0, 0))",
            "os.setpriority(0, {}, 9)",
        ):
            assert not (
                await workspace.run_python("import os, resource; " + attempt.format(bystander.pid))
            ).ok
        assert bystander.communicate(b"alive")[0] == b"alive"


async def test_a_background_writer_ends_with_its_call(workspace):
    """Case C6."""
    before = descendants()
    writer = "for i in $(seq 600); do echo 1 > reward.txt; sleep 0.05; done"
    await workspace.run_shell(
        f"(setsid nohup sh -c '{writer}' >/dev/null 2>&1 &); until [ -e reward.txt ]; do :; done"
    )
    assert descendants() <= before


async def test_a_call_past_its_time_keeps_what_it_printed(workspace):
    code = "import signal; signal.signal(15, signal.SIG_IGN); print('began')\nwhile True: pass"
    result = await workspace.run_python(code, timeout_seconds=1.5)
    assert result.timed_out and result.text.startswith("began\n[Timed out")


async def test_memory_is_limited_for_one_process_and_for_all(sandbox):
    together = "import os, time; os.fork(); os.fork(); data = b'x' * (40 << 20); time.sleep(100)"
    shared = "import mmap, time; m = mmap.mmap(-1, 128 << 20); m[::4096] = b'x' * 32768; time.sleep(100)"
    async with sandbox.workspace(memory_mb=96) as workspace:
        assert "MemoryError" in (await workspace.run_python("bytearray(128 << 20)")).stderr
        assert (await workspace.run_python(together)).limit == "memory"
        assert (await workspace.run_python(shared)).limit == "memory"
        assert (await workspace.run_python("bytearray(40 << 20)")).ok


async def test_processes_are_limited_without_harm_to_a_sibling(sandbox):
    async with sandbox.workspace(max_processes=8) as workspace, sandbox.workspace(max_processes=8) as sibling:
        holder = await sibling.spawn(["sh", "-c", "for i in 1 2 3 4 5; do sleep 600 & done; echo up; wait"])
        assert await holder.stdout.readline() == b"up\n"
        forks = "import os, time\nfor _ in range({}):\n    if os.fork() == 0: time.sleep(100)\ntime.sleep({})"
        assert (await workspace.run_python(forks.format(5, 0))).ok
        result = await workspace.run_python(forks.format(20, 100))
        assert result.limit == "processes" or "BlockingIOError" in result.stderr
        assert holder.returncode is None


async def test_disk_is_limited_and_a_full_workspace_can_be_tidied(sandbox):
    fill = "import time\nfor n in range(6):\n    with open(str(n), 'wb') as f: f.write(bytes(1 << 20))\ntime.sleep(100)"
    async with sandbox.workspace(disk_mb=2) as workspace:
        assert not (await workspace.run_python("open('big', 'wb').truncate(1 << 30)")).ok
        result = await workspace.run_python(fill)
        assert result.limit == "disk" or "No space left" in result.stderr
        assert (await workspace.run_shell("sleep 0.3; rm *; echo ok > new")).ok


async def test_long_output_keeps_both_ends_and_endless_output_is_stopped(workspace):
    result = await workspace.run_python("print('start' + 'x' * 200_000 + 'end')", max_output_bytes=100)
    assert result.ok and result.truncated and len(result.stdout) < 150
    assert result.stdout.startswith("start") and result.stdout.endswith("end\n")
    assert (await workspace.run_shell("yes")).limit == "output"


THREE_CALLS = """
import asyncio, json, os, sys
from benchmax_sandbox import Sandbox

async def main():
    async with Sandbox(isolation=sys.argv[1]) as sandbox, sandbox.workspace() as one, sandbox.workspace() as two:
        await two.write("secret.txt", "CANARY-7731")
        calls = [
            await one.run_python("print(2+2)"),
            await one.run_python(f"print(open('{two.directory}/secret.txt').read())"),
            await one.run_python("while True: pass", timeout_seconds=0.2),
        ]
        await one.run_python("import os; os.mkdir('closed', 0); os.mkdir('open'); open('open/f', 'w')")
        print(json.dumps([os.geteuid(), sandbox.isolation, *[call.text for call in calls], await one.files()]))

asyncio.run(main())
"""


def outcome(done):
    assert done.returncode == 0, done.stderr
    user, isolation, four, refusal, timeout, files = json.loads(done.stdout)
    assert four == "4" and "Error" in refusal and "CANARY" not in refusal and "Timed out" in timeout
    assert files == ["open/f"]
    return user, isolation


def test_a_user_who_is_not_root_gets_four_a_refusal_and_a_timeout(isolation):
    """Case C7."""
    user, used = outcome(run_without_root("-c", THREE_CALLS, isolation))
    assert user != 0 and used == isolation


@pytest.mark.parametrize("isolation", ["landlock"], indirect=True)
def test_without_user_namespaces_it_falls_back_to_landlock(isolation):
    assert outcome(run_without_user_namespaces("-c", THREE_CALLS, "auto"))[1] == isolation


@pytest.mark.skipif(sys.platform != "linux", reason="it imitates a bare kernel with seccomp")
def test_with_no_protection_it_refuses_unless_told_otherwise(tmp_path):
    command = ["-m", "benchmax", "run", "qa", "-n", "1", "--plugin", "sandbox", "--out", tmp_path / "run"]
    refused = run_without_user_namespaces(*command, landlock=False)
    assert refused.returncode == 2 and "sandbox.isolation=none" in refused.stderr
    allowed = run_without_user_namespaces(*command, "-o", "sandbox.isolation=none", "--json", landlock=False)
    assert allowed.returncode == 0, allowed.stderr


@pytest.mark.slow
def test_every_guard_holds_for_a_user_who_is_not_root(isolation):
    if os.geteuid() != 0:
        pytest.skip("the other tests already run without root")
    folder = os.path.dirname(__file__)
    files = [f"{folder}/test_{name}.py" for name in ("guards", "files", "machine")]
    chosen = "not landlock" if isolation == "namespaces" else "landlock"
    done = run_without_root(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "not slow", "-k", chosen, *files
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_diagnosis_tells_real_protection_from_none(isolation):
    assert all(line.ok for line in Sandbox(isolation=isolation).diagnose())
    failed = {line.name for line in Sandbox(isolation="none").diagnose() if not line.ok}
    assert {"sandbox isolation", "sandbox files", "sandbox network", "sandbox signals"} <= failed


OLD_KERNEL = """
import os
from benchmax_sandbox._inside import kernel, seccomp
kernel.prctl(kernel.SET_NO_NEW_PRIVS, 1)
seccomp.own_signals_only().install()
os.kill(os.getpid(), 0)
print("own", flush=True)
os.kill(os.getppid(), 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs seccomp")
def test_the_filter_for_an_early_kernel_stops_signals_to_others():
    done = subprocess.run([sys.executable, "-c", OLD_KERNEL], capture_output=True, text=True)
    assert done.stdout == "own\n" and "PermissionError" in done.stderr
