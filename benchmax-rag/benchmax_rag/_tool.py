"""``search_corpus``: what the model may ask, and what it is shown."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

import benchmax
from benchmax.utils import TimeLimit

from ._search import Filters, Hit, QueryRefused, Scalar, SearchClient, SearchError, well_formed

NAME = "search_corpus"
MAX_QUERY_CHARS = 8_000
MAX_FILTER_CHARS = 300
MAX_FILTER_VALUES = 32
_METADATA_CHARS = 500
_BACKEND_SECONDS = 300
_FILTER_KEY = re.compile(r"\w[\w .:/-]{0,99}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def search_tool(client: SearchClient, *, max_searches: int, max_results: int) -> benchmax.Tool:
    async def search_corpus(
        rollout: benchmax.Rollout,
        query: str,
        limit: int = min(10, max_results),
        metadata: dict[str, Scalar | list[Scalar]] | None = None,
        filename: str | None = None,
        mode: Any = client.modes[0],
    ) -> str:
        """Search the corpus.

        Args:
            query: What to look for, in plain words.
            limit: How many passages to return.
            metadata: Keep passages whose metadata has these values. A list means any of its values.
            filename: Keep sources whose name contains this, or matches it if it has * or ?.
            mode: How to match: lexical by words, vector by meaning, hybrid by both.
        """
        if sum(call.name == NAME for call in rollout.calls) >= max_searches:
            raise benchmax.ToolError(
                f"All {max_searches} searches are used. Answer from what you have found."
            )
        query = _plain(query, "The query", MAX_QUERY_CHARS)
        if not query or limit < 1:
            raise benchmax.ToolError("Give a query, and a limit of at least 1.")
        limit = min(limit, max_results)
        only = _plain(filename or "", "The filename", MAX_FILTER_CHARS) or None
        asked = {"limit": limit, "metadata": _filters(metadata or {}), "filename": only, "mode": mode}
        # A slow backend is our failure, so it must not run down the model's clock.
        with rollout.waiting():
            try:
                async with TimeLimit(_BACKEND_SECONDS):
                    hits = await _search(client, query, asked)
            except TimeoutError as error:
                raise SearchError("The search backend did not answer in time.") from error
        return _render(hits[:limit], rollout.env.max_result_chars)

    search_corpus.__annotations__["mode"] = Literal[tuple(client.modes)] | None
    description = (
        f"Search the corpus. Returns up to {max_results} passages, best first, each with its source."
    )
    return benchmax.Tool(function=search_corpus, description=description)


async def probe(client: SearchClient, mode: Any = None) -> None:
    """A search that no working backend refuses."""
    await client.search("test", limit=1, metadata=None, filename=None, mode=mode)


async def _search(client: SearchClient, query: str, asked: dict[str, Any]) -> Sequence[Hit]:
    try:
        return await client.search(query, **asked)
    except QueryRefused as error:
        # If even the probe is refused the backend is at fault, and that error leaves the rollout unscored.
        await probe(client, asked["mode"])
        raise benchmax.ToolError(f"Change the query or its filters. {error}") from error


def _plain(text: str, what: str, max_chars: int) -> str:
    if len(text) > max_chars:
        raise benchmax.ToolError(f"{what} is longer than {max_chars:,} characters.")
    return _CONTROL.sub(" ", well_formed(text)).strip()


def _filters(metadata: Mapping[str, Scalar | list[Scalar]]) -> Filters | None:
    """Only plain names and values get through, so nothing can be read as a backend's operator."""
    filters: dict[str, list[Scalar]] = {}
    for key, given in metadata.items():
        values = given if isinstance(given, list) else [given]
        if not _FILTER_KEY.fullmatch(key) or not values:
            raise benchmax.ToolError('A metadata filter maps field names to values, as in {"year": 2024}.')
        if any(not isinstance(v, str) and not (abs(v) < 2**53 and math.isfinite(v)) for v in values):
            raise benchmax.ToolError("A number in the metadata filter is out of range.")
        filters[key] = [
            _plain(v, "A filter value", MAX_FILTER_CHARS) if isinstance(v, str) else v for v in values
        ]
    if sum(map(len, filters.values())) > MAX_FILTER_VALUES:
        raise benchmax.ToolError(f"A metadata filter takes at most {MAX_FILTER_VALUES} values.")
    return filters or None


def _entry(hit: Hit) -> dict[str, Any]:
    entry: dict[str, Any] = {"source": well_formed(hit.source)}
    if hit.title:
        entry["title"] = well_formed(hit.title[:300])
    entry["content"] = well_formed(hit.content)
    if hit.metadata and len(str(hit.metadata)) <= _METADATA_CHARS:
        entry["metadata"] = hit.metadata
    return entry


def _render(hits: Sequence[Hit], max_chars: int) -> str:
    """JSON, so that no passage can pose as another result, and short enough that nothing cuts it later.

    The longest passages are shortened first; the last results go only when that is not enough.
    """
    entries = [_entry(hit) for hit in hits]
    while (
        len(text := msgspec.json.encode({"results": entries}, enc_hook=str).decode()) > max_chars and entries
    ):
        lengths = sorted(len(entry["content"]) for entry in entries)
        room = sum(lengths) - (len(text) - max_chars)
        cap = max((room - sum(lengths[:i])) // (len(lengths) - i) for i in range(len(lengths)))
        if cap < 100:
            # Escapes can make a text several times longer, so the estimate is trusted only so far.
            cap = lengths[-1] // 2 if lengths[-1] >= 200 else 0
        if not cap:
            entries.pop()
        for entry in entries:
            if 0 < cap < len(entry["content"]):
                entry["content"] = entry["content"][: cap - 1] + "…"
    return text


def shown(rollout: benchmax.Rollout) -> list[list[dict[str, Any]]]:
    """The passages that each search really returned to the model."""
    calls = (call for call in rollout.calls if call.name == NAME and not call.is_error)
    return [msgspec.json.decode(call.text)["results"] for call in calls]
