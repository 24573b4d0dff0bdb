"""Play a rollout on the host with a model that only the client can reach.

The environment's own `drive` runs here, so an environment whose agent owns the loop works like any other.
Each time it asks its policy, the request goes back as the answer to the client's pending call.
"""

from __future__ import annotations

import asyncio
from typing import Any

import benchmax
from benchmax import Reply, Request, Rollout
from benchmax.utils import from_fields

from ._wire import Json, Refusal, field


def read_reply(data: Json) -> Reply:
    tokens = field(data, "tokens", dict, None)
    try:
        sample = from_fields(benchmax.Sample, tokens) if tokens else None
    except (TypeError, ValueError) as error:
        raise Refusal(400, "bad_request", f"The field 'tokens' is wrong: {error}") from None
    return Reply(
        message=field(data, "message", dict),
        finish_reason=field(data, "finish_reason", str, None),
        usage=field(data, "usage", dict, {}),
        tokens=sample,
    )


class Relay:
    def __init__(self, rollout: Rollout, *, reference: bool) -> None:
        self._asked: asyncio.Queue[Json | None] = asyncio.Queue()
        self._waiting: dict[int, asyncio.Future[Reply]] = {}
        self._sent: list[Json] = []
        self._tools: list[Json] | None = None
        self._turns = 0
        self.task = asyncio.create_task(rollout.drive(benchmax.ReferencePlayer() if reference else self._ask))
        self.task.add_done_callback(lambda _: self._asked.put_nowait(None))

    async def _ask(self, request: Request) -> Reply:
        keep = 0
        for old, new in zip(self._sent, request.messages, strict=False):
            if old != new:
                break
            keep += 1
        added = [dict(message) for message in request.messages[keep:]]
        self._sent[keep:] = added
        self._turns = turn = self._turns + 1
        question: Json = {"turn": turn, "keep": keep, "messages": added}
        if request.role or request.sampling:
            question |= {"role": request.role, "sampling": request.sampling}
        if request.tools != self._tools:
            question["tools"] = self._tools = request.tools
        self._waiting[turn] = asyncio.get_running_loop().create_future()
        self._asked.put_nowait(question)
        try:
            return await self._waiting[turn]
        finally:
            del self._waiting[turn]

    def answer(self, body: Json) -> None:
        """Hand the policy's reply, or its exception, to the turn that asked."""
        error = field(body, "error", dict, None)
        reply = None if error else read_reply(field(body, "reply", dict))
        waiting = self._waiting.get(field(body, "turn", int))
        if waiting is None or waiting.done():
            return  # The driver gave up on that turn.
        if reply is not None:
            waiting.set_result(reply)
        else:
            base: Any = benchmax.ContextExceeded if error.get("overflow") else benchmax.EndpointError
            kind = type(field(error, "type", str), (base,), {"outage": error.get("outage")})
            waiting.set_exception(kind(field(error, "message", str)))

    async def next_question(self) -> Json | None:
        """The next request for the model, or None once the episode is over."""
        question = await self._asked.get()
        if question is None:
            self._asked.put_nowait(None)
            self.task.result()
        return question
