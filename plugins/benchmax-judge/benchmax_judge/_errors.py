"""What can go wrong between us and a judging or embedding model."""

from __future__ import annotations

import math
from typing import TypeVar

import benchmax
from benchmax.utils import outage_of

E = TypeVar("E", bound=benchmax.BenchmaxError)


class JudgeError(benchmax.BenchmaxError):
    """The judge gave no usable verdict. Raised from a reward, it leaves the rollout unscored."""


class Filtered(JudgeError):
    """The judge's provider refused to read the input."""


def describe(error: Exception) -> str:
    """Say in one line why a request failed. Providers echo the key in a 401, so its body is left out."""
    status = getattr(error, "status_code", None)
    if status in (401, 403):
        return f"HTTP {status}: the credentials were refused"
    if status is not None:
        return f"HTTP {status}: {' '.join(str(getattr(error, 'body', None) or '').split())[:300]}"
    cause = error.__cause__
    # The message of a refused header holds the header.
    if cause is None or "header" in str(cause).lower():
        return str(error)
    return f"{error} ({type(cause).__name__}: {cause})"


def with_outage(failure: E, error: Exception) -> E:
    """Mark our error with what the SDK's says of the server, so that a run stops instead of going on unscored."""
    status = getattr(error, "status_code", None)
    failure.outage = "possible" if status is None else outage_of(status, str(getattr(error, "body", "")))
    return failure


def raise_own_cause(error: Exception) -> None:
    """Undo the SDK's habit of reporting a `ModelAuth` that has no credentials as a connection error."""
    if isinstance(error.__cause__, benchmax.FatalError):
        raise error.__cause__


def require_range(name: str, value: object, low: float, high: float = math.inf) -> None:
    if not (is_number(value) and low <= value <= high):  # type: ignore[operator]
        wanted = f"of at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise benchmax.UsageError(f"{name} must be a number {wanted}, not {value!r}.")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf
