"""The hash that names an example. It equals the published one, since data is often split and joined by it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any


def _plain(value: Any, keep_nulls: bool) -> Any:
    if isinstance(value, Mapping):
        return {k: _plain(v, keep_nulls) for k, v in value.items() if keep_nulls or v is not None}
    if isinstance(value, list | tuple):
        return [_plain(item, keep_nulls) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _hash(document: Mapping[str, Any], *, keep_nulls: bool) -> str:
    plain = _plain(document, keep_nulls)
    text = json.dumps(plain, ensure_ascii=False, separators=(",", ":"), sort_keys=True, default=str)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def hash_of_task(prompt_messages: Any, task: Any) -> str:
    return _hash({"v": 3, "prompt_messages": prompt_messages, "task": task}, keep_nulls=False)


def canonical_example_id(value: Any) -> str:
    return _hash({"v": 1, "value": value}, keep_nulls=True)
