"""The embedded search backend."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

import benchmax
from benchmax.utils import in_thread

from ._corpus import Corpus, as_corpus
from ._lexical import LexicalIndex, analyzer_for
from ._remote import close_embedder
from ._search import (
    CANDIDATES,
    Embedder,
    Filters,
    Hit,
    Mode,
    Passage,
    SearchError,
    embed_query,
    fuse,
    well_formed,
)
from ._vector import VectorIndex


@attrs.define(eq=False)
class LocalIndex:
    """A ``SearchClient`` on this machine: tantivy BM25, and FAISS vectors when given an ``embedder``.

    The index is built on first use and cached under a digest of the corpus, so processes share one copy
    on disk. It pickles as its settings.

    Args:
        corpus: A file of rows, a folder of documents, or passages. An iterable with a ``digest()``, a text
            that changes whenever its passages do, is read only when its index is not cached.
        embedder: Adds the ``vector`` and ``hybrid`` modes.
        language: Whose stems and stop words to use, or ``"none"``.
        title_weight: How many times a word in a title counts.
        query_prefix: Put before a query when it is embedded, for models that expect it.
        passage_prefix: The same for passages.
    """

    corpus: Corpus | Iterable[Passage] | str | os.PathLike[str] = attrs.field(repr=False)
    embedder: Embedder | None = attrs.field(default=None, kw_only=True)
    language: str = attrs.field(default="english", kw_only=True)
    title_weight: int = attrs.field(default=1, kw_only=True, validator=attrs.validators.ge(0))
    query_prefix: str = attrs.field(default="", kw_only=True)
    passage_prefix: str = attrs.field(default="", kw_only=True)

    _lock: threading.Lock = attrs.field(init=False, factory=threading.Lock, repr=False)
    _opening: asyncio.Lock = attrs.field(init=False, factory=asyncio.Lock, repr=False)
    _closed: threading.Event = attrs.field(init=False, factory=threading.Event, repr=False)
    _digest: str = attrs.field(init=False, default="", repr=False)
    _texts: LexicalIndex | None = attrs.field(init=False, default=None, repr=False)
    _vectors: VectorIndex | None = attrs.field(init=False, default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        self.corpus = as_corpus(self.corpus)
        analyzer_for(self.language)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in attrs.fields(LocalIndex) if field.init}

    def __setstate__(self, state: dict[str, Any]) -> None:
        LocalIndex.__init__(self, **state)

    @property
    def modes(self) -> tuple[Mode, ...]:
        return ("lexical",) if self.embedder is None else ("hybrid", "lexical", "vector")

    def _lexical(self) -> LexicalIndex:
        with self._lock:
            if self._texts is None:
                corpus = as_corpus(self.corpus)
                self._digest = corpus.digest()
                self._texts = LexicalIndex(
                    _until(self._closed, corpus), self._digest, self.language, self.title_weight
                )
            return self._texts

    async def open(self) -> None:
        """Build what is not cached yet. Optional: the first search does the same."""
        async with self._opening:
            texts = await in_thread(self._lexical)
            if self.embedder is not None and self._vectors is None:
                vectors = VectorIndex(texts, self.embedder, self._digest, self.passage_prefix)
                await vectors.open()
                self._vectors = vectors

    def passages(self, source: str) -> list[Hit]:
        """The passages of ``source``, matched in any letter case, in order. Blocks."""
        return self._lexical().named(well_formed(source))

    def __contains__(self, source: str) -> bool:
        """Whether ``source`` has any passage, matched in any letter case. Blocks until the index is built."""
        return self._lexical().count(well_formed(source)) > 0

    def match(self, query: str, limit: int = 10) -> list[Hit]:
        """A BM25 search that blocks."""
        texts = self._lexical()
        return texts.search(texts.words(query), limit, None)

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
        if mode not in self.modes or limit < 1:
            raise benchmax.ToolError(
                f"The limit must be at least 1, and the mode one of: {', '.join(self.modes)}."
            )
        if mode == "lexical" and not (metadata or filename) and (ready := self._texts) is not None:
            words = ready.words(query)
            if ready.is_quick(words, limit):
                return ready.search(words, limit, None)
        vectors = vector = None
        if mode != "lexical":
            if self._vectors is None:
                await self.open()
            vectors = self._vectors
            assert vectors is not None
            vector = await embed_query(vectors.embed, query, self.query_prefix)

        def find() -> list[Hit]:
            texts = self._lexical()
            only = texts.restriction(metadata, filename)
            if vectors is None:
                return texts.search(texts.words(query), limit, only)
            if mode == "vector":
                return vectors.search(vector, limit, only)
            depth = max(limit, CANDIDATES)
            by_words = texts.search(texts.words(query), depth, only)
            return fuse(by_words, vectors.search(vector, depth, only))[:limit]

        return await in_thread(find)

    async def close(self) -> None:
        """Let go of the index. A build that is still running in its thread gives up."""
        self._closed.set()
        self._closed = threading.Event()
        self._texts = self._vectors = None
        self._opening = asyncio.Lock()
        await close_embedder(self.embedder)


def _until(closed: threading.Event, corpus: Corpus) -> Iterator[Passage]:
    for passage in corpus:
        if closed.is_set():
            raise SearchError("The index was closed while it was being built.")
        yield passage
