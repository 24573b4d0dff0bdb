"""Tool calls in a model's message, native or written as `<tool_call>` text.

A transcript always holds them in OpenAI's form with a JSON object as arguments, because servers parse past
calls. What could not be parsed is kept under the key `_unparsed`, so a replay meets the same error.
"""

from __future__ import annotations

import re
from typing import Any

from .._plumbing._json import dumps, loads, loads_strictly, too_deep
from .._plumbing._limits import MAX_ARGUMENT_CHARS, MAX_DEPTH
from ._answer import Marks, Message, spoken_spans
from ._errors import ToolError

_UNPARSED = "_unparsed"
_NO_NAME = "invalid_tool_call"
_TAG = re.compile(r"<(/?)tool_call>")
_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]")


def parse_arguments(raw: Any) -> dict[str, Any]:
    """Return the arguments as an object, or raise ToolError."""
    return _parse(raw)[0]


def _parse(raw: Any) -> tuple[dict[str, Any], bool]:
    """Also say whether the transcript needs them written anew."""
    rewrite, source = False, None
    if isinstance(raw, str):
        source = raw
        if len(raw) > MAX_ARGUMENT_CHARS:
            raise ToolError(f"The arguments are longer than {MAX_ARGUMENT_CHARS:,} characters.")
        try:
            raw, rewrite = loads_strictly(raw) if raw.strip() else ({}, True)
        except ValueError as error:
            raise ToolError(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(raw, dict):
        raise ToolError('The arguments must be a JSON object, such as {"name": "value"}.')
    if too_deep(raw, source):
        raise ToolError(f"The arguments are nested deeper than {MAX_DEPTH} levels.")
    if len(raw) == 1 and isinstance(text := raw.get(_UNPARSED), str):
        if _UNPARSED not in text:
            parse_arguments(text)
        raise ToolError('A tool call is a JSON object such as {"name": "tool", "arguments": {...}}.')
    return raw, rewrite


def make_call(call_id: str, name: Any, raw: Any) -> tuple[dict[str, Any], dict[str, Any] | ToolError]:
    """Return a call as the transcript keeps it, and its arguments or what is wrong with them."""
    parsed: dict[str, Any] | ToolError
    try:
        text = raw if isinstance(raw, str) else dumps(raw).decode()
    except RecursionError:
        text = "[" * (MAX_DEPTH + 1)
    try:
        parsed, rewrite = _parse(text)
        text = dumps(parsed).decode() if rewrite else text
    except ToolError as error:
        parsed = error
        if not text.startswith(f'{{"{_UNPARSED}":"') or not _is_object(text):
            text = dumps({_UNPARSED: text[: MAX_ARGUMENT_CHARS // 8]}).decode()
    safe_name = _UNSAFE.sub("_", name[:128]) if isinstance(name, str) and name else _NO_NAME
    return {"id": call_id, "type": "function", "function": {"name": safe_name, "arguments": text}}, parsed


def with_own_fields(calls: list[dict[str, Any]], received: Any) -> list[dict[str, Any]]:
    """Give calls back the other fields that they came with, such as a signature that the server checks later."""
    for number, (call, own) in enumerate(
        zip(calls, received if isinstance(received, list) else (), strict=False)
    ):
        if own != call and isinstance(own, dict) and isinstance(own.get("function"), dict):
            calls[number] = own | call | {"function": own["function"] | call["function"]}
    return calls


def _is_object(text: str) -> bool:
    try:
        return (
            len(text) <= MAX_ARGUMENT_CHARS and len((found := loads_strictly(text))[0]) == 1 and not found[1]
        )
    except ValueError:
        return False


def native_calls(message: Message) -> list[tuple[Any, Any, Any]]:
    """Return the id, name and arguments of each native call, however broken."""
    calls = message.get("tool_calls") or []
    found = []
    for call in calls if isinstance(calls, list) else [calls]:
        call = call if isinstance(call, dict) else {}
        function = call["function"] if isinstance(call.get("function"), dict) else call
        found.append((call.get("id"), function.get("name"), function.get("arguments", "")))
    return found


def text_calls(text: str, thinking_marks: Marks = ()) -> tuple[str, list[tuple[Any, Any, Any]]]:
    """Split `<tool_call>` blocks out of text. Those inside thinking stay; an unclosed one runs to the end.

    Returns the rest of the text, and each call's id (None), name and arguments, as `Rollout.step` takes them.
    """
    kept, calls, position = [], [], 0
    for start, end in spoken_spans(text, thinking_marks):
        opened = None
        for tag in [*_TAG.finditer(text, start, end), None]:
            if opened is None:
                opened = tag if tag and not tag[1] else None
            elif tag is None or tag[1]:
                kept.append(text[position : opened.start()])
                calls.append(_read_block(text[opened.end() : tag.start() if tag else end]))
                position, opened = tag.end() if tag else end, None
    return ("".join(kept) + text[position:]).strip(), calls


def _read_block(block: str) -> tuple[Any, Any, Any]:
    try:
        call = loads(block) if len(block) <= MAX_ARGUMENT_CHARS else None
    except ValueError:
        call = None
    if isinstance(call, dict) and isinstance(call.get("name"), str):
        return None, call["name"], dumps(call.get("arguments", call.get("parameters", {}))).decode()
    return None, None, {_UNPARSED: block.strip()[: MAX_ARGUMENT_CHARS // 8]}
