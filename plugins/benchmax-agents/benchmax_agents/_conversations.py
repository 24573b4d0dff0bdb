"""Sorting an agent's model calls into conversations, however they are interleaved."""

from __future__ import annotations

import json
from typing import Any

import attrs

from benchmax import Conversation, Sample, Segment, StopReason
from benchmax.utils import extend_segments, make_call, text_of

from ._wire import Call, Json


@attrs.define(eq=False)
class _Thread:
    """`messages` are what the model read and said. `received` is the same, in the form that the agent has."""

    messages: list[Json]
    received: list[Json]
    prompt_length: int
    tools: dict[str, Json] = attrs.Factory(dict)
    tokens: list[Segment] = attrs.Factory(list)
    cut_by: StopReason | None = None

    def is_continued_by(self, messages: list[Json]) -> bool:
        known = len(self.received)
        return (
            len(messages) >= known
            and not any(message["role"] == "assistant" for message in messages[known:])
            and all(a == b or _gist(a) == _gist(b) for a, b in zip(self.received, messages, strict=False))
        )


@attrs.frozen
class Turn:
    """A call that is with the model. `messages` are what it is sent."""

    call: Call
    messages: list[Json]
    thread: _Thread | None
    known: int


class Conversations:
    def __init__(self) -> None:
        self._threads: list[_Thread] = []
        self._replies: list[Json] = []
        self._by_gist: dict[object, Json] = {}

    def begin(self, call: Call) -> Turn:
        """Find the conversation that a call continues. Where replies were alike, the ids of their calls decide."""
        messages = call.messages
        found = [thread for thread in self._threads if thread.is_continued_by(messages)]
        if not found:
            return Turn(call, [self._restored(message) for message in messages], None, 0)
        thread = max(found, key=lambda t: _ids(t.messages[-1]) == _ids(messages[len(t.messages) - 1]))
        known = len(thread.messages)
        last = _with_their_ids(thread.messages[-1], messages[known - 1])
        return Turn(call, [*thread.messages[:-1], last, *messages[known:]], thread, known)

    def _restored(self, message: Json) -> Json:
        """Give a past reply back the fields that the agent's client dropped. The model's server may need them."""
        if message["role"] != "assistant":
            return message
        # They are indexed only now, since most agents never need it.
        self._by_gist |= {_gist(reply): reply for reply in self._replies}
        self._replies.clear()
        said = self._by_gist.get(_gist(message))
        return message if said is None else _with_their_ids(said, message)

    def add(
        self, turn: Turn, reply: Json, handed: Json, sample: Sample | None, cut_by: StopReason | None
    ) -> None:
        """Record the model's reply to a turn. `handed` is the form in which the agent gets it."""
        thread = turn.thread
        if thread is None or len(thread.messages) != turn.known:  # Another call went on from the same reply.
            thread = _Thread([], [], len(turn.messages))
        else:
            self._threads.remove(thread)
        self._threads.append(thread)
        thread.messages, thread.received = [*turn.messages, reply], [*turn.call.messages, handed]
        thread.cut_by = cut_by or thread.cut_by
        thread.tools |= {tool["function"]["name"]: tool for tool in turn.call.tools}
        self._replies.append(reply)
        if sample is not None:
            extend_segments(thread.tokens, sample)

    def records(self) -> list[Conversation]:
        """Return them in the order of their last replies."""
        return [
            Conversation(
                messages=thread.messages,
                prompt_length=thread.prompt_length,
                tools=list(thread.tools.values()),
                tokens=thread.tokens or None,
                stop_reason=thread.cut_by,
            )
            for thread in self._threads
        ]


def well_formed(call: Json) -> tuple[str, Json]:
    """Return a call's name and arguments as a transcript keeps them, which is an object however broken they were."""
    function = make_call("", call["function"]["name"], call["function"].get("arguments", ""))[0]["function"]
    return function["name"], json.loads(function["arguments"])


def _gist(message: Json) -> object:
    """What a chat template would render. Clients differ in the rest, such as null fields and the spacing of JSON."""
    content, calls = message.get("content"), message.get("tool_calls")
    parts = content if isinstance(content, list) else ()
    images = tuple(str(part["image_url"]) for part in parts if part.get("type") == "image_url")
    called = json.dumps([*map(well_formed, calls)], sort_keys=True) if calls else ""
    return message["role"], text_of(content).strip(), images, called


def _ids(message: Json) -> list[Any]:
    return [call.get("id") for call in message.get("tool_calls") or ()]


def _with_their_ids(ours: Json, theirs: Json) -> Json:
    """The tools' results name the calls as the agent does."""
    if not ours.get("tool_calls"):
        return ours
    pairs = zip(ours["tool_calls"], _ids(theirs), strict=True)
    return ours | {"tool_calls": [call | {"id": call_id or call["id"]} for call, call_id in pairs]}
