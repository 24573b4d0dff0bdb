"""Showing tools, calls and results as text, for a model with no native tool calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._kernel._answer import Message, text_of
from .._kernel._tool_calls import native_calls
from .._plumbing._json import dumps


def describe_tools(tools: Sequence[dict[str, Any]]) -> str:
    """Return the part of a system prompt that teaches text tool calls."""
    lines = "\n".join(dumps(tool).decode() for tool in tools)
    return (
        f"You can call these tools:\n<tools>\n{lines}\n</tools>\n\n"
        "To call one, write its name and arguments as JSON, then stop and wait for the result:\n"
        '<tool_call>\n{"name": "tool name", "arguments": {"parameter": "value"}}\n</tool_call>'
    )


def render_text_tools(messages: Sequence[Message], tools: Sequence[dict[str, Any]] = ()) -> list[Message]:
    """Rewrite a transcript for a model with no native tool calls.

    `tools` are described in the system prompt, calls become `<tool_call>` text, and each turn's results become
    one user message of `<tool_response>` blocks.
    """
    rendered: list[Message] = []
    previous = None
    for message in messages:
        if message["role"] == "tool":
            block = f"<tool_response>\n{text_of(message['content'])}\n</tool_response>"
            if previous == "tool":
                block = f"{rendered.pop()['content']}\n{block}"
            rendered.append({"role": "user", "content": block})
        elif message.get("tool_calls"):
            blocks = [text_of(message.get("content"))]
            for _, name, arguments in native_calls(message):
                arguments = arguments if isinstance(arguments, str) else dumps(arguments).decode()
                call = f'{{"name": {dumps(name).decode()}, "arguments": {arguments}}}'
                blocks.append(f"<tool_call>\n{call}\n</tool_call>")
            rest = {key: value for key, value in message.items() if key != "tool_calls"}
            rendered.append(rest | {"role": "assistant", "content": "\n".join(blocks).strip()})
        else:
            rendered.append(message)
        previous = message["role"]
    if tools:
        system = text_of(rendered.pop(0)["content"]) if rendered and rendered[0]["role"] == "system" else ""
        rendered.insert(0, {"role": "system", "content": f"{system}\n\n{describe_tools(tools)}".strip()})
    return rendered
