"""OpenEnv's environments: a class in this process, or a server."""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import logging
from collections.abc import AsyncIterator, Iterator
from typing import Any

import aiohttp
import attrs

import benchmax

from ._bridge import named_or_only
from ._openenv_local import InProcess
from ._openenv_server import Json, Server, Step
from ._seeded import Seeded, note_observation, require_same_episode, seed_of

logger = logging.getLogger("benchmax.bridges")
# The titles that a server gives its action's schema when the real actions are MCP tools.
_MCP_ACTIONS = ("Action", "CallToolAction", "ListToolsAction")


@attrs.frozen
class _Opened:
    source: InProcess | Server
    action_schema: Json


class OpenEnv(Seeded):
    """An OpenEnv environment. Its action, or each of its MCP tools, is a tool, and its steps' rewards add up.

    Args:
        env: A server's URL, `file.py[:Class]` or `package.module:Class`.
        config: Arguments for the class's constructor.
        reset: Arguments for every `reset`, besides the example's seed.
    """

    name = "openenv"
    system_prompt = "You act in an environment by calling its tools. Go on until your task there is done."
    max_turns = 50

    def __init__(
        self,
        *,
        env: str,
        config: dict[str, Any] | None = None,
        reset: dict[str, Any] | None = None,
        **sizes: int,
    ) -> None:
        super().__init__(**sizes)
        self._url, self._reset = env, reset or {}
        self._in_process: InProcess | None = None
        if not env.startswith(("http://", "https://", "ws://", "wss://")):
            self._in_process = InProcess(self._find_class(env), config or {})
        elif config:
            raise benchmax.UsageError("A server builds its own environment, so it takes no config.")

    def _find_class(self, name: str) -> type:
        self._require("openenv")
        from openenv.core.env_server import Environment

        if file := self._import_file("env", name):
            place, module, wanted = str(file.path), file.module, file.name
        else:
            place, _, wanted = name.partition(":")
            try:
                module = importlib.import_module(place)
            except ImportError as error:
                raise benchmax.UsageError(
                    f"env is a URL that starts with http://, file.py[:Class] or package.module:Class. {error}."
                ) from error
            self._imports += (place,)
        found: dict[str, object] = {
            key: value
            for key, value in vars(module).items()
            if inspect.isclass(value) and issubclass(value, Environment) and not inspect.isabstract(value)
        }
        cls: Any = named_or_only(place, wanted or None, found, "OpenEnv environment")
        if not cls.SUPPORTS_CONCURRENT_SESSIONS:
            logger.warning(
                "%s does not set SUPPORTS_CONCURRENT_SESSIONS. Each rollout has its own instance, but if "
                "instances share anything, serve it and give the URL.",
                cls.__name__,
            )
        return cls  # type: ignore[no-any-return]

    def rows(self, split: str) -> Iterator[dict[str, Any]]:
        return ({"seed": seed} for seed in self._seeds(split))

    def preprocess(self, example: benchmax.Example) -> benchmax.Example:
        """A row may have a `seed`, further arguments for `reset`, and a prompt to put before the observation."""
        reset = example.info.get("reset") or {}
        reset = json.loads(reset) if isinstance(reset, str) else dict(reset)
        if "seed" in example.info or not (reset or example.messages):
            reset["seed"] = seed_of(example)
        label = [{"role": "user", "content": f"An episode with {json.dumps(reset, sort_keys=True)}"}]
        info = {"reset": reset, "has_prompt": bool(example.messages)}
        return example.replace(messages=example.messages or label, info=info)

    async def lifespan(self) -> AsyncIterator[_Opened]:
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=60)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
            source = self._in_process or Server(self._url, http)
            yield _Opened(source, await source.action_schema())

    async def provision(self, rollout: benchmax.Rollout) -> AsyncIterator[None]:
        opened, example = self.resource(_Opened), rollout.example
        async with opened.source.episode(self._reset | example.info["reset"]) as (first, step):
            seen = _as_text(first["observation"]) if first["observation"] else "Begin."
            rollout.set_prompt(_before(example.messages, seen) if example.info["has_prompt"] else seen)
            if opened.action_schema.get("title") in _MCP_ACTIONS:
                listed = (await step({"type": "list_tools"}))["observation"]["tools"]
                if not listed:
                    raise RuntimeError("The environment listed no MCP tools.")
                rollout.add_tools(
                    benchmax.Tool(function=functools.partial(_call_tool, step, tool["name"]), **tool)
                    for tool in listed
                )
            else:
                rollout.add_tools([_action_tool(step, opened.action_schema)])
            yield

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        require_same_episode(rollout)
        return {"reward": 0}  # Each step has added its own reward.


def _before(prompt: list[Json], observation: str) -> list[Json]:
    """Chat templates want no two user messages in a row."""
    *earlier, last = prompt
    if last["role"] == "user" and isinstance(last["content"], str):
        return [*earlier, last | {"content": f"{last['content']}\n\n{observation}"}]
    return [*prompt, {"role": "user", "content": observation}]


def _as_text(observation: Json) -> str:
    return json.dumps(observation, ensure_ascii=False)


def _action_tool(step: Step, schema: Json) -> benchmax.Tool:
    async def act(rollout: benchmax.Rollout, /, **action: Any) -> str:
        return _as_text(await _take(step, rollout, action))

    # Every action inherits `metadata`, which is for the caller's own notes.
    fields = {name: field for name, field in schema.get("properties", {}).items() if name != "metadata"}
    shown = {key: value for key, value in schema.items() if key not in ("title", "description")}
    description = schema.get("description") or "Take one action, and see what follows."
    return benchmax.Tool(
        function=act, name="step", description=description, input_schema=shown | {"properties": fields}
    )


async def _call_tool(step: Step, name: str, rollout: benchmax.Rollout, /, **arguments: Any) -> str:
    seen = await _take(step, rollout, {"type": "call_tool", "tool_name": name, "arguments": arguments})
    if error := seen.get("error"):
        if error["error_type"] == "transport_error":
            raise RuntimeError(error["message"])
        raise benchmax.ToolError(error["message"])
    result = seen.get("result", seen)
    blocks = result.get("content") if isinstance(result, dict) else None
    if isinstance(blocks, list) and all(isinstance(block, dict) and "text" in block for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    return result if isinstance(result, str) else _as_text(result)


async def _take(step: Step, rollout: benchmax.Rollout, action: Json) -> Json:
    result = await step(action)
    if result.get("reward") is not None:
        rollout.add_reward(result["reward"])
    if result.get("done"):
        rollout.stop()
    observation: Json = result["observation"]
    note_observation(rollout, observation)
    return observation
