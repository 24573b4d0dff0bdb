"""The open servers of one environment, as tools and as a resource for each rollout."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any

from benchmax import Rollout, Tool, ToolError, UsageError

from ._client import McpClient
from ._config import ServerConfig
from ._parent import ServerDown
from ._pool import Lease, Pool, Wrecked
from ._results import Offer, allowed, content_of, name_tools
from ._settings import Settings
from ._workspace import Workspace


class Toolbox:
    def __init__(self, pool: Pool, offers: dict[str, Offer], allow: Sequence[str] | None) -> None:
        self.pool, self._offers = pool, offers
        self._leases: dict[str, Lease] = {}
        self.tools = [
            Tool(
                function=functools.partial(self._call, offers[name]),
                name=name,
                description=offers[name].description,
                input_schema=offers[name].parameters,
                aliases=[offers[name].full_name],
            )
            for name in allowed(offers, allow)
        ]

    @contextlib.asynccontextmanager
    async def provision(self, rollout: Rollout) -> AsyncIterator[Workspace]:
        lease = self._leases[rollout.id] = await self.pool.acquire()
        lease.meta = {"benchmax/rollout_id": rollout.id}
        try:
            yield Workspace(lease.path, McpClient(lease, self._offers))
        finally:
            del self._leases[rollout.id]
            await self.pool.release(lease)

    async def _call(self, offer: Offer, rollout: Rollout, /, **arguments: Any) -> Any:
        launcher = self.pool.launchers[offer.server]
        # A sibling's call can hold up a shared server, and that is not this rollout's time.
        with rollout.waiting() if launcher.config.stateless else contextlib.nullcontext():
            try:
                result = await self._leases[rollout.id].call(offer.server, offer.tool.name, arguments)
            except Wrecked as error:
                rollout.log(error)
                rollout.info["mcp_failures"] = rollout.info.get("mcp_failures", 0) + 1
                raise ToolError(str(error)) from None
        return content_of(result, launcher.config.redact)


@contextlib.asynccontextmanager
async def open_toolbox(
    configs: list[ServerConfig], settings: Settings, folder: Path, path: str
) -> AsyncIterator[Toolbox]:
    """Start the servers, with their workspaces in `folder` and `path` as their PATH."""
    pool = Pool(
        configs,
        folder,
        path=path,
        warm=settings.warm,
        call_timeout_seconds=settings.call_timeout_seconds,
        start_timeout_seconds=settings.start_timeout_seconds,
    )
    try:
        try:
            offers = name_tools(await pool.list_tools())
        except ServerDown as error:
            raise UsageError(str(error)) from None
        yield Toolbox(pool, offers, settings.allow)
    finally:
        await pool.close()
