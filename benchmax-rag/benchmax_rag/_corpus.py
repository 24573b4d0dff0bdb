"""Where passages come from: a list, a file of rows or a folder of documents."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import attrs
from semantic_text_splitter import TextSplitter

import benchmax
from benchmax.utils import unpack_cell

from ._chunking import chunks
from ._files import digest_of, file_digest, located_rows
from ._folder import KINDS, Documents
from ._search import Passage

CHUNK_CHARS = 1_200
# A row is taken to be a chunk already, unless it is longer than this.
ROW_CHARS = 4_000
SOURCE_KEYS = ("filename", "file", "file_path", "source", "path")
ID_KEYS = ("_id", "id", "doc_id", "docid")
TEXT_KEYS = ("content", "text", "contents", "page_content", "body")


@runtime_checkable
class Corpus(Protocol):
    """Passages that can be told apart from others without being parsed, so that a cached index is reused."""

    def digest(self) -> str:
        """A text that changes whenever the passages do."""

    def __iter__(self) -> Iterator[Passage]: ...


def as_corpus(
    given: Corpus | Iterable[Passage] | str | os.PathLike[str], chunk_chars: int = CHUNK_CHARS
) -> Corpus:
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser().absolute()
        if not path.exists():
            raise benchmax.DataError(f"The corpus {path} does not exist.")
        if path.is_dir() or path.suffix.lower() in KINDS:
            return Documents(path, chunk_chars)
        return Rows(path, chunk_chars)
    return given if isinstance(given, Corpus) else Listed(tuple(given))


def plain_key(key: object) -> str:
    return str(key).strip().lower().replace(" ", "_").replace("-", "_")


def pick(row: Mapping[str, Any], keys: Iterable[str]) -> str | None:
    """The key of ``row`` that spells the first of ``keys`` with a value, in any letter case."""
    spelled = {plain_key(key): key for key, value in row.items() if value not in (None, "", [])}
    return next((spelled[key] for key in keys if key in spelled), None)


def _metadata_of(row: Mapping[str, Any]) -> Any:
    key = "metadata" if "metadata" in row else pick(row, ["metadata"])
    return key and unpack_cell(row[key])


def source_of(row: Mapping[str, Any]) -> str | None:
    """A chunk's file name, from the row or its metadata, or else its id."""
    metadata = _metadata_of(row)
    places = (row, metadata) if isinstance(metadata, Mapping) else (row,)
    for keys in (SOURCE_KEYS, ID_KEYS):
        for place in places:
            if (key := pick(place, keys)) is not None:
                return str(place[key]).strip()
    return None


@attrs.frozen
class Listed:
    passages: tuple[Passage, ...]

    def digest(self) -> str:
        return digest_of((p.source, p.title, p.content, p.metadata) for p in self.passages)

    def __iter__(self) -> Iterator[Passage]:
        return iter(self.passages)


@attrs.frozen
class Rows:
    """A file of rows. With no ``chunk_chars`` it is BEIR's: rows stay whole and go by ``_id``."""

    path: Path
    chunk_chars: int | None

    def digest(self) -> str:
        return digest_of(["rows", file_digest(self.path), self.chunk_chars])

    def __iter__(self) -> Iterator[Passage]:
        for where, row in located_rows(self.path):
            passage = self._passage(where, row)
            if self.chunk_chars is None or len(passage.content) <= max(ROW_CHARS, self.chunk_chars):
                yield passage
            else:
                pieces = chunks(TextSplitter, passage.content, self.chunk_chars)
                yield from (attrs.evolve(passage, content=chunk) for chunk in pieces)

    def _passage(self, where: str, row: Mapping[str, Any]) -> Passage:
        text_key, title_key = pick(row, TEXT_KEYS), pick(row, ["title"])
        source = str(row["_id"]) if self.chunk_chars is None and "_id" in row else source_of(row)
        if source is None:
            raise benchmax.DataError(
                f"{where} has nothing to cite it by. Give it one of: {', '.join(SOURCE_KEYS + ID_KEYS)}."
            )
        # A row whose text is there but empty is common in published corpora.
        if text_key is None and not any(plain_key(key) in TEXT_KEYS for key in row):
            raise benchmax.DataError(f"{where} has no text. Give it one of: {', '.join(TEXT_KEYS)}.")
        content = "" if text_key is None else row[text_key]
        metadata = _metadata_of(row) or {}
        if not isinstance(content, str) or not isinstance(metadata, dict):
            raise benchmax.DataError(f"{where}: the text must be a string and the metadata an object.")
        title = "" if title_key is None else str(row[title_key]).strip()
        return Passage(source=source, title=title, content=content, metadata=metadata)
