"""Which protections hold on this host. Each is tried, on canaries of our own."""

import contextlib
import os
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import benchmax
from benchmax.utils import run_sync
from benchmax_sandbox._errors import SandboxError
from benchmax_sandbox._workspace import Workspace

if TYPE_CHECKING:
    from benchmax_sandbox._plugin import Sandbox

_ISOLATIONS = {
    "namespaces": "user, mount, pid, network and IPC namespaces, with seccomp",
    "landlock": "Landlock and seccomp; the names and sizes of host files can be seen",
    "none": "model code runs with all of your access",
}
_FORKS = """
import os, time
for _ in range(24):
    if os.fork() == 0:
        break
time.sleep(5)"""
_WRITES = """
import time
for number in range(8):
    with open(str(number), "wb") as file:
        file.write(bytes(1 << 19))
time.sleep(5)"""


def diagnose(make: "Callable[..., Sandbox]") -> list[benchmax.Diagnosis]:
    return run_sync(_diagnose(make(memory_mb=128, max_processes=8, disk_mb=2)))


async def _diagnose(sandbox: "Sandbox") -> list[benchmax.Diagnosis]:
    try:
        async with sandbox, sandbox.workspace() as workspace:
            detail = "; ".join([_ISOLATIONS[sandbox.isolation], *(f"no {r}" for r in sandbox._passed_over)])
            found = [("isolation", sandbox.isolation != "none", f"{sandbox.isolation}: {detail}")]
            found += await _try_guards(workspace)
    except (benchmax.UsageError, SandboxError) as error:
        found = [("isolation", False, str(error))]
    return [benchmax.Diagnosis(name=f"sandbox {name}", ok=ok, detail=detail) for name, ok, detail in found]


async def _try_guards(workspace: Workspace) -> list[tuple[str, bool, str]]:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as server:
        with contextlib.suppress(OSError):
            os.chmod(folder, 0o755)
        (canary := Path(folder, "canary")).write_text("canary")
        attempts = {
            "files": (f"open({str(canary)!r})", "read a file outside its workspace"),
            "network": (f"import socket; socket.create_connection({server.getsockname()})", "reach a server"),
            "signals": (f"import os; os.kill({os.getpid()}, 0)", "signal the runner"),
            "memory": ("bytearray(192 << 20)", "pass its memory limit"),
            "processes": (_FORKS, "pass its process limit"),
            "disk": (_WRITES, "pass its disk limit"),
        }
        found = []
        for name, (code, what) in attempts.items():
            held = not (await workspace.run_python(code)).ok
            found.append((name, held, f"code {'cannot' if held else 'can'} {what}"))
        return found
