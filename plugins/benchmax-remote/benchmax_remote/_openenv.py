"""An environment in OpenEnv's protocol: `reset`, `step` and `state` over a WebSocket, one rollout at a time."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import os

from aiohttp import WSMsgType, web

from benchmax import Delegator, Env, Example, Game, Outcome, Rollout, StartError, UsageError
from benchmax.utils import text_of

from ._catalog import Catalog
from ._metrics import Metrics
from ._seats import Seats
from ._wire import Json, Refusal, dumps, field

_HEARTBEAT_SECONDS = 300
_REPLY = "What the model says. It is its final answer, unless the environment talks on."
_SCHEMA = {
    "action": {
        "title": "Reply",
        "description": _REPLY,
        "type": "object",
        "properties": {"message": {"type": "string"}},
        "required": ["message"],
    },
    "observation": {
        "type": "object",
        "properties": {
            "text": {"type": "string", "description": "The new messages, joined."},
            "messages": {"type": "array", "description": "The new messages, in OpenAI's form."},
        },
    },
    "state": {
        "type": "object",
        "properties": {"episode_id": {"type": "string"}, "step_count": {"type": "integer"}},
    },
}


class _Unscored(Exception):
    """OpenEnv has no word for this, and its clients count a missing reward as 0. So it is sent as an error."""

    def __init__(self, outcome: Outcome) -> None:
        error = outcome.error or {}
        super().__init__(f"The rollout is unscored: {error.get('stage')}: {error.get('message')}")


class OpenEnvRoutes:
    """Each connection takes one of the host's slots for as long as it is open."""

    def __init__(self, env: Env, seats: Seats, metrics: Metrics, *, max_bytes: int) -> None:
        self.env, self.metrics, self._seats, self._catalog = env, metrics, seats, Catalog(env)
        self._max_bytes, self._idle_seconds = max_bytes, env.idle_seconds
        self._unseeded = itertools.count()

    async def health(self) -> Json:
        return {"status": "healthy"}

    async def schema(self) -> Json:
        return _SCHEMA

    async def metadata(self) -> Json:
        return {
            "name": self.env.name,
            "description": (type(self.env).__doc__ or "").strip().partition("\n")[0],
        }

    async def example(self, reset: Json) -> Example:
        """Choose by `example_id`, or by `seed`, or else take the next one. The split is `train` unless named."""
        split = field(reset, "split", str, None) or ("train" if self.env.spec.data is None else None)
        if example_id := field(reset, "example_id", str, None):
            return await self._catalog.find(example_id, split)
        seed = field(reset, "seed", int, None)
        return await self._catalog.pick(split, next(self._unseeded) if seed is None else seed)

    async def connect(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=self._max_bytes, heartbeat=_HEARTBEAT_SECONDS)
        await socket.prepare(request)
        inbox: asyncio.Queue[str | None] = asyncio.Queue(16)

        async def listen() -> None:
            # Reading all the time also answers the client's pings during a slow step.
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    await inbox.put(message.data)
            await inbox.put(None)

        key, listening = os.urandom(12).hex(), asyncio.create_task(listen())
        try:
            seat = self._seats.take(key, client="")
            await seat.once(None, lambda: self._converse(socket, inbox))
        except Refusal as refusal:
            # OpenEnv's client reads only after it has sent, and would miss a reason that came with the close.
            with contextlib.suppress(TimeoutError, ConnectionError):
                await asyncio.wait_for(inbox.get(), 5)
                await _send(
                    socket, _error("CAPACITY_REACHED" if refusal.code == "full" else "SESSION_ERROR", refusal)
                )
        finally:
            await self._seats.release(key, "closed")
            await socket.close()
            listening.cancel()
        return socket

    async def _converse(self, socket: web.WebSocketResponse, inbox: asyncio.Queue[str | None]) -> Json:
        session = _Session(self)
        try:
            with contextlib.suppress(TimeoutError, ConnectionError):
                while (text := await asyncio.wait_for(inbox.get(), self._idle_seconds)) is not None:
                    if (answer := await session.answer(text)) is None:
                        break
                    await _send(socket, answer)
        finally:
            await session.close()
        return {}


class _Session:
    def __init__(self, routes: OpenEnvRoutes) -> None:
        self._routes = routes
        self._rollout: Rollout | None = None
        self._steps = 0

    async def close(self) -> None:
        if self._rollout:
            await self._rollout.close()

    async def answer(self, text: str) -> Json | None:
        """Answer one message. None means that the client has said goodbye."""
        try:
            message = json.loads(text)
        except (ValueError, RecursionError) as error:
            return _error("INVALID_JSON", error)
        try:
            match message.get("type") if isinstance(message, dict) else None:
                case "reset":
                    return {
                        "type": "observation",
                        "data": await self._reset(field(message, "data", dict, {})),
                    }
                case "step":
                    return {"type": "observation", "data": await self._step(field(message, "data", dict))}
                case "state":
                    episode_id = self._rollout and self._rollout.id
                    return {"type": "state", "data": {"episode_id": episode_id, "step_count": self._steps}}
                case "close":
                    return None
            return _error("UNKNOWN_TYPE", "A message's type is reset, step, state or close.")
        except Refusal as error:
            return _error("VALIDATION_ERROR", error)
        except Exception as error:
            return _error("SESSION_ERROR", error)

    async def _reset(self, arguments: Json) -> Json:
        example = await self._routes.example(arguments)
        await self.close()
        self._rollout, self._steps = None, 0
        try:
            self._rollout = rollout = await self._routes.env.start(example)
        except StartError as error:
            raise _Unscored(error.outcome) from None
        first = {"example_id": example.id, "tool_definitions": rollout.tool_definitions}
        return {"observation": _observation(rollout.messages) | first, "reward": None, "done": False}

    async def _step(self, action: Json) -> Json:
        rollout, kind = self._rollout, action.get("type")
        if kind == "list_tools":
            functions = [tool["function"] for tool in (rollout or self._routes.env).tool_definitions]
            tools = [
                {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
                for f in functions
            ]
            return {"observation": {"tools": tools}, "reward": None, "done": False}
        if rollout is None or rollout.done:
            raise Refusal(400, "bad_request", "No episode is in progress. Call reset.")
        if kind == "call_tool":
            name, arguments = field(action, "tool_name", str), field(action, "arguments", dict, {})
            call = {"type": "function", "function": {"name": name, "arguments": arguments}}
            await rollout.step({"tool_calls": [call]})
            result = rollout.calls[-1]
            failure = {"error_type": "execution_error", "message": result.text} if result.is_error else None
            observation = {"tool_name": name, "result": result.content, "error": failure}
        else:
            reply = field(action, "message", str | dict)
            if isinstance(reply, dict):
                field(reply, "content", str | list, None)
            observation = _observation(await rollout.step(reply))
        self._steps += 1
        if not rollout.done:
            return {"observation": observation, "reward": 0.0, "done": False}
        outcome = await rollout.finish()
        self._routes.metrics.tool_calls.inc(outcome.usage["tool_calls"])
        if not outcome.scored:
            raise _Unscored(outcome)
        ending = {"rewards": outcome.rewards, "stop_reason": outcome.stop_reason}
        return {"observation": observation | ending, "reward": outcome.reward, "done": True}


def require_servable(env: Env) -> None:
    """Refuse what one reward for one conversation cannot express."""
    for part in env.parts if isinstance(env, Delegator) else ():
        require_servable(part)
    if env.implements("group_reward") or isinstance(env, Game):
        raise UsageError(
            f"{env.name} has group rewards or roles, and OpenEnv scores one player's episode alone."
        )


def _observation(messages: list[Json]) -> Json:
    texts = [text_of(message["content"]) for message in messages]
    return {"text": "\n\n".join(filter(None, texts)), "messages": list(messages)}


def _error(code: str, cause: object) -> Json:
    return {"type": "error", "data": {"code": code, "message": str(cause) or repr(cause)}}


async def _send(socket: web.WebSocketResponse, answer: Json) -> None:
    await socket.send_str(dumps(answer).decode())
