"""A policy that calls an OpenAI-compatible server."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import math
import random
import re
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING, Any, Self

import attrs

from .._kernel._errors import ContextExceeded, EndpointError, UsageError, suggest
from .._kernel._play import sibling_index
from .._kernel._records import Reply, Request
from .._kernel._tracking import logger
from .._plumbing._clock import TimeLimit
from .._plumbing._json import dumps, loads
from .._plumbing._limits import raise_open_file_limit
from .._plumbing._secrets import redact
from . import _refusals
from ._auth import AuthContext, ModelAuth
from ._completions import parse_reply
from ._dialect import Dialect
from ._http import checked_url, proxy_for, read_body

if TYPE_CHECKING:
    import aiohttp

_HEADERS = {"Content-Type": "application/json", "User-Agent": "benchmax"}
_INVALID = (400, 413, 422)
_MAX_WAIT_SECONDS = 120
_REFUSALS_BEFORE_GIVING_UP = 32
_NO_TOOLS = re.compile(
    r"tool[ _]choice|--jinja|(?:not support|unsupported|unrecognized)\w*\W[^.]{0,40}\b(?:tools?|function call\w*)\b"
    r"|\b(?:tools?|function call\w*)\b[^.]{0,30}\b(?:not supported|unsupported)",
    re.IGNORECASE,
)


class _Retry(Exception):
    def __init__(self, cause: str, seconds: float | None = None, outage: str | None = "possible") -> None:
        super().__init__(cause)
        self.seconds, self.outage = seconds, outage


@attrs.frozen(kw_only=True)
class _Refusal:
    """An error that the server sent. `said` is its message, `body` all of it, and `cause` a line for the user."""

    status: int
    cause: str
    said: str
    body: str
    retry_after: float | None
    headers: Mapping[str, str] = attrs.field(repr=False)


class Endpoint:
    """A model behind `BASE_URL/chat/completions`, through one pool of connections for each event loop.

    Until the server has answered once, a wrong address, key or model name raises UsageError and stops the run.
    After that, failures are retried and then raise EndpointError, whose `outage` tells a run whether to stop.
    `async with` closes the pool; so does the end of `asyncio.run`.

    Args:
        auth: The credential. None is sent unless you give one.
        timeout_seconds: For each attempt.
        retries: Further attempts after a lost connection, a time-out, an unusable reply, a 401, a 429 or a 5xx.
        backoff_seconds: The wait before the first retry. It doubles, with jitter; `Retry-After` overrides it.
        capture_tokens: Ask vLLM or SGLang for the sampled ids and their log-probabilities.
        sampling: Other fields of the request, such as `temperature`, `max_tokens` and `top_p`. From a `seed`,
            each rollout of a group derives its own.
    """

    _dialect = Dialect()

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
        self.model, self.base_url, self.auth = model, checked_url(base_url), auth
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
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=_HEADERS,
                proxy=proxy_for(self.base_url),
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
        if request.sampling:
            fields = _with_callers_settings(fields, request.sampling)
        if request.tools:
            fields["tools"] = request.tools
        return await self._send(fields, request)

    async def complete_ids(self, prompt_ids: list[int], max_tokens: int, rollout_id: str = "") -> Reply:
        """Continue token ids, through vLLM's `/completions`. The reply's `tokens` holds what was sampled."""
        fields = {**self._fields, "prompt": prompt_ids, "max_tokens": max_tokens}
        request = Request(messages=[], rollout_id=rollout_id)
        return await self._send(fields | {"return_token_ids": True, "logprobs": 0}, request)

    async def _send(self, fields: dict[str, Any], request: Request) -> Reply:
        is_chat = "messages" in fields
        if "seed" in fields:
            fields["seed"] = _sibling_seed(fields["seed"], sibling_index.get())
        dialect, attempt = self._dialect, 0
        while True:
            try:
                body = dialect.write(fields) if is_chat else dumps(fields)
                answer = await self._attempt(body, request.rollout_id, is_chat)
                if isinstance(answer, _Refusal):
                    answer = self._as_ending(answer, request, fields) or answer
                if isinstance(answer, Reply):
                    if dialect is not self._dialect:
                        self._adopt(dialect)
                    return answer
                changed = (
                    is_chat and answer.status in (400, 422) and dialect.after_refusal(fields, answer.said)
                )
                if not changed:
                    raise await self._explain(answer)
                dialect = changed
            except _Retry as cause:
                if attempt >= self.retries:
                    failed = _failed(f"{cause} (after {attempt + 1} attempts)", cause.outage)
                    raise failed from cause.__cause__
                backoff = min(self.backoff_seconds * 2**attempt, 30)
                wait = backoff / 2 if cause.seconds is None else min(cause.seconds, _MAX_WAIT_SECONDS)
                await asyncio.sleep(wait + random.uniform(0, backoff / 2))
                attempt += 1

    def _adopt(self, dialect: Dialect) -> None:
        """Keep a change to the requests only once it has worked."""
        for name in sorted(dialect.refused_fields - self._dialect.refused_fields):
            logger.warning("%s refuses the field %r in messages, so it is not sent.", self.base_url, name)
        self._dialect |= dialect

    async def _attempt(self, body: bytes, rollout_id: str, is_chat: bool) -> Reply | _Refusal:
        import aiohttp

        url = self._url if is_chat else f"{self.base_url}/completions"
        pool, headers = self._pools.get(asyncio.get_running_loop()), None
        session = pool[0] if pool else await self._session()
        if self.auth is not None:
            context = AuthContext(url=url, model=self.model, rollout_id=rollout_id)
            headers = await self.auth.headers_for_request(context)
        # Given plain bytes, aiohttp would search for the kind of payload at every request.
        payload = aiohttp.BytesPayload(body, content_type=_HEADERS["Content-Type"])
        try:
            async with (
                TimeLimit(self.timeout_seconds or math.inf),
                session.post(url, data=payload, headers=headers, allow_redirects=False) as response,
            ):
                data = await read_body(response)
        except TimeoutError as error:
            if isinstance(error, aiohttp.ConnectionTimeoutError) and not self._answered:
                raise UsageError(f"Cannot reach {self.base_url}: the connection timed out.") from error
            raise _Retry(f"{self.base_url} did not answer within {self.timeout_seconds:g} seconds") from error
        except aiohttp.ClientConnectorError as error:
            if not self._answered:
                raise UsageError(
                    f"Cannot reach {self.base_url}: {error.strerror}. Is the server up?"
                ) from error
            raise _Retry(f"Cannot reach {self.base_url}: {error.strerror}", outage="certain") from error
        except (aiohttp.ClientError, OSError) as error:
            # Not the repr: some of aiohttp's errors hold the request's headers.
            raise _Retry(f"The connection to {self.base_url} failed ({type(error).__name__})") from None
        status = response.status
        if status == 200:
            try:
                reply = parse_reply(data, capture_tokens=self.capture_tokens or not is_chat, is_chat=is_chat)
            except ValueError as error:
                if response.content_type == "text/html" and not self._answered:
                    raise UsageError(f"{url} is a web page, not a model server.") from error
                if not (inside := _refusals.error_in(data)):
                    raise _Retry(f"{self.base_url} sent an unusable reply: {error}") from error
                status, data = _refusals.status_in(inside), dumps({"error": inside})
            else:
                self._answered = True
                return reply
        said = _refusals.error_text(data)
        for value in (headers or {}).values():
            said = said.replace(value.removeprefix("Bearer "), "<redacted>")
        wait = _refusals.retry_after(response.headers.get("Retry-After"))
        cause, text = f"HTTP {response.status} from {url}: {said[:1000]}", _refusals.body_text(data)
        return _Refusal(
            status=status, cause=cause, said=said, body=text, retry_after=wait, headers=headers or {}
        )

    def _as_ending(self, refusal: _Refusal, request: Request, fields: dict[str, Any]) -> Reply | None:
        """End the turn, by a reply or by ContextExceeded, if the error is the model's own doing."""
        if refusal.status in (401, 402, 429):
            return None
        size = _refusals.context_size(refusal.said)
        settings = fields if "messages" in fields else self.sampling
        asked = settings.get("max_tokens") or settings.get("max_completion_tokens")
        if size and isinstance(asked, int) and asked >= size:
            raise UsageError(
                f"{refusal.cause}\nmax_tokens={asked} leaves no room for any prompt. "
                f"Lower it (--max-tokens) to well under {size}."
            )
        if _refusals.is_overflow(refusal.body):
            raise ContextExceeded(refusal.cause)
        ending = _refusals.provoked_ending(refusal.body)
        # A filter that is broken, or that refuses the prompt itself, has judged nothing of the model's.
        spoke = any(message.get("role") == "assistant" for message in request.messages)
        if ending == "content_filter" and (refusal.status >= 500 or not spoke):
            return None
        return Reply(message={"role": "assistant", "content": ""}, finish_reason=ending) if ending else None

    async def _explain(self, refusal: _Refusal) -> Exception:
        """Return what to raise: a retry, one rollout's failure, or a mistake in the run's settings."""
        status, cause = refusal.status, refusal.cause
        outage = _refusals.outage_of(status, refusal.body)
        if outage == "possible" and (status != 501 or self._answered):
            return _Retry(cause, refusal.retry_after)
        if self._answered:
            if status == 401:  # `auth` may have a newer key by now.
                return _Retry(cause, outage=outage)
            # A server that was answering has lost its model or its trust in us, or dislikes this one request.
            return _failed(cause, outage or ("possible" if status in (403, 404) else None))
        self._refusals += 1
        if _refusals.provoked_ending(refusal.body):
            return EndpointError(cause)
        if status in (401, 403):
            return UsageError(
                f"{cause}\n{'The key was refused.' if refusal.headers else 'No API key was sent.'}"
            )
        if outage == "certain":
            return UsageError(f"{cause}\nCheck the key and the account's credit.")
        said = refusal.said
        if status not in _INVALID or self.model in said or "model" in said.lower().split()[:3]:
            served = await self.served_models()
            if served and self.model not in served:
                return UsageError(
                    f"{self.base_url} has no model {self.model!r}. {suggest(self.model, served)}"
                )
        if status not in _INVALID:
            return UsageError(f"{cause}\nCheck the model's name and the base URL, which usually ends in /v1.")
        if _NO_TOOLS.search(said):
            return UsageError(
                f"{cause}\nThe server has no tool calls. Turn them on there, or use text tools."
            )
        for name, value in redact(self.sampling).items():
            if _refusals.position_of(name, said) is not None:
                return UsageError(
                    f"{cause}\nThe server refuses {name}={value!r}. Change it, or leave it out."
                )
        if self._refusals >= _REFUSALS_BEFORE_GIVING_UP:
            return UsageError(f"{cause}\nThe server refuses every request.")
        return EndpointError(cause)

    async def served_models(self) -> dict[str, dict[str, Any]]:
        """Return what the server's `/models` says of each model, by name. It is empty if that cannot be read."""
        session, context = await self._session(), AuthContext(url=f"{self.base_url}/models", model=self.model)
        headers = await self.auth.headers_for_request(context) if self.auth else {}
        with contextlib.suppress(Exception):
            url = f"{self.base_url}/models"
            async with (
                asyncio.timeout(5),
                session.get(url, headers=headers, allow_redirects=False) as response,
            ):
                return {str(model["id"]): model for model in loads(await read_body(response))["data"]}
        return {}


def _with_callers_settings(fields: dict[str, Any], asked: dict[str, Any]) -> dict[str, Any]:
    """The run's own settings win over an agent's, but a reply keeps to the lower limit and stops at either's text."""
    joined = asked | fields
    for name in ("max_tokens", "max_completion_tokens"):
        if name in fields and "max_tokens" in asked:
            joined.pop("max_tokens", None)
            joined[name] = min(fields[name], asked["max_tokens"])
    if "stop" in fields and "stop" in asked:
        stops = [[stop] if isinstance(stop, str) else stop for stop in (asked["stop"], fields["stop"])]
        joined["stop"] = list(dict.fromkeys([*stops[0], *stops[1]]))
    return joined


def _failed(cause: str, outage: str | None) -> EndpointError:
    error = EndpointError(cause)
    error.outage = outage
    return error


def _sibling_seed(seed: Any, index: int) -> Any:
    """A hash, since with `seed + index` the runs of two neighbouring seeds would share most of their samples."""
    if not index or not isinstance(seed, int) or seed < 0:  # To llama.cpp, -1 is a random seed.
        return seed
    return int.from_bytes(hashlib.sha256(f"{seed} {index}".encode()).digest()[:4]) >> 1
