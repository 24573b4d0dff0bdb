"""The server that agents call in their vendor's place. A request's key says which rollout it belongs to."""

from __future__ import annotations

import asyncio
import contextlib
import json
import socket
from collections.abc import AsyncIterator
from typing import Any, Self

import msgspec
from aiohttp import web

import benchmax
from benchmax.utils import answer_mcp

from . import _anthropic, _chat, _responses
from ._line import Line
from ._wire import Json, Refusal, Unsupported, encode

_MAX_REQUEST_BYTES = 32 << 20
_BACKLOG = 4096
_APIS = {"/chat/completions": _chat.answer, "/responses": _responses.answer, "/messages": _anthropic.answer}


class Gateway:
    """Speaks OpenAI's chat completions and Responses, Anthropic's messages, and MCP for the environment's tools.

    It listens inside `async with`, which may nest, on that block's event loop.

    Args:
        listen: `HOST:PORT`. Port 0 takes a free one.
        url: Its base URL as agents reach it, ending in `/v1`, where that is not the address that it listens on.
    """

    def __init__(self, listen: str = "127.0.0.1:0", url: str | None = None) -> None:
        self._listen, self._public_url = listen, url
        self._lines: dict[str, Line] = {}
        self._users = 0
        self._changing = asyncio.Lock()
        self._url = ""

    async def __aenter__(self) -> Self:
        async with self._changing:
            if not self._users:
                await self._serve()
            self._users += 1
        return self

    async def _serve(self) -> None:
        host, _, port = self._listen.rpartition(":")
        try:
            server = socket.create_server((host, int(port)))
        except (OSError, OverflowError, ValueError) as error:
            raise benchmax.UsageError(f"Cannot listen on {self._listen}: {error}") from error
        self._url = (self._public_url or f"http://{host}:{server.getsockname()[1]}/v1").rstrip("/")
        handler = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(handler, shutdown_timeout=1)
        await self._runner.setup()
        await web.SockSite(self._runner, server, backlog=_BACKLOG).start()

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            await self._runner.cleanup()

    @contextlib.asynccontextmanager
    async def connect(self, rollout: benchmax.Rollout, policy: benchmax.Policy) -> AsyncIterator[Line]:
        """Give a rollout a key that works inside this block. Calls that are made with it go to `policy`.

        They count towards the rollout's `usage` and `max_turns`. A failure of the policy leaves the rollout
        unscored, and its FatalError is raised as the block ends.
        """
        async with self:
            line = Line(rollout, policy, self._url)
            self._lines[line._key] = line
            try:
                yield line
            finally:
                del self._lines[line._key]
                await line._close()
        if line._fatal:
            raise line._fatal

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        path, headers = request.path.rstrip("/"), request.headers
        if path.startswith("/mcp/"):
            key = path.removeprefix("/mcp/")
        else:
            key = headers.get("X-Api-Key") or headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            return await self._route(request, path.removeprefix("/v1"), key)
        except Refusal as refusal:
            if isinstance(refusal, Unsupported):
                self._line(key)._reason_not_to_score = str(refusal)
            form = _anthropic.error if "/messages" in path else _chat.error
            return _json(form(refusal), refusal.status)

    def _line(self, key: str) -> Line:
        if key not in self._lines:
            raise Refusal("This key belongs to no running rollout.", status=401, code="invalid_api_key")
        return self._lines[key]

    async def _route(self, request: web.BaseRequest, path: str, key: str) -> web.Response:
        self._line(key)
        if path.startswith("/mcp/") and request.method != "POST":
            return web.Response(status=405, headers={"Allow": "POST"})  # There is no stream and no session.
        if path == "/models":
            model = {"id": "policy", "object": "model", "created": 0, "owned_by": "benchmax"}
            return _json({"object": "list", "data": [model]})
        if request.method != "POST" or not (path in _APIS or path.startswith("/mcp/")):
            raise Unsupported(f"{request.method} {request.path[:100]}", status=404)
        body = await _read(request)
        line = self._line(key)  # The rollout may have ended meanwhile.
        try:
            if path not in _APIS:
                return await answer_mcp(request, body, line._rollout, line._call_tool)
            answer = await _APIS[path](line, body)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise Refusal(f"The request does not have the form that this API takes: {error!r:.200}") from None
        if isinstance(answer, bytes):
            return web.Response(body=answer, content_type="text/event-stream")
        return _json(answer)


async def _read(request: web.BaseRequest) -> Json:
    data = bytearray()
    while chunk := await request.content.readany():
        data += chunk
        if len(data) > _MAX_REQUEST_BYTES:
            raise Refusal(f"A request has at most {_MAX_REQUEST_BYTES >> 20} MiB.", status=413)
    try:
        try:
            body = msgspec.json.decode(data)
        except msgspec.DecodeError:  # Half of a surrogate pair, which only the standard decoder takes.
            body = json.loads(data)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Refusal("The body must be a JSON object.")
    return body


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")
