"""Recognising credentials, and keeping them out of what is shown or stored."""

from __future__ import annotations

import contextlib
import datetime
import decimal
import enum
import inspect
import os
import re
from collections import deque
from collections.abc import Mapping
from typing import Any

from ._json import loads

REDACTED = "<redacted>"
_SECRET_NAME = re.compile(
    r"(?:^|[._-]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:api[_-]?keys?|token|secret|password|passwd|authorization|(?:access|secret|private)[_-]?key)$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"^Bearer\s+\S{8}|^(?:sk|hf|ghp|gho|xox[abp]|github_pat)[-_][\w-]{16,}$|^eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+$"
    r"|^[\w+]+://[^/\s:@]*:[^/\s@]+@|-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|^[\w+]+://[^\s?]*\?(?:\S*&)?(?i:api[_-]?key|(?:access_)?token|password|secret)=[^&\s{]"
)
_in_use: deque[str] = deque(maxlen=64)  # Keys may rotate for as long as a run lasts.


def remember(secret: str) -> None:
    """Have `scrub` look for this. A short one is a placeholder such as "none", which would garble other text."""
    if len(secret) >= 8 and secret not in tuple(_in_use):
        _in_use.append(secret)


def scrub(text: str) -> str:
    """Remove the credentials in use from an error or a log line, where a library may have quoted them."""
    for secret in tuple(_in_use):
        text = text.replace(secret, REDACTED)
    return text


def is_secret(name: str, value: Any) -> bool:
    """Guess from a value's name and form whether it is a credential."""
    if isinstance(value, list | tuple):
        return any(is_secret(name, item) for item in value if isinstance(item, str))
    if not isinstance(value, str) or not value:
        return False
    if _SECRET_NAME.search(name) or _SECRET_VALUE.search(value):
        return True
    if value.lstrip().startswith(("{", "[")):  # An object from the command line is still text.
        with contextlib.suppress(ValueError, RecursionError):
            return _hides_secret(loads(value))
    return False


def _hides_secret(data: Any, name: str = "") -> bool:
    if isinstance(data, dict):
        return any(_hides_secret(item, key) for key, item in data.items())
    if isinstance(data, list):
        return any(_hides_secret(item, name) for item in data)
    return is_secret(name, data)


def redact(value: Any, name: str = "") -> Any:
    if isinstance(value, Mapping):
        return {str(key): redact(item, str(key)) for key, item in value.items()}
    if isinstance(value, enum.Enum):
        return redact(value.value, name)
    if isinstance(value, set | frozenset):
        return sorted((redact(item, name) for item in value), key=repr)
    if isinstance(value, datetime.date | decimal.Decimal):
        return str(value)
    if isinstance(value, list | tuple):
        return [redact(item, name) for item in value]
    if isinstance(value, str):
        return REDACTED if is_secret(name, value) else value
    if isinstance(value, int | float | os.PathLike | None):
        return value
    if inspect.ismodule(value):
        return f"<{value.__name__}>"
    kind = value if hasattr(value, "__qualname__") else type(value)
    return f"<{kind.__module__}:{kind.__qualname__}>"
