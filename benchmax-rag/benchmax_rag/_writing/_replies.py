"""Reading the fields of a writer's reply, whether it is JSON, labelled lines or tags."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from .._search import well_formed

_LABELS = {"question": "question|q", "answer": "answer|short[ _]answer|a", "link": "link", "clear": "clear"}
_MAX_REPLY_CHARS = 20_000


def fields_of(reply: str, needed: str) -> dict[str, str] | None:
    """The fields of a reply, as text, or None if it lacks ``needed``. A null is empty.

    The last JSON value with that field wins, since a model may quote a document first. Without one, labelled lines
    and tags are read.
    """
    reply = reply[-_MAX_REPLY_CHARS:]
    for value in reversed(list(_json_values(reply))):
        if fields := next((found for found in _objects(value) if needed in found), None):
            return fields
    fields = {name: text for name, label in _LABELS.items() if (text := _labelled(reply, label)) is not None}
    return fields if needed in fields else None


def _json_values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(parse_float=str, parse_int=str, strict=False), 0
    for opening in itertools.islice(re.finditer(r"[\[{]", text), 200):
        if opening.start() >= end:
            with contextlib.suppress(ValueError, RecursionError):
                value, end = decoder.raw_decode(text, opening.start())
                yield value


def _objects(value: Any, depth: int = 0) -> Iterator[dict[str, str]]:
    if isinstance(value, dict):
        yield {
            name: _as_text(item)
            for key, item in value.items()
            for name, label in _LABELS.items()
            if re.fullmatch(label, key.strip(), re.IGNORECASE) and not isinstance(item, dict)
        }
    if isinstance(value, dict | list) and depth < 3:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects(item, depth + 1)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(item for item in map(str, value))
    return "" if value is None else " ".join(well_formed(str(value)).split())


def _labelled(text: str, label: str) -> str | None:
    """The value in ``<label>x</label>``, on a line ``Label: x``, or in JSON that is not quite valid."""
    forms = (
        rf"<(?:{label})>(?P<value>[^<]{{0,1000}})</",
        rf"""["'](?:{label})["']\s?:\s{{0,9}}(["']|(?=\w))(?P<value>[^\n]{{0,1000}}?)\1\s{{0,9}}(?:,\s*["'}}]|}}|,?$)""",
        rf"^[\W\d]{{0,9}}(?:{label})(?: \d)?\**[:：][\s*]{{0,9}}(?P<value>[^\n]{{1,1000}})",
    )
    for form in forms:
        if found := re.search(form, text, re.IGNORECASE | re.MULTILINE):
            value = _as_text(found["value"]).strip('*"`')
            return "" if value in ("null", "None") else value
    return None
