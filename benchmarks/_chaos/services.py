"""An MCP server, an embedding model, a search service and a judge, with the oddities of real ones."""

import asyncio
import json
import random
import re
import zlib

from aiohttp import web

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PING_ARGUMENTS = {
    "times": {"type": "integer", "minimum": 0, "exclusiveMinimum": True},
    "note": {"type": "string", "nullable": True},
    "route": {"$ref": "#/$defs/Gone"},
}
TOOLS = [
    {
        "name": "net.ping",
        "inputSchema": {"type": "object", "properties": PING_ARGUMENTS},
        "outputSchema": {"type": "object", "required": ["never_sent"]},
    },
    *({"name": name, "inputSchema": {"type": "object"}} for name in ("查询", "搜索", "long" * 20)),
]
PONG = [{"type": "text", "text": "pong"}, {"type": "image", "mimeType": "image/png", "data": PIXEL}]


class BusyMcpServer:
    """It turns away a third of the calls, for longer than a rollout's time limit, but never twice for one rollout."""

    def __init__(self):
        self._chance, self._turned_away = random.Random(0), set()

    async def answer(self, request):
        message = await request.json()
        if "id" not in message:
            return web.Response(status=202)
        if message["method"] == "initialize":
            info = {"name": "busy", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        elif message["method"] == "tools/list":
            result = {"tools": TOOLS}
        else:
            rollout = message["params"]["_meta"]["benchmax/rollout_id"]
            if rollout not in self._turned_away and self._chance.random() < 1 / 3:
                self._turned_away.add(rollout)
                return web.Response(status=self._chance.choice([429, 503]), headers={"Retry-After": "3"})
            await asyncio.sleep(0.1)
            result = {"content": PONG, "structuredContent": {}}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})


async def embed(request):
    """Count hashed words. Like Gemini, it takes 100 texts at most, and gives the first no `index`."""
    texts = (await request.json())["input"]
    if len(texts) > 100:
        return web.json_response(
            {"error": {"message": "at most 100 requests can be in one batch"}}, status=400
        )
    data = []
    for index, text in enumerate(texts):
        vector = [0.01] * 256
        for word in text.lower().split():
            vector[zlib.crc32(word.encode(errors="replace")) % 256] += 1
        data.append({"embedding": vector} | ({"index": index} if index else {}))
    return web.json_response({"data": data})


class CrowdedSearch:
    """A Turbopuffer namespace, which refuses a seventeenth query at once. `peak` is the most that it has had."""

    LIMIT = 16

    def __init__(self, mistakes):
        self._mistakes, self._open, self.peak = mistakes, 0, 0

    async def answer(self, request):
        if self._open >= self.LIMIT:
            self._mistakes.append("Too many concurrent queries to a namespace.")
            return web.json_response({"status": "error", "error": self._mistakes[-1]}, status=429)
        shelves = re.findall(r"shelf (\d+)", (await request.json())["rank_by"][2])
        self._open += 1
        self.peak = max(self.peak, self._open)
        try:
            await asyncio.sleep(0.5)
        finally:
            self._open -= 1
        rows = [
            {
                "id": int(n),
                "$dist": 1.0,
                "filename": f"shelf-{n}.md",
                "content": f"Shelf {n} holds crate {n}.",
            }
            for n in shelves
        ]
        return web.json_response({"rows": rows, "billing": {}, "performance": {}})


async def judge(request):
    """Slowly give 1 to a response that is the reference."""
    case = json.loads((await request.json())["messages"][1]["content"])
    await asyncio.sleep(0.15)
    verdict = {"reasoning": "Compared.", "score": int(case["response"] == case["reference"])}
    message = {"role": "assistant", "content": json.dumps(verdict)}
    return web.json_response({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})
