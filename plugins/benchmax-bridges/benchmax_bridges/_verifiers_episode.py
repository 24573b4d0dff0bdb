"""One episode of a verifiers environment, run by verifiers itself.

verifiers records an episode by standing between a harness and the model's server. So we give it both: a plain
chat harness that runs in this process, and a server on loopback that hands each request to its rollout.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
import verifiers.v1 as vf
from aiohttp import web
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.harnesses.utils.mcp import call_mcp, connect_mcp

import benchmax

from ._peer_loop import Ask, Json, Verdict

__all__ = ["ChatHarness"]

# verifiers finds a harness by importing a top-level name, and looking in its `__all__`.
HARNESS_ID = "benchmax_bridges_harness"
sys.modules[HARNESS_ID] = sys.modules[__name__]
_MAX_REQUEST_BYTES = 256 << 20


class ChatHarness(vf.Harness[vf.HarnessConfig]):  # type: ignore[misc]
    """Asks the model and runs the task's tools, until a reply calls none."""

    APPENDS_SYSTEM_PROMPT = SUPPORTS_MCP = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: Any,
        trace: Any,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: Any,
    ) -> Any:
        system, prompt = self.resolve_prompt(data)
        messages = [{"role": "system", "content": system}] if system else []
        messages += (
            [{"role": "user", "content": prompt}] if isinstance(prompt, str) else map(message_to_wire, prompt)
        )
        servers = {"mcpServers": {name: {"url": url} for name, url in mcp_urls.items()}}
        headers = {"Authorization": f"Bearer {secret}"}
        async with contextlib.AsyncExitStack() as stack:
            http = await stack.enter_async_context(aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()))
            tools, names, connections = await connect_mcp(servers, stack)
            while True:
                body = {"model": ctx.model, "messages": messages} | ({"tools": tools} if tools else {})
                async with http.post(f"{endpoint}/chat/completions", json=body, headers=headers) as response:
                    if not response.ok:  # verifiers passes over this if the episode was stopped on purpose.
                        return vf.ProgramResult(1, "", await response.text())
                    messages.append(message := (await response.json())["choices"][0]["message"])
                if not message.get("tool_calls"):
                    return vf.ProgramResult(0, "", "")
                for call in message["tool_calls"]:
                    try:
                        arguments = json.loads(call["function"]["arguments"])
                    except ValueError:
                        result = "Error: The call was not valid."
                    else:
                        result = await call_mcp(connections, names, call["function"]["name"], arguments)
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


class Episodes:
    """An open verifiers environment, with the server that stands in for its model."""

    def __init__(self, env: Any) -> None:
        self._env, self._url = env, ""
        self._playing: dict[str, tuple[Ask, list[Any]]] = {}  # By the model name that each was given.

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        app.router.add_post("/v1/chat/completions", self._complete)
        await (runner := web.AppRunner(app, access_log=None, shutdown_timeout=1)).setup()
        try:
            await web.SockSite(runner, listener := socket.create_server(("127.0.0.1", 0))).start()
            self._url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            async with self._env.serving():
                yield
        finally:
            await runner.cleanup()

    async def _complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        ask, traces = self._playing.get(body.get("model"), (None, []))
        if ask and len(traces) == 1 and (completion := await ask(body["messages"], body.get("tools") or [])):
            return web.json_response(completion)
        for trace in traces:
            trace.stop("max_turns")
        return web.json_response({"error": {"message": "The model has no more turns."}}, status=400)

    async def play(self, task: Any, ask: Ask) -> Verdict:
        name, traces = os.urandom(16).hex(), list[Any]()
        client = vf.EvalClientConfig(base_url=self._url, api_key_var="BENCHMAX_BRIDGES_NEEDS_NO_KEY")
        self._playing[name] = ask, traces
        try:
            episode = await self._env.run_episode(task, vf.ModelContext(name, client), on_trace=traces.append)
        finally:
            del self._playing[name]
        if len(traces) > 1:
            raise benchmax.UsageError(
                f"{type(self._env).__name__} plays several conversations in an episode, and a rollout is one."
            )
        if not episode.ok:
            error = [*episode.errors, *(error for trace in traces for error in trace.errors)][-1]
            raise RuntimeError(f"verifiers failed: {error.type}: {error.message}")
        return _verdict(traces[0])


def _verdict(trace: Any) -> Verdict:
    if missing := [name for name, reward in trace.rewards.items() if reward is None]:
        raise RuntimeError(f"verifiers did not finish the reward {missing[0]!r}.")
    info: Json = {"metrics": dict(trace.metrics), "stop_condition": trace.stop_condition}
    return Verdict({name: reward.value for name, reward in trace.rewards.items()} or {"reward": 0.0}, info)
