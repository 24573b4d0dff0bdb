"""What every search backend takes and returns."""

from __future__ import annotations

import fnmatch
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

import attrs

import benchmax

Mode = Literal["lexical", "vector", "hybrid"]
Scalar = str | int | float | bool
Filters = Mapping[str, Sequence[Scalar]]

# How many results are fetched to be fused, or filtered on our side.
CANDIDATES = 100
# A query is cut to this before it is embedded, which suits most models.
QUERY_CHARS = 2_000


class SearchError(Exception):
    """The backend failed. The rollout is left unscored."""

    outage: str | None = None


class QueryRefused(SearchError):
    """The backend refused this request as malformed. The model's fault, if plain searches still work."""


@attrs.frozen(kw_only=True)
class Passage:
    """A searchable piece of text. ``source`` is what gets cited; the chunks of one file share it."""

    source: str
    content: str
    title: str = ""
    metadata: Mapping[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Hit(Passage):
    """A passage that a search found. A higher ``score`` is a better match."""

    score: float = 0.0


@runtime_checkable
class SearchClient(Protocol):
    """A corpus that can be searched.

    A client is configuration until its first search, so that it can be pickled, and it can be used again
    after ``close``. Raise ``benchmax.ToolError`` for what the model should fix, and ``QueryRefused`` when
    the backend calls a request malformed. Any other exception leaves the rollout unscored.
    """

    @property
    def modes(self) -> Sequence[Mode]:
        """The modes on offer; the first is the default."""

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        metadata: Filters | None = None,
        filename: str | None = None,
        mode: Mode | None = None,
    ) -> Sequence[Hit]:
        """The best passages first. ``query`` is plain text, never a query language.

        ``metadata`` maps each key to the values accepted for it. ``filename`` is part of a source's
        name or, when it has ``*`` or ``?``, a pattern for all of it; letter case does not matter.
        """

    async def close(self) -> None:
        """Release connections and files."""


@runtime_checkable
class Embedder(Protocol):
    """Turns texts into vectors. Its ``model`` attribute names the cached vectors."""

    def embed(self, texts: Sequence[str]) -> Awaitable[Sequence[Sequence[float]]]:
        """One vector for each text, in order."""


async def embed_query(embed: Callable[[Sequence[str]], Awaitable[Any]], query: str, prefix: str = "") -> Any:
    """A query's vector. A query that a working embedder refuses twice is the model's mistake."""
    texts = [prefix + well_formed(query)[:QUERY_CHARS]]
    try:
        return (await embed(texts))[0]
    except benchmax.FatalError:
        raise
    except Exception:
        await embed([f"{prefix}test"])
    try:
        return (await embed(texts))[0]
    except Exception as error:
        raise QueryRefused("The query could not be embedded; it may be too long.") from error


def as_glob(filename: str) -> str:
    """The lower-case pattern, in which only ``*`` and ``?`` are special, that a ``filename`` filter means."""
    pattern = filename.lower()
    return pattern if "*" in pattern or "?" in pattern else f"*{pattern}*"


def with_filename(hits: Sequence[Hit], filename: str | None) -> list[Hit]:
    if not filename:
        return list(hits)
    # fnmatch translates stars to atomic groups, so no pattern backtracks exponentially.
    pattern = as_glob(filename).replace("[", "[[]")
    return [hit for hit in hits if fnmatch.fnmatchcase(hit.source.lower(), pattern)]


def fuse(*rankings: Sequence[Hit]) -> list[Hit]:
    """Merge rankings by the mean of their scores, each scaled to run from 0 to 1."""
    totals: dict[tuple[str, str], float] = {}
    found: dict[tuple[str, str], Hit] = {}
    for ranking in filter(None, rankings):
        low, high = ranking[-1].score, ranking[0].score
        for key, hit in {(hit.source, hit.content): hit for hit in ranking}.items():
            scaled = (hit.score - low) / (high - low) if high > low else 1.0
            totals[key] = totals.get(key, 0.0) + scaled / len(rankings)
            found[key] = hit
    order = sorted(totals, key=totals.__getitem__, reverse=True)
    return [attrs.evolve(found[key], score=totals[key]) for key in order]


def well_formed(text: str) -> str:
    """``text`` without lone surrogates, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()
