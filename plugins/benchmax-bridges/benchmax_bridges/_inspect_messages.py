"""Inspect's messages in OpenAI's form, and back.

Inspect's own converters need a version of the openai package that verifiers refuses.
"""

from __future__ import annotations

import json
from typing import Any

from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    ContentImage,
    ContentText,
    ModelOutput,
)
from inspect_ai.model._call_tools import parse_tool_call

import benchmax

from ._peer_loop import Json

_SPEAKERS = {"system": ChatMessageSystem, "user": ChatMessageUser, "assistant": ChatMessageAssistant}
_ENDINGS = {"length": "max_tokens"}


def to_openai(message: Any) -> Json:
    converted = {"role": message.role, "content": _content(message)}
    if message.role == "tool":
        converted["tool_call_id"] = message.tool_call_id
        if message.error:
            converted["content"] = f"Error: {message.error.message}"
    if calls := getattr(message, "tool_calls", None):
        converted["tool_calls"] = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.function, "arguments": json.dumps(c.arguments)},
            }
            for c in calls
        ]
    return converted


def _content(message: Any) -> str | list[Json]:
    parts = [] if isinstance(message.content, str) else message.content
    kinds = {part.type for part in parts} - {"text", "reasoning"}
    if not kinds:
        return str(message.text)
    if unknown := kinds - {"image"}:
        raise benchmax.UsageError(
            f"The task shows the model {min(unknown)}, and benchmax takes text and images."
        )
    return [
        {"type": "text", "text": part.text}
        if part.type == "text"
        else {"type": "image_url", "image_url": {"url": part.image}}
        for part in parts
        if part.type != "reasoning"
    ]


def from_prompt(messages: list[Json]) -> str | list[Any]:
    """Return a sample's input. Many solvers want text where there is only one message."""
    if len(messages) == 1 and isinstance(text := messages[0]["content"], str):
        return text
    return [
        _SPEAKERS.get(m["role"], ChatMessageUser)(content=_from_content(m["content"] or "")) for m in messages
    ]


def _from_content(content: str | list[Json]) -> str | list[Any]:
    if isinstance(content, str):
        return content
    return [
        ContentText(text=part["text"]) if "text" in part else ContentImage(image=part["image_url"]["url"])
        for part in content
    ]


def from_completion(completion: Json) -> ModelOutput:
    [choice] = completion["choices"]
    calls = [
        parse_tool_call(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in choice["message"].get("tool_calls", ())
    ]
    message = ChatMessageAssistant(
        content=choice["message"]["content"], tool_calls=calls or None, source="generate"
    )
    ending = _ENDINGS.get(choice["finish_reason"], choice["finish_reason"])
    return ModelOutput(model="policy", choices=[ChatCompletionChoice(message=message, stop_reason=ending)])
