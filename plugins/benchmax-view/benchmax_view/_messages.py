"""Messages as the parts that the page draws: text, thinking, calls and images."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmax.utils import split_thinking
from benchmax.utils import text_of as text_of

Json = dict[str, Any]
Marks = Sequence[tuple[str, str]]

# How the core begins the result of a call that failed.
ERROR_PREFIX = "Error: "
_IMAGE = re.compile(r"data:image/(?:png|jpe?g|gif|webp);base64,[A-Za-z0-9+/=\s]*")


def calls_of(message: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield the id, name and arguments of each tool call, however a trainer wrote it."""
    calls = message.get("tool_calls")
    for call in calls if isinstance(calls, list) else ():
        if isinstance(call, dict):
            function = call["function"] if isinstance(call.get("function"), dict) else call
            arguments = function.get("arguments") or ""
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            yield str(call.get("id")), str(function.get("name")), text


def present(messages: Sequence[Json], *, erred: bool, thinking_marks: Marks = ()) -> list[Json]:
    """Return the transcript for the page. `erred` says whether any of its tool calls failed."""
    names: dict[str, str] = {}
    shown = []
    for message in messages:
        role, content = str(message.get("role")), message.get("content")
        parts: list[Json] = []
        if thinking := text_of(message.get("reasoning_content") or message.get("reasoning")).strip():
            parts.append({"thinking": thinking, "apart": True})  # It is not in the message's text.
        for part in content if isinstance(content, list) else [content]:
            parts.extend(_parts(part, role, thinking_marks))
        for call_id, name, arguments in calls_of(message):
            names[call_id] = name
            parts.append({"call": name, "arguments": readable_arguments(arguments)})
        entry: Json = {"role": role, "parts": parts}
        if role == "assistant" and [text_of(content)] != [p["text"] for p in parts if "text" in p]:
            entry["raw"] = text_of(content)  # With its marks of thinking.
        if role == "tool":
            entry["tool"] = names.get(str(message.get("tool_call_id")))
            entry["failed"] = erred and text_of(content).startswith(ERROR_PREFIX)
        shown.append(entry)
    return shown


def _parts(part: Any, role: str, thinking_marks: Marks = ()) -> list[Json]:
    if isinstance(part, dict) and "text" not in part:
        image = part.get("image_url")
        address = image.get("url") if isinstance(image, dict) else image
        # Any other address is only named: loading it would tell its owner who is reading.
        if isinstance(address, str) and _IMAGE.fullmatch(address):
            return [{"image": address}]
        return [{"link": str(address or part.get("type"))[:200]}]
    text = text_of(part["text"] if isinstance(part, dict) else part)
    if role != "assistant":
        return [{"text": text}] if text else []
    # The answer parser divides it, so what is shown as thinking is what was not graded.
    pieces = split_thinking(text, thinking_marks)
    parts = [
        {"thinking" if hidden else "text": piece.strip("\n")} for hidden, piece in pieces if piece.strip()
    ]
    # A model stuck repeating tags would otherwise fill the page with thousands of boxes.
    return parts if len(parts) <= 100 else [{"text": text}]


def readable_arguments(text: str) -> list[list[str]]:
    """Return names and values, with code as it was written rather than as escaped JSON."""
    try:
        parsed = json.loads(text)
        pairs = [
            [k, v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)] for k, v in parsed.items()
        ]
    except (ValueError, AttributeError, RecursionError):
        return [["", text]] if text else []
    return [[item.encode(errors="replace").decode() for item in pair] for pair in pairs]


def snippet(messages: Sequence[Json], role: str) -> str:
    """Return the start of the last thing that a role said, on one line."""
    for message in reversed(messages):
        if message.get("role") == role:
            parts = _parts(text_of(message.get("content")), role)
            if text := " ".join(part.get("text", "")[:1000] for part in parts).strip():
                return " ".join(text.split())[:200]
    return ""
