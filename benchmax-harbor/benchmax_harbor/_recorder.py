"""The endpoint that outside agents call. It passes each request to the rollout's policy and records it."""

import asyncio
import contextlib
import contextvars
import json
import secrets
import socket
import time
from collections.abc import Iterator
from typing import Any, Self

from aiohttp import web

import benchmax

Message = dict[str, Any]
_MAX_REQUEST_BYTES = 32 << 20


class Line:
    """One rollout's model calls."""

    def __init__(self, rollout: benchmax.Rollout, policy: benchmax.Policy) -> None:
        self.token = "sk-" + secrets.token_hex(24)
        self.in_flight = 0
        self.limit_met: benchmax.StopReason | None = None
        self.fatal: benchmax.FatalError | None = None
        self._rollout = rollout
        self._policy = policy
        self._recorded = False
        # Requests arrive in the server's tasks, which know neither the rollout's credentials nor its seed.
        self._context = contextvars.copy_context()
        self._said: dict[tuple[int | None, str], Message] = {}

    async def complete(self, messages: list[Message], tools: list[Message]) -> benchmax.Reply:
        rollout, began = self._rollout, time.monotonic()
        if rollout.usage["turns"] + self.in_flight >= rollout.env.max_turns:
            rollout.stop(benchmax.StopReason.MAX_TURNS_EXCEEDED)
        if rollout.done:
            raise _error(web.HTTPBadRequest, "The episode is over.")
        messages = [self._restored(place, message) for place, message in enumerate(messages)]
        self.in_flight += 1
        try:
            reply = await asyncio.create_task(self._ask(messages, tools), context=self._context.copy())
            self.limit_met = reply.cut_short_by()
        except benchmax.ContextExceeded as error:  # The agent may shorten its history and go on.
            self.limit_met = benchmax.StopReason.CONTEXT_EXCEEDED
            cause = "This model's maximum context length is exceeded."
            raise _error(web.HTTPBadRequest, cause, "context_length_exceeded") from error
        except Exception as error:
            try:
                rollout.fail("policy", error)
            except benchmax.FatalError as fatal:
                self.fatal = fatal
            raise _error(web.HTTPBadRequest, "The model's endpoint failed.") from error
        finally:
            self.in_flight -= 1
            rollout.timing["model"] += time.monotonic() - began
        message = _assistant_message(reply)
        gist = repr(_gist([message]))
        self._said[len(messages), gist] = self._said[None, gist] = message
        if not rollout.done:
            self._record(messages, message, tools)
            rollout.count(reply)
        whole = "tool_calls" if "tool_calls" in message else "stop"
        ending = {None: whole, benchmax.StopReason.CONTENT_FILTER: "content_filter"}.get(
            self.limit_met, "length"
        )
        return benchmax.Reply(message=message, finish_reason=ending, usage=reply.usage)

    async def _ask(self, messages: list[Message], tools: list[Message]) -> benchmax.Reply:
        return await self._policy(
            benchmax.Request(messages=messages, tools=tools, rollout_id=self._rollout.id)
        )

    def _restored(self, place: int, message: Message) -> Message:
        """Give a past reply back the fields that the agent's client dropped. The model's server may need them."""
        gist = repr(_gist([message])) if message["role"] == "assistant" else ""
        if not (said := self._said.get((place, gist)) or self._said.get((None, gist))):
            return message
        pairs = zip(said.get("tool_calls", ()), message.get("tool_calls") or (), strict=True)
        calls = [ours | {"id": theirs.get("id") or ours["id"]} for ours, theirs in pairs]
        return said | {"content": message.get("content")} | ({"tool_calls": calls} if calls else {})

    def _record(self, messages: list[Message], reply: Message, tools: list[Message]) -> None:
        rollout = self._rollout
        continues = self._recorded and _gist(messages[: len(rollout.messages)]) == _gist(rollout.messages)
        if self._recorded and not continues:
            rollout.info["history_rewritten"] = True
            rollout.info.setdefault("earlier_conversations", []).append(rollout.messages)
        if not continues:
            rollout.prompt_length = len(messages)
        rollout.messages = [*messages, reply]
        rollout.info["tools"] = tools
        rollout.usage["tool_calls"] += len(reply.get("tool_calls", ()))
        self._recorded = True


def _assistant_message(reply: benchmax.Reply) -> Message:
    message: Message = {"content": None, **reply.message, "role": "assistant"}
    calls = []
    for call in message.pop("tool_calls", None) or ():
        arguments = call["function"].get("arguments", "")
        function = call["function"] | {
            "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)
        }
        calls.append(
            call
            | {
                "id": call.get("id") or f"call_{secrets.token_hex(6)}",
                "type": "function",
                "function": function,
            }
        )
    return message | ({"tool_calls": calls} if calls else {})


def _gist(messages: list[Message]) -> list[object]:
    """What a chat template would render. Clients differ in the rest, such as null fields and the spacing of JSON."""

    def content(value: Any) -> object:
        parts = value if isinstance(value, list) else [{"text": value or ""}]
        return "".join(
            str(part.get("text", part)) if isinstance(part, dict) else str(part) for part in parts
        ).strip()

    def call(value: Any) -> object:
        try:
            return value["function"]["name"], json.loads(value["function"]["arguments"])
        except (KeyError, TypeError, ValueError):
            return value.get("function") if isinstance(value, dict) else value

    return [(m["role"], content(m.get("content")), [*map(call, m.get("tool_calls") or ())]) for m in messages]


def _error(kind: type[web.HTTPException], message: str, code: str | None = None) -> web.HTTPException:
    body = {"error": {"message": message, "type": "invalid_request_error", "code": code}}
    return kind(text=json.dumps(body), content_type="application/json")


class Recorder:
    """Serves `POST /v1/chat/completions`. A request's bearer token names its rollout."""

    def __init__(self, listen: str, public_url: str | None) -> None:
        self._listen = listen
        self._lines: dict[str, Line] = {}
        self.url = public_url or ""

    async def __aenter__(self) -> Self:
        host, _, port = self._listen.rpartition(":")
        try:
            server = socket.create_server((host, int(port)))
        except (OSError, OverflowError) as error:
            raise benchmax.UsageError(f"Cannot listen on {self._listen}: {error}") from error
        application = web.Application(client_max_size=_MAX_REQUEST_BYTES)
        application.router.add_post("/v1/chat/completions", self._handle)
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=1
        )
        await self._runner.setup()
        await web.SockSite(self._runner, server).start()
        self.url = self.url or f"http://{host}:{server.getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    @contextlib.contextmanager
    def connect(self, line: Line) -> Iterator[None]:
        self._lines[line.token] = line
        try:
            yield
        finally:
            del self._lines[line.token]

    async def _handle(self, request: web.Request) -> web.Response:
        line = self._lines.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if line is None:
            raise _error(web.HTTPUnauthorized, "This key belongs to no running rollout.")
        try:
            body = json.loads(await request.read())
            messages, tools = list(body["messages"]), list(body.get("tools") or ())
            _gist(messages)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise _error(web.HTTPBadRequest, "The body must be JSON with a list of messages.") from None
        reply = await line.complete(messages, tools)
        usage = {name: reply.usage.get(name, 0) for name in ("prompt_tokens", "completion_tokens")}
        answer = {
            "id": f"chatcmpl-{secrets.token_hex(8)}",
            "created": int(time.time()),
            "model": str(body.get("model", "")),
            "usage": usage | {"total_tokens": sum(usage.values())},
        }
        choice = {"index": 0, "finish_reason": reply.finish_reason}
        if not body.get("stream"):
            return web.json_response(
                answer | {"object": "chat.completion", "choices": [choice | {"message": reply.message}]}
            )
        calls = [call | {"index": index} for index, call in enumerate(reply.message.get("tool_calls", ()))]
        delta = reply.message | ({"tool_calls": calls} if calls else {})
        chunk = answer | {"object": "chat.completion.chunk", "choices": [choice | {"delta": delta}]}
        return web.Response(
            text=f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", content_type="text/event-stream"
        )
