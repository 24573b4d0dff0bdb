"""The published benchmax's `benchmax.envs.mcp`, its provisioners, and the `LocalMCPEnv` that came before them."""

from __future__ import annotations

import functools
import json
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from benchmax.envs.base_env import BaseEnv, ProvisionedEnv, ToolDefinition

from benchmax import Env, Rollout
from benchmax.classic import Stepper

from . import _reward_file
from ._plugin import McpTools
from ._workdir import WorkdirEnv
from ._workspace import Workspace

ParallelMcpEnv = ProvisionedEnv
_MAX_WARM = 8


class _Workdir(WorkdirEnv):
    """A folder whose rewards may take the completion as text, as the early releases gave it."""

    async def reward(self, rollout: Rollout) -> dict[str, Any]:
        functions = self._rewards.reward_functions
        for name, function in functions.items():
            if getattr(function, "func", None) is not _call_reward:
                functions[name] = functools.partial(_call_reward, function)
        return await super().reward(rollout)


async def _call_reward(function: Callable[..., Any], /, **offered: Any) -> Any:
    completion = ProvisionedEnv._completion_for(function, offered["completion"])
    return await _reward_file.call(function, offered | {"completion": completion}, {})


class BaseProvisioner:
    """Only `LocalProvisioner` is served. The others start or reach the published project's own proxy servers."""

    def environment(self) -> Any:
        ProvisionedEnv._refuse_cloud(type(self).__name__)


class LocalProvisioner(BaseProvisioner):
    """Gives each rollout fresh servers on this machine. `num_servers` is how many wait ready, and no limit."""

    def __init__(self, workdir_path: Path | str, num_servers: int = 1, base_port: int = 8080) -> None:
        self.workdir_path, self.num_servers = Path(workdir_path), num_servers

    def environment(self) -> Env:
        return _Workdir(workdir=self.workdir_path, warm=min(self.num_servers, _MAX_WARM))


class ManualProvisioner(BaseProvisioner):
    def __init__(self, addresses: list[str]) -> None:
        self.num_servers = len(addresses)


class SkypilotProvisioner(BaseProvisioner):
    def __init__(
        self,
        workdir_path: Path | str,
        cloud: Any = None,
        num_nodes: int = 1,
        servers_per_node: int = 5,
        **_: Any,
    ) -> None:
        self.num_servers = num_nodes * servers_per_node


class _Servers(Env):
    """The tools of a config, and the folder of each open rollout."""

    def __init__(self, tools: McpTools) -> None:
        self.plugins = [tools]
        self.folders: dict[str, Path] = {}

    async def provision(self, rollout: Rollout) -> AsyncIterator[None]:
        self.folders[rollout.id.removesuffix(".tools")] = rollout.resource(Workspace).path
        yield
        del self.folders[rollout.id.removesuffix(".tools")]

    def reward(self) -> float:
        raise NotImplementedError("LocalMCPEnv scores its rollouts itself.")


class LocalMCPEnv(BaseEnv):
    """The class of 0.1.1, whose methods block. `mcp_config` is a mapping, its JSON text, or a file."""

    def __init__(
        self,
        mcp_config: dict[str, Any] | str | Path,
        allowed_tools: list[str] | None = None,
        pool_size: int = 3,
        workspace_dir: Path | None = None,
    ) -> None:
        is_json = isinstance(mcp_config, str) and mcp_config.lstrip().startswith("{")
        config: Any = json.loads(str(mcp_config)) if is_json else mcp_config
        self._servers = _Servers(
            McpTools(config, allow=allowed_tools or None, warm=min(pool_size, _MAX_WARM))
        )
        self._stepper = Stepper(self._servers)
        self._output_parsers: dict[str, Callable[[str], Any]] = {}

    def list_tools(self) -> list[ToolDefinition]:
        return [
            ToolDefinition(t.name, t.description, t.input_schema) for t in self._stepper.list_tools_sync()
        ]

    def init_rollout(self, rollout_id: str, **rollout_args: Any) -> None:
        self._stepper.init_rollout_sync(f"{rollout_id}.tools")

    def run_tool(self, rollout_id: str, tool_name: str, /, **tool_args: Any) -> Any:
        result = self._stepper.run_tool_sync(f"{rollout_id}.tools", tool_name, **tool_args)
        return self._output_parsers.get(tool_name, str)(result)

    def get_rollout_workspace(self, rollout_id: str, strict_check: bool = False) -> Path:
        return self._servers.folders[rollout_id]

    def copy_to_workspace(self, rollout_id: str, src_path: Path, dst_filename: str | None = None) -> None:
        self._stepper.copy_to_workspace_sync(f"{rollout_id}.tools", src_path, dst_filename)

    def copy_from_workspace(self, rollout_id: str, src_filename: str, dst_path: Path) -> None:
        self._stepper.copy_from_workspace_sync(f"{rollout_id}.tools", src_filename, dst_path)

    def cleanup_rollout(self, rollout_id: str, keep_workspace: bool = True) -> None:
        self._stepper.release_rollout_sync(f"{rollout_id}.tools")

    def shutdown(self) -> None:
        self._stepper.shutdown_sync()
