"""The one answer parser. Everything here takes time linear in the text."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

Message = dict[str, Any]
Marks = Sequence[Sequence[str]]

# The key of `info` under which an outcome keeps its environment's own marks, for whoever reads it later.
THINKING_MARKS = "thinking_marks"

# What opens thinking, and what closes it.
_MARKS = (
    *((opener, closer) for opener in ("<think>", "<thinking>") for closer in ("</think>", "</thinking>")),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    # gpt-oss writes in channels, and only the final one is meant for the user.
    ("<|channel|>", "<|channel|>final"),
    ("<|channel|>", "<|end|>"),
)
# These frame each of gpt-oss's messages. They are not speech, and do not show that what went before was thinking.
_FRAMING = ("<|start|>assistant", "<|message|>", "<|end|>", "<|return|>")
# What is left of gpt-oss's channels when a server drops the special tokens.
_BARE_ANALYSIS, _BARE_FINAL = re.compile(r"analysis[A-Z\\]"), "assistantfinal"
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


@functools.lru_cache(maxsize=64)
def _grammar(further: tuple[tuple[str, ...], ...]) -> tuple[re.Pattern[str], dict[str, set[str]]]:
    """Return a pattern that finds any mark, and the closing marks of each opening one, in lower case."""
    closers: dict[str, set[str]] = {}
    for opener, closer in (*_MARKS, *further):
        closers.setdefault(opener.lower(), set()).add(closer.lower())
    marks = sorted(
        {*_FRAMING, *(mark for pair in (*_MARKS, *further) for mark in pair)}, key=len, reverse=True
    )
    # A fixed first character lets the engine skip ordinary text quickly.
    return re.compile("|".join(f"{re.escape(m[0])}(?ai:{re.escape(m[1:])})" for m in marks)), closers


def spoken_spans(text: str, thinking_marks: Marks = ()) -> list[tuple[int, int]]:
    """Locate the text outside thinking.

    Thinking runs to a closing mark of its own kind, or else to the end. A closing mark with no opening one
    means that the chat template opened it.
    """
    pattern, closers = _grammar(tuple(map(tuple, thinking_marks)))
    start = text.rfind(_BARE_FINAL) + len(_BARE_FINAL) if _BARE_FINAL in text else 0
    if not start and _BARE_ANALYSIS.match(text):
        return []
    spans: list[tuple[int, int]] = []
    awaited: set[str] | None = None
    for tag in pattern.finditer(text, start):
        mark = tag[0].lower()
        if awaited:
            awaited = None if mark in awaited else awaited
        elif mark in closers or mark in _FRAMING:
            spans.append((start, tag.start()))
            awaited = closers.get(mark)
        else:
            spans.clear()
        start = tag.end()
    return spans if awaited else [*spans, (start, len(text))]


def split_thinking(text: str, thinking_marks: Marks = ()) -> list[tuple[bool, str]]:
    """Divide a model's text into pieces, each with whether it is thinking. The marks are left out."""
    marks = _grammar(tuple(map(tuple, thinking_marks)))[0]
    edges = [0, *(edge for span in spoken_spans(text, thinking_marks) for edge in span), len(text)]
    return [(n % 2 == 0, marks.sub("", text[edges[n] : edges[n + 1]])) for n in range(len(edges) - 1)]


def visible_text(content: Any, thinking_marks: Marks = ()) -> str:
    """Return what a model said to the user: no thinking, and no tool calls or results written as text.

    `thinking_marks` are further pairs of what opens and closes thinking.
    """
    if isinstance(content, list):
        content = [part for part in content if isinstance(part, dict) and part.get("type") not in _THOUGHTS]
    text = text_of(content)
    text = "".join(text[start:end] for start, end in spoken_spans(text, thinking_marks))
    kept, start, inside = [], 0, None
    for tag in _TOOL.finditer(text):
        if inside is None and not tag[1]:
            kept.append(text[start : tag.start()])
            inside = tag[2].lower()
        elif tag[1] and tag[2].lower() == inside:
            start, inside = tag.end(), None
    return "".join(kept if inside else [*kept, text[start:]])


def _said(completion: Sequence[Message], thinking_marks: Marks) -> Iterator[str]:
    own = (message for message in reversed(completion) if message.get("role") == "assistant")
    return (visible_text(message.get("content"), thinking_marks) for message in own)


def last_reply(completion: Sequence[Message], thinking_marks: Marks = ()) -> str:
    return next((text.strip() for text in _said(completion, thinking_marks) if text.strip()), "")


def find_answer(completion: str | Sequence[Message], thinking_marks: Marks = ()) -> str | None:
    """Return the last `<answer>` block that the model wrote outside its thinking, stripped, or None."""
    messages = [{"role": "assistant", "content": completion}] if isinstance(completion, str) else completion
    for text in _said(messages, thinking_marks):
        start, found = None, None
        for tag in _ANSWER.finditer(text):
            if not tag[1]:
                start = tag.end()
            elif start is not None:
                start, found = None, slice(start, tag.start())
        if found:
            return text[found].strip()
    return None
