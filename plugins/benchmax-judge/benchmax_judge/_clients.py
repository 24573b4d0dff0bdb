"""Clients of the openai SDK whose only credentials are those of a `ModelAuth`."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import benchmax
from benchmax.utils import clock_stopped, run_sync

if TYPE_CHECKING:
    import openai

# The SDK reads the environment for every credential that is left out. This one never reaches the wire.
_UNUSED = "unused"
_SDK_CREDENTIALS = ("authorization", "openai-organization", "openai-project")
_rollout_id: contextvars.ContextVar[str | None] = contextvars.ContextVar("rollout_id", default=None)


def create_openai_client(
    *,
    base_url: str,
    auth: benchmax.ModelAuth | None = None,
    model: str = "",
    timeout_seconds: float = 120.0,
    max_retries: int = 2,
) -> openai.OpenAI:
    """Return a blocking client that asks `auth` for headers before each request, retries included.

    With no `auth` it sends no credentials, whatever the `OPENAI_*` variables hold. `model` is only
    shown to `auth`. Redirects are not followed, so credentials stay with `base_url`. The caller closes it.
    """
    import openai

    check_endpoint(base_url, auth)

    def sign(request: Any) -> None:
        run_sync(_sign(request, auth, model))

    return openai.OpenAI(
        base_url=base_url,
        api_key=_UNUSED,
        timeout=timeout_seconds,
        max_retries=max_retries,
        http_client=openai.DefaultHttpxClient(event_hooks={"request": [sign]}, follow_redirects=False),
    )


def create_async_openai_client(
    *,
    base_url: str,
    auth: benchmax.ModelAuth | None = None,
    model: str = "",
    timeout_seconds: float = 120.0,
    max_retries: int = 2,
) -> openai.AsyncOpenAI:
    """Return the async twin of `create_openai_client`."""
    import openai

    check_endpoint(base_url, auth)

    async def sign(request: Any) -> None:
        await _sign(request, auth, model)

    return openai.AsyncOpenAI(
        base_url=base_url,
        api_key=_UNUSED,
        timeout=timeout_seconds,
        max_retries=max_retries,
        http_client=openai.DefaultAsyncHttpxClient(event_hooks={"request": [sign]}, follow_redirects=False),
    )


def check_endpoint(base_url: str, auth: object) -> None:
    """Refuse an address or credentials that cannot work, without repeating a secret."""
    parts = urlsplit(base_url if isinstance(base_url, str) else "")
    if parts.username or parts.password:
        raise benchmax.UsageError("base_url holds a password. Pass credentials as auth instead.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise benchmax.UsageError(f"base_url must look like http://HOST:PORT/v1, not {base_url!r}.")
    if auth is not None and not hasattr(auth, "headers_for_request"):
        raise benchmax.UsageError(
            f"auth must be a ModelAuth such as benchmax.EnvAuth('VARIABLE'), not a {type(auth).__name__}."
        )


async def _sign(request: Any, auth: benchmax.ModelAuth | None, model: str) -> None:
    for name in _SDK_CREDENTIALS:
        request.headers.pop(name, None)
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"):
        name, _, value = line.partition(":")
        if request.headers.get(name.strip()) == value.strip():
            del request.headers[name.strip()]
    if auth is not None:
        context = benchmax.AuthContext(url=str(request.url), model=model, rollout_id=_rollout_id.get())
        request.headers.update(await auth.headers_for_request(context))


class Connection:
    """One long-lived client and one limit on requests in flight, for each event loop that uses it.

    A client ends with `aclose` or with its loop. A pickled copy starts with none.
    """

    def __init__(self, max_concurrency: int, settings: Mapping[str, Any]) -> None:
        check_endpoint(settings["base_url"], settings["auth"])
        self._max_concurrency = max_concurrency
        self._settings = settings
        self._open: dict[
            asyncio.AbstractEventLoop,
            tuple[openai.AsyncOpenAI, asyncio.Semaphore, AsyncGenerator[None, None]],
        ] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self._max_concurrency, self._settings)

    @contextlib.asynccontextmanager
    async def slot(self, rollout_id: str | None = None) -> AsyncIterator[openai.AsyncOpenAI]:
        """Wait for a free place and lend the client. The wait counts towards none of the caller's time limits."""
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            client = create_async_openai_client(**self._settings)
            keeper = self._keep(loop, client)
            self._open[loop] = (client, asyncio.Semaphore(self._max_concurrency), keeper)
            await anext(keeper)
        client, limit, _ = self._open[loop]
        with clock_stopped() if limit.locked() else contextlib.nullcontext():
            await limit.acquire()
        token = _rollout_id.set(rollout_id)
        try:
            yield client
        finally:
            limit.release()
            _rollout_id.reset(token)

    async def _keep(
        self, loop: asyncio.AbstractEventLoop, client: openai.AsyncOpenAI
    ) -> AsyncGenerator[None, None]:
        # A loop that shuts down closes its suspended generators: the last chance to close its sockets.
        try:
            yield
        finally:
            del self._open[loop]
            await client.close()

    async def aclose(self) -> None:
        if held := self._open.get(asyncio.get_running_loop()):
            await held[2].aclose()
