"""Nearest neighbours over a FAISS index on disk."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import Timeout
from tantivy import Query

import benchmax
from benchmax.utils import in_thread, replacing

from ._extras import require
from ._lexical import LexicalIndex
from ._search import Embedder, Hit, SearchError
from ._store import cached_path, lock_for, progress

FORMAT = 1
BATCH = 256
# Up to this many candidates, comparing with each is quick, and misses nothing.
EXACT_UP_TO = 20_000
# Hosted models refuse more than about 8,000 tokens.
PASSAGE_CHARS = 8_000


class VectorIndex:
    """The vectors of a lexical index's passages, keyed by position in the corpus and memory-mapped."""

    def __init__(self, texts: LexicalIndex, embedder: Embedder, digest: str, prefix: str) -> None:
        self._np = require("numpy", "vector")
        self._faiss = require("faiss", "vector")
        self._texts = texts
        self._embedder = embedder
        self._prefix = prefix
        settings = [
            str(getattr(embedder, name, "")) for name in ("model", "dimensions", "max_tokens", "pooling")
        ]
        self.path = cached_path("vectors", FORMAT, digest, type(embedder).__name__, settings, prefix)

    async def open(self) -> None:
        first = (await self._embed_passages(0, 1))[0]
        lock = lock_for(self.path)
        while not self.path.exists():
            try:
                lock.acquire(blocking=False)
            except Timeout:
                await asyncio.sleep(0.2)
                continue
            try:
                if not self.path.exists():
                    await self._build(first)
            finally:
                lock.release()
        self._index = await in_thread(self._faiss.read_index, str(self.path), self._faiss.IO_FLAG_MMAP_IFC)
        self._expect_same_model(self._index.reconstruct(0), first, self.path)

    def _expect_same_model(self, stored: Any, fresh: Any, path: Path) -> None:
        if stored.shape != fresh.shape or float(stored @ fresh) < 0.98:
            raise benchmax.DataError(
                f"The vectors cached in {path} came from a different model of the same name. "
                "Delete that file to embed the corpus again."
            )

    async def embed(self, texts: Sequence[str]) -> Any:
        """Unit vectors for ``texts``, as rows."""
        vectors = self._np.asarray(await self._embedder.embed(texts), dtype="float32")
        if vectors.ndim != 2 or len(vectors) != len(texts) or not self._np.isfinite(vectors).all():
            raise SearchError(
                f"The embedder did not return one finite vector for each of {len(texts)} texts."
            )
        return vectors / self._np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)

    async def _embed_passages(self, start: int, stop: int) -> Any:
        hits = await in_thread(lambda: [self._texts.at(number) for number in range(start, stop)])
        texts = [f"{hit.title} {hit.content}".strip() or hit.source for hit in hits]
        return await self.embed([self._prefix + text[:PASSAGE_CHARS] for text in texts])

    async def _build(self, first: Any) -> None:
        """Vectors go to a journal as they arrive, so an interrupted build does not pay for them again."""
        journal, total = self.path.with_suffix(".journal"), len(self._texts)
        with journal.open("ab") as file:
            done = file.tell() // first.nbytes
            file.truncate(done * first.nbytes)
            if done:
                self._expect_same_model(self._np.fromfile(journal, "float32", len(first)), first, journal)
            with progress("Embedding", total=total, initial=done) as bar:
                for start in range(done, total, BATCH):
                    vectors = await self._embed_passages(start, min(start + BATCH, total))
                    if vectors.shape[1] != len(first):
                        raise SearchError("The embedder changed the size of its vectors during the build.")
                    file.write(vectors.tobytes())
                    file.flush()
                    bar.update(len(vectors))
        await in_thread(self._link, journal, total, len(first))

    def _link(self, journal: Path, total: int, size: int) -> None:
        vectors = self._np.memmap(journal, "float32", "r", shape=(total, size))
        kind = "Flat" if total <= EXACT_UP_TO else "HNSW32"
        index = self._faiss.index_factory(size, kind, self._faiss.METRIC_INNER_PRODUCT)
        with progress("Linking vectors", total=total) as bar:
            for start in range(0, total, 10_000):
                rows = self._np.array(vectors[start : start + 10_000])
                index.add(rows)
                bar.update(len(rows))
        with replacing(self.path, locked=True) as draft:
            self._faiss.write_index(index, str(draft))
        journal.unlink()

    def search(self, vector: Any, limit: int, only: Query | None) -> list[Hit]:
        if only is None:
            nearest = self._nearest(vector, limit)
        elif len(allowed := self._texts.numbers(only, EXACT_UP_TO + 1)) <= EXACT_UP_TO:
            nearest = self._nearest_among(vector, limit, allowed)
        else:
            # So many passages pass the filter that a wider search is likely to hold enough of them.
            wide = self._nearest(vector, 3 * limit * len(self._texts) // EXACT_UP_TO)
            kept = set(self._texts.numbers(only, len(wide), among=[number for number, _ in wide]))
            nearest = [pair for pair in wide if pair[0] in kept][:limit]
        return [self._texts.at(number, score) for number, score in nearest]

    def _nearest(self, vector: Any, limit: int) -> list[tuple[int, float]]:
        linked = isinstance(self._index, self._faiss.IndexHNSW)
        effort = self._faiss.SearchParametersHNSW(efSearch=max(256, limit)) if linked else None
        scores, numbers = self._index.search(vector[None], limit, params=effort)
        return [pair for pair in zip(numbers[0].tolist(), scores[0].tolist(), strict=True) if pair[0] >= 0]

    def _nearest_among(self, vector: Any, limit: int, numbers: list[int]) -> list[tuple[int, float]]:
        if not numbers:
            return []
        scores = self._index.reconstruct_batch(self._np.array(numbers, dtype="int64")) @ vector
        return [(numbers[i], float(scores[i])) for i in self._np.argsort(-scores, kind="stable")[:limit]]
