"""OpenAI's Responses API."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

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

_SETTINGS = {"max_output_tokens": "max_tokens"} | {
    name: name for name in ("temperature", "top_p", "parallel_tool_calls", "tool_choice")
}
_READ_HERE = ("input", "instructions", "previous_response_id", "tools", "text")
_UNSUPPORTED = ("conversation", "prompt", "background", "top_logprobs")
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


async def answer(line: Line, body: Json) -> Json | bytes:
    for name in _UNSUPPORTED:
        if body.get(name):
            raise Unsupported(f"the field {name!r}")
    items = _items(line, body)
    system = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    tools = [_tool(tool) for tool in body.get("tools") or ()]
    call = Call(messages=system + _messages(items), tools=tools, sampling=_sampling(body))
    response = _response(body, await line._complete(call))
    line._stored[response["id"]] = items + response["output"]
    line._stored |= {item["id"]: [item] for item in response["output"]}
    if body.get("stream"):
        return named_events(event | {"sequence_number": n} for n, event in enumerate(_events(response)))
    return response


def _items(line: Line, body: Json) -> list[Json]:
    """Return the whole input, with what it refers to by id. Only this rollout's own responses can be named."""

    def stored(name: str) -> list[Json]:
        if name not in line._stored:
            raise Refusal(f"This rollout has no response or item {name!r:.80}.", status=404)
        return line._stored[name]

    given = body.get("input") or []
    items = list(stored(body["previous_response_id"])) if body.get("previous_response_id") else []
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
        items += stored(item["id"]) if item.get("type") == "item_reference" else [item]
    return items


def _messages(items: list[Json]) -> list[Json]:
    messages: list[Json] = []
    for item in items:
        match item.get("type") or "message":
            case "message":
                role = "system" if item["role"] == "developer" else item["role"]
                messages.append({"role": role, "content": _content(item["content"])})
            case "function_call":
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                call = tool_call(item["call_id"], item["name"], item["arguments"])
                messages[-1].setdefault("tool_calls", []).append(call)
            case "function_call_output":
                result = {"tool_call_id": item["call_id"], "content": _content(item["output"])}
                messages.append({"role": "tool", **result})
            case "reasoning":
                pass  # The gateway hands out none, so it is another model's.
            case other:
                raise Unsupported(f"input of the type {other!r:.80}")
    return messages


def _content(content: str | list[Json]) -> str | list[Json]:
    return content if isinstance(content, str) else joined_parts([_part(part) for part in content])


def _part(part: Json) -> Json:
    if part["type"] in ("input_text", "output_text", "text", "refusal"):
        return {"type": "text", "text": part["refusal" if part["type"] == "refusal" else "text"]}
    if part["type"] == "input_image" and part.get("image_url"):
        return {"type": "image_url", "image_url": {"url": part["image_url"]}}
    raise Unsupported(f"content of the type {part['type']!r:.80}")


def _tool(tool: Json) -> Json:
    if tool["type"] != "function":
        raise Unsupported(f"tools of the type {tool['type']!r:.80}, which run at the vendor's")
    return function_tool(tool["name"], tool, tool.get("parameters"))


def _sampling(body: Json) -> Json:
    sampling = renamed_settings(body, _SETTINGS, _READ_HERE)
    if isinstance(choice := sampling.get("tool_choice"), dict):
        if choice["type"] != "function":
            raise Unsupported(f"a tool_choice of the type {choice['type']!r:.80}")
        sampling["tool_choice"] = {"type": "function", "function": {"name": choice["name"]}}
    form = dict((body.get("text") or {}).get("format") or {"type": "text"})
    if (kind := form.pop("type")) != "text":
        sampling["response_format"] = {"type": kind} | ({kind: form} if form else {})
    return sampling


def _response(body: Json, said: Answer) -> Json:
    status = "incomplete" if said.ending in _INCOMPLETE else "completed"
    output: list[Json] = []
    if said.text or not said.calls:
        content = [{"type": "output_text", "text": said.text, "annotations": [], "logprobs": []}]
        output.append({"type": "message", "id": new_id("msg_"), "role": "assistant", "content": content})
    for call in said.calls:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        called = {"call_id": call["id"], "name": name, "arguments": arguments}
        output.append({"type": "function_call", "id": new_id("fc_"), **called})
    read, written = (said.usage.get(name, 0) for name in ("prompt_tokens", "completion_tokens"))
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": str(body.get("model", "")),
        "status": status,
        "error": None,
        "incomplete_details": {"reason": _INCOMPLETE[said.ending]} if status == "incomplete" else None,
        "output": [item | {"status": status} for item in output],
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {
                "cached_tokens": said.usage.get("cached_tokens", 0),
                "cache_write_tokens": 0,
            },
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": said.usage.get("reasoning_tokens", 0)},
            "total_tokens": read + written,
        },
    }


def _events(response: Json) -> Iterator[Json]:
    begun: Json = response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    yield {"type": "response.created", "response": begun}
    yield {"type": "response.in_progress", "response": begun}
    for index, item in enumerate(response["output"]):
        empty: dict[str, Any] = {"content": []} if item["type"] == "message" else {"arguments": ""}
        opened = item | empty | {"status": "in_progress"}
        yield {"type": "response.output_item.added", "output_index": index, "item": opened}
        yield from (event | {"item_id": item["id"], "output_index": index} for event in _item_events(item))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _item_events(item: Json) -> Iterator[Json]:
    if item["type"] == "function_call":
        whole = {"name": item["name"], "arguments": item["arguments"]}
        yield {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        yield {"type": "response.function_call_arguments.done", **whole}
        return
    part, place = item["content"][0], {"content_index": 0}
    yield {"type": "response.content_part.added", "part": part | {"text": ""}, **place}
    yield {"type": "response.output_text.delta", "delta": part["text"], "logprobs": [], **place}
    yield {"type": "response.output_text.done", "text": part["text"], "logprobs": [], **place}
    yield {"type": "response.content_part.done", "part": part, **place}
