"""What the clients of outside search services have in common."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from typing import Any

import benchmax
from benchmax.utils import outage_of

from ._corpus import SOURCE_KEYS, pick
from ._search import Hit, QueryRefused, SearchError


class Remote:
    """Opens one connection on first use, and leaves it out of a pickle."""

    async def _connect(self) -> Any:
        raise NotImplementedError

    async def _disconnect(self, connection: Any) -> None:
        await connection.close()

    async def _connection(self) -> Any:
        async with self.__dict__.setdefault("_opening", asyncio.Lock()):
            if "_open" not in self.__dict__:
                self.__dict__["_open"] = await self._connect()
            return self.__dict__["_open"]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_open", "_opening")}

    async def close(self) -> None:
        self.__dict__.pop("_opening", None)
        if (connection := self.__dict__.pop("_open", None)) is not None:
            await self._disconnect(connection)
        await close_embedder(getattr(self, "embedder", None))


async def close_embedder(embedder: object) -> None:
    if close := getattr(embedder, "aclose", None) or getattr(embedder, "close", None):
        await close()


def secret(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value or not (value.isascii() and value.isprintable()):
        raise benchmax.UsageError(f"Set the environment variable {variable} to the search service's API key.")
    return value


def failure(service: str, status: int, detail: object, key_variable: str | None) -> SearchError:
    """The error for an HTTP status. Services have been known to echo the key, so it is taken out."""
    text = str(detail)
    if key_variable and (key := os.environ.get(key_variable, "").strip()):
        text = text.replace(key, "[key]")
    message = f"{service} answered {status}: {' '.join(text.split())[:300]}"
    if status in (400, 413, 422):
        return QueryRefused(message)
    error = SearchError(message)
    error.outage = outage_of(status, "")  # The text may quote the model's query.
    return error


def record_hit(
    record_id: object, fields: Mapping[str, Any], score: float, text_field: str, source_field: str | None
) -> Hit:
    """A hit from a store's flat record. Without a source field it is cited by its id."""
    rest = dict(fields)
    content = rest.pop(text_field, None)
    if not isinstance(content, str) or (source_field and source_field not in rest):
        missing = source_field if isinstance(content, str) else text_field
        raise SearchError(
            f"Record {record_id!r} has no field {missing!r}; it has {sorted(fields)}. "
            "Set text_field and source_field to match."
        )
    key = source_field or pick(rest, SOURCE_KEYS)
    source = record_id if key is None else rest.pop(key)
    title = rest.pop("title", None) or ""
    return Hit(source=str(source), title=str(title), content=content, metadata=rest, score=float(score))
