"""Reading the replies of OpenAI-compatible servers."""

from __future__ import annotations

import email.utils
import re
import time
from typing import Any

from .._kernel._errors import UsageError
from .._kernel._json import loads
from .._kernel._records import Reply
from .._kernel._tokens import Sample

_OVERFLOW = re.compile(
    r"maximum context length|maximum model length|context_length_exceeded|exceed_context_size_error"
    r"|longer than the model's context length|exceeds the (?:available context size|context window)"
    r"|prompt is too long",
    re.IGNORECASE,
)
_CONTEXT_SIZE = re.compile(r"(?:context|model) length (?:is |of |\()(\d{1,9})")
_KEPT = ("content", "tool_calls", "reasoning_content", "reasoning")


def is_overflow(body: bytes) -> bool:
    return bool(_OVERFLOW.search(body[:20_000].decode(errors="replace")))


def context_size(message: str) -> int | None:
    """Return the size of the context, if an overflow's message gives it."""
    found = _CONTEXT_SIZE.search(message)
    return int(found[1]) if found else None


def error_text(body: bytes) -> str:
    """Return the message in an error body, or else the start of the body."""
    text: Any = body[:20_000].decode(errors="replace")
    try:
        error = loads(text)
        error = error.get("error", error)
        text = error.get("message") or error.get("detail") or text if isinstance(error, dict) else error
    except (ValueError, AttributeError):
        pass
    return " ".join(str(text).split())


def retry_after(header: str | None) -> float | None:
    """Return the seconds that a `Retry-After` header asks for."""
    if not header:
        return None
    try:
        return max(0.0, float(header))
    except ValueError:
        date = email.utils.parsedate_tz(header)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None


def parse_reply(body: bytes, *, capture_tokens: bool) -> Reply:
    """Read a chat completion, or raise ValueError."""
    try:
        data = loads(body)
        choice, usage = data["choices"][0], data.get("usage") or {}
        received, finish = choice["message"], choice.get("finish_reason")
        message = {"role": "assistant", "content": None} | {
            key: received[key] for key in _KEPT if received.get(key)
        }
        if not isinstance(message["content"], str | list | None):
            raise TypeError("the content is not text")
        if finish in ("abort", "error"):
            raise ValueError(f"the server ended the generation with {finish!r}")
        if message["content"] is None and isinstance(received.get("refusal"), str):
            message["content"] = received["refusal"]
        counts = {key: int(usage.get(key) or 0) for key in ("prompt_tokens", "completion_tokens")}
        tokens = _sample(data, choice) if capture_tokens else None
    except (KeyError, IndexError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"it is not a chat completion ({error!r})") from error
    return Reply(message=message, finish_reason=finish, usage=counts, tokens=tokens)


def _sample(data: dict[str, Any], choice: dict[str, Any]) -> Sample:
    """vLLM and SGLang put the ids in different places."""
    prompt = data.get("prompt_token_ids") or choice.get("prompt_token_ids")
    output = choice.get("token_ids")
    output = choice.get("response_token_ids") if output is None else output
    if prompt is None or output is None:
        raise UsageError(
            "The server returned no token ids. Capturing them needs vLLM's or SGLang's return_token_ids."
        )
    entries = (choice.get("logprobs") or {}).get("content")
    logprobs = [entry["logprob"] for entry in entries] if entries else None
    return Sample(prompt_ids=prompt, output_ids=output, logprobs=logprobs)
