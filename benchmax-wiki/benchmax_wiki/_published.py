"""The published benchmax's `benchmax.envs.wikipedia`: our library, with its tools' arguments and its reward."""

from __future__ import annotations

import asyncio
import html
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import aiohttp
from benchmax.envs.base_env import BaseEnv, ToolDefinition

import benchmax
from benchmax.utils import clock_stopped

from ._env import MAX_RESULTS, Wiki
from ._library import plain_title

SYSTEM_PROMPT = (
    "Look the facts up with your tools, searching for a name of one or two words at a time. "
    "End with the answer alone, in a few words, inside <answer></answer>."
)


def _definition(name: str, description: str, required: str, **optional: Any) -> Any:
    properties = {required: {"type": "string"}, **optional}
    return ToolDefinition(
        name, description, {"type": "object", "properties": properties, "required": [required]}
    )


def text_match_reward_function(
    completion: Any, ground_truth: Any, rollout_id: str = "", **kwargs: Any
) -> float:
    messages = [{"content": completion}] if isinstance(completion, str) else completion
    return float(BaseEnv._answer_in(messages) == str(ground_truth).lower())


class WikipediaEnv(BaseEnv):
    """Rows of `Question` and `Answer`. The answer must equal the gold, letter case aside.

    Args:
        source: As for the environment `wiki`. It is opened when a tool is first called.
        contact: Your email address or a URL, which Wikimedia asks for. By default, `BENCHMAX_WIKI_CONTACT`.
        api_key_envs: The variables that hold API keys.
    """

    system_prompt = SYSTEM_PROMPT

    def __init__(
        self,
        wikipedia_api_keys: list[str] | None = None,
        *,
        source: str = "live",
        contact: str | None = None,
        api_key_envs: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs, **{"wikipedia_api_keys": None} if wikipedia_api_keys else {})
        contact = contact or os.environ.get("BENCHMAX_WIKI_CONTACT")
        self._wiki_options: dict[str, Any] = {
            "source": source,
            "contact": contact,
            "api_key_envs": api_key_envs,
        }
        self._opening: asyncio.Future[Wiki] | None = None
        number = {"type": "integer", "minimum": 1}
        search = _definition("search_wikipedia", "Find articles whose words match q.", "q", limit=number)
        read = _definition(
            "get_wikipedia_article", "Read the article with this title.", "title", max_chars=number
        )
        self._tools: dict[str, Any] = {search.name: (search, self._search), read.name: (read, self._read)}

    @classmethod
    def dataset_preprocess(cls, example: Any, **kwargs: Any) -> Any:
        return cls._make_example(example["Question"], ground_truth=example["Answer"])

    async def _wiki(self) -> Wiki:
        self._opening = self._opening or asyncio.ensure_future(Wiki(**self._wiki_options).__aenter__())
        return await asyncio.shield(self._opening)

    async def _search(self, q: str, limit: int = 10) -> str:
        matches = await (await self._wiki())._search(q, min(limit, MAX_RESULTS))
        entries = [f"{rank}. {match.title}\n   {match.snippet}" for rank, match in enumerate(matches, 1)]
        return "\n\n".join(entries) or "No article matches."

    async def _read(self, title: str, max_chars: int = 10_000) -> str:
        try:
            article, _ = await (await self._wiki())._find(plain_title(title))
        except benchmax.ToolError as error:
            return f"Error: {error}"
        return article.text[:max_chars]

    async def list_tools(self) -> list[Any]:
        return [definition for _, (definition, _) in sorted(self._tools.items())]

    async def run_tool(self, rollout_id: str, tool_name: str, /, **tool_args: Any) -> Any:
        with clock_stopped():
            return await self._tools[tool_name][1](**tool_args)

    async def compute_reward(self, rollout_id: str, *args: Any, **kwargs: Any) -> dict[str, float]:
        messages, task = self._read_arguments(args, kwargs)
        return {"text_match": text_match_reward_function(messages, task["ground_truth"])}

    async def shutdown(self) -> None:
        opening, self._opening = self._opening, None
        if opening and isinstance(wiki := (await asyncio.gather(opening, return_exceptions=True))[0], Wiki):
            await wiki.__aexit__()


# `benchmax.envs.wikipedia.utils`, for files that write tools of their own.


class RateLimitExceeded(Exception):
    pass


class APIKeyRotator:
    def __init__(self, keys: Sequence[str] | None = None) -> None:
        self._keys = itertools.cycle(keys or ())

    def next(self) -> str | None:
        return next(self._keys, None)


def clean_html(raw: str) -> str:
    return html.unescape(re.sub("<[^>]+>", "", raw))


async def safe_request(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str],
    params: Mapping[str, Any] | None = None,
    timeout: float = 10.0,
    json: Any = None,
    max_retries: int = 3,
    retry_delay_seconds: float = 20,
    rate_limit_seconds: float = 2.5,
) -> aiohttp.ClientResponse:
    """Wait, send, and try again while the server answers 429. The response has been read."""
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(timeout)) as session:
        for pause in [rate_limit_seconds, *[retry_delay_seconds] * max_retries]:
            await asyncio.sleep(pause)
            response = await session.request(method, url, params=params, json=json)
            await response.read()
            if response.status != 429:
                return response
    raise RateLimitExceeded(f"{url} still answers 429 after {max_retries} more tries.")
