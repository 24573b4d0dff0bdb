"""The base of the published classes that have tools of their own. Each rollout is one of an `Env` of ours."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._kernel._env import Env
from ..._kernel._errors import UsageError
from ..._kernel._records import Example
from ..._kernel._rollout import Rollout
from ..._kernel._tracking import log_env
from ..._plumbing._threads import as_async, in_thread
from ._adapter import last_text
from ._base import BaseEnv
from ._signatures import reads_text
from ._types import Messages, ToolDefinition

# How the published pool of servers was secured and watched. Ours needs none of it.
_POOL_OPTIONS = (
    "api_secret",
    "backoff_factor",
    "health_check_timeout",
    "initial_health_check_interval",
    "max_health_check_attempts",
    "max_health_check_interval",
    "provision_at_init",
)
_UNLIMITED = 10**9


class ProvisionedEnv(BaseEnv):
    """Takes its tools, workspaces and rewards from another environment, which opens on first use.

    Args:
        workdir_path: The folder that the provisioner was given.
        provisioner: That environment, or an object whose `environment()` returns it. Its reward finds the
            messages in `rollout.completion`, and the task's fields in the example.
        allowed_tools: The tools that the model gets. By default, all.
        output_parsers: For a tool's name, a function that rewrites its result.
    """

    def __init__(
        self,
        workdir_path: str | Path | None,
        provisioner: Any,
        api_secret: str | None = None,
        allowed_tools: Sequence[str] | None = None,
        output_parsers: Mapping[str, Callable[[str], Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{key: value for key, value in kwargs.items() if key not in _POOL_OPTIONS})
        if not isinstance(provisioner, Env) and not hasattr(provisioner, "environment"):
            raise UsageError(f"{type(self).__name__} needs a LocalProvisioner, not {provisioner!r}.")
        self._inner: Env = provisioner if isinstance(provisioner, Env) else provisioner.environment()
        # The limits of the rollout that the model plays are the ones that count.
        self._inner.max_result_chars = self._inner.timeout_seconds = self._inner.idle_seconds = _UNLIMITED
        self._workdir_path, self._provisioner = workdir_path and Path(workdir_path).absolute(), provisioner
        self._allowed_tools, self._output_parsers = allowed_tools, output_parsers
        self._opening: asyncio.Future[Env] | None = None
        self._inner_rollouts: dict[str, Rollout] = {}

    @classmethod
    def _refuse_cloud(cls, name: str) -> None:
        raise UsageError(
            f"{name} needs the published project's own servers. Use the local class or a LocalProvisioner, "
            "and spread it over machines as any environment (docs/scale.md)."
        )

    @staticmethod
    def _completion_for(function: Callable[..., Any], messages: Messages) -> Messages | str:
        return last_text(messages) if reads_text(function) else messages

    @property
    def num_servers(self) -> int:
        return getattr(self._provisioner, "num_servers", 1)

    def source_paths(self) -> list[Path]:
        return list(getattr(self._inner, "source_paths", list)())

    async def _open_inner(self) -> Env:
        self._opening = self._opening or asyncio.ensure_future(self._inner.__aenter__())
        return await asyncio.shield(self._opening)

    def _inner_rollout(self, rollout_id: str) -> Rollout:
        if rollout_id not in self._inner_rollouts:
            raise RuntimeError(f"No rollout {rollout_id!r} is open. Call init_rollout first.")
        return self._inner_rollouts[rollout_id]

    async def list_tools(self) -> list[ToolDefinition]:
        functions = [tool["function"] for tool in (await self._open_inner()).tool_definitions]
        tools = [ToolDefinition(tool["name"], tool["description"], tool["parameters"]) for tool in functions]
        return [tool for tool in tools if not self._allowed_tools or tool.name in self._allowed_tools]

    async def init_rollout(self, rollout_id: str, **rollout_args: Any) -> None:
        inner = await self._open_inner()
        self._inner_rollouts[rollout_id] = await inner.start(Example(), rollout_id=f"{rollout_id}.tools")

    async def run_tool(self, rollout_id: str, tool_name: str, /, **tool_args: Any) -> Any:
        rollout = self._inner_rollout(rollout_id)
        result = await rollout.call(tool_name, tool_args)
        if rollout.error:
            raise RuntimeError(rollout.error["message"])
        if result.is_error:
            return result.text.removeprefix("Error: ")
        return (self._output_parsers or {}).get(tool_name, str)(result.text)

    async def compute_reward(self, rollout_id: str, *args: Any, **kwargs: Any) -> dict[str, float]:
        """Score and release a rollout."""
        messages, task = self._read_arguments(args, kwargs)
        rollout = self._inner_rollout(rollout_id)
        rollout.example = Example(ground_truth=task.pop("ground_truth", ""), info=task)
        rollout.messages, rollout.prompt_length = messages, 0
        outcome = await rollout.finish()
        for line in outcome.logs:
            log_env(rollout_id, line)
        if outcome.rewards is None:
            raise RuntimeError("{type}: {message}".format_map(outcome.error or {}))
        return outcome.rewards

    async def release_rollout(self, rollout_id: str) -> None:
        if rollout := self._inner_rollouts.pop(rollout_id, None):
            await rollout.close()

    async def shutdown(self) -> None:
        opening, self._opening = self._opening, None
        if opening and isinstance((await asyncio.gather(opening, return_exceptions=True))[0], Env):
            await self._inner.__aexit__()

    def _workspace(self, rollout_id: str) -> Any:
        for resource in self._inner_rollout(rollout_id).resources:
            if hasattr(resource, "write") and hasattr(resource, "read"):
                return resource
        raise NotImplementedError(f"{type(self).__name__} has no workspace.")

    async def copy_content_to_workspace(
        self, rollout_id: str, src_content: str | bytes, dst_filename: str, encoding: str = "utf-8"
    ) -> None:
        content = src_content.encode(encoding) if isinstance(src_content, str) else src_content
        await as_async(self._workspace(rollout_id).write)(dst_filename, content)

    async def copy_from_workspace(self, rollout_id: str, src_filename: str, dst_path: Path) -> None:
        content = await as_async(self._workspace(rollout_id).read)(src_filename)
        Path(dst_path).parent.mkdir(parents=True, exist_ok=True)
        await in_thread(Path(dst_path).write_bytes, content)
