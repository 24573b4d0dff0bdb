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

Json = dict[str, Any]
logger = logging.getLogger("benchmax.agents")

# These are about the vendor's books, or about the model that the agent was written for, which does not answer.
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
        return text_in(self.message.get("content"))


def text_in(content: Any) -> str:
    if not isinstance(content, list):
        return str(content or "")
    return "".join(part.get("text", "") for part in content if part.get("type") == "text")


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
