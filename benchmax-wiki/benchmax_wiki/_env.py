"""The ``wiki`` environment."""

from __future__ import annotations

import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

import benchmax
from benchmax.utils import in_thread
from benchmax_rag import gold_answers

from ._api import Api
from ._dump import open_dump
from ._indexed import IndexedLibrary
from ._invented import FACTS, Encyclopedia
from ._library import Article, Library, Match, plain_query, plain_title
from ._live import LiveLibrary
from ._questions import pooled_articles, with_gold
from ._reading import render
from ._zim import INDEX_UP_TO, MAGIC, open_zim

MAX_RESULTS = 20
# MediaWiki's own limits, applied to every source.
MAX_QUERY_CHARS = 300
MAX_TITLE_BYTES = 255
_NOT_IN_TITLES = re.compile(r"[|\x00-\x1f\ud800-\udfff]")
_WIKIMEDIA = re.compile(
    r"(?:^|\.)(?:wik(?:ipedia|ibooks|tionary|iquote|isource|inews|iversity|ivoyage|imedia))\.org$"
)


class Wiki(benchmax.Env):
    """Answer questions by searching and reading an encyclopedia.

    Data is a HotpotQA or MuSiQue file, or rows of questions and answers. Without data, the encyclopedia and
    its questions are generated.

    Args:
        source: "live", the address of an api.php, a ZIM file or an XML dump. Else the data's paragraphs.
        language: The code of the live Wikipedia, or of the language that the data's paragraphs are in.
        contact: Your email address or URL for the User-Agent, which Wikimedia requires of live clients.
        api_key_envs: Environment variables that hold access tokens for the live wiki, used in turn.
        requests_per_second: The most that this process sends to the live wiki.
        cache_days: How long live replies are reused from disk; 0 turns the cache off.
        patience_seconds: The longest Retry-After to wait out. A longer one is an outage.
        zim_index_up_to: A ZIM file with more articles than this is searched with its own index.
        part_chars: Long articles are read in parts of this size.
        seed: Of the generated encyclopedia.
        train_size: Questions in its train split.
    """

    name = "wiki"
    system_prompt = (
        "Answer the question from the encyclopedia. Find articles with search_wikipedia and read them with "
        "get_wikipedia_article. Then give the answer alone, in a few words, inside <answer></answer>."
    )
    max_turns = 12
    reward_weights = {"correct": 1.0, "f1": 0.0}

    def __init__(
        self,
        *,
        source: str | Path | None = None,
        language: str = "en",
        contact: str | None = None,
        api_key_envs: list[str] | None = None,
        requests_per_second: float = 3.0,
        cache_days: float = 30.0,
        patience_seconds: float = 120.0,
        zim_index_up_to: int = INDEX_UP_TO,
        part_chars: int = 6_000,
        seed: int = 0,
        train_size: int = 1_000,
    ) -> None:
        for option, value, low, high in (
            ("requests_per_second", requests_per_second, 0.01, 100_000),
            ("cache_days", cache_days, 0, 100_000),
            ("patience_seconds", patience_seconds, 0, 86_400),
            ("part_chars", part_chars, 200, 1_000_000),
            ("train_size", train_size, 1, 200_000),
        ):
            if not low <= value <= high:
                raise benchmax.UsageError(f"{option} must be between {low:,} and {high:,}, not {value:,}.")
        if not re.fullmatch(r"[a-z]{2,12}(?:-[a-z]{1,12}){0,2}", language):
            raise benchmax.UsageError(
                f"language is a Wikipedia's code, such as en or zh-yue, not {language!r}."
            )
        self.source = f"https://{language}.wikipedia.org/w/api.php" if source == "live" else source
        self.language, self.part_chars = language, part_chars
        self.max_result_chars = max(self.max_result_chars, part_chars + 4_000)
        self._zim_index_up_to = zim_index_up_to
        self._encyclopedia = Encyclopedia(seed, train_size)
        self._api: Callable[[], Api] | None = None
        if isinstance(url := self.source, str) and url.startswith(("http://", "https://")):
            user_agent = _user_agent(url, contact)
            self._api = lambda: Api(
                url,
                user_agent=user_agent,
                key_variables=api_key_envs or [],
                requests_per_second=requests_per_second,
                cache_days=cache_days,
                patience_seconds=patience_seconds,
            )
        elif self.source is not None and not Path(self.source).expanduser().is_file():
            raise benchmax.UsageError(
                f"The source {str(source)!r} is not live, an api.php address or a file."
            )

    def rows(self, split: str) -> Iterable[Mapping[str, Any]]:
        if self.source is not None:
            raise benchmax.UsageError("A source of your own needs questions too: give them as data.")
        if split not in ("train", "eval"):
            raise benchmax.UsageError(
                f"The generated encyclopedia has the splits train and eval, not {split!r}."
            )
        return self._encyclopedia.questions(split)

    def preprocess(self, example: benchmax.Example) -> benchmax.Example:
        return with_gold(example)

    def _choose_library(self) -> Library:
        data = self.spec.data
        if self._api is not None:
            return LiveLibrary(self._api())
        if self.source is not None:
            path = Path(self.source).expanduser().absolute()
            with path.open("rb") as file:
                is_zim = file.read(len(MAGIC)) == MAGIC
            return open_zim(path, self._zim_index_up_to) if is_zim else open_dump(path)
        if data is None:
            return IndexedLibrary(self._encyclopedia)
        rows = (
            benchmax.read_rows(data, "all", encoding=self.spec.encoding)
            if isinstance(data, str | os.PathLike)
            else data
        )
        return IndexedLibrary(pooled_articles(rows), self.language)

    async def lifespan(self) -> AsyncIterator[None]:
        self._library = await in_thread(self._choose_library)
        try:
            await self._library.open()
            yield
        finally:
            await self._library.close()

    async def provision(self, rollout: benchmax.Rollout) -> AsyncIterator[None]:
        # The example may have been made elsewhere, by an environment with other data.
        titles = rollout.example.info.get("paragraph_titles") if self.source is None else None
        if titles and await self._library.article(titles[0]) is None:
            raise benchmax.DataError(
                f"The question's article {titles[0]!r} is not in this environment's encyclopedia. "
                "Make it with the data and options that the example came from."
            )
        yield

    def tools(self) -> list[Callable[..., Any]]:
        return [self.search_wikipedia, self.get_wikipedia_article]

    async def search_wikipedia(self, rollout: benchmax.Rollout, query: str, limit: int = 5) -> str:
        """Search the encyclopedia. Returns the titles of articles, each with an excerpt.

        Args:
            query: A title, or a few plain words.
            limit: How many articles to list, up to 20.
        """
        if len(query) > MAX_QUERY_CHARS or limit < 1 or not query.strip():
            raise benchmax.ToolError(
                f"Give a query of up to {MAX_QUERY_CHARS} characters and a limit of 1 or more."
            )
        # Waiting on a busy wiki is no fault of the model's, so it does not run down the rollout's clock.
        with rollout.waiting():
            matches = await self._search(query, min(limit, MAX_RESULTS))
        entries = (f"{rank}. {match.title}\n{match.snippet}".strip() for rank, match in enumerate(matches, 1))
        return "\n\n".join(entries) or "No article matches."

    async def get_wikipedia_article(
        self, rollout: benchmax.Rollout, title: str, section: str | None = None, part: int = 1
    ) -> str:
        """Read an article, or one section of it. Long text comes in parts.

        Args:
            title: The article's title.
            section: A section's heading. Leave it out to read from the beginning.
            part: Which part to read.
        """
        if len(title) > 2 * MAX_TITLE_BYTES:
            raise benchmax.ToolError("That title is too long.")
        with rollout.waiting():
            article, asked = await self._find(plain_title(title))
            return await in_thread(render, article, asked, section, part, self.part_chars)

    async def _search(self, query: str, limit: int) -> list[Match]:
        plain = plain_query(query)[:MAX_QUERY_CHARS]
        return list(await self._library.search(plain, limit)) if re.search(r"\w", plain) else []

    async def _find(self, title: str) -> tuple[Article, str]:
        """The article, and the name it was found under. ``Title#Section`` starts at that section."""
        name, _, fragment = (piece.strip() for piece in title.partition("#"))
        if _NOT_IN_TITLES.search(name) or len(name.encode()) > MAX_TITLE_BYTES or not name:
            name = ""
        article = await self._library.article(name) if name else None
        if article is None:
            similar = [match.title for match in await self._search(title, 5)]
            # A live wiki tells letter cases apart and our index does not; this evens them out.
            same = next(
                (other for other in similar if other.casefold() in (name.casefold(), title.casefold())), None
            )
            if same is None or (article := await self._library.article(same)) is None:
                hint = f"Similar titles: {'; '.join(similar)}" if similar else "Try search_wikipedia."
                raise benchmax.ToolError(f"There is no article titled {title!r}. {hint}")
            name = same
        return Article(article.title, article.text, fragment or article.fragment), name

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        golds = gold_answers(rollout.example)
        answer = rollout.answer or ""
        if len(answer) > 1_000 + 10 * max(map(len, golds)):  # It cannot match, and would be slow to compare.
            answer = ""
        correct = (await benchmax.grade_answer(rollout, golds, answer=answer)).correct
        return {"correct": float(correct), "f1": max(benchmax.token_f1(answer, gold) for gold in golds)}

    async def reference(self, rollout: benchmax.Rollout) -> str:
        """Read a generated question's answer off the articles. For others, read them and state the gold."""
        info = rollout.example.info
        if self.source is None and {"start", "chain"} <= info.keys():
            found = info["start"]
            for key in info["chain"]:
                results = await rollout.call("search_wikipedia", {"query": found, "limit": 3})
                title = results.text.splitlines()[0].removeprefix("1. ")
                article = await rollout.call(
                    "get_wikipedia_article", {"title": title, "section": FACTS[key].section}
                )
                if (found := FACTS[key].find(article.text)) is None:
                    return "The encyclopedia does not say."
            return f"<answer>{found}</answer>"
        content = rollout.example.messages[-1]["content"]
        await rollout.call("search_wikipedia", {"query": str(content)[:MAX_QUERY_CHARS]})
        # With no supporting articles, nothing that was read need bear the answer out.
        unread, privileged = list(info["supporting_titles"]), not info["supporting_titles"]
        while unread:
            seen = " ".join([str(content), *(call.text for call in rollout.calls)]).casefold()
            title = next((title for title in unread if title.casefold() in seen), unread[0])
            privileged |= title.casefold() not in seen  # Only the gold could have led here.
            unread.remove(title)
            await rollout.call("get_wikipedia_article", {"title": title})
        if privileged:
            rollout.info["privileged"] = True
        return f"<answer>{rollout.example.ground_truth}</answer>"


def _user_agent(url: str, contact: str | None) -> str:
    if not (contact and contact.strip()) and _WIKIMEDIA.search(urlsplit(url).hostname or ""):
        raise benchmax.UsageError(
            "Wikimedia asks each client how to reach its operator. Set the option contact to your "
            "email address or a URL; it is sent in the User-Agent."
        )
    about = quote(contact.strip(), safe=" @:/;+?=&#%") if contact else "no contact given"
    return f"benchmax-wiki/{benchmax.__version__} ({about}) httpx/{httpx.__version__}"
