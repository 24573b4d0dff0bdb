"""Requests to a MediaWiki ``api.php``: paced, retried, merged and cached."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import logging
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import httpx

import benchmax
from benchmax.utils import in_thread, replacing, retry_after

from ._library import Outage

Json = dict[str, Any]
_ATTEMPTS = 5
_QUERY: dict[str, str | int] = {"action": "query", "format": "json"}
# Error codes that arrive with status 200.
_THROTTLED = "ratelimited"
_BAD_KEY = "mwoauth-invalid-authorization"
_BUSY = ("maxlag", "readonly", "internal_api_error", "cirrussearch-too-busy", "cirrussearch-backend-error")

logger = logging.getLogger(__name__)


class ApiError(Outage):
    """The wiki understood a request and refused it."""

    def __init__(self, code: str, info: str) -> None:
        super().__init__(f"The wiki refused a request: {code}: {info}")
        self.code = code


@attrs.define(eq=False)
class _Key:
    """An access token, by the name of its variable; None for anonymous requests."""

    variable: str | None
    resting_until: float = 0.0

    def headers(self) -> dict[str, str]:
        if self.variable is None:
            return {}
        token = os.environ.get(self.variable, "").strip()
        if not token or not (token.isascii() and token.isprintable()):
            raise benchmax.UsageError(f"Set the environment variable {self.variable} to an access token.")
        return {"Authorization": f"Bearer {token}"}


class Api:
    """One wiki, as one process sees it. The rate holds for all keys together."""

    def __init__(
        self,
        url: str,
        *,
        user_agent: str,
        key_variables: Sequence[str],
        requests_per_second: float,
        cache_days: float,
        patience_seconds: float,
    ) -> None:
        self._url = url
        self._keys = [_Key(variable) for variable in key_variables] or [_Key(None)]
        for key in self._keys:
            key.headers()
        self._interval = 1 / requests_per_second
        self._cache_seconds = cache_days * 86_400
        self._patience = patience_seconds
        self._next_start = 0.0
        self._turn = asyncio.Lock()
        self._in_flight: dict[Path, asyncio.Task[Json]] = {}
        self._client = httpx.AsyncClient(
            headers={"User-Agent": user_agent}, timeout=httpx.Timeout(30, pool=None), follow_redirects=True
        )

    async def close(self) -> None:
        tasks = list(self._in_flight.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._client.aclose()

    async def works(self, **params: str | int) -> None:
        """Raise ``Outage`` unless the wiki answers this request now, whatever the cache holds."""
        await self._fetch({**_QUERY, **params})

    async def query(self, **params: str | int) -> Json:
        """The ``query`` object of the reply. Equal requests made meanwhile share it."""
        params = {**_QUERY, **params}
        name = hashlib.sha256(json.dumps([self._url, params], sort_keys=True).encode()).hexdigest()
        path = Path(benchmax.cache_dir("wiki")) / name[:2] / f"{name}.json"
        if (task := self._in_flight.get(path)) is None:
            task = self._in_flight[path] = asyncio.create_task(self._cached(path, params))
            task.add_done_callback(lambda done: self._forget(path, done))
        # One sibling's cancellation must not take the reply from the others.
        return await asyncio.shield(task)

    def _forget(self, path: Path, task: asyncio.Task[Json]) -> None:
        del self._in_flight[path]
        if not task.cancelled():
            task.exception()  # Marks it as seen, in case every caller has gone.

    async def _cached(self, path: Path, params: Mapping[str, str | int]) -> Json:
        if not self._cache_seconds:
            return await self._fetch(params)
        if (reply := await in_thread(_load, path, self._cache_seconds)) is None:
            reply = await self._fetch(params)
            await in_thread(_save, path, reply)
        return reply

    async def _take_turn(self) -> _Key:
        """Wait for the rate limit, and take the key that has been unused longest of those not resting."""
        async with self._turn:
            while self._keys:
                now = time.monotonic()
                key = min(self._keys, key=lambda key: max(key.resting_until, now))
                wait = max(key.resting_until, self._next_start) - now
                if wait <= 0:
                    self._keys.remove(key)
                    self._keys.append(key)
                    self._next_start = now + self._interval
                    return key
                if wait > max(self._patience, self._interval):
                    raise Outage(f"{self._url} asks for a pause of {wait:.0f} s, more than patience_seconds.")
                await asyncio.sleep(wait)
        raise benchmax.FatalError(f"{self._url} refused every access token in api_key_envs.")

    async def _fetch(self, params: Mapping[str, str | int]) -> Json:
        failures = 0
        while True:
            key = await self._take_turn()
            backoff = min(0.5 * 2**failures, self._patience)
            try:
                response = await self._client.get(self._url, params=params, headers=key.headers())
            except httpx.RequestError as error:
                problem, pause = repr(error), None
            else:
                body, status = _json(response), response.status_code
                refusal = body["error"] if isinstance(body.get("error"), dict) else {}
                code = str(refusal.get("code", ""))
                if status == 200 and "error" not in body and ("query" in body or "batchcomplete" in body):
                    return dict(body.get("query") or {})
                if key.variable and (status == 401 or code.startswith(_BAD_KEY)):
                    if key in self._keys:
                        logger.warning(
                            "%s refused the token in %s; it is no longer used.", self._url, key.variable
                        )
                        self._keys.remove(key)
                    continue
                problem, pause = (
                    f"HTTP {status} {code}".strip(),
                    retry_after(response.headers.get("retry-after")),
                )
                if status == 429 or code == _THROTTLED:
                    key.resting_until = time.monotonic() + (backoff if pause is None else pause)
                    pause = 0.0
                elif code and not code.startswith(_BUSY):
                    raise ApiError(code, str(refusal.get("info", "")))
                elif 400 <= status < 500:
                    raise Outage(f"{self._url} answered {problem}.")
            failures += 1
            if pause:
                self._next_start = max(self._next_start, time.monotonic() + pause)
            if failures == _ATTEMPTS:
                raise Outage(f"{self._url} gave no usable reply in {failures} attempts; the last: {problem}")
            if pause is None:
                await asyncio.sleep(backoff)


def _json(response: httpx.Response) -> Json:
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def _load(path: Path, max_age_seconds: float) -> Json | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        if time.time() - path.stat().st_mtime < max_age_seconds:
            return dict(json.loads(path.read_bytes()))
    return None


def _save(path: Path, reply: Json) -> None:
    try:
        with replacing(path) as draft:
            draft.write_text(json.dumps(reply))
    except OSError as error:
        logger.warning("A reply could not be cached: %s", error)
