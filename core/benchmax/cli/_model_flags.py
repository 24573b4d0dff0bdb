"""Reading the flags of a command that calls a model."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from .._kernel._errors import UsageError
from .._plumbing._json import loads
from ._arguments import parse_pairs


def read_price(text: str) -> tuple[float, float]:
    """Return `--price IN,OUT` as `Summary` takes it."""
    try:
        prompt, completion = (float(part.strip().removeprefix("$")) for part in text.split(","))
    except ValueError:
        raise UsageError(
            f"--price is IN,OUT in dollars per million tokens, such as 0.15,0.6, and not {text!r}."
        ) from None
    return prompt, completion


def read_sampling(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return `--temperature`, `--max-tokens` and `--sampling KEY=JSON` as `Endpoint` takes them."""
    sampling: dict[str, Any] = {
        key: flags[key] for key in ("temperature", "max_tokens") if flags[key] is not None
    }
    for key, text in parse_pairs(flags["sampling"]).items():
        sampling[key] = text
        with contextlib.suppress(ValueError):
            sampling[key] = loads(text)
    if any(isinstance(value, float) and not math.isfinite(value) for value in sampling.values()):
        raise UsageError("A sampling setting must be a finite number.")
    return sampling
