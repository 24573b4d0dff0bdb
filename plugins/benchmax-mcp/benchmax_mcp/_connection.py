"""One live MCP session, with the process behind it when the server is ours to start."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Literal

import anyio
import mcp_types
from fastmcp import Client
from fastmcp.client.transports import ClientTransport, SSETransport, StreamableHttpTransport
from fastmcp.client.transports.base import TransportOptions
from mcp import ClientSession, MCPError
from mcp.shared.message import SessionMessage

from benchmax.utils import TimeLimit

from ._config import ServerConfig
from ._http import Refused, RetryingClient, raising_refusals
from ._parent import MAX_MESSAGE_BYTES, Parent, Process, ServerDown


class CallTimeout(ServerDown):
    """A call got no answer in time."""


class _Session(ClientSession):
    async def validate_tool_result(self, name: str, result: mcp_types.CallToolResult) -> None:
        """Pass results on as they are: a model could otherwise raise an error here by choosing arguments."""


class _ProcessTransport(ClientTransport):
    """MCP's stdio framing over a process that the warm parent started."""

    def __init__(self, process: Process) -> None:
        self._process = process

    @contextlib.asynccontextmanager
    async def connect_session(self, **options: Any) -> AsyncIterator[ClientSession]:
        options.pop("transport_options", None)
        process = self._process
        to_session, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](16)
        outgoing, from_session = anyio.create_memory_object_stream[SessionMessage](16)

        async def read() -> None:
            with to_session, contextlib.suppress(OSError, ValueError, anyio.BrokenResourceError):
                try:
                    while line := await process.reader.readline():
                        try:
                            message = mcp_types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                        except ValueError:
                            continue  # A stray print.
                        await to_session.send(SessionMessage(message))
                finally:
                    process.hung_up.set()

        async def write() -> None:
            with from_session, contextlib.suppress(OSError, RuntimeError):
                async for item in from_session:
                    text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                    process.writer.write(text.encode() + b"\n")
                    await process.writer.drain()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            async with _Session(incoming, outgoing, **options) as session:
                yield session
            tasks.cancel_scope.cancel()


class _OwnSession(ClientTransport):
    """One of fastmcp's HTTP transports, with `_Session` in place of its own."""

    def __init__(self, inner: ClientTransport) -> None:
        self._inner = inner

    def connect_session(self, **options: Any) -> Any:
        given = options.pop("transport_options", None) or TransportOptions()
        ours = dataclasses.replace(given, session_class=_Session)
        return self._inner.connect_session(transport_options=ours, **options)


async def _ignore(message: object) -> None:
    pass


class Connection:
    """A connected fastmcp client. Once it is not `alive`, it can only be closed."""

    def __init__(self, client: Client[Any], process: Process | None) -> None:
        self.client, self.process = client, process
        self.broken = False
        self._closing: asyncio.Task[None] | None = None

    @property
    def alive(self) -> bool:
        gone = self.process is not None and self.process.hung_up.is_set()
        return not (self.broken or gone or self._closing) and self.client.is_connected()

    async def call(
        self, tool: str, arguments: dict[str, Any], *, timeout_seconds: float, meta: dict[str, Any] | None
    ) -> mcp_types.CallToolResult:
        """The server's answer, a protocol error included. Raises `ServerDown` when there is none."""
        try:
            with raising_refusals():
                async with TimeLimit(timeout_seconds):
                    return await self.client.call_tool_mcp(tool, arguments, meta=meta)
        except Refused:
            raise
        except TimeoutError:
            raise CallTimeout(f"did not answer within {timeout_seconds:g} seconds") from None
        except Exception as error:
            # Over HTTP, the SDK words a failed request as a protocol error, so ask whether anyone is there.
            # A result that is too large closes its stream, and is the caller's doing all the same.
            answered = isinstance(error, MCPError) and (
                error.code != mcp_types.CONNECTION_CLOSED or f"{MAX_MESSAGE_BYTES} byte limit" in str(error)
            )
            if self.alive and (self.process is not None or (answered and await self.answers(10))):
                text = mcp_types.TextContent(type="text", text=str(error))
                return mcp_types.CallToolResult(content=[text], is_error=True)
            self.broken = True
            raise ServerDown("crashed" if self.process else f"failed: {_cause(error)}") from None

    async def answers(self, timeout_seconds: float) -> bool:
        """Whether the server still responds to a request that costs it nothing."""
        try:
            async with TimeLimit(timeout_seconds):
                await self.client.list_tools_mcp()
        except Exception:
            return False
        return True

    async def close(self) -> None:
        if self._closing is None:
            self._closing = asyncio.create_task(self._close(2 if self.alive else 0))
        await asyncio.shield(self._closing)

    async def _close(self, grace_seconds: float) -> None:
        if self.process is not None:
            await self.process.stop(grace_seconds)
        with contextlib.suppress(Exception):
            async with asyncio.timeout(10):
                await self.client.close()  # type: ignore[no-untyped-call]


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


class Launcher:
    """Makes connections to one configured server."""

    def __init__(self, config: ServerConfig, folder: Path, path: str, timeout_seconds: float) -> None:
        self.config = config
        self.parent = Parent(config, folder, path) if config.transport == "stdio" else None
        self._timeout_seconds = timeout_seconds
        # Only the handshake protocol has sessions, which keep rollouts apart on an HTTP server.
        self._mode: Literal["legacy", "auto"] = "legacy"
        self._proven = False
        # Servers that start all at once would each miss their time limit.
        self._starting = asyncio.Semaphore(8)

    async def connect(self, workspace: Path) -> Connection:
        async with self._starting:
            connection: Connection | None = None
            try:
                async with TimeLimit(self._timeout_seconds):
                    process = await self.parent.spawn(workspace) if self.parent else None
                    client = Client(self._transport(process), mode=self._mode, log_handler=_ignore)
                    connection = Connection(client, process)
                    with raising_refusals():
                        await client.__aenter__()  # type: ignore[no-untyped-call]
                self._proven = True
                return connection
            except BaseException as error:
                if connection is not None:
                    await connection.close()
                if not isinstance(error, Exception):
                    raise
                failure = error
        if not self._proven and self._mode == "legacy" and "protocol" in _cause(failure).lower():
            self._mode = "auto"
            return await self.connect(workspace)
        late = isinstance(failure, TimeoutError)
        reason = f"no answer within {self._timeout_seconds:g} seconds" if late else _cause(failure)
        if connection and connection.process and connection.process.last_words:
            reason += f". It wrote:\n{connection.process.last_words}"
        verb = "did not start" if self.parent else "cannot be reached"
        raise self.down(f"{verb}: {reason}", failure)

    def down(self, what: object, cause: BaseException) -> ServerDown:
        """Return our failure. Over HTTP it may be an outage, for which a run stops."""
        error = ServerDown(self.config.redact(f"MCP server {self.config.name!r} {what}"))
        if self.parent is None:
            error.outage = cause.outage if isinstance(cause, Refused) else "possible"
        return error

    def _transport(self, process: Process | None) -> ClientTransport:
        if process is not None:
            return _ProcessTransport(process)
        client = functools.partial(RetryingClient, repeatable=self.config.stateless)
        options: dict[str, Any] = {"headers": dict(self.config.headers), "httpx_client_factory": client}
        if self.config.transport == "sse":
            return _OwnSession(SSETransport(self.config.url, **options))
        return _OwnSession(
            StreamableHttpTransport(self.config.url, max_sse_event_size=MAX_MESSAGE_BYTES, **options)
        )

    async def close(self) -> None:
        if self.parent is not None:
            await self.parent.close()
