"""The one answer parser. Everything here takes time linear in the text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

Message = dict[str, Any]

_THINK = re.compile(r"<(/?)(?:think|thinking)>", re.IGNORECASE)
_THOUGHTS = ("thinking", "reasoning", "reasoning_text")
_TOOL = re.compile(r"<(/?)(tool_call|tool_response)>", re.IGNORECASE)
_ANSWER = re.compile(r"<(/?)answer>", re.IGNORECASE)


def text_of(content: Any) -> str:
    """Return the text of a message's `content`, whether that is text, content parts or None."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return "" if content is None else str(content)


def spoken_spans(text: str) -> list[tuple[int, int]]:
    """Locate the text outside thinking.

    Thinking that never ends runs to the end. A first tag that closes means that the chat template opened it.
    """
    spans: list[tuple[int, int]] = []
    start, thinking = 0, False
    for tag in _THINK.finditer(text):
        if tag[1]:
            if not thinking:
                spans.clear()
            start, thinking = tag.end(), False
        elif not thinking:
            spans.append((start, tag.start()))
            thinking = True
    return spans if thinking else [*spans, (start, len(text))]


def visible_text(content: Any) -> str:
    """Return what a model said to the user: no thinking, and no tool calls or results written as text."""
    if isinstance(content, list):
        content = [part for part in content if isinstance(part, dict) and part.get("type") not in _THOUGHTS]
    text = text_of(content)
    text = "".join(text[start:end] for start, end in spoken_spans(text))
    kept, start, inside = [], 0, None
    for tag in _TOOL.finditer(text):
        if inside is None and not tag[1]:
            kept.append(text[start : tag.start()])
            inside = tag[2].lower()
        elif tag[1] and tag[2].lower() == inside:
            start, inside = tag.end(), None
    return "".join(kept if inside else [*kept, text[start:]])


def _said(completion: Sequence[Message]) -> Iterator[str]:
    return (visible_text(m.get("content")) for m in reversed(completion) if m.get("role") == "assistant")


def last_reply(completion: Sequence[Message]) -> str:
    return next((text.strip() for text in _said(completion) if text.strip()), "")


def find_answer(completion: str | Sequence[Message]) -> str | None:
    """Return the last `<answer>` block that the model wrote outside its thinking, stripped, or None."""
    for text in [visible_text(completion)] if isinstance(completion, str) else _said(completion):
        start, found = None, None
        for tag in _ANSWER.finditer(text):
            if not tag[1]:
                start = tag.end()
            elif start is not None:
                start, found = None, slice(start, tag.start())
        if found:
            return text[found].strip()
    return None
