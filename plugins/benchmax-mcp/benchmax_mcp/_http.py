"""HTTP to an MCP server, with retries. The SDK words every failed request as an error of the tool's."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import json
import random
from collections.abc import Iterator
from typing import Any

import httpx2

from benchmax.utils import clock_stopped, outage_of, retry_after

from ._parent import ServerDown

RETRIES = 5
BACKOFF_SECONDS = 0.5
_MAX_WAIT_SECONDS = 120
# These say that the call did not run. After any other failure it may have, and a second try could do it twice.
_TURNED_AWAY = (408, 425, 429, 503)
# These are about what was sent, which is the caller's own.
_BAD_REQUEST = (400, 413, 422)

_refusals: contextvars.ContextVar[list[Refused]] = contextvars.ContextVar("refusals")


class Refused(ServerDown):
    """The server, or a gateway before it, would not take a request, retries included."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"answered HTTP {response.status_code}: {' '.join(response.text.split())[:300]}")
        self.outage = outage_of(response.status_code, "")  # The text may quote the model's arguments.
        self.lost_session = response.status_code == 404


@contextlib.contextmanager
def raising_refusals() -> Iterator[None]:
    """Raise `Refused` in place of the SDK's error. The SDK sends each request in the context of its caller."""
    refusals: list[Refused] = []
    token = _refusals.set(refusals)
    try:
        yield
    except Exception:
        if refusals:
            raise refusals[-1] from None
        raise
    finally:
        _refusals.reset(token)


class RetryingClient(httpx2.AsyncClient):
    """`repeatable` says that a call which may already have run can be sent again."""

    def __init__(self, *, repeatable: bool, **options: Any) -> None:
        super().__init__(**{"timeout": httpx2.Timeout(30, read=None), **options, "follow_redirects": False})
        self._repeatable = repeatable

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        attempt = 0
        while True:
            response = await super().send(request, **options)
            status = response.status_code
            if status < 400 or status in _BAD_REQUEST or request.method != "POST":
                return response
            await response.aread()
            if _is_tools_own_error(response):
                return response
            if attempt == RETRIES or not (
                status in _TURNED_AWAY or (status >= 500 and self._may_repeat(request))
            ):
                _refusals.get([]).append(Refused(response))
                return response
            backoff, asked = BACKOFF_SECONDS * 2**attempt, retry_after(response.headers.get("Retry-After"))
            wait = backoff / 2 if asked is None else min(asked, _MAX_WAIT_SECONDS)
            with clock_stopped():
                await asyncio.sleep(wait + random.uniform(0, backoff / 2))
            attempt += 1

    def _may_repeat(self, request: httpx2.Request) -> bool:
        return self._repeatable or json.loads(request.content).get("method") != "tools/call"


def _is_tools_own_error(response: httpx2.Response) -> bool:
    """Some servers send a tool's exception with a 500. The model can cause that, so it must not void the episode."""
    try:
        return (
            response.status_code == 500 and response.json()["id"] is not None and "error" in response.json()
        )
    except (KeyError, TypeError, ValueError):
        return False
