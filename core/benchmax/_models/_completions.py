"""Reading the replies of OpenAI-compatible servers."""

from __future__ import annotations

import math
from typing import Any

from .._kernel._endings import ENDINGS, StopReason, read_ending
from .._kernel._errors import EndpointError, UsageError
from .._kernel._records import Reply
from .._kernel._tokens import Sample
from .._plumbing._json import loads

_NOTHING: tuple[Any, ...] = (None, [], {})
_CONTENT = (str, list, type(None))
# Our name for a count, the object in which OpenAI gives it, and what other servers call it.
_PARTS_OF_USAGE = (
    ("cached_tokens", "prompt_tokens_details", "prompt_cache_hit_tokens"),
    ("reasoning_tokens", "completion_tokens_details", "reasoning_tokens"),
)
_FURTHER_USAGE = {"cost", "estimated_cost", *(name for names in _PARTS_OF_USAGE for name in names)}


def parse_reply(body: bytes, *, capture_tokens: bool, is_chat: bool = True) -> Reply:
    """Read a chat completion, or raise ValueError."""
    try:
        data = loads(body)
        choice = data["choices"][0]
        if not is_chat:
            choice["message"] = {"content": choice["text"]}
        finish = _finish_reason(choice)
        cut_short = read_ending(finish)
        if not cut_short and (choice.get("error") or data.get("error")):
            raise ValueError("it holds an error")
        # A filter may take the whole message away.
        message = _message(choice.get("message") or {} if cut_short else choice["message"])
        usage = read_usage(data.get("usage"))
        tokens = _sample(data, choice) if capture_tokens else None
    except EndpointError as error:
        raise ValueError(str(error)) from error
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise ValueError(f"it is not a chat completion ({error!r})") from error
    finish = "length" if cut_short is StopReason.OUTPUT_EXCEEDED else finish
    return Reply(message=message, finish_reason=finish, usage=usage, tokens=tokens)


def _finish_reason(choice: dict[str, Any]) -> Any:
    """A router rounds its provider's ending off to one of OpenAI's, which can hide a filter or a failure."""
    native = choice.get("native_finish_reason")
    if isinstance(native, str) and (ENDINGS.get(native.lower()) or "error" in native.lower()):
        return native
    return choice.get("finish_reason")


def _message(received: dict[str, Any]) -> dict[str, Any]:
    """Keep every field, since a server may need its own back on the next turn."""
    message = {"role": "assistant", "content": None} | _filled(received)
    if not isinstance(message["content"], _CONTENT):
        raise TypeError("the content is not text")
    if not message["content"]:
        message["content"] = message["refusal"] if isinstance(message.get("refusal"), str) else None
    if isinstance(calls := message.get("tool_calls"), list):
        message["tool_calls"] = [_filled(call) if isinstance(call, dict) else call for call in calls]
    return message


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    """Empty text stays: DeepSeek refuses a turn that has lost its empty `reasoning_content`."""
    if all(fields.values()):
        return fields
    return {name: value for name, value in fields.items() if value or value not in _NOTHING}


def read_usage(usage: Any) -> dict[str, Any]:
    """Return the `usage` of a chat completion as `Reply.usage` has it. What is no amount is left out."""
    if not isinstance(usage, dict):
        return {"prompt_tokens": 0, "completion_tokens": 0}
    counts: dict[str, Any] = {
        "prompt_tokens": _count(usage.get("prompt_tokens")),
        "completion_tokens": _count(usage.get("completion_tokens")),
    }
    if usage.keys().isdisjoint(_FURTHER_USAGE):
        return counts
    for name, details, other_name in _PARTS_OF_USAGE:
        inner = usage.get(details)
        if count := (inner.get(name) if isinstance(inner, dict) else None) or usage.get(other_name):
            counts[name] = _count(count)
    if (cost := usage.get("cost", usage.get("estimated_cost"))) is not None:
        cost = _amount(cost.get("total_cost") if isinstance(cost, dict) else cost)
        counts |= {} if cost is None else {"cost": cost}
    return counts


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value < 2**53 else int(_amount(value) or 0)


def _amount(value: Any) -> float | None:
    try:
        return float(value) if 0 <= float(value) < math.inf else None
    except (TypeError, ValueError, OverflowError):
        return None


def _sample(data: dict[str, Any], choice: dict[str, Any]) -> Sample:
    """vLLM and SGLang put the ids in different places."""
    prompt = data.get("prompt_token_ids") or choice.get("prompt_token_ids")
    output = choice.get("token_ids")
    output = choice.get("response_token_ids") if output is None else output
    if prompt is None or output is None:
        raise UsageError(
            "The server returned no token ids. Capturing them needs vLLM's or SGLang's return_token_ids."
        )
    given = choice.get("logprobs") or {}
    entries = given.get("content")
    logprobs = [entry["logprob"] for entry in entries] if entries else given.get("token_logprobs")
    return Sample(prompt_ids=prompt, output_ids=output, logprobs=logprobs)
