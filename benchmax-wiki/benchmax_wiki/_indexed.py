"""Articles kept in benchmax-rag's index."""

from __future__ import annotations

from collections.abc import Iterable

from benchmax.utils import in_thread
from benchmax_rag import LocalIndex, Passage

from ._library import Article, Match, capitalised, plain_title, snippet

_MOST_REDIRECTS = 5
_STEMMERS = {
    "arabic": ("ar", "ara"),
    "danish": ("da", "dan"),
    "dutch": ("nl", "nld"),
    "english": ("en", "eng", "simple"),
    "finnish": ("fi", "fin"),
    "french": ("fr", "fra"),
    "german": ("de", "deu"),
    "greek": ("el", "ell"),
    "hungarian": ("hu", "hun"),
    "italian": ("it", "ita"),
    "norwegian": ("no", "nb", "nor", "nob"),
    "portuguese": ("pt", "por"),
    "romanian": ("ro", "ron"),
    "russian": ("ru", "rus"),
    "spanish": ("es", "spa"),
    "swedish": ("sv", "swe"),
    "tamil": ("ta", "tam"),
    "turkish": ("tr", "tur"),
}


def page(title: str, text: str) -> Passage:
    return Passage(source=plain_title(title), title=plain_title(title), content=text)


def redirect(title: str, target: str) -> Passage:
    """``target`` may end in ``#Section``."""
    return Passage(source=plain_title(title), title=plain_title(title), content="", metadata={"to": target})


class IndexedLibrary:
    """A ``Library`` of ``page`` and ``redirect`` passages, in the language with the given ISO code."""

    def __init__(self, pages: Iterable[Passage], language: str = "en") -> None:
        stemmer = next((name for name, codes in _STEMMERS.items() if language in codes), "none")
        self._index = LocalIndex(pages, language=stemmer, title_weight=3)

    async def open(self) -> None:
        await self._index.open()

    async def close(self) -> None:
        await self._index.close()

    async def article(self, title: str) -> Article | None:
        return await in_thread(lambda: self._follow(self._named(title)))

    async def search(self, query: str, limit: int) -> list[Match]:
        return await in_thread(self._search, query, limit)

    def _named(self, title: str) -> Passage | None:
        """Titles may differ in letter case alone, so the closest spelling wins."""
        found = self._index.passages(title)
        return min(found, key=lambda p: (p.source != title, p.source != capitalised(title)), default=None)

    def _follow(self, passage: Passage | None) -> Article | None:
        fragment = ""
        for _ in range(_MOST_REDIRECTS):
            if passage is None:
                break
            if "to" not in passage.metadata:
                return Article(passage.source, passage.content, fragment)
            target, _, section = passage.metadata["to"].partition("#")
            passage, fragment = self._named(plain_title(target)), fragment or section
        return None

    def _search(self, query: str, limit: int) -> list[Match]:
        matches: dict[str, Match] = {}
        # Several redirects may lead to one article, or to none, so more are fetched than are wanted.
        for passage in (self._named(query), *self._index.match(query, 5 * limit)):
            if (article := self._follow(passage)) and article.title not in matches:
                matches[article.title] = Match(article.title, snippet(article.text, query))
                if len(matches) == limit:
                    break
        return list(matches.values())
