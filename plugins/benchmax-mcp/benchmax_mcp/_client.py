"""What a reward or a set-up uses to reach a rollout's servers."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any, Self

from fastmcp.exceptions import ToolError
from mcp import MCPError

from benchmax.utils import TimeLimit, on_home_loop

from ._http import Refused, raising_refusals
from ._parent import ServerDown
from ._pool import Lease, Wrecked
from ._results import Offer


class McpClient:
    """The calling methods of `fastmcp.Client`, over all of one rollout's servers.

    It reaches tools that the allow-list hides from the model, under the same names. Any thread's event loop
    may await it.
    """

    def __init__(self, lease: Lease, offers: Mapping[str, Offer]) -> None:
        self._lease, self._offers = lease, offers
        self._loop = asyncio.get_running_loop()
        # A call that failed through no fault of the model's. A reward that caught it and gave 0 must not count.
        self._failure: Exception | None = None
        self._refused: dict[Exception, tuple[str, tuple[Any, ...]]] = {}

    async def _broken_by_model(self, error: Exception) -> bool:
        """Whether the model wrecked its server, or `error` is from a call that an untouched server accepts."""
        lease, pool = self._lease, self._lease.pool
        if lease.wrecked or error not in self._refused:
            return lease.wrecked
        server, (tool, arguments) = self._refused[error]
        async with pool.spare(server) as untouched:
            result = await untouched.call(
                tool, arguments, timeout_seconds=pool.call_timeout_seconds, meta=None
            )
        return not result.is_error

    def is_connected(self) -> bool:
        return True  # A server that has died is replaced on the next call.

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def list_tools(self) -> list[Any]:
        return [offer.tool.model_copy(update={"name": name}) for name, offer in self._offers.items()]

    async def call_tool(self, name: str, arguments: dict[str, Any] | None = None, **options: Any) -> Any:
        """A result with `content`, `structured_content` and `data`, or fastmcp's `ToolError`."""
        return await self._call("call_tool", name, arguments, options)

    async def call_tool_mcp(self, name: str, arguments: dict[str, Any] | None = None, **options: Any) -> Any:
        """The protocol's own result, whose `is_error` is left to the caller."""
        return await self._call("call_tool_mcp", name, arguments, options)

    async def read_resource(self, uri: Any, *, server: str | None = None) -> Any:
        return await self._ask(self._named(server), "read_resource", uri)

    async def list_resources(self, *, server: str | None = None) -> Any:
        return await self._ask(self._named(server), "list_resources")

    def _named(self, server: str | None) -> str:
        names = list(self._lease.pool.launchers)
        if server is None and len(names) == 1:
            return names[0]
        if server not in names:
            self._failure = ValueError(f"Pass `server=`, one of: {', '.join(names)}.")
            raise self._failure
        return server

    async def _call(self, method: str, name: str, arguments: Any, options: dict[str, Any]) -> Any:
        offer = self._offers.get(name) or next(
            (o for o in self._offers.values() if o.full_name == name), None
        )
        if offer is None:
            self._failure = LookupError(f"No MCP tool named {name!r}. There are: {', '.join(self._offers)}.")
            raise self._failure
        options.setdefault("meta", self._lease.meta)
        return await self._ask(offer.server, method, offer.tool.name, arguments or {}, **options)

    @on_home_loop
    async def _ask(self, server: str, method: str, /, *args: Any, **options: Any) -> Any:
        lease, launcher = self._lease, self._lease.pool.launchers[server]
        try:
            connection = await lease.connection(server)
        except ServerDown as error:
            self._failure = error
            raise
        models_own = server in lease.used and launcher.parent is not None and not launcher.config.stateless
        try:
            with raising_refusals():
                async with TimeLimit(lease.pool.call_timeout_seconds):
                    return await getattr(connection.client, method)(*args, **options)
        except Refused as error:
            connection.broken |= error.lost_session
            self._failure = launcher.down(error, error)
            raise self._failure from None
        except ToolError as error:
            if models_own:
                self._refused[error] = server, args
            raise
        except Exception as error:
            if isinstance(error, MCPError) and connection.alive and await connection.answers(10):
                raise
            if connection.alive and not isinstance(error, TimeoutError | MCPError):
                self._failure = error
                raise
            connection.broken = True
            if models_own:
                lease.wrecked = True
                raise Wrecked(f"The {server} server fails on what the model left in it.") from error
            self._failure = ServerDown(f"MCP server {server!r} did not answer {method}.")
            raise self._failure from error
