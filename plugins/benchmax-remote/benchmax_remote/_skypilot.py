"""The `skypilot` provisioner. It runs the `sky` program, whose own pins conflict with ours."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import re
import shlex
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import yaml

import benchmax
from benchmax import Env, FatalError, UsageError
from benchmax.utils import in_thread

from ._link import HostLost, Link
from ._tokens import SECRET_VARIABLE, issue_token

logger = logging.getLogger("benchmax.remote")
_JOB_ENDED = (0, 100)  # What `sky logs --status` exits with for a job that succeeded or failed.
_POLL_SECONDS = 2
_POLLS_FOR_EACH_JOB_CHECK = 10


class SkyPilot:
    """Hosts on a cluster that is launched for the run and torn down after it, however the run ends.

    Hosts listen on their node's loopback only. They are reached through SSH, under the names that SkyPilot
    gives the nodes, so no port is opened to the internet.

    Args:
        nodes: Machines to launch.
        servers_per_node: Hosts on each. One host uses one core for Python.
        resources: SkyPilot's `resources`, such as `{infra: aws, cpus: 8+}`.
        max_rollouts: Open at once on each host.
        autostop_minutes: If this client vanishes, hosts stop after this long, and the cluster is deleted after
            as long again.
        setup: Shell commands for each node, before benchmax is installed.
        pip: Further requirements to install.
        secrets: Names of environment variables to pass on, such as a judge's key.
        cluster: The cluster's name. By default, a new one. It is deleted at the end.
        ready_timeout_seconds: The time that nodes have, once launched, to install and start serving.
        first_port: Hosts on a node listen on consecutive ports from here.
        sky: The program to run, which may be in another virtual environment.
    """

    def __init__(
        self,
        nodes: int = 1,
        *,
        servers_per_node: int = 1,
        resources: dict[str, Any] | None = None,
        max_rollouts: int = 256,
        autostop_minutes: int = 10,
        setup: str = "",
        pip: list[str] | None = None,
        secrets: list[str] | None = None,
        cluster: str | None = None,
        ready_timeout_seconds: float = 1800,
        first_port: int = 8741,
        sky: str = "sky",
    ) -> None:
        if min(nodes, servers_per_node, max_rollouts, autostop_minutes) < 1:
            raise UsageError("nodes, servers_per_node, max_rollouts and autostop_minutes are at least 1.")
        self.cluster = cluster or f"benchmax-{os.urandom(4).hex()}"
        if not re.fullmatch(r"[a-zA-Z]([-_.a-zA-Z0-9]*[a-zA-Z0-9])?", self.cluster):
            raise UsageError(
                f"{cluster!r} is not a cluster name. Use letters, digits and `-`, a letter first."
            )
        self._nodes, self._ports = nodes, range(first_port, first_port + servers_per_node)
        self._resources, self._max_rollouts, self._minutes = resources or {}, max_rollouts, autostop_minutes
        self._setup, self._pip, self._secrets = setup, pip or [], secrets or []
        self._ready_timeout_seconds, self._sky = ready_timeout_seconds, sky

    def write_task(self, env: Env, folder: str | os.PathLike[str]) -> Path:
        """Write the task file, and beside it what nodes need: the bundle, and wheels of our own packages."""
        folder = Path(folder).resolve()
        upload = folder / "upload"
        upload.mkdir(parents=True)
        bundle = benchmax.dump_bundle(env, upload / "env.bmx", episodes=0, infer_dependencies=True)
        needs = [*benchmax.inspect_bundle(bundle)["pip_dependencies"], "benchmax-remote", *self._pip]
        (upload / "requirements.txt").write_text("\n".join(benchmax.local_wheels(needs, upload)) + "\n")
        python = "{}.{}".format(*sys.version_info)
        serve = (
            f'.venv/bin/benchmax serve env.bmx --port "$port" --max-rollouts {self._max_rollouts} '
            f"--idle-exit-seconds {self._minutes * 60}"
        )
        setup = [
            "set -e",
            *filter(None, [self._setup.strip()]),
            'export PATH="$PATH:$HOME/.local/bin"',
            "command -v uv >/dev/null || python3 -m pip install uv",
            f"uv venv --no-project --allow-existing --python {python} .venv",
            "uv pip install --python .venv --requirements requirements.txt",
        ]
        # SkyPilot's autostop waits for this job to end, and one node's failure would cancel every node.
        run = [
            f"for port in {' '.join(map(str, self._ports))}; do",
            f"  (for attempt in 1 2 3 4 5; do {serve} && break; sleep 1; done) &",
            "done",
            "wait",
        ]
        task = {
            "name": "benchmax",
            "num_nodes": self._nodes,
            "resources": {"autostop": {"idle_minutes": self._minutes, "down": True, "wait_for": "jobs"}}
            | self._resources,
            "workdir": str(upload),
            "secrets": dict.fromkeys([SECRET_VARIABLE, *self._secrets]),
            "setup": "\n".join(setup) + "\n",
            "run": "\n".join(run) + "\n",
        }
        (folder / "task.yaml").write_text(yaml.dump(task, Dumper=_Dumper, sort_keys=False, width=1000))
        return folder / "task.yaml"

    @contextlib.asynccontextmanager
    async def provision(self, env: Env, secret: str) -> AsyncIterator[list[str]]:
        if not shutil.which(self._sky):
            raise UsageError(
                f"No program {self._sky!r} was found. Install it apart: uv tool install 'skypilot[aws]'."
            )
        if not shutil.which("ssh"):
            raise UsageError("SkyPilot's nodes are reached with `ssh`, which was not found.")
        if missing := [name for name in self._secrets if name not in os.environ]:
            raise UsageError(f"The environment variable {missing[0]}, named in `secrets`, is not set.")
        async with contextlib.AsyncExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="benchmax-sky-"))
            task = await in_thread(self.write_task, env, folder)
            stack.push_async_callback(self._tear_down)
            logger.warning(
                "Launching %s. If this process is killed, end it with: sky down %s", *[self.cluster] * 2
            )
            # By name only: the value would show in the list of processes.
            named = [part for name in (SECRET_VARIABLE, *self._secrets) for part in ("--secret", name)]
            launch = ["launch", "--yes", "--detach-run", "--cluster", self.cluster, *named, str(task)]
            status, output = await self._run(*launch, variables={SECRET_VARIABLE: secret})
            if status:
                raise FatalError(f"`sky launch` failed with status {status}:\n{output}")
            urls = []
            for rank in range(self._nodes):
                forwards = dict(zip(_free_ports(len(self._ports)), self._ports, strict=True))
                tunnel = asyncio.create_task(
                    _tunnel(f"{self.cluster}-worker{rank}" if rank else self.cluster, forwards)
                )
                stack.push_async_callback(asyncio.wait, [tunnel])
                stack.callback(tunnel.cancel)
                urls += [f"http://127.0.0.1:{port}" for port in forwards]
            await self._wait_until_ready(urls, secret)
            yield urls

    async def _wait_until_ready(self, urls: list[str], secret: str) -> None:
        async def answers(url: str) -> bool:
            link = Link(url, lambda: f"Bearer {issue_token(secret)}", True, 20)
            try:
                # Not /health: a host that is ready must not stop for idleness while the others install.
                return bool(await asyncio.wait_for(link.ask("GET", "/v1/env", retry=False), 20))
            except (HostLost, TimeoutError):
                return False
            finally:
                await link.drop("asked")

        deadline, polls = time.monotonic() + self._ready_timeout_seconds, 0
        while not all(ready := await asyncio.gather(*map(answers, urls))):
            checking, polls = polls % _POLLS_FOR_EACH_JOB_CHECK == 1, polls + 1
            ended = checking and (await self._run("logs", self.cluster, "--status"))[0] in _JOB_ENDED
            if ended or time.monotonic() > deadline:
                why = "their job ended" if ended else f"{self._ready_timeout_seconds:g} seconds passed"
                _, output = await self._run("logs", self.cluster, "--no-follow")
                raise FatalError(
                    f"{sum(ready)} of {len(urls)} hosts were ready when {why}. The log ends:\n{output}"
                )
            await asyncio.sleep(_POLL_SECONDS)

    async def _tear_down(self) -> None:
        down = asyncio.ensure_future(self._run("down", "--yes", self.cluster))
        try:
            status, output = await asyncio.shield(down)
        except asyncio.CancelledError:
            await asyncio.wait([down])
            raise
        if status:
            logger.error(
                "The cluster may still cost money. Run `sky down %s`. It said:\n%s", self.cluster, output
            )

    async def _run(self, *arguments: str, variables: Mapping[str, str] = {}) -> tuple[int, str]:
        """Run `sky`, and return its status and the end of its output."""
        logger.info("Running sky %s", shlex.join(arguments))
        # To a file: the API server that `sky` starts in the background would hold a pipe open.
        with tempfile.TemporaryFile() as log:
            process = await asyncio.create_subprocess_exec(
                self._sky,
                *arguments,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "SKYPILOT_DISABLE_USAGE_COLLECTION": "1", **variables},
                start_new_session=True,
            )
            status = await _wait_or_end(process)
            log.seek(max(0, log.seek(0, os.SEEK_END) - 3000))
            output = log.read().decode(errors="replace").strip()
        for value in variables.values():
            output = output.replace(value, "***")
        return status, output


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


async def _wait_or_end(process: asyncio.subprocess.Process) -> int:
    try:
        return await process.wait()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
        raise


async def _tunnel(node: str, forwards: Mapping[int, int]) -> None:
    """Keep a node's ports forwarded to this machine's loopback."""
    settings = (
        "BatchMode=yes",
        "ExitOnForwardFailure=yes",
        "ServerAliveInterval=10",
        "ControlPath=none",
        "LogLevel=ERROR",
    )
    options = [part for setting in settings for part in ("-o", setting)]
    options += [
        part for here, there in forwards.items() for part in ("-L", f"127.0.0.1:{here}:127.0.0.1:{there}")
    ]
    while True:
        # `cat` reads our pipe, so the tunnel ends even if this process is killed.
        process = await asyncio.create_subprocess_exec(
            *("ssh", "-T", *options, node, "cat"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        await _wait_or_end(process)
        await asyncio.sleep(_POLL_SECONDS)
