"""Players that call tools without reading the task."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from .._kernel._records import Play
from .._kernel._rollout import Rollout
from .._plumbing._threads import as_async
from ._arguments import ordinary


def dull_calls(definitions: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Endless calls that take each tool in turn."""
    for turn in itertools.count() if definitions else ():
        for definition in definitions:
            schema = {"type": "object", **definition["function"]["parameters"]}
            yield definition["function"]["name"], ordinary(schema, schema, turn)


def calling(calls: list[tuple[str, Any]], reply: str, first: Play | None = None) -> Play:
    async def play(rollout: Rollout) -> str:
        if first:
            await as_async(first)(rollout)
        for name, arguments in calls:
            if not rollout.done:
                await rollout.call(name, arguments)
        return reply

    return play
