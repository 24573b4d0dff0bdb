"""Kiwix ZIM archives."""

from __future__ import annotations

import html
import importlib
import posixpath
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import benchmax
from benchmax.utils import in_thread
from benchmax_rag import Passage, html_lines

from ._indexed import IndexedLibrary, page, redirect
from ._library import Article, Library, Match, capitalised, heading, plain_title, snippet

MAGIC = b"ZIM\x04"
# Above this many articles, an archive's own full-text index is used: making ours would take too long.
INDEX_UP_TO = 20_000
_FORMAT = 1
_CLUTTER = (
    "h1, sup.reference, sup.mw-ref, .mw-references-wrap, ol.references, .reflist, .mw-editsection, .navbox, "
    ".vertical-navbox, .sidebar, .ambox, .noprint, .toc, .sistersitebox, .zim-footer, "
    ".mwe-math-fallback-image-inline"
)
_FOOTER = re.compile(r"<!--htdig_noindex-->.*?(?:<!--/htdig_noindex-->|\Z)", re.DOTALL)
# A ZIM redirect cannot name a section, so those are small pages that refresh.
_REFRESH = re.compile(r"""http-equiv="refresh"\s+content="0;\s*url=([^"]+)""", re.IGNORECASE)


def open_zim(path: Path, index_up_to: int) -> Library:
    archive = _Archive(path)
    if archive.zim.has_fulltext_index and archive.zim.article_count > index_up_to:
        return ZimLibrary(archive)
    codes = archive.zim.get_metadata("Language").decode() if "Language" in archive.zim.metadata_keys else ""
    return IndexedLibrary(archive, codes.partition(",")[0])


def _libzim(part: str) -> Any:
    try:
        return importlib.import_module(f"libzim.{part}")
    except ModuleNotFoundError as error:
        raise benchmax.UsageError(
            "ZIM files need libzim, which comes with the 'zim' extra of benchmax-wiki: pip install libzim"
        ) from error


class _Archive:
    """A ``Corpus`` of an archive's articles and redirects."""

    def __init__(self, path: Path) -> None:
        try:
            self.zim = _libzim("reader").Archive(path)
        except RuntimeError as error:
            raise benchmax.DataError(f"{path} is damaged, or was not downloaded in full: {error}") from error

    def digest(self) -> str:
        content = self.zim.checksum if self.zim.has_checksum else self.zim.filesize
        return f"zim {_FORMAT} {self.zim.uuid} {content}"

    def __iter__(self) -> Iterator[Passage]:
        # libzim has no other way to walk an archive.
        entries = map(self.zim._get_entry_by_id, range(self.zim.entry_count))
        return filter(None, map(self.passage, entries))

    def passage(self, entry: Any) -> Passage | None:
        """None for a picture, a script or the like."""
        item = entry.get_item()
        if not item.mimetype.startswith("text/html"):
            return None
        if entry.is_redirect:
            return redirect(entry.title, item.title)
        text = bytes(item.content).decode(errors="replace")
        if refresh := _REFRESH.search(text, 0, 2_000):
            link, _, section = html.unescape(refresh[1]).strip("'").partition("#")
            target = posixpath.normpath(posixpath.join(posixpath.dirname(entry.path), unquote(link)))
            if not self.zim.has_entry_by_path(target):
                return None
            return redirect(entry.title, f"{self.zim.get_entry_by_path(target).title}#{unquote(section)}")
        lines = html_lines(_FOOTER.sub("", text), drop=_CLUTTER)
        return page(entry.title, "\n".join(heading(line, level) if level else line for level, line in lines))


class ZimLibrary:
    """A ``Library`` read straight from a large archive, with nothing to build."""

    def __init__(self, archive: _Archive) -> None:
        self._archive = archive
        self._engine = _libzim("search")
        self._searcher = self._engine.Searcher(archive.zim)
        self._searching = threading.Lock()

    async def open(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def article(self, title: str) -> Article | None:
        return await in_thread(self._article, title)

    async def search(self, query: str, limit: int) -> list[Match]:
        return await in_thread(self._search, query, limit)

    def _article(self, title: str) -> Article | None:
        zim, fragment = self._archive.zim, ""
        for _ in range(5):
            spelled = next(
                (t for t in (title, capitalised(title), title.title()) if zim.has_entry_by_title(t)), None
            )
            passage = None if spelled is None else self._archive.passage(zim.get_entry_by_title(spelled))
            if passage is None:
                break
            if "to" not in passage.metadata:
                return Article(passage.source, passage.content, fragment)
            title, _, section = passage.metadata["to"].partition("#")
            fragment = fragment or section
        return None

    def _paths(self, query: str, limit: int) -> list[str]:
        """The archive's index wants every word. Failing that, unknown words are given up, then common ones."""

        def find(words: list[str]) -> Any:
            return self._searcher.search(self._engine.Query().set_query(" ".join(words)))

        with self._searching:
            if paths := list(find([query]).getResults(0, limit)):
                return paths
            counts = {word: find([word]).getEstimatedMatches() for word in query.split()[:16]}
            words = sorted((word for word in counts if counts[word]), key=counts.__getitem__)
            while words and not (paths := list(find(words).getResults(0, limit))):
                words = words[: len(words) * 2 // 3]
        return paths

    def _search(self, query: str, limit: int) -> list[Match]:
        titles = [
            query,
            *(self._archive.zim.get_entry_by_path(path).title for path in self._paths(query, limit)),
        ]
        articles = filter(None, map(self._article, titles))
        matches = {a.title: Match(plain_title(a.title), snippet(a.text, query)) for a in articles}
        return list(matches.values())[:limit]
