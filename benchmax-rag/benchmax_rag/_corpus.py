"""Where passages come from: a list, a file of rows or a folder of documents."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import attrs
from semantic_text_splitter import MarkdownSplitter, TextSplitter

import benchmax
from benchmax.cli import printable
from benchmax.utils import unpack_cell

from ._files import file_digest, located_rows, read_html, read_text, walk
from ._html import html_lines
from ._search import Passage

CHUNK_CHARS = 1_200
# A row is taken to be a chunk already, unless it is longer than this.
ROW_CHARS = 4_000
SOURCE_KEYS = ("filename", "file", "file_path", "source", "path")
ID_KEYS = ("_id", "id", "doc_id", "docid")
TEXT_KEYS = ("content", "text", "contents", "page_content", "body")
_MARKDOWN, _HTML, _TEXT = (".md", ".markdown", ".mdx"), (".html", ".htm"), (".txt", ".text", ".rst")
_HEADING = re.compile(r"^#{1,6} +(\S.*)", re.MULTILINE)

logger = logging.getLogger(__name__)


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
        if path.is_dir() or path.suffix.lower() in _MARKDOWN + _HTML + _TEXT:
            return Documents(path, chunk_chars)
        return Rows(path, chunk_chars)
    return given if isinstance(given, Corpus) else Listed(tuple(given))


def plain_key(key: object) -> str:
    return str(key).strip().lower().replace(" ", "_").replace("-", "_")


def pick(row: Mapping[str, Any], keys: Iterable[str]) -> str | None:
    """The key of ``row`` that spells the first of ``keys`` with a value, in any letter case."""
    spelled = {plain_key(key): key for key, value in row.items() if value not in (None, "", [])}
    return next((spelled[key] for key in keys if key in spelled), None)


def source_of(row: Mapping[str, Any]) -> str | None:
    """A chunk's file name, from the row or its metadata, or else its id."""
    metadata = unpack_cell(row.get("metadata"))
    places = (row, metadata) if isinstance(metadata, Mapping) else (row,)
    for keys in (SOURCE_KEYS, ID_KEYS):
        for place in places:
            if (key := pick(place, keys)) is not None:
                return str(place[key])
    return None


def _digest(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(json.dumps(part, default=str).encode())
    return digest.hexdigest()


@attrs.frozen
class Listed:
    passages: tuple[Passage, ...]

    def digest(self) -> str:
        return _digest((p.source, p.title, p.content, p.metadata) for p in self.passages)

    def __iter__(self) -> Iterator[Passage]:
        return iter(self.passages)


@attrs.frozen
class Rows:
    """A file of rows. With no ``chunk_chars`` it is BEIR's: rows stay whole and go by ``_id``."""

    path: Path
    chunk_chars: int | None

    def digest(self) -> str:
        return _digest(["rows", file_digest(self.path), self.chunk_chars])

    def __iter__(self) -> Iterator[Passage]:
        for where, row in located_rows(self.path):
            passage = self._passage(where, row)
            if self.chunk_chars is None or len(passage.content) <= max(ROW_CHARS, self.chunk_chars):
                yield passage
            else:
                chunks = _chunks(TextSplitter, passage.content, self.chunk_chars)
                yield from (attrs.evolve(passage, content=chunk) for chunk in chunks)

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
        metadata = unpack_cell(row.get("metadata")) or {}
        if not isinstance(content, str) or not isinstance(metadata, dict):
            raise benchmax.DataError(f"{where}: the text must be a string and the metadata an object.")
        title = "" if title_key is None else str(row[title_key])
        return Passage(source=source, title=title, content=content, metadata=metadata)


@attrs.frozen
class Documents:
    """Markdown, text and HTML files, cut at headings, paragraphs and sentences. Each goes by its path."""

    path: Path
    chunk_chars: int

    def _files(self) -> tuple[dict[str, Path], Counter[str]]:
        """The documents by name, and how many files of each other kind there are."""
        if self.path.is_file():
            return {self.path.name: self.path}, Counter()
        files, others = {}, Counter[str]()
        for folder, names in walk(self.path):
            for path in (Path(folder, name) for name in names if not name.startswith(".")):
                if path.suffix.lower() in _MARKDOWN + _HTML + _TEXT and path.is_file():
                    files[unicodedata.normalize("NFC", path.relative_to(self.path).as_posix())] = path
                else:
                    others[path.suffix.lower() or "no extension"] += 1
        if not files:
            raise benchmax.DataError(f"{self.path} holds no Markdown, text or HTML files.")
        return dict(sorted(files.items())), others

    def digest(self) -> str:
        files, others = self._files()
        if others:
            kinds = ", ".join(f"{count} {kind}" for kind, count in others.most_common(5))
            logger.warning(
                "Only Markdown, text and HTML in %s is searched. Left out: %s.",
                printable(self.path),
                printable(kinds),
            )
        return _digest(
            ["documents", self.chunk_chars, *((name, file_digest(p)) for name, p in files.items())]
        )

    def __iter__(self) -> Iterator[Passage]:
        for name, path in self._files()[0].items():
            kind = path.suffix.lower()
            text = _page_text(path) if kind in _HTML else read_text(path)
            heading = None if kind in _TEXT else _HEADING.search(text[:2_000])
            metadata = {"folder": name.rpartition("/")[0], "type": kind[1:]}
            title = heading[1].strip() if heading else ""
            splitter = TextSplitter if kind in _TEXT else MarkdownSplitter
            for chunk in _with_headings(_chunks(splitter, text, self.chunk_chars)):
                yield Passage(source=name, title=title, content=chunk, metadata=metadata)


def _page_text(path: Path) -> str:
    text = "\n\n".join(f"{'#' * level} {line}".strip() for level, line in html_lines(read_html(path)))
    if "\ufffd" in text:
        logger.warning(
            "Some characters of %s are lost. Save it as UTF-8, or declare its charset in it.", printable(path)
        )
    return text


def _chunks(kind: type[TextSplitter | MarkdownSplitter], text: str, size: int) -> Iterator[str]:
    """The splitter gets a block at a time, since its time grows with the square of a line's length."""
    splitter, start, block = kind(size, size // 8), 0, 50 * size
    while len(text) - start > block:
        gaps = (
            text.rfind(gap, start + block // 2, start + block) for gap in ("\n#", "\n\n", "\n", ". ", " ")
        )
        end = next((at + 1 for at in gaps if at > 0), start + block)
        yield from splitter.chunks(text[start:end])
        start = end
    yield from splitter.chunks(text[start:])


def _with_headings(chunks: Iterable[str]) -> Iterator[str]:
    """A heading that was cut from its long section joins the chunk that follows it."""
    held = ""
    for chunk in chunks:
        if _HEADING.fullmatch(chunk):
            held += f"{chunk}\n\n"
        else:
            yield held + chunk
            held = ""
    if held:
        yield held.strip()
