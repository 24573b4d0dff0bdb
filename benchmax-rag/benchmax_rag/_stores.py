"""Clients for Chroma, Pinecone and Turbopuffer, through their own SDKs.

They search a collection that already exists. None of the three can match part of a name without extra
indexing, so a ``filename`` filter is applied here, to the best hundred results.
"""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Any

import attrs

import benchmax
from benchmax.utils import clock_stopped, in_thread

from ._extras import require
from ._remote import Remote, failure, record_hit, secret
from ._search import (
    CANDIDATES,
    QUERY_CHARS,
    Embedder,
    Filters,
    Hit,
    Mode,
    QueryRefused,
    embed_query,
    fuse,
    with_filename,
)


async def _vector(embedder: Embedder, query: str) -> list[float]:
    return [float(value) for value in await embed_query(embedder.embed, query)]


def _depth(limit: int, wide: object) -> int:
    return max(limit, CANDIDATES) if wide else limit


def _where(metadata: Filters | None) -> dict[str, Any] | None:
    """A filter in the MongoDB-like form that Chroma and Pinecone share."""
    parts = [
        {key: {"$eq": values[0]} if len(values) == 1 else {"$in": list(values)}}
        for key, values in (metadata or {}).items()
    ]
    return {"$and": parts} if len(parts) > 1 else next(iter(parts), None)


@attrs.define(kw_only=True, eq=False, slots=False)
class ChromaSearch(Remote):
    """A ``SearchClient`` for a Chroma collection.

    Args:
        collection: Its name.
        path: The folder of an embedded database.
        url: Or a Chroma server.
        api_key_env: The environment variable whose value is sent as ``x-chroma-token``.
        tenant: For a server with several.
        database: For a server with several.
        embedder: Embeds queries. Without one, Chroma uses the collection's own function.
        source_field: The metadata field to cite. By default a usual name for a file, or else the id.
    """

    collection: str
    path: str | Path | None = None
    url: str | None = None
    api_key_env: str | None = None
    tenant: str = "default_tenant"
    database: str = "default_database"
    embedder: Embedder | None = None
    source_field: str | None = None

    def __attrs_post_init__(self) -> None:
        if (self.path is None) == (self.url is None):
            raise benchmax.UsageError("Chroma needs either a path or a url.")

    @property
    def modes(self) -> tuple[Mode, ...]:
        return ("vector",)

    async def _connect(self) -> Any:
        def connect() -> Any:
            chromadb = require("chromadb", "chroma")
            settings = chromadb.Settings(anonymized_telemetry=False)
            common = {"settings": settings, "tenant": self.tenant, "database": self.database}
            if self.path is None:
                headers = {"x-chroma-token": secret(self.api_key_env)} if self.api_key_env else None
                client = chromadb.HttpClient(host=self.url, headers=headers, **common)
            elif Path(self.path, "chroma.sqlite3").is_file():
                client = chromadb.PersistentClient(str(self.path), **common)
            else:
                raise benchmax.DataError(f"{self.path} is not a Chroma database: it has no chroma.sqlite3.")
            return client, client.get_collection(self.collection)

        return await in_thread(connect)

    async def _disconnect(self, connection: Any) -> None:
        await in_thread(connection[0].close)

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        metadata: Filters | None = None,
        filename: str | None = None,
        mode: Mode | None = None,
    ) -> list[Hit]:
        """See ``SearchClient.search``."""
        _, collection = await self._connection()
        asked: dict[str, Any] = {"n_results": _depth(limit, filename), "where": _where(metadata)}
        if self.embedder is None:
            asked["query_texts"] = [query[:QUERY_CHARS]]
        else:
            asked["query_embeddings"] = [await _vector(self.embedder, query)]
        try:
            found = await in_thread(collection.query, **asked)
        except (ValueError, require("chromadb.errors", "chroma").InvalidArgumentError) as error:
            raise QueryRefused(f"Chroma refused the search: {error}") from error
        columns = (found[name][0] for name in ("ids", "documents", "metadatas", "distances"))
        hits = [
            record_hit(
                record_id, {**(fields or {}), "document": text}, -distance, "document", self.source_field
            )
            for record_id, text, fields, distance in zip(*columns, strict=True)
        ]
        return with_filename(hits, filename)[:limit]


@attrs.define(kw_only=True, eq=False, slots=False)
class PineconeSearch(Remote):
    """A ``SearchClient`` for a Pinecone index.

    Args:
        host: The index's host, as Pinecone's console shows it.
        api_key_env: The environment variable that holds the key.
        namespace: Within the index.
        embedder: Embeds queries. Without one, the index must have integrated embedding.
        text_field: The metadata field that holds a passage's text.
        source_field: The metadata field to cite. By default a usual name for a file, or else the id.
        timeout_seconds: For each attempt.
    """

    host: str
    api_key_env: str = "PINECONE_API_KEY"
    namespace: str = "__default__"
    embedder: Embedder | None = None
    text_field: str = "content"
    source_field: str | None = None
    timeout_seconds: float = 30.0

    @property
    def modes(self) -> tuple[Mode, ...]:
        return ("vector",)

    async def _connect(self) -> Any:
        sdk = require("pinecone", "pinecone")
        return sdk.AsyncIndex(host=self.host, api_key=secret(self.api_key_env), timeout=self.timeout_seconds)

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        metadata: Filters | None = None,
        filename: str | None = None,
        mode: Mode | None = None,
    ) -> list[Hit]:
        """See ``SearchClient.search``."""
        index = await self._connection()
        asked = {"namespace": self.namespace, "top_k": _depth(limit, filename), "filter": _where(metadata)}
        try:
            if self.embedder is None:
                reply = await index.search(inputs={"text": query[:QUERY_CHARS]}, **asked)
                found = [(hit.id, hit.fields, hit.score) for hit in reply.result.hits]
            else:
                reply = await index.query(
                    vector=await _vector(self.embedder, query), include_metadata=True, **asked
                )
                found = [(match.id, match.metadata or {}, match.score) for match in reply.matches]
        except require("pinecone", "pinecone").ApiError as error:
            raise failure("Pinecone", error.status_code, error, self.api_key_env) from None
        hits = [record_hit(*record, self.text_field, self.source_field) for record in found]
        return with_filename(hits, filename)[:limit]


@attrs.define(kw_only=True, eq=False, slots=False)
class TurbopufferSearch(Remote):
    """A ``SearchClient`` for a Turbopuffer namespace: BM25, and vectors too when given an ``embedder``.

    Args:
        namespace: Its name.
        region: Such as ``gcp-us-central1``.
        url: In place of a region.
        api_key_env: The environment variable that holds the key.
        embedder: Adds the ``vector`` and ``hybrid`` modes.
        text_field: The attribute that holds a passage's text, with full-text search turned on.
        vector_field: The attribute that holds its vector.
        source_field: The attribute to cite. By default a usual name for a file, or else the id.
        timeout_seconds: For each attempt.
        max_concurrency: Queries at once. The service allows 16 for a namespace, from all of its clients together.
    """

    namespace: str
    region: str | None = None
    url: str | None = None
    api_key_env: str = "TURBOPUFFER_API_KEY"
    embedder: Embedder | None = None
    text_field: str = "content"
    vector_field: str = "vector"
    source_field: str | None = None
    timeout_seconds: float = 30.0
    max_concurrency: int = 16

    def __attrs_post_init__(self) -> None:
        if not self.max_concurrency >= 1:
            raise benchmax.UsageError(f"max_concurrency is at least 1, not {self.max_concurrency}.")
        if (self.region is None) == (self.url is None):
            raise benchmax.UsageError("Turbopuffer needs either a region or a url.")

    @property
    def modes(self) -> tuple[Mode, ...]:
        return ("lexical",) if self.embedder is None else ("hybrid", "lexical", "vector")

    async def _connect(self) -> Any:
        client = require("turbopuffer", "turbopuffer").AsyncTurbopuffer(
            api_key=secret(self.api_key_env),
            region=self.region,
            base_url=self.url,
            timeout=self.timeout_seconds,
            telemetry=False,
        )
        return client, asyncio.Semaphore(self.max_concurrency)

    async def _disconnect(self, connection: Any) -> None:
        await connection[0].close()

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        metadata: Filters | None = None,
        filename: str | None = None,
        mode: Mode | None = None,
    ) -> list[Hit]:
        """See ``SearchClient.search``."""
        mode = mode or self.modes[0]
        depth = _depth(limit, filename or mode == "hybrid")
        rankings = []
        if mode != "vector":
            rankings.append(await self._rank((self.text_field, "BM25", query), 1, depth, metadata))
        if mode != "lexical" and self.embedder is not None:
            vector = await _vector(self.embedder, query)
            rankings.append(await self._rank((self.vector_field, "ANN", vector), -1, depth, metadata))
        return with_filename(rankings[0] if len(rankings) == 1 else fuse(*rankings), filename)[:limit]

    async def _rank(
        self, rank_by: tuple[str, str, Any], sign: int, depth: int, metadata: Filters | None
    ) -> list[Hit]:
        """``$dist`` is a score under BM25 and a distance under ANN; ``sign`` makes higher better in both."""
        client, places = await self._connection()
        asked: dict[str, Any] = {"rank_by": rank_by, "top_k": depth, "include_attributes": True}
        if metadata:
            asked["filters"] = ("And", [(key, "In", list(values)) for key, values in metadata.items()])
        with clock_stopped():
            await places.acquire()
        try:
            reply = await client.namespace(self.namespace).query(**asked)
        except require("turbopuffer", "turbopuffer").APIStatusError as error:
            raise failure("Turbopuffer", error.status_code, error.message, self.api_key_env) from None
        finally:
            places.release()
        hits = []
        for row in reply.rows or []:
            fields = {name: value for name, value in row.model_extra.items() if name != self.vector_field}
            score = sign * fields.pop("$dist")
            hits.append(record_hit(row.id, fields, score, self.text_field, self.source_field))
        return hits
