"""Anthropic's messages."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ._conversations import well_formed
from ._line import Line
from ._wire import (
    Answer,
    Call,
    Json,
    Refusal,
    Unsupported,
    function_tool,
    joined_parts,
    named_events,
    new_id,
    renamed_settings,
    tool_call,
)

_SETTINGS = {"stop_sequences": "stop"} | {
    name: name for name in ("max_tokens", "temperature", "top_p", "top_k")
}
_READ_HERE = ("messages", "system", "tools", "tool_choice", "output_config", "output_format")
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_ENDINGS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_ERRORS = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}


async def answer(line: Line, body: Json) -> Json | bytes:
    messages = [{"role": "system", "content": _content(body["system"])}] if body.get("system") else []
    for given in body["messages"]:
        messages += _messages(given["role"], given["content"])
    if messages and messages[-1]["role"] == "assistant":
        raise Unsupported("going on from a reply that the agent began")
    tools = [_tool(tool) for tool in body.get("tools") or ()]
    message = _message(
        body, await line._complete(Call(messages=messages, tools=tools, sampling=_sampling(body)))
    )
    return named_events(_events(message)) if body.get("stream") else message


def _messages(role: str, content: str | list[Json]) -> Iterator[Json]:
    """One message may hold tools' results as well, each of which is a message of its own in a transcript."""
    calls, rest = [], []
    for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if block["type"] == "tool_result":
            result = _content(block.get("content") or "")
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
        elif block["type"] == "tool_use":
            calls.append(
                tool_call(block["id"], block["name"], json.dumps(block["input"], ensure_ascii=False))
            )
        elif block["type"] not in ("thinking", "redacted_thinking"):  # The gateway hands out none.
            rest.append(block)
    if calls:
        yield {"role": role, "content": _content(rest) or None, "tool_calls": calls}
    elif rest or role == "assistant":
        yield {"role": role, "content": _content(rest)}


def _content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else joined_parts([_part(block) for block in content])


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] != "image" or (source := block["source"])["type"] not in ("url", "base64"):
        raise Unsupported(f"content of the type {block['type']!r:.80}")
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    return {"type": "image_url", "image_url": {"url": url}}


def _tool(tool: Json) -> Json:
    if tool.get("type") not in (None, "custom"):
        raise Unsupported(f"tools of the type {tool['type']!r:.80}, which only the vendor's models know")
    return function_tool(tool["name"], tool, tool.get("input_schema"))


def _sampling(body: Json) -> Json:
    sampling = renamed_settings(body, _SETTINGS, _READ_HERE)
    if choice := body.get("tool_choice"):
        named = {"type": "function", "function": {"name": choice.get("name")}}
        sampling["tool_choice"] = named if choice["type"] == "tool" else _CHOICES[choice["type"]]
        if choice.get("disable_parallel_tool_use"):
            sampling["parallel_tool_calls"] = False
    if form := (body.get("output_config") or {}).get("format") or body.get("output_format"):
        schema = {"name": "output", "schema": form["schema"]}
        sampling["response_format"] = {"type": "json_schema", "json_schema": schema}
    return sampling


def _message(body: Json, said: Answer) -> Json:
    content: list[Json] = [{"type": "text", "text": said.text}] if said.text or not said.calls else []
    for call in said.calls:
        name, arguments = well_formed(call)
        content.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": str(body.get("model", "")),
        "content": content,
        "stop_reason": _ENDINGS[said.ending],
        "stop_sequence": None,
        "usage": {
            "input_tokens": said.usage.get("prompt_tokens", 0),
            "output_tokens": said.usage.get("completion_tokens", 0),
        },
    }


def _events(message: Json) -> Iterator[Json]:
    usage = message["usage"]
    begun: Json = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            opened, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            opened = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": opened}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def error(refusal: Refusal) -> Json:
    kind = _ERRORS.get(refusal.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": str(refusal)}}
