"""What the model gets to read of a tool's result."""

from typing import Any

from .._plumbing._json import dumps
from .._plumbing._limits import MAX_IMAGE_BYTES


def shape_result(value: Any, max_chars: int) -> str | list[dict[str, Any]]:
    """Turn what a tool returned into message content of a bounded size."""
    if isinstance(value, str):
        return _cut(value, max_chars)
    if not (isinstance(value, list) and value and all(map(_is_part, value))):
        return _cut(dumps(value).decode(), max_chars)
    parts, image_bytes = [], 0
    for part in value:
        if part["type"] == "text":
            if max_chars > 0:
                parts.append({"type": "text", "text": _cut(part["text"], max_chars)})
            max_chars -= len(part["text"])
        else:
            image_bytes += len(part["image_url"].get("url", ""))
            notice = {"type": "text", "text": "[An image was left out: the result is too large.]"}
            parts.append(part if image_bytes <= MAX_IMAGE_BYTES else notice)
    return parts


def _is_part(part: Any) -> bool:
    if not isinstance(part, dict) or len(part) != 2:
        return False
    if part.get("type") == "text":
        return isinstance(part.get("text"), str)
    return part.get("type") == "image_url" and isinstance(part.get("image_url"), dict)


def _cut(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    head = max_chars * 3 // 4
    notice = f"\n[... {len(text) - max_chars:,} characters were cut (truncated result) ...]\n"
    return text[:head] + notice + text[len(text) - (max_chars - head) :]
