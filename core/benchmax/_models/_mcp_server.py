"""One rollout's tools over MCP's streamable HTTP, in both the handshake and the sessionless protocol."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any

from .._kernel._rollout import Rollout
from .._plumbing._json import dumps
from .._version import __version__

if TYPE_CHECKING:
    from aiohttp import web

Json = dict[str, Any]
_HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_SESSIONLESS_VERSION = "2026-07-28"
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,")
Call = Callable[[Hashable | None, str, Any], Awaitable[Json]]


async def answer_mcp(request: web.BaseRequest, message: Json, rollout: Rollout, call: Call) -> web.Response:
    """Answer one JSON-RPC message. `await call(key, name, arguments)` gives a tool's `content` and `is_error`.

    It must run the tool at most once for a key that is not None.
    """
    from aiohttp import web

    method, params = message.get("method"), message.get("params") or {}
    if "id" not in message or method is None:
        return web.Response(status=202)
    if not isinstance(params, dict) or not isinstance(message["id"], str | int):
        return _reply(None, error={"code": -32600, "message": "This is not a JSON-RPC request."})
    about = {"capabilities": {"tools": {}}, "instructions": _task(rollout)}
    uncached = {"cacheScope": "private", "ttlMs": 0}
    result: Json
    match method:
        case "initialize":
            wanted = params.get("protocolVersion")
            version = wanted if wanted in _HANDSHAKE_VERSIONS else _HANDSHAKE_VERSIONS[0]
            info = {"name": "benchmax", "version": __version__}
            response = _reply(message["id"], result={"protocolVersion": version, "serverInfo": info, **about})
            response.headers["Mcp-Session-Id"] = os.urandom(16).hex()
            return response
        case "server/discover":
            result = {"supportedVersions": [_SESSIONLESS_VERSION], **about, **uncached}
        case "ping":
            result = {}
        case "tools/list":
            functions = [tool["function"] for tool in rollout.tool_definitions]
            tools = [
                {"name": f["name"], "description": f["description"], "inputSchema": f["parameters"]}
                for f in functions
            ]
            result = {"tools": tools, **uncached}
        case "tools/call" if isinstance(params.get("name"), str):
            # Request ids start again with each client, so they mark a retry only within a session.
            session = request.headers.get("Mcp-Session-Id")
            key = request.headers.get("Idempotency-Key") or (session and (session, message["id"])) or None
            called = await call(key, params["name"], params.get("arguments") or {})
            result = {"content": _blocks(called["content"]), "isError": called["is_error"]}
        case "tools/call":
            return _reply(message["id"], error={"code": -32602, "message": "Name the tool to call."})
        case _:
            return _reply(message["id"], error={"code": -32601, "message": "Only tools are offered here."})
    if request.headers.get("Mcp-Protocol-Version") == _SESSIONLESS_VERSION or method == "server/discover":
        result["resultType"] = "complete"
    return _reply(message["id"], result=result)


def _reply(request_id: str | int | None, **body: Json) -> web.Response:
    from aiohttp import web

    return web.Response(
        body=dumps({"jsonrpc": "2.0", "id": request_id, **body}), content_type="application/json"
    )


def _task(rollout: Rollout) -> str:
    prompt = rollout.messages[: rollout.prompt_length]
    return "\n\n".join(
        block["text"] for m in prompt for block in _blocks(m.get("content")) if "text" in block
    )


def _blocks(content: str | list[Json] | None) -> list[Json]:
    if not isinstance(content, list):
        return [{"type": "text", "text": content or ""}]
    blocks = []
    for part in content:
        url = part["image_url"].get("url", "") if part.get("type") == "image_url" else ""
        if match := _DATA_URL.match(url):
            blocks.append({"type": "image", "mimeType": match[1], "data": url[match.end() :]})
        else:
            blocks.append({"type": "text", "text": url or part.get("text", "")})
    return blocks
