"""Accepting messages from data files, hooks and trainers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ._answer import Message, text_of

_ROLES = ("system", "developer", "user", "assistant", "tool")


def as_messages(value: Any, role: str) -> list[Message]:
    """Return text, one message or several as a new list of messages, or raise ValueError."""
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    messages = []
    for item in value if isinstance(value, Sequence) else [value]:
        if not isinstance(item, Mapping) or item.get("role") not in _ROLES:
            raise ValueError(f"expected a message with a role among {', '.join(_ROLES)}, not {item!r:.80}")
        if not isinstance(item.get("content"), str | list | None):
            raise ValueError(f"a message's content is text or a list of parts, not {item['content']!r:.80}")
        # Columnar files give every message every key.
        messages.append({key: v for key, v in item.items() if v is not None or key == "content"})
    return messages


def split_prompt(prompt: list[Message], given: list[Message]) -> tuple[list[Message], int]:
    """Return a whole transcript and the length of its prompt, from messages that may or may not repeat it.

    A trainer may have reworded system and user messages, so only the roles and any worked examples must match.
    """
    if not given or given[0]["role"] in ("assistant", "tool"):
        return prompt + given, len(prompt)
    expected = [message for message in prompt if message["role"] != "system"]
    length = 0
    for message in given:
        if message["role"] != "system":
            if not expected or message["role"] != expected[0]["role"]:
                break
            shown = text_of(expected.pop(0).get("content"))
            if message["role"] == "assistant" and text_of(message.get("content")) != shown:
                break
        length += 1
    while length < len(given) and given[length]["role"] not in ("assistant", "tool"):
        length += 1  # The model speaks first after a prompt, even one that we were never shown.
    return given, length
