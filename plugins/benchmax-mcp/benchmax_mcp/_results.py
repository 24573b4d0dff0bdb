"""Translate MCP's tools and results into benchmax's."""

from __future__ import annotations

import contextlib
import difflib
import fnmatch
import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import mcp_types

from benchmax import ToolError, UsageError

from ._schemas import portable

_MAX_NAME_CHARS = 64


@attrs.frozen(kw_only=True)
class Offer:
    """A tool as its server lists it. `full_name` is its name with any prefix, before it is made safe."""

    server: str
    full_name: str
    tool: mcp_types.Tool

    @property
    def parameters(self) -> dict[str, Any]:
        schema = portable(self.tool.input_schema) | {"type": "object"}
        if "properties" in schema:
            return schema
        # OpenAI needs the key. Without it any argument was allowed, and that must stay so.
        return {"additionalProperties": True} | schema | {"properties": {}}

    @property
    def description(self) -> str:
        """A name that is not in Latin letters is lost when it is made safe, so the model reads it here."""
        own = self.tool.description or ""
        return own if self.tool.name.isascii() else f"{self.tool.name}\n{own}".strip()


def name_tools(listed: Mapping[str, Sequence[mcp_types.Tool]]) -> dict[str, Offer]:
    """Name each tool `TOOL` with one server, and `SERVER_TOOL` with more, in a form that OpenAI accepts."""
    offers = [
        Offer(server=server, tool=tool, full_name=tool.name if len(listed) == 1 else f"{server}_{tool.name}")
        for server, tools in listed.items()
        for tool in tools
    ]
    plain = [re.sub(r"[^A-Za-z0-9_-]", "_", offer.full_name) for offer in offers]
    named: dict[str, Offer] = {}
    for offer, name in zip(offers, plain, strict=True):
        clashes = name != offer.full_name and plain.count(name) > 1
        if clashes or not 0 < len(name) <= _MAX_NAME_CHARS or not offer.full_name.isascii():
            # A hash of the real name, so that a tool is called the same in every run.
            mark = hashlib.sha256(offer.full_name.encode(errors="replace")).hexdigest()[:8]
            name = f"{name.strip('_')[: _MAX_NAME_CHARS - len(mark) - 1] or 'tool'}_{mark}"
        if name in named:
            raise UsageError(
                f"{named[name].tool.name!r} of MCP server {named[name].server!r} and {offer.tool.name!r} of "
                f"{offer.server!r} would both be named {name!r}. Rename a server or a tool."
            )
        named[name] = offer
    return named


def allowed(offers: Mapping[str, Offer], patterns: Sequence[str] | None) -> list[str]:
    """The names that match a pattern, with or without their prefix. A pattern that matches none is a typo."""
    if patterns is None:
        return list(offers)
    chosen = set()
    for pattern in patterns:
        found = {
            name
            for name, offer in offers.items()
            if any(fnmatch.fnmatchcase(each, pattern) for each in (name, offer.full_name))
            or offer.tool.name == pattern
        }
        if not found:
            close = difflib.get_close_matches(pattern, offers, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(offers)}."
            raise UsageError(f"No MCP tool matches {pattern!r} in `allow`. {hint}")
        chosen |= found
    return [name for name in offers if name in chosen]


def content_of(result: mcp_types.CallToolResult, redact: Callable[[str], str]) -> str | list[dict[str, Any]]:
    """Text, or content parts when there are images. A result marked as an error raises `ToolError`."""
    parts = [_part(block) for block in result.content]
    texts = [part["text"] for part in parts if part["type"] == "text"]
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        parts.append(_text(json.dumps(result.structured_content, ensure_ascii=False)))
    parts = [_text(redact(part["text"])) if part["type"] == "text" else part for part in parts]
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    if result.is_error:
        raise ToolError(text.removeprefix("Error: ") or "The tool failed.")
    return text if all(part["type"] == "text" for part in parts) else parts


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Whether the text already says what the structured result does, as most servers arrange."""
    if not texts:
        return False
    values: list[Any] = []
    for text in texts:
        values.append(text)
        with contextlib.suppress(ValueError, RecursionError):
            values[-1] = json.loads(text)
    inner = (
        next(iter(structured.values()))
        if isinstance(structured, dict) and len(structured) == 1
        else structured
    )
    return any(form in (structured, inner) for form in (values, values[0], texts, "\n".join(texts)))


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _media(kind: str | None, data: str) -> dict[str, Any]:
    if kind in ("image/png", "image/jpeg", "image/gif", "image/webp"):
        return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    return _text(f"[{len(data) * 3 // 4:,} bytes of {kind or 'binary data'}, which cannot be shown]")


def _part(block: mcp_types.ContentBlock) -> dict[str, Any]:
    match block:
        case mcp_types.TextContent():
            return _text(block.text)
        case mcp_types.ImageContent() | mcp_types.AudioContent():
            return _media(block.mime_type, block.data)
        case mcp_types.ResourceLink():
            return _text(f"[{block.name}]({block.uri})")
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents() as resource):
            return _text(resource.text)
        case mcp_types.EmbeddedResource(resource=mcp_types.BlobResourceContents() as blob):
            return _media(blob.mime_type, blob.blob)
    return _text(block.model_dump_json())
