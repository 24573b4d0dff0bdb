"""A folder of documents, cut into passages."""

from __future__ import annotations

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import attrs
from semantic_text_splitter import MarkdownSplitter, TextSplitter

import benchmax
from benchmax.cli import printable

from ._chunking import HEADING, chunks, with_headings
from ._documents import _reader
from ._documents._blocks import Block, Verdict, markdown_pages
from ._files import digest_of, file_digest, read_html, read_text, walk
from ._html import html_lines
from ._search import Passage
from ._store import progress

_MARKDOWN, _HTML, _TEXT = (".md", ".markdown", ".mdx"), (".html", ".htm"), (".txt", ".text", ".rst")
KINDS = _MARKDOWN + _HTML + _TEXT + _reader.KINDS
_NEEDS_EXTRA = (
    "PDF, docx and pptx files need the 'documents' extra of benchmax-rag. "
    "In a checkout: pip install . './benchmax-rag[documents]'"
)

logger = logging.getLogger(__name__)


@attrs.frozen
class Documents:
    """Files, cut at pages, headings, paragraphs and sentences. Each goes by its path."""

    path: Path
    chunk_chars: int

    def _files(self) -> tuple[list[tuple[str, str]], Counter[str]]:
        """The name and path of each document, in order, and how many files of each other kind there are."""
        single = self.path.is_file()
        root = self.path.parent if single else self.path
        files, others = {}, Counter[str]()
        for folder, names in [(str(root), [self.path.name])] if single else walk(root):
            # Office keeps a lock file, named with ~$, beside each document that is open.
            for path in (Path(folder, name) for name in names if single or not name.startswith((".", "~$"))):
                kind = path.suffix.lower()
                if (
                    kind in KINDS
                    and path.is_file()
                    and (kind not in _reader.KINDS or _reader.parser_versions())
                ):
                    files[unicodedata.normalize("NFC", path.relative_to(root).as_posix())] = str(path)
                else:
                    others[kind or "no extension"] += 1
        if not files:
            raise benchmax.DataError(
                f"{self.path} holds no file that can be searched. {_what_is_read(others)}"
            )
        return sorted(files.items()), others

    def digest(self) -> str:
        """This also parses each PDF and Office file that is new, and names those that cannot be read."""
        files, left_out = self._files()
        advice = _what_is_read(left_out) if left_out else ""
        losses: list[str] = []

        def parts() -> Iterator[object]:
            yield from ("documents", self.chunk_chars)
            with _reader.Reader() as reader, progress("Reading", total=len(files), unit="files") as bar:
                for name, location in files:
                    path = Path(location)
                    if path.suffix.lower() in _reader.KINDS:
                        verdict, stored = reader.read(path)
                        left_out[path.suffix.lower()] += stored is None
                        losses.extend(_losses(name, verdict))
                        yield name, stored and stored.name
                    else:
                        yield name, file_digest(path)
                    bar.update()

        digest = digest_of(parts())
        for loss in losses:
            logger.warning("%s", printable(loss))
        if kinds := ", ".join(f"{count} {kind}" for kind, count in (+left_out).most_common(8)):
            logger.warning("%s", printable(f"Left out of {self.path}: {kinds}. {advice}".strip()))
        return digest

    def __iter__(self) -> Iterator[Passage]:
        with _reader.Reader() as reader:
            for name, location in self._files()[0]:
                path = Path(location)
                metadata = {"folder": name.rpartition("/")[0], "type": path.suffix.lower()[1:]}
                if path.suffix.lower() not in _reader.KINDS:
                    yield from self._of_text(name, path, metadata)
                elif stored := reader.read(path)[1]:
                    yield from self._of_blocks(name, _reader.stored_blocks(stored), metadata)

    def _of_text(self, name: str, path: Path, metadata: dict[str, str]) -> Iterator[Passage]:
        kind = path.suffix.lower()
        text = _page_text(path) if kind in _HTML else read_text(path)
        heading = None if kind in _TEXT else HEADING.search(text[:2_000])
        title = heading[1].strip() if heading else ""
        splitter = TextSplitter if kind in _TEXT else MarkdownSplitter
        for chunk in with_headings(chunks(splitter, text, self.chunk_chars)):
            yield Passage(source=name, title=title, content=chunk, metadata=metadata)

    def _of_blocks(self, name: str, blocks: list[Block], metadata: dict[str, str]) -> Iterator[Passage]:
        """A passage lies on one page. Its title is the document's first heading, then that of its section."""
        first = next((" ".join(block.text.split()) for block in blocks[:5] if block.level), "")
        section = ""
        for page, text in markdown_pages(blocks, self.chunk_chars):
            overlap = "|---|" not in text  # It would repeat a table's last rows with no header.
            for chunk in with_headings(chunks(MarkdownSplitter, text, self.chunk_chars, overlap=overlap)):
                section = opening[1] if (opening := HEADING.match(chunk)) else section
                title = " > ".join(part[:140] for part in dict.fromkeys([first, section]) if part)
                place = {"page": page} if page else {}
                yield Passage(source=name, title=title, content=chunk, metadata={**metadata, **place})
                section = [section, *HEADING.findall(chunk)][-1]


def _what_is_read(others: Counter[str]) -> str:
    if not _reader.parser_versions() and others.keys() & _reader.KINDS:
        return _NEEDS_EXTRA
    return "Only PDF, docx, pptx, Markdown, text and HTML files are read."


def _losses(name: str, verdict: Verdict) -> Iterator[str]:
    if verdict.problem:
        yield f"{name} is skipped: it {verdict.problem}."
    elif pages := verdict.unread_pages:
        listed = ", ".join(map(str, pages[:10])) + (f" and {len(pages) - 10} more" if pages[10:] else "")
        yield f"{name} has pages that are scanned or unreadable, and skipped: {listed}."


def _page_text(path: Path) -> str:
    text = "\n\n".join(f"{'#' * level} {line}".strip() for level, line in html_lines(read_html(path)))
    if "\ufffd" in text:
        logger.warning(
            "Some characters of %s are lost. Save it as UTF-8, or declare its charset in it.", printable(path)
        )
    return text
