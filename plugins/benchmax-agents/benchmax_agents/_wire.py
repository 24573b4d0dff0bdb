"""What the three APIs have in common, once a request has been read into the form of chat completions."""

from __future__ import annotations

import functools
import json
import logging
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import attrs
import msgspec

from benchmax.utils import text_of

Json = dict[str, Any]
logger = logging.getLogger("benchmax.agents")

# These are about the vendor's billing and storage, or tuned for a model that is not the one that answers.
NOT_FOR_THE_POLICY = frozenset(
    """model stream stream_options user metadata store service_tier safety_identifier prompt_cache_key
    prompt_cache_retention cache_control include truncation reasoning reasoning_effort thinking verbosity""".split()  # noqa: SIM905
)


class Refusal(Exception):
    """An error for the agent, which gets it in the form of the API that it spoke."""

    def __init__(self, message: str, *, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Unsupported(Refusal):
    """The request is sound, but the gateway cannot serve it. An agent that then fails is not scored."""

    def __init__(self, what: str, *, status: int = 400) -> None:
        super().__init__(f"The benchmax gateway does not offer {what}.", status=status, code="unsupported")


@attrs.frozen(kw_only=True)
class Call:
    messages: list[Json]
    tools: list[Json]
    sampling: Json


@attrs.frozen(kw_only=True)
class Answer:
    """`ending` is `stop`, `tool_calls`, `length` or `content_filter`. The calls have arguments as they were written."""

    message: Json
    ending: str
    usage: Json

    @property
    def calls(self) -> list[Json]:
        return list(self.message.get("tool_calls", ()))

    @property
    def text(self) -> str:
        return text_of(self.message.get("content"))


def checked(call: Call) -> Call:
    """Refuse here what a policy would choke on, since a policy's failure is taken for ours."""
    sampling = dict(call.sampling)
    if not call.messages:
        raise Refusal("A request needs at least one message.")
    for message in call.messages:
        content = message.get("content")
        if message["role"] not in ("system", "user", "assistant", "tool"):
            raise Refusal(f"A message cannot have the role {message['role']!r:.80}.")
        texts = [part.get("text", "") for part in content] if isinstance(content, list) else [content]
        if not all(isinstance(text, str | None) for text in texts):
            raise Refusal("A message's content is text or a list of parts.")
    if not all(isinstance(tool["function"]["name"], str) for tool in call.tools):
        raise Refusal("A tool's name is text.")
    if not isinstance(limit := sampling.get("max_tokens", 1), int) or limit < 1:
        raise Refusal("The limit on a reply's tokens is a whole number from 1 up.")
    stop = sampling.pop("stop", ())
    if stops := [text for text in ([stop] if isinstance(stop, str) else stop) if text]:
        sampling["stop"] = stops
    if not all(isinstance(text, str) for text in stops):
        raise Refusal("A stop sequence is text.")
    for name in () if call.tools else ("tool_choice", "parallel_tool_calls"):
        sampling.pop(name, None)  # A server refuses these in a request that has no tools.
    return Call(messages=call.messages, tools=call.tools, sampling=sampling)


def joined_parts(parts: list[Json]) -> str | list[Json]:
    """Return plain text where there is nothing else, since every server and chat template takes that."""
    if all(part["type"] == "text" for part in parts):
        return "\n\n".join(part["text"] for part in parts)
    return parts


def function_tool(name: str, described: Json, parameters: Json | None) -> Json:
    function = {"name": name, "description": described.get("description") or ""}
    function["parameters"] = parameters or {"type": "object", "properties": {}}
    return {"type": "function", "function": function | ({"strict": True} if described.get("strict") else {})}


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def renamed_settings(body: Json, names: Mapping[str, str], read_elsewhere: Collection[str]) -> Json:
    """Return the settings that `names` translates, and report any field that nothing reads."""
    for name in body.keys() - names.keys() - NOT_FOR_THE_POLICY:
        if name not in read_elsewhere and body[name]:
            warn_once(f"The agent's requests have the field {name!r:.80}, which the gateway leaves out.")
    return {ours: body[theirs] for theirs, ours in names.items() if body.get(theirs) is not None}


@functools.lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    logger.warning("%s", message)


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Half of a surrogate pair, which only the standard encoder writes.
        return json.dumps(value).encode()


def named_events(events: Iterable[Json]) -> bytes:
    return b"".join(b"event: %s\ndata: %s\n\n" % (event["type"].encode(), encode(event)) for event in events)
