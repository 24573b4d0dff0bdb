"""What each route of a host does. `_host.py` decides who may call it."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Coroutine, Hashable
from pathlib import PurePosixPath
from typing import Any

import attrs
import prometheus_client
from aiohttp import web

from benchmax import Env, Example, Outcome, Rollout, StartError, StopReason, ToolError
from benchmax.utils import answer_mcp, in_thread

from ._catalog import Catalog
from ._metrics import Metrics
from ._relay import Relay, read_reply
from ._seats import Seat, Seats, gone
from ._tokens import Grant, issue_token
from ._wire import PROTOCOL, Json, Refusal, field

_KEY = re.compile(r"[A-Za-z0-9_-]{1,128}")
_MAX_PAGE = 1000
_ROLES = ("system", "developer", "user", "assistant", "tool")


@attrs.frozen
class Call:
    """A request that has been let in. `body` is its JSON object, if it has one."""

    request: web.Request
    grant: Grant
    body: Json

    @property
    def key(self) -> str:
        return self.request.match_info["key"]

    @property
    def client(self) -> str:
        return self.request.headers.get("Benchmax-Client", "")


class Routes:
    def __init__(self, env: Env, seats: Seats, metrics: Metrics, secret: str, digest: str) -> None:
        self._env, self._seats, self._metrics, self._secret, self._digest = (
            env,
            seats,
            metrics,
            secret,
            digest,
        )
        self._catalog = Catalog(env)
        self._tools = env.tool_definitions

    async def health(self, call: Call) -> Json:
        seats = self._seats
        status = "draining" if seats.draining else "ok"
        return {"status": status, "open_rollouts": seats.taken, "max_rollouts": seats.capacity}

    async def metrics(self, call: Call) -> web.Response:
        headers = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
        return web.Response(body=prometheus_client.generate_latest(self._metrics.registry), headers=headers)

    async def describe(self, call: Call) -> Json:
        env = self._env
        return {
            "protocol": PROTOCOL,
            "name": env.name,
            "spec": env.spec.to_json(),
            "digest": self._digest,
            "system_prompt": env.system_prompt,
            "tools": self._tools,
            "group_reward": env.implements("group_reward"),
            "lease_seconds": self._seats.lease_seconds,
        }

    async def renew(self, call: Call) -> Json:
        self._seats.renew(call.client)
        self._seats.forget(map(str, field(call.body, "collected", list, [])))
        try:
            reports = self._env.reports()
        except Exception as error:  # A fault in a report must not make a working host look lost.
            reports = {"report_failed": repr(error)}
        mine = {"yours": self._seats.held_by(call.client), "reports": reports}
        return await self.health(call) | mine

    async def examples(self, call: Call) -> Json:
        query = call.request.query
        numbers = [query.get("offset", "0"), query.get("limit", "100")]
        if not all(re.fullmatch("[0-9]{1,9}", number) for number in numbers) or int(numbers[1]) > _MAX_PAGE:
            raise Refusal(400, "bad_request", f"`offset` and `limit` are counts, `limit` up to {_MAX_PAGE}.")
        page = await self._catalog.page(query.get("split"), *map(int, numbers))
        return {"examples": [{"id": e.id, "source_id": e.source_id, "messages": e.messages} for e in page]}

    async def _example(self, body: Json) -> Example:
        given = field(body, "example", dict, None)
        if given is None:
            return await self._catalog.find(field(body, "example_id", str), field(body, "split", str, None))
        _check_messages(field(given, "messages", list))
        return Example.from_json(
            given | {"id": field(given, "id", str, ""), "info": field(given, "info", dict, {})}
        )

    async def start(self, call: Call) -> Json:
        key, seats = call.key, self._seats
        if not _KEY.fullmatch(key):
            raise Refusal(400, "bad_request", "A rollout's key has up to 128 letters, digits, `_` and `-`.")
        seconds = field(call.body, "player_seconds", int, 3600)
        rollout_id = field(call.body, "rollout_id", str, key)
        example = await self._example(call.body)
        seat = seats.find(key) if key in seats.by_key else seats.take(key, call.client)
        if not seat.open and "start" not in seat.answers:
            raise Refusal(409, "key_used", "That key belongs to a rollout that has ended. Choose a new one.")

        async def start() -> Json:
            try:
                seat.rollout = await self._env.start(example, rollout_id=rollout_id)
            except StartError as error:
                await seats.release(key, "unscored")
                return {"outcome": error.outcome.to_json()}
            except Exception:
                await seats.release(key, "unscored")
                raise
            token = issue_token(self._secret, role="player", rollout=key, seconds=seconds)
            view = _view(seat.rollout, {"messages": 0, "logs": 0})
            if (tools := seat.rollout.tool_definitions) != self._tools:
                view["tools"] = tools
            return {"rollout_id": rollout_id, "player_token": token, **view}

        return await seat.once("start", start)

    async def _act(self, call: Call, action: Callable[[Seat], Coroutine[Any, Any, Json]]) -> Json:
        seat, token = self._seats.find(call.key), call.request.headers.get("Idempotency-Key")
        # A player's keys are apart from the trainer's, or it could ask for the trainer's answers again.
        key = token and (call.grant.role, call.request.path, token)
        return await seat.once(key or None, functools.partial(action, seat))

    async def tools(self, call: Call) -> Json:
        return {"tools": self._seats.find(call.key).live.tool_definitions}

    async def _call(self, seat: Seat, name: str, arguments: Any, seen: Json | None) -> Json:
        rollout = seat.live
        if rollout.done and seen is None:  # Not recorded, so that a player cannot grow a transcript for ever.
            return {"content": "Error: The episode is over.", "is_error": True, "done": True}
        result = await rollout.call(name, arguments)
        answer = {"content": result.content, "is_error": result.is_error, "done": rollout.done}
        return answer if seen is None else answer | {"arguments": result.arguments} | _view(rollout, seen)

    async def call(self, call: Call) -> Json:
        name, arguments = field(call.body, "name", str), call.body.get("arguments", "")
        seen = _seen(call) if call.grant.role == "trainer" else None
        return await self._act(call, lambda seat: self._call(seat, name, arguments, seen))

    async def mcp(self, call: Call) -> web.Response:
        seat = self._seats.find(call.key)

        async def run(key: Hashable | None, name: str, arguments: Any) -> Json:
            return await seat.once(key and ("player", key), lambda: self._call(seat, name, arguments, None))

        if call.request.method != "POST":  # There is no stream to listen to, and no session to end.
            return web.Response(status=405, headers={"Allow": "POST"})
        return await answer_mcp(call.request, call.body, seat.live, run)

    async def step(self, call: Call) -> Json:
        reply, seen = read_reply(field(call.body, "reply", dict)), _seen(call)

        async def step(seat: Seat) -> Json:
            rollout = seat.live
            added = await rollout.step(reply)
            return {"added": len(added), **_view(rollout, seen)}

        return await self._act(call, step)

    async def play(self, call: Call) -> Json:
        seen = _seen(call)

        async def play(seat: Seat) -> Json:
            rollout = seat.live
            if seat.relay is None:
                seat.relay = Relay(rollout, reference=field(call.body, "reference", bool, False))
            else:
                seat.relay.answer(call.body)
            if question := await seat.relay.next_question():
                return {"request": question, **_view(rollout, seen)}
            return await self._finish(call.key, seat, None, seen)

        return await self._act(call, play)

    async def finish(self, call: Call) -> Json:
        body, seen = call.body, _seen(call)
        messages, failure = field(body, "messages", str | list, None), field(body, "error", dict, None)
        # Checked here, because a rollout that fails to finish is released.
        if (reason := field(body, "stop_reason", str, None)) not in (None, *StopReason):
            raise Refusal(400, "bad_request", f"{reason!r} is not a stop reason.")
        _check_messages(messages if isinstance(messages, list) else [])

        async def finish(seat: Seat) -> Json:
            if seat.outcome is not None:
                return {"outcome": seat.outcome.to_json()}
            if failure:
                kind = type(field(failure, "type", str, "Error"), (Exception,), {})
                seat.live.fail(field(failure, "stage", str, "player"), kind(failure.get("message", "")))
            if reason:
                seat.live.stop(reason)
            seat.live.info.update(field(body, "info", dict, {}))
            return await self._finish(call.key, seat, messages, seen)

        return await self._act(call, finish)

    async def _finish(self, key: str, seat: Seat, messages: Any, seen: Json) -> Json:
        rollout = seat.live
        try:
            outcome = await rollout.finish(messages)
        except Exception:
            await self._seats.release(key, "unscored")
            raise
        if not seat.open:  # It was released while its reward ran, perhaps on resources that were gone.
            raise gone()
        seat.outcome = outcome
        self._metrics.tool_calls.inc(outcome.usage.get("tool_calls", 0))
        await self._seats.release(key, "scored" if outcome.scored else "unscored")
        return {"outcome": outcome.to_json(), **_view(rollout, {k: seen[k] for k in seen if k != "messages"})}

    async def close(self, call: Call) -> Json:
        await self._seats.release(call.key, "closed")
        return {}

    async def file(self, call: Call) -> web.Response | Json:
        name = call.request.query.get("name", "")
        path = PurePosixPath(name)
        if not path.parts or path.is_absolute() or ".." in path.parts or "\\" in name or "\0" in name:
            raise Refusal(400, "bad_request", f"`name` must be a file inside the workspace, not {name!r}.")
        content = None if call.request.method == "GET" else await call.request.read()

        async def move(seat: Seat) -> Json:
            workspace = _workspace(seat.live)
            try:
                if content is None:
                    return {"content": await _awaited(workspace.read, name)}
                await _awaited(workspace.write, name, content)
            except (OSError, ToolError, ValueError) as error:
                raise Refusal(404 if content is None else 400, "no_file", str(error)) from None
            return {"bytes": len(content)}

        if content is not None:
            return await self._act(call, move)
        answer = await self._seats.find(call.key).once(None, lambda: move(self._seats.find(call.key)))
        return web.Response(body=answer["content"], content_type="application/octet-stream")

    async def score_group(self, call: Call) -> Json:
        outcomes = []
        examples = [await self._example(_object(item)) for item in field(call.body, "examples", list)]
        for item in map(_object, field(call.body, "outcomes", list)):
            try:
                outcomes.append(Outcome.from_json(item, examples[field(item, "example", int, 0)]))
            except (TypeError, ValueError, IndexError) as error:
                raise Refusal(400, "bad_request", f"An outcome is malformed: {error}") from None
        changed = ("rewards", "reward", "advantage", "error", "logs", "info")
        scored = await self._env.score_group(outcomes)
        return {"outcomes": [{name: getattr(outcome, name) for name in changed} for outcome in scored]}


def _check_messages(messages: list[Any]) -> None:
    for message in messages:
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise Refusal(400, "bad_request", f"Each message needs a role among {', '.join(_ROLES)}.")
        field(message, "content", str | list, None)


def _object(item: Any) -> Json:
    checked: Json = field({"item": item}, "item", dict)
    return checked


def _seen(call: Call) -> Json:
    seen = field(call.body, "seen", dict, {})
    return {name: field(seen, name, int) for name in ("messages", "logs", "calls") if name in seen}


def _view(rollout: Rollout, seen: Json) -> Json:
    """What a trainer has not seen yet, of the lists that it keeps a copy of."""
    view: Json = {"done": rollout.done, "stop_reason": rollout.stop_reason, "error": rollout.error}
    for name, count in seen.items():
        view[name] = getattr(rollout, name)[count:]
    if "calls" in view:
        view["calls"] = [attrs.asdict(result, recurse=False) for result in view["calls"]]
        view["tool_seconds"] = rollout.timing["tools"]
    return view


def _workspace(rollout: Rollout) -> Any:
    for resource in reversed(rollout.resources):
        if all(inspect.isroutine(getattr(resource, name, None)) for name in ("write", "read")):
            return resource
    raise Refusal(400, "bad_request", f"{rollout.env.name} has no workspace. Add the plugin 'sandbox'.")


async def _awaited(method: Callable[..., Any], *arguments: Any) -> Any:
    if inspect.iscoroutinefunction(method):
        return await method(*arguments)
    return await in_thread(method, *arguments)
