"""An OpenAI-compatible server on loopback that misbehaves in every way we know of.

Each rollout draws a mood at its first turn, and says it in every message:
honest ones replay a reference episode through passing faults, garbled ones send nonsense, and doomed ones
meet an outage on their second turn. Like real providers, it wants its own fields back and refuses others.
"""

import asyncio
import itertools
import json
import random

from aiohttp import web

MOODS = ("[honest]", "[garbled]", "[doomed]")
ODD_TEXT = [
    "",
    "\0\ud83d",
    "9" * 5000,
    "'; DROP TABLE x; --",
    "9^9^9^9",
    "../" * 40,
    "while True: pass",
    "<answer>" * 9999,
]
OVERFLOWS = [
    "over the maximum context length",
    "The input token count exceeds the maximum number of tokens allowed",
    "input length and `max_tokens` exceed context limit",
    "Input tokens exceed the configured limit",
]
CUT_SHORT = ["length", "model_length", "content_filter", "repetition"]
HALF_SAID = "[half said]"
ODD_ARGUMENTS = ["[1]", "null", '{"city":', '"{}"', '{"rollout_id": 1}', "[" * 5000]


def prompt_key(messages):
    return json.dumps(
        [m["content"] for m in itertools.takewhile(lambda m: m["role"] != "assistant", messages)]
    )


def completion(message, finish):
    return web.json_response({"choices": [{"message": message, "finish_reason": finish}]})


def refusal(status, message):
    return web.json_response({"error": {"message": message}}, status=status)


class BusyMcpServer:
    """One tool, whose calls are turned away a third of the time, but never twice for one rollout."""

    def __init__(self):
        self.chance, self.turned_away = random.Random(0), set()

    async def __call__(self, request):
        message = await request.json()
        if "id" not in message:
            return web.Response(status=202)
        if message["method"] == "initialize":
            info = {"name": "busy", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        elif message["method"] == "tools/list":
            result = {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]}
        else:
            rollout = message["params"]["_meta"]["benchmax/rollout_id"]
            if rollout not in self.turned_away and self.chance.random() < 1 / 3:
                self.turned_away.add(rollout)
                return web.Response(status=self.chance.choice([429, 503]), headers={"Retry-After": "3"})
            await asyncio.sleep(0.2)
            result = {"content": [{"type": "text", "text": "pong"}]}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})


class ChaosModel:
    def __init__(self, episodes, latency, hang_seconds):
        self.episodes, self.latency, self.hang_seconds = episodes, latency, hang_seconds
        self.chance = random.Random(0)
        self.has_credit = True
        self.fields_lost = 0

    async def __call__(self, request):
        body = await request.json()
        said = [message for message in body["messages"] if message["role"] == "assistant"]
        if not self.has_credit:
            return refusal(402, "Insufficient Balance")
        if "max_tokens" in body:
            return refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if any("reasoning" in message for message in said):
            return refusal(400, "messages.2: property 'reasoning' is unsupported")
        calls = [call for message in said for call in message.get("tool_calls", ()) if call["id"] == "signed"]
        if any("reasoning_content" not in m for m in said) or any("extra_content" not in c for c in calls):
            self.fields_lost += 1
            return refusal(400, "A signature is missing.")
        mood = next((m for m in MOODS if said and m in (said[0]["content"] or "")), None)
        await asyncio.sleep(self.chance.uniform(0, 2 * self.latency))
        if mood == "[doomed]" or self.chance.random() < 0.12:
            return await self.fail(request)
        mood = mood or self.chance.choices(MOODS, (6, 3, 1))[0]
        turns = self.episodes.get(prompt_key(body["messages"]))
        finish = "stop"
        if mood == "[honest]" and turns:
            message = dict(turns[min(len(said), len(turns) - 1)])
        elif said and self.chance.random() < 0.1:
            return refusal(400, self.chance.choice(OVERFLOWS))
        else:
            mood = "[garbled]" if mood == "[honest]" else mood
            message = self.nonsense(body.get("tools", ()))
            finish = self.chance.choice(CUT_SHORT) if self.chance.random() < 0.1 else "stop"
        message["content"] = f"{mood}\n{message.get('content') or ''}"
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [
                call | {"id": "signed", "extra_content": {"signature": "s"}} for call in calls
            ]
        return completion(message | {"reasoning_content": "", "reasoning": "Hm."}, finish)

    def nonsense(self, tools):
        pick = self.chance.choice
        if not tools or self.chance.random() < 0.3:
            return {
                "content": pick(
                    [f"<answer>{pick(ODD_TEXT)}</answer>", "<tool_call>{", "<think>", pick(ODD_TEXT)]
                )
            }
        tool = pick(tools)["function"]
        fitting = json.dumps({name: pick(ODD_TEXT) for name in tool["parameters"].get("required", ())})
        function = {
            "name": pick([tool["name"]] * 5 + ["", "nothing"]),
            "arguments": pick([fitting] * 6 + ODD_ARGUMENTS),
        }
        return {"tool_calls": [{"id": "same", "type": "function", "function": function}] * pick([1, 1, 2])}

    async def fail(self, request):
        fault = self.chance.choice(
            ["500", "429", "hang", "reset", "cut off", "garbage", "ending", "error in 200"]
        )
        if fault == "ending":
            ending = self.chance.choice(["insufficient_system_resource", "network_error", "unheard_of"])
            return completion({"content": HALF_SAID}, ending)
        if fault == "error in 200":
            return refusal(200, "Provider returned error")
        if fault == "hang":
            await asyncio.sleep(self.hang_seconds)
        elif fault in ("reset", "cut off") and request.transport:
            if fault == "cut off":
                request.transport.write(
                    b'HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{"choices": [{"message"'
                )
            request.transport.close()
        elif fault == "garbage":
            return web.Response(body=self.chance.randbytes(200))
        return web.Response(status=429 if fault == "429" else 500, headers={"Retry-After": "1"})
