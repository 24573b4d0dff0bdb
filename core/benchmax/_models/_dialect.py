"""Writing a request in the form that one server takes, as learned from its refusals."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import attrs

from .._kernel._answer import Message, text_of
from .._plumbing._json import dumps
from ._refusals import position_of

# What a conversation cannot do without, in an assistant's message, in a call and in a call's function.
_NEEDED = {"role", "content", "tool_calls", "id", "type", "function", "name", "arguments"}
_WANTED_BACK = re.compile(r"\bis missing\b|\bmissing [`'\"]|must be passed", re.IGNORECASE)
_USER_AFTER_TOOL = re.compile(r"role '?user'? after role '?tool|roles must alternate", re.IGNORECASE)


@attrs.frozen(kw_only=True)
class Dialect:
    """How a server differs from the default, which sends everything and shows a tool's images as the user's."""

    refused_fields: frozenset[str] = frozenset()
    max_completion_tokens: bool = False
    images_in_tool_messages: bool = False

    def __or__(self, other: Dialect) -> Dialect:
        return Dialect(
            **{name: getattr(self, name) | getattr(other, name) for name in attrs.fields_dict(Dialect)}
        )

    def write(self, fields: dict[str, Any]) -> bytes:
        """Return the body of the request. `fields` and its messages are left as they are."""
        fields = dict(fields)
        if self.refused_fields:
            fields["messages"] = [
                self._without(m) if m.get("role") == "assistant" else m for m in fields["messages"]
            ]
        if self.max_completion_tokens and "max_tokens" in fields:
            fields.setdefault("max_completion_tokens", fields.pop("max_tokens"))
        body = dumps(fields)
        # Searching the bytes is much quicker than looking into every message at every turn.
        if self.images_in_tool_messages or b'"image_url"' not in body:
            return body
        return dumps(fields | {"messages": list(_with_images_from_the_user(fields["messages"]))})

    def _without(self, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        kept = {name: value for name, value in fields.items() if name not in self.refused_fields}
        if isinstance(kept.get("tool_calls"), list):
            kept["tool_calls"] = [self._without(call) for call in kept["tool_calls"]]
        if "function" in kept:
            kept["function"] = self._without(kept["function"])
        return kept

    def after_refusal(self, fields: dict[str, Any], said: str) -> Dialect | None:
        """Return a dialect that changes one thing of which the server complains, or None."""
        renames = position_of("max_completion_tokens", said) is not None and "too large" not in said
        if renames and "max_tokens" in fields and not self.max_completion_tokens:
            return attrs.evolve(self, max_completion_tokens=True)
        messages = fields["messages"]
        if not self.images_in_tool_messages and _USER_AFTER_TOOL.search(said) and any(map(_images, messages)):
            return attrs.evolve(self, images_in_tool_messages=True)
        sent = {name for m in messages if m.get("role") == "assistant" for name in _names(m)}
        named = {name: position_of(name, said) for name in sent - _NEEDED - self.refused_fields}
        # An error may go on to quote the whole message, so the first name is the one that it means.
        first = min(((place, name) for name, place in named.items() if place is not None), default=None)
        if first is None or _WANTED_BACK.search(said):
            return None
        return attrs.evolve(self, refused_fields=self.refused_fields | {first[1]})


def _names(fields: Any) -> Iterator[str]:
    if isinstance(fields, dict):
        yield from fields
        calls = fields.get("tool_calls")
        for inner in calls if isinstance(calls, list) else [fields.get("function")]:
            yield from _names(inner)


def _images(message: Message) -> list[Any]:
    """Return the images in a tool's result."""
    content = message.get("content")
    if not isinstance(content, list) or message.get("role") != "tool":
        return []
    return [part for part in content if isinstance(part, dict) and part.get("type") == "image_url"]


def _with_images_from_the_user(messages: list[Message]) -> Iterator[Message]:
    """Some servers refuse an image in a tool message, and some ignore it. Nothing may come between results."""
    shown: list[Any] = []
    for message in messages:
        if shown and message.get("role") != "tool":
            yield {"role": "user", "content": shown}
            shown = []
        if images := _images(message):
            caption = f"The tool call {message.get('tool_call_id')} returned:"
            shown += [{"type": "text", "text": caption}, *images]
            text = f"{text_of(message['content'])}\n[The images follow in the next user message.]"
            yield message | {"content": text.lstrip()}
        else:
            yield message
    if shown:
        yield {"role": "user", "content": shown}
