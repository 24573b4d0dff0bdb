"""The `local` provisioner: hosts as processes of this machine. Run as a module, this is one of them."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator

import cloudpickle

from benchmax import BenchmaxError, Env, UsageError
from benchmax.utils import in_thread

from ._tokens import SECRET_VARIABLE

logger = logging.getLogger("benchmax.remote")


class Local:
    """Hosts in processes of their own, for an environment that needs more than one core.

    Args:
        count: By default, one for each core.
        max_rollouts: Open at once on each.
        restarts: How often each is started again after it dies.
    """

    def __init__(self, count: int | None = None, *, max_rollouts: int = 256, restarts: int = 5) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.count, self.max_rollouts, self.restarts = (
            cores if count is None else count,
            max_rollouts,
            restarts,
        )
        if not 1 <= self.count <= 1024 or max_rollouts < 1:
            raise UsageError("There can be 1 to 1,024 local hosts, each with at least one rollout.")

    @contextlib.asynccontextmanager
    async def provision(self, env: Env, secret: str) -> AsyncIterator[list[str]]:
        try:
            pickled = cloudpickle.dumps(env)
        except Exception as error:
            raise UsageError(
                f"The options or plugins of {env.name} cannot be sent to a process: {error}"
            ) from error
        children = [_Child(pickled, secret, self.max_rollouts) for _ in range(self.count)]
        tasks = [asyncio.create_task(child.start()) for child in children]
        try:
            await asyncio.gather(*tasks)
            tasks = [asyncio.create_task(child.keep_up(self.restarts)) for child in children]
            yield [child.url for child in children]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.gather(*(child.stop() for child in children))


class _Child:
    def __init__(self, env: bytes, secret: str, max_rollouts: int) -> None:
        self._order = {
            "path": sys.path,
            "env": env,
            "secret": secret,
            "max_rollouts": max_rollouts,
            "port": 0,
        }
        self.url = ""
        self._process: subprocess.Popen[bytes] | None = None
        self._writer: asyncio.StreamWriter | None = None

    async def start(self) -> None:
        ours, theirs = socket.socketpair()
        reader, self._writer = await asyncio.open_connection(sock=ours)
        with theirs:
            # In a session of its own, so that Ctrl-C reaches only the client, which then ends it in order.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import main; main({theirs.fileno()})"],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                env={key: value for key, value in os.environ.items() if key != SECRET_VARIABLE},
                start_new_session=True,
            )
        self._writer.write(pickle.dumps(self._order))
        with contextlib.suppress(ConnectionError):
            if (line := (await reader.readline()).decode()).startswith("http"):
                self.url = line.strip()
                self._order["port"] = int(self.url.rpartition(":")[2])
                return
            if line:
                raise UsageError((line + (await reader.read()).decode()).removeprefix("!"))
        raise UsageError("A local host ended before it was ready. Its output is above.")

    async def keep_up(self, restarts: int) -> None:
        for _ in range(restarts):
            while self._process is not None and self._process.poll() is None:
                await asyncio.sleep(0.5)
            await self.stop()
            try:
                await self.start()
            except UsageError as error:
                logger.warning("The local host %s did not start again: %s", self.url, error)

    async def stop(self) -> None:
        process, writer = self._process, self._writer
        if writer is not None:
            writer.transport.abort()
        if process is not None:
            try:
                await in_thread(process.wait, 60)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._process = self._writer = None


def main(descriptor: int) -> None:
    """Serve what the client orders, until its end of the socket closes, which its death also does."""
    from benchmax.cli import run_async

    from ._host import Host
    from ._serve import serve

    os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=descriptor)
    order = pickle.load(channel.makefile("rb"))
    sys.path[:] = order.pop("path")

    def follow_client() -> None:
        with contextlib.suppress(OSError):
            channel.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(45)
        os._exit(1)

    threading.Thread(target=follow_client, daemon=True).start()
    try:
        host = Host(pickle.loads(order.pop("env")), **order)
        run_async(
            serve(host, ready=lambda url: channel.sendall(f"{url}\n".encode()), say=str, drain_seconds=0)
        )
    except BenchmaxError as error:
        with contextlib.suppress(OSError):
            channel.sendall(f"!{error}".encode(errors="replace"))
        sys.exit(2)
