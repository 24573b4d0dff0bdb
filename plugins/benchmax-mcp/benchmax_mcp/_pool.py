"""Servers for rollouts: fresh ones kept ready, stateless ones shared, broken ones replaced."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import contextvars
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import mcp_types

from benchmax.utils import TimeLimit, in_thread

from ._config import ServerConfig
from ._connection import CallTimeout, Connection, Launcher
from ._http import Refused, raising_refusals
from ._parent import ServerDown
from ._workspace import remove_tree


class Wrecked(Exception):
    """A call crashed or hung a server that nothing else was using, so the fault is the caller's."""


class Lease:
    """One rollout's workspace and servers."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.path = Path(tempfile.mkdtemp(prefix="rollout-", dir=pool.folder))
        self.connections: dict[str, Connection] = {}
        self.meta: dict[str, Any] | None = None
        self.wrecked = False
        self.used: set[str] = set()
        self.interrupted: set[str] = set()
        self._replacing = asyncio.Lock()

    async def connection(self, server: str) -> Connection:
        """A live connection: the shared one, or the rollout's own, replaced first if it has died."""
        launcher = self.pool.launchers[server]
        if launcher.config.stateless:
            return await self.pool.shared(server)
        async with self._replacing:
            old = self.connections.get(server)
            if old is not None and server in self.interrupted and launcher.parent is not None:
                self.interrupted.discard(server)
                old.broken |= not await old.answers(min(self.pool.call_timeout_seconds, 10))
            if old is not None and old.alive:
                return old
            touched = old is not None and server in self.used
            if old is not None:
                await old.close()
            if touched and launcher.parent is None:
                raise ServerDown(f"MCP server {server!r} lost this rollout's session.")
            self.wrecked |= touched
            try:
                self.connections[server] = await launcher.connect(self.path)
            except ServerDown as error:
                if not touched:
                    raise
                async with self.pool.spare(server):  # Raises if it starts nowhere, which is our failure.
                    raise Wrecked(f"The {server} server no longer starts in this workspace.") from error
            self.pool.replaced += old is not None
            return self.connections[server]

    async def call(self, server: str, tool: str, arguments: dict[str, Any]) -> mcp_types.CallToolResult:
        """Call a tool. `Wrecked` is the caller's fault, and `ServerDown` is not."""
        pool, launcher = self.pool, self.pool.launchers[server]
        options: dict[str, Any] = {"timeout_seconds": pool.call_timeout_seconds, "meta": self.meta}
        connection = await self.connection(server)
        self.used.add(server)
        try:
            return await connection.call(tool, arguments, **options)
        except ServerDown as error:
            if isinstance(error, Refused) and not error.lost_session:
                raise launcher.down(error, error) from None
            failure = error
        except asyncio.CancelledError:
            self.interrupted.add(server)
            raise
        if launcher.parent is None:
            if isinstance(failure, CallTimeout) and await connection.answers(10):
                raise Wrecked(f"{tool} {failure}.")
            connection.broken = True
            if not launcher.config.stateless:
                raise launcher.down(failure, failure)
        else:
            connection.broken = True
            await connection.close()
            if not launcher.config.stateless:
                self.wrecked = True
                raise Wrecked(
                    f"The {server} server {failure}. It restarts with its files but not its memory."
                )
        # Any rollout may have brought a shared server down. Whether this one did shows when it is alone.
        async with pool.spare(server) as alone:
            try:
                return await alone.call(tool, arguments, **options)
            except ServerDown as error:
                alone.broken = True
                if launcher.parent is None:
                    raise launcher.down(error, error) from None
                raise Wrecked(f"The {server} server {error} on this call.") from None

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self.connections.values()))
        await in_thread(remove_tree, self.path)


class Pool:
    """Hands each rollout a `Lease`, and keeps `warm` more ready. No lease is ever used twice."""

    def __init__(
        self,
        configs: list[ServerConfig],
        folder: Path,
        *,
        path: str,
        warm: int,
        call_timeout_seconds: float,
        start_timeout_seconds: float,
    ) -> None:
        self.folder, self.call_timeout_seconds = folder, call_timeout_seconds
        self.launchers = {c.name: Launcher(c, folder, path, start_timeout_seconds) for c in configs}
        self.replaced = 0
        # A session on someone else's server may expire while it waits, and costs little to make.
        self._forked = [c.name for c in configs if not c.stateless and c.transport == "stdio"]
        self._own = [c.name for c in configs if not c.stateless]
        self._warm = warm if self._forked else 0
        self._ready: collections.deque[asyncio.Task[Lease]] = collections.deque()
        self._shared: dict[str, Connection] = {}
        self._sharing = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    async def list_tools(self) -> dict[str, list[mcp_types.Tool]]:
        """Start every server once, which shows early that the config works, and begin to warm the pool."""
        tools = {}
        for name, launcher in self.launchers.items():
            async with self.spare(name) as connection:
                try:
                    async with TimeLimit(self.call_timeout_seconds + 60):
                        with raising_refusals():
                            tools[name] = await connection.client.list_tools()
                except Exception as error:
                    reason = launcher.config.redact(str(error) or type(error).__name__)
                    raise ServerDown(f"MCP server {name!r} did not list its tools: {reason}") from None
        self._refill()
        return tools

    async def acquire(self) -> Lease:
        task = self._ready.popleft() if self._ready else None
        self._refill()
        lease = None
        if task is not None:
            try:
                lease = await asyncio.shield(task)
            except ServerDown:
                pass  # It may have failed long ago, so it is tried again below.
            except asyncio.CancelledError:
                self._ready.appendleft(task)
                raise
        return await self._connect(lease or Lease(self), self._own)

    async def release(self, lease: Lease) -> None:
        task = asyncio.create_task(lease.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        await asyncio.shield(task)

    async def shared(self, server: str) -> Connection:
        async with self._sharing:
            old = self._shared.get(server)
            if old is None or not old.alive:
                if old is not None:
                    self.replaced += 1
                    await old.close()
                home = Path(tempfile.mkdtemp(prefix="shared-", dir=self.folder))
                self._shared[server] = await self.launchers[server].connect(home)
            return self._shared[server]

    @contextlib.asynccontextmanager
    async def spare(self, server: str) -> AsyncIterator[Connection]:
        """A connection of the caller's own, in a workspace that is thrown away."""
        lease = Lease(self)
        try:
            lease.connections[server] = await self.launchers[server].connect(lease.path)
            yield lease.connections[server]
        finally:
            await self.release(lease)

    def _refill(self) -> None:
        while len(self._ready) < self._warm:
            work = self._connect(Lease(self), self._forked)
            self._ready.append(asyncio.create_task(work, context=contextvars.Context()))

    async def _connect(self, lease: Lease, servers: list[str]) -> Lease:
        try:
            for server in servers:
                await lease.connection(server)
        except BaseException:
            await self.release(lease)
            raise
        return lease

    async def close(self) -> None:
        self._warm = 0
        for task in self._ready:
            task.cancel()
        leases = await asyncio.gather(*self._ready, return_exceptions=True)
        self._ready.clear()
        await asyncio.gather(
            *(lease.close() for lease in leases if isinstance(lease, Lease)),
            *(connection.close() for connection in self._shared.values()),
            *self._closing,
            return_exceptions=True,
        )
        await asyncio.gather(*(launcher.close() for launcher in self.launchers.values()))
