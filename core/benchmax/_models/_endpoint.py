"""A policy that calls an OpenAI-compatible server."""

from __future__ import annotations

import asyncio
import contextlib
import random
import urllib.parse
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING, Any, Self

from .._kernel._errors import ContextExceeded, EndpointError, UsageError, suggest
from .._kernel._json import dumps, loads
from .._kernel._limits import MAX_REPLY_BYTES, raise_open_file_limit
from .._kernel._records import Reply, Request
from .._kernel._secrets import redact
from ._auth import AuthContext, ModelAuth
from ._completions import context_size, error_text, is_overflow, parse_reply, retry_after

if TYPE_CHECKING:
    import aiohttp

_HEADERS = {"Content-Type": "application/json", "User-Agent": "benchmax"}
_RETRIED = (408, 409, 425, 429)
_MAX_WAIT_SECONDS = 120
_REFUSALS_BEFORE_GIVING_UP = 32


class _Retry(Exception):
    def __init__(self, cause: str, seconds: float | None = None) -> None:
        super().__init__(cause)
        self.seconds = seconds


class Endpoint:
    """A model behind `BASE_URL/chat/completions`, through one pool of connections for each event loop.

    Until the server has answered once, a wrong address, key or model name raises UsageError and stops the run.
    After that, failures are retried and then cost only their own rollout. `async with` closes the pool; so does
    the end of `asyncio.run`.

    Args:
        auth: The credential. None is sent unless you give one.
        timeout_seconds: For each attempt.
        retries: Further attempts after a lost connection, a time-out, an unreadable reply, a 429 or a 5xx.
        backoff_seconds: The wait before the first retry. It doubles, with jitter; `Retry-After` overrides it.
        capture_tokens: Ask vLLM or SGLang for the sampled ids and their log-probabilities.
        sampling: Other fields of the request, such as `temperature`, `max_tokens` and `top_p`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        auth: ModelAuth | None = None,
        timeout_seconds: float = 600,
        retries: int = 5,
        backoff_seconds: float = 0.5,
        capture_tokens: bool = False,
        **sampling: Any,
    ) -> None:
        self.model, self.base_url, self.auth = model, _check_url(base_url), auth
        self.timeout_seconds, self.retries, self.backoff_seconds = timeout_seconds, retries, backoff_seconds
        self.capture_tokens = capture_tokens
        self.sampling = {name: value for name, value in sampling.items() if value is not None}
        if refused := {"api_key", "messages", "tools", "stream", "n"} & set(self.sampling):
            raise UsageError(f"{min(refused)!r} is not a sampling setting. A key goes in auth=.")
        self._url = f"{self.base_url}/chat/completions"
        self._fields = {"model": model, **self.sampling}
        if capture_tokens:
            self._fields |= {"return_token_ids": True, "logprobs": True}
        self._answered = False
        self._refusals = 0
        self._pools: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None]]] = {}

    def __repr__(self) -> str:
        return f"Endpoint({self.model!r}, base_url={self.base_url!r})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pools": {}}

    def describe(self) -> dict[str, Any]:
        captured = {"capture_tokens": True} if self.capture_tokens else {}
        return {"model": self.model, "base_url": self.base_url, "sampling": redact(self.sampling), **captured}

    async def __aenter__(self) -> Self:
        await self._session()
        return self

    async def __aexit__(self, *_: object) -> None:
        if pool := self._pools.get(asyncio.get_running_loop()):
            await pool[1].aclose()

    async def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            import aiohttp

            raise_open_file_limit()
            session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=self.timeout_seconds, sock_connect=30),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=_HEADERS,
                proxy=_proxy_for(self.base_url),
            )
            self._pools[loop] = session, self._keep(loop, session)
            await anext(self._pools[loop][1])
        return self._pools[loop][0]

    async def _keep(
        self, loop: asyncio.AbstractEventLoop, session: aiohttp.ClientSession
    ) -> AsyncGenerator[None]:
        """A loop closes its async generators as it ends, so this closes a pool that nobody else did."""
        try:
            yield
        finally:
            self._pools.pop(loop, None)
            await session.close()

    async def __call__(self, request: Request) -> Reply:
        fields = {**self._fields, "messages": request.messages}
        if request.tools:
            fields["tools"] = request.tools
        body, attempt = dumps(fields), 0
        while True:
            try:
                return await self._attempt(body, request.rollout_id)
            except _Retry as cause:
                if attempt >= self.retries:
                    raise EndpointError(f"{cause} (after {attempt + 1} attempts)") from cause.__cause__
                backoff = min(self.backoff_seconds * 2**attempt, 30)
                wait = backoff / 2 if cause.seconds is None else min(cause.seconds, _MAX_WAIT_SECONDS)
            await asyncio.sleep(wait + random.uniform(0, backoff / 2))
            attempt += 1

    async def _attempt(self, body: bytes, rollout_id: str) -> Reply:
        import aiohttp

        session, headers = await self._session(), None
        if self.auth is not None:
            context = AuthContext(url=self._url, model=self.model, rollout_id=rollout_id)
            headers = await self.auth.headers_for_request(context)
        try:
            async with session.post(self._url, data=body, headers=headers, allow_redirects=False) as response:
                data = await _read(response)
        except TimeoutError as error:
            if isinstance(error, aiohttp.ConnectionTimeoutError) and not self._answered:
                raise UsageError(f"Cannot reach {self.base_url}: the connection timed out.") from error
            raise _Retry(f"{self.base_url} did not answer within {self.timeout_seconds:g} seconds") from error
        except aiohttp.ClientConnectorError as error:
            if not self._answered:
                raise UsageError(
                    f"Cannot reach {self.base_url}: {error.strerror}. Is the server up?"
                ) from error
            raise _Retry(f"Cannot reach {self.base_url}: {error.strerror}") from error
        except (aiohttp.ClientError, OSError) as error:
            # Not the repr: some of aiohttp's errors hold the request's headers.
            raise _Retry(f"The connection to {self.base_url} failed ({type(error).__name__})") from None
        if response.status != 200:
            raise await self._refusal(response, data, headers or {})
        try:
            reply = parse_reply(data, capture_tokens=self.capture_tokens)
        except ValueError as error:
            if response.content_type == "text/html" and not self._answered:
                raise UsageError(f"{self._url} is a web page, not a model server.") from error
            if is_overflow(data) and data.lstrip().startswith(b'{"error"'):
                raise ContextExceeded(error_text(data)[:500]) from None
            raise _Retry(f"{self.base_url} sent an unreadable reply: {error}") from error
        self._answered = True
        return reply

    async def _refusal(
        self, response: aiohttp.ClientResponse, data: bytes, headers: Mapping[str, str]
    ) -> Exception:
        status, text = response.status, error_text(data)
        for value in headers.values():
            text = text.replace(value.removeprefix("Bearer "), "<redacted>")
        cause = f"HTTP {status} from {self._url}: {text[:500]}"
        if status != 429 and is_overflow(data):
            size = context_size(text)
            asked = self.sampling.get("max_tokens") or self.sampling.get("max_completion_tokens")
            if not self._answered and size and isinstance(asked, int) and asked >= size:
                return UsageError(f"{cause}\nmax_tokens={asked} leaves no room for any prompt. Lower it.")
            return ContextExceeded(cause)
        if status in _RETRIED or (status >= 500 and (status != 501 or self._answered)):
            return _Retry(cause, retry_after(response.headers.get("Retry-After")))
        if self._answered:
            return EndpointError(cause)
        self._refusals += 1
        if status in (401, 403):
            return UsageError(f"{cause}\n{'The key was refused.' if headers else 'No API key was sent.'}")
        if status not in (400, 413, 422) or self.model in text or "model" in text.lower().split()[:3]:
            served = await self._served_models(headers)
            if served and self.model not in served:
                return UsageError(
                    f"{self.base_url} has no model {self.model!r}. {suggest(self.model, served)}"
                )
        if status not in (400, 413, 422):
            return UsageError(f"{cause}\nCheck the model's name and the base URL, which usually ends in /v1.")
        if self._refusals >= _REFUSALS_BEFORE_GIVING_UP or "tool choice" in text.lower():
            return UsageError(
                f"{cause}\nThe server refuses every request. If it has no tool calls, use text tools."
            )
        return EndpointError(cause)

    async def _served_models(self, headers: Mapping[str, str]) -> list[str]:
        session = await self._session()
        with contextlib.suppress(Exception):
            url = f"{self.base_url}/models"
            async with (
                asyncio.timeout(5),
                session.get(url, headers=headers, allow_redirects=False) as response,
            ):
                return [str(model["id"]) for model in loads(await _read(response))["data"]]
        return []


async def _read(response: aiohttp.ClientResponse) -> bytes:
    chunks, size = [], 0
    while chunk := await response.content.readany():
        size += len(chunk)
        if max(size, response.content_length or 0) > MAX_REPLY_BYTES:
            raise EndpointError(f"The reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB.")
        chunks.append(chunk)
        if response.content.at_eof():
            break
    return b"".join(chunks)


def _check_url(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urllib.parse.urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if "@" in url.partition("://")[2].partition("/")[0] or "?" in url:
        raise UsageError(
            "The base URL must hold no credential or query. Give the key as auth, or --api-key-env."
        )
    if not valid:
        raise UsageError(f"{url!r} is not a base URL. One looks like http://127.0.0.1:8000/v1.")
    return url


def _proxy_for(url: str) -> str | None:
    """Read the proxy variables once; aiohttp's `trust_env` would for each request, and would read .netrc too."""
    import urllib.request

    parts = urllib.parse.urlsplit(url)
    host = parts.hostname or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(parts.scheme)
