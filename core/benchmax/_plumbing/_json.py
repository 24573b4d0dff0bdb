"""JSON that keeps big integers exact and survives text that is not valid Unicode."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import msgspec

from ._limits import MAX_DEPTH


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if attrs.has(type(value)):
        return attrs.asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    return str(value)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
_decode = msgspec.json.Decoder().decode


def _repaired(value: Any) -> Any:
    """Replace lone surrogates and keys that are not text, neither of which JSON in UTF-8 can hold."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, Mapping):
        return {_repaired(str(key)): _repaired(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_repaired(item) for item in value]
    return value


def dumps(value: Any) -> bytes:
    """Encode anything. A value with no JSON form is written as its `str`."""
    try:
        return _encode(value)
    except (UnicodeEncodeError, TypeError):
        return _encode(_repaired(value))


@functools.cache
def _decoder(parse_float: Callable[[str], float]) -> Callable[[bytes | str], Any]:
    return msgspec.json.Decoder(float_hook=parse_float).decode


def loads(data: bytes | str, parse_float: Callable[[str], float] | None = None) -> Any:
    """Decode JSON, or raise ValueError."""
    try:
        try:
            return _decoder(parse_float)(data) if parse_float else _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            # The standard parser also takes NaN and lone surrogates, and its errors give a position.
            text = data if isinstance(data, str) else data.decode(errors="replace")
            return _repaired(json.loads(text, parse_float=parse_float))
    except RecursionError:
        raise ValueError(f"nested deeper than {MAX_DEPTH} levels") from None


def loads_strictly(text: str) -> tuple[Any, bool]:
    """Decode JSON with only finite numbers, or raise ValueError. Also say whether it had to be repaired."""
    try:
        return _decode(text), False
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        value = loads(text)
    if not too_deep([value]):
        try:
            json.dumps(value, allow_nan=False)
        except ValueError:
            raise ValueError("a number must be finite") from None
    return value, True


def too_deep(value: Any, text: str | None = None) -> bool:
    """Give the JSON `text` of the value if there is one: with few brackets in it, the value need not be walked."""
    if text is not None and text.count("{") + text.count("[") <= MAX_DEPTH:
        return False
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
