"""The `mcp` plugin."""

from __future__ import annotations

from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmax import Env, Rollout, Tool, hookimpl

from ._config import read_config
from ._parent import search_path
from ._settings import Settings, scratch_folder
from ._workspace import Workspace

if TYPE_CHECKING:
    from ._toolbox import Toolbox


class McpTools:
    """Gives an environment the tools of MCP servers. `rollout.resource(Workspace)` is where they run.

    In a config, `python` is the running interpreter, and a server inherits only basic variables such as `PATH` and
    `HOME`. Every call carries `benchmax/rollout_id` in `_meta`. `info["mcp_failures"]` counts the calls that crashed
    or hung a server. When a shared server fails, each call under way is repeated on a server of its own, and only one
    that fails there too is the model's error. A tool's `outputSchema` is not enforced.

    Args:
        config: A YAML or JSON file with `mcpServers`, or the same as a mapping.
        allow: The tools that the model gets, by name or glob pattern. By default, all.
        warm: Rollouts' worth of servers to keep started ahead of need.
        call_timeout_seconds: A server that takes longer over one call counts as hung.
        start_timeout_seconds: The time that a server has to start, a download included.
    """

    def __init__(
        self,
        config: dict[str, Any] | Path,
        *,
        allow: list[str] | None = None,
        warm: int = 4,
        call_timeout_seconds: float = 120,
        start_timeout_seconds: float = 300,
    ) -> None:
        self._config = config if isinstance(config, dict) else Path(config).expanduser().resolve()
        self._settings = Settings(
            allow=allow,
            warm=warm,
            call_timeout_seconds=call_timeout_seconds,
            start_timeout_seconds=start_timeout_seconds,
        )
        self._open: dict[int, Toolbox] = {}

    def source_paths(self) -> list[Path]:
        return [self._config] if isinstance(self._config, Path) and self._config.is_file() else []

    @hookimpl
    async def lifespan(self, env: Env) -> AsyncIterator[None]:
        from ._toolbox import open_toolbox  # fastmcp takes a second to import.

        configs = read_config(self._config)
        with scratch_folder() as folder:
            async with open_toolbox(configs, self._settings, folder, search_path(None)) as toolbox:
                self._open[id(env)] = toolbox
                try:
                    yield
                finally:
                    del self._open[id(env)]

    @hookimpl
    async def tools(self, env: Env) -> list[Tool]:
        return self._open[id(env)].tools

    @hookimpl
    async def provision(self, env: Env, rollout: Rollout) -> AsyncIterator[Workspace]:
        async with self._open[id(env)].provision(rollout) as workspace:
            yield workspace
