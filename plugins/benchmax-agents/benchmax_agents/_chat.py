"""OpenAI's chat completions."""

from __future__ import annotations

import time
from collections.abc import Iterator

from ._line import Line
from ._wire import NOT_FOR_THE_POLICY, Answer, Call, Json, Refusal, Unsupported, encode, new_id, warn_once

_NOT_SAMPLING = NOT_FOR_THE_POLICY | {"messages", "tools", "n", "logprobs", "top_logprobs"}
_UNSUPPORTED = ("functions", "audio", "web_search_options")


async def answer(line: Line, body: Json) -> Json | bytes:
    for name in _UNSUPPORTED:
        if body.get(name):
            raise Unsupported(f"the field {name!r}")
    if body.get("logprobs"):
        warn_once("The agent asks for log-probabilities, and gets none. Use --capture-tokens to record them.")
    call, count = _read(body), body.get("n") or 1
    if not isinstance(count, int) or count < 1:
        raise Refusal("n is a whole number from 1 up.")
    answers = [await line._complete(call) for _ in range(count)]
    usage = {
        "prompt_tokens": answers[0].usage.get("prompt_tokens", 0),
        "completion_tokens": sum(each.usage.get("completion_tokens", 0) for each in answers),
    }
    usage["total_tokens"] = sum(usage.values())
    head = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": str(body.get("model", ""))}
    if body.get("stream"):
        head["object"] = "chat.completion.chunk"
        chunks = [head | {"choices": [choice]} for choice in _deltas(answers)]
        if (body.get("stream_options") or {}).get("include_usage"):
            chunks.append(head | {"choices": [], "usage": usage})
        return b"".join(b"data: %s\n\n" % data for data in (*map(encode, chunks), b"[DONE]"))
    choices = [{"index": n, "message": a.message, "finish_reason": a.ending} for n, a in enumerate(answers)]
    return head | {"object": "chat.completion", "choices": choices, "usage": usage}


def _read(body: Json) -> Call:
    tools = list(body.get("tools") or ())
    for tool in tools:
        if tool["type"] != "function":
            raise Unsupported(f"tools of the type {tool['type']!r:.80}")
    sampling = {name: v for name, v in body.items() if name not in _NOT_SAMPLING and v is not None}
    if "max_completion_tokens" in sampling:
        sampling["max_tokens"] = sampling.pop("max_completion_tokens")
    # Few chat templates know the newer name for the system's messages.
    messages = [m | {"role": "system"} if m["role"] == "developer" else m for m in body["messages"]]
    return Call(messages=messages, tools=tools, sampling=sampling)


def _deltas(answers: list[Answer]) -> Iterator[Json]:
    for index, each in enumerate(answers):
        calls = [call | {"index": number} for number, call in enumerate(each.calls)]
        delta = each.message | {"content": each.text or (None if calls else "")}
        yield {
            "index": index,
            "delta": delta | ({"tool_calls": calls} if calls else {}),
            "finish_reason": None,
        }
        yield {"index": index, "delta": {}, "finish_reason": each.ending}


def error(refusal: Refusal) -> Json:
    return {"error": {"message": str(refusal), "type": "invalid_request_error", "code": refusal.code}}
