"""A corpus behind a plain HTTP API."""

from __future__ import annotations

import asyncio
import re
from typing import Any
from urllib.parse import quote

import attrs
import httpx
import msgspec

import benchmax
from benchmax.utils import retry_after

from ._remote import Remote, failure, secret
from ._search import CANDIDATES, Filters, Hit, Mode, SearchError, with_filename

_ATTEMPTS = 4
_LONGEST_WAIT_SECONDS = 30.0


class _Result(msgspec.Struct):
    filename: str
    content: str
    score: float | None = None
    metadata: dict[str, Any] | None = None


class _Reply(msgspec.Struct):
    results: list[_Result]


@attrs.define(kw_only=True, eq=False, slots=False)
class HttpSearch(Remote):
    """A ``SearchClient`` for ``POST {url}/api/corpora/{corpus_id}/search``.

    Args:
        url: The server.
        corpus_id: The corpus on it.
        api_key_env: The environment variable whose value is sent as ``x-api-key``.
        timeout_seconds: For each attempt.
    """

    url: str
    corpus_id: str
    api_key_env: str | None = None
    timeout_seconds: float = 30.0

    def __attrs_post_init__(self) -> None:
        if not self.url.startswith(("http://", "https://")):
            raise benchmax.UsageError(
                f"The corpus API's url must start with http:// or https://: {self.url!r}"
            )

    @property
    def modes(self) -> tuple[Mode, ...]:
        return ("lexical",)

    async def _connect(self) -> httpx.AsyncClient:
        # Waiting for a free connection is not a failure of the server.
        return httpx.AsyncClient(timeout=httpx.Timeout(self.timeout_seconds, pool=None))

    async def _disconnect(self, connection: httpx.AsyncClient) -> None:
        await connection.aclose()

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
        body: dict[str, Any] = {"query": query, "limit": limit}
        if metadata:
            body["metadata"] = {
                key: each[0] if len(each) == 1 else list(each) for key, each in metadata.items()
            }
        if filename:
            # The server may run the filter as a regular expression. It gets the longest stretch that
            # cannot be costly, and the whole pattern is applied here.
            literal = max(re.findall(r"[\w/ .-]+", filename), key=len, default="")
            if literal:
                body["filename"] = literal
            if literal != filename:
                body["limit"] = max(limit, CANDIDATES)
        response = await self._post(body)
        try:
            results = msgspec.json.decode(response.content, type=_Reply).results
        except msgspec.DecodeError as error:
            raise SearchError(f"The corpus API's reply is not a list of results: {error}") from error
        hits = [
            Hit(
                source=item.filename,
                content=item.content,
                metadata=item.metadata or {},
                score=item.score or 0.0,
            )
            for item in results
        ]
        return with_filename(hits, filename)[:limit]

    async def _post(self, body: dict[str, Any]) -> httpx.Response:
        client: httpx.AsyncClient = await self._connection()
        url = f"{self.url.rstrip('/')}/api/corpora/{quote(str(self.corpus_id), safe='')}/search"
        headers = {"x-api-key": secret(self.api_key_env)} if self.api_key_env else {}
        for attempt in range(_ATTEMPTS):
            wait = 0.25 * 2**attempt
            try:
                response = await client.post(url, json=body, headers=headers)
            except httpx.RequestError as error:
                problem = SearchError(f"The corpus API could not be reached: {error!r}")
            else:
                if response.status_code == 200:
                    return response
                problem = failure("The corpus API", response.status_code, response.text, self.api_key_env)
                if response.status_code != 429 and response.status_code < 500:
                    break
                if (after := retry_after(response.headers.get("retry-after"))) is not None:
                    wait = after
            if wait > _LONGEST_WAIT_SECONDS or attempt == _ATTEMPTS - 1:
                break
            await asyncio.sleep(wait)
        raise problem
