"""What the audit tells a supervising process before it acts, so that a crash or a hang has a known input."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._kernel._answer import Message, text_of
from .._kernel._records import Example
from .._kernel._rollout import Rollout
from .._kernel._supervision import current_rollout
from .._kernel._tool_calls import make_call

Note = Callable[[Sequence[Message]], None]
_LAST_MESSAGES = 12


class Journal:
    """Sends `(kind, CPU seconds so far, ...)`. With no `send`, nobody is listening and it does nothing."""

    def __init__(self, send: Callable[[tuple[Any, ...]], object] | None = None) -> None:
        self._send, self._serials = send, itertools.count()

    @property
    def has_supervisor(self) -> bool:
        return self._send is not None

    def tell(self, kind: str, *details: Any) -> None:
        if self._send:
            self._send((kind, time.process_time(), *details))

    @contextlib.contextmanager
    def episode(self, example: Example, *, honest: bool) -> Iterator[Note]:
        """Yield a function that takes the transcript which the environment's code is about to be given."""
        serial = next(self._serials)

        def note(messages: Sequence[Message]) -> None:
            if self._send:
                shown = [_as_text(message) for message in messages[-_LAST_MESSAGES:]]
                self.tell("playing", serial, example.source_id or example.id, honest, shown)

        try:
            yield note
        finally:
            self.tell("played", serial)

    def follow(self, rollout: Rollout, note: Note) -> None:
        """Note each call and turn of a rollout before it is made."""
        if not self._send:
            return
        call, step = rollout.call, rollout.step

        async def noted_call(name: str, arguments: Any = "", /) -> Any:
            if current_rollout.get(None) is not rollout:  # Otherwise one of its own hooks is calling.
                made = make_call("call", name, arguments)[0]
                note([*rollout.messages, {"role": "assistant", "tool_calls": [made]}])
            return await call(name, arguments)

        async def noted_step(reply: Any) -> Any:
            said = {"content": reply} if isinstance(reply, str) else getattr(reply, "message", reply)
            note([*rollout.messages, {**said, "role": "assistant"}])
            return await step(reply)

        vars(rollout).update(call=noted_call, step=noted_step)


def _as_text(message: Message) -> Message:
    calls = {"tool_calls": message["tool_calls"]} if message.get("tool_calls") else {}
    return {"role": message.get("role"), "content": text_of(message.get("content")), **calls}
