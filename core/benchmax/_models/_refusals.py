"""What a server means when it answers with an error."""

from __future__ import annotations

import email.utils
import re
import time
from typing import Any

from .._plumbing._json import loads

_READ_BYTES = 20_000
# An overflow is scored, so these must never match a rate limit, or a `max_tokens` that alone is too large.
_OVERFLOW = re.compile(
    r"max(?:imum|\.)? (?:context|model|prompt|sequence) (?:length|window)"
    r"|context[ _]?(?:length|window|limit)[ _]?(?:exceed|overflow)|exceed_context_size_error"
    r"|(?:exceed\w*|longer than|larger than|greater than|too (?:long|large) for) (?:the )?(?:model's )?"
    r"(?:available |maximum |max )?context (?:length|window|size|limit)"
    r"|(?:prompt|input|conversation)s? (?:is |are |was )?too long"
    r"|\b(?:prompt|input)s?\b[^.\"]{0,60}\bexceed\w* (?:the |this )?(?:model's )?(?:max|configured|allowed|limit)"
    r"|(?<!_tokens )exceeds the maximum number of tokens allowed|exceeded model token limit"
    r"|range of input length|reduce the length of the messages|too large for model with"
    r"|`inputs` (?:tokens \+ `max_new_tokens` must be|must have less than)",
    re.IGNORECASE,
)
_RATE = re.compile(r"\bper (?:min|minute|hour|day)\b|rate[ _]limit|\bTP[MD]\b", re.IGNORECASE)
_CONTEXT_SIZE = re.compile(
    r"(?:(?:context|model) (?:length|window|size) (?:is |of |\()|max_model_len=(?:\w+=)?|context limit: [\d +]+> )"
    r"(\d{1,9})"
)
_NO_CREDIT = re.compile(
    r"insufficient[ _](?:quota|balance|credits?|funds)|(?:credit )?balance is (?:too low|insufficient)"
    r"|billing_(?:hard_limit|not_active)|out of credits|spending limit|key limit exceeded",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(
    r"\b(?:(?:api[ _-]?)?key|(?:access|security|bearer) token|credentials?)\b[^.\"]{0,40}"
    r"\b(?:expired|revoked|disabled|not valid)|(?:invalid|incorrect|expired)[ _]api[ _-]?key|api_key_invalid",
    re.IGNORECASE,
)
# Errors by which a server stops a turn for what the model wrote, and the ending that each stands for.
_PROVOKED = {
    "content_filter": re.compile(
        r"content_filter|content_policy_violation|content management policy|data_inspection_failed"
        r"|content exists risk|invalid_prompt|was flagged (?:for|as)",
        re.IGNORECASE,
    ),
    "malformed_call": re.compile(
        r"tool_use_failed|output_parse_failed|error parsing tool call", re.IGNORECASE
    ),
}
_PASSING = (408, 409, 425, 429)


def body_text(body: bytes) -> str:
    return body[:_READ_BYTES].decode(errors="replace")


def is_overflow(text: str) -> bool:
    return bool(_OVERFLOW.search(text)) and not _RATE.search(text)


def context_size(text: str) -> int | None:
    """Return the size of the context, if an error gives it."""
    found = _CONTEXT_SIZE.search(text)
    return int(found[1]) if found else None


def provoked_ending(text: str) -> str | None:
    return next((ending for ending, words in _PROVOKED.items() if words.search(text)), None)


def outage_of(status: int, text: str) -> str | None:
    """Return the `outage` of an HTTP error: "certain" for a bad key or no credit, "possible" if a retry may work."""
    if status in (401, 402) or (status < 500 and (_NO_CREDIT.search(text) or _BAD_KEY.search(text))):
        return "certain"
    return "possible" if status in _PASSING or status >= 500 else None


def error_in(body: bytes) -> Any:
    """Return the error that a body holds, at its top or in its first choice, or None."""
    try:
        data = loads(body)
        data = data[0] if isinstance(data, list) else data  # Gemini wraps its errors in a list.
        if data.get("choices"):
            return data["choices"][0].get("error") or data.get("error")
        return data.get("error") or (data if data.keys() & {"message", "detail"} else None)
    except (ValueError, AttributeError, LookupError):
        return None


def status_in(error: Any) -> int:
    """Return the HTTP status that an error inside a 200 stands for. With none, it is the server's own failure."""
    codes = [error.get(key) for key in ("code", "status", "status_code")] if isinstance(error, dict) else []
    return next((int(str(code)) for code in codes if re.fullmatch(r"[45]\d\d", str(code))), 500)


def error_text(body: bytes) -> str:
    """Return the message in an error body, with the words of the provider behind a router, or else the body."""
    said = error_in(body) or body_text(body)
    if isinstance(said, dict):
        raw = said["metadata"].get("raw") if isinstance(said.get("metadata"), dict) else None
        said = f"{said.get('message') or said.get('detail') or said} {raw or ''}"
    return " ".join(str(said)[:_READ_BYTES].split())


def position_of(name: str, text: str) -> int | None:
    """Return where an error first names a field."""
    found = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
    return found.start() if found else None


def retry_after(header: str | None) -> float | None:
    """Return the seconds that a `Retry-After` header asks for."""
    if not header:
        return None
    try:
        return max(0.0, float(header))
    except ValueError:
        date = email.utils.parsedate_tz(header)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None
