"""Episodes on an OpenEnv server."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import aiohttp

import benchmax

Json = dict[str, Any]
Step = Callable[[Json], Awaitable[Json]]
_PATIENCE_SECONDS = 120


class _Full(Exception):
    """The server has as many sessions as it allows."""


class Server:
    """An OpenEnv server. Its own client is not used, since that hides why a session was refused."""

    def __init__(self, url: str, http: aiohttp.ClientSession) -> None:
        self._url, self._http = url.rstrip("/").replace("ws", "http", url.startswith("ws")), http
        self._answered = time.monotonic()

    async def action_schema(self) -> Json:
        try:
            async with self._http.get(f"{self._url}/schema", raise_for_status=True) as response:
                schema: Json = (await response.json())["action"]
        except (aiohttp.ClientError, TimeoutError, KeyError, ValueError) as error:
            raise benchmax.UsageError(f"No OpenEnv server answers at {self._url}: {error}") from error
        return schema

    @contextlib.asynccontextmanager
    async def episode(self, reset: Json) -> AsyncIterator[tuple[Json, Step]]:
        """Reset, and give the first result with a function that steps. An action that is refused is a ToolError."""
        began, pause = time.monotonic(), 0.05
        while True:
            async with self._session() as ask:
                try:
                    first = await ask("reset", reset)
                except _Full as error:
                    # While our other rollouts are moving, one of them will leave.
                    if time.monotonic() - max(began, self._answered) > _PATIENCE_SECONDS:
                        raise RuntimeError(f"{error} Raise the server's max_concurrent_envs.") from None
                else:
                    yield first, functools.partial(ask, "step")
                    return
            await asyncio.sleep(pause := min(2 * pause, 2))

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[Callable[[str, Json], Awaitable[Json]]]:
        answers: asyncio.Queue[Json] = asyncio.Queue()

        async def listen() -> None:
            # Reading all the time also answers the server's pings while the model thinks.
            try:
                async for message in socket:
                    answers.put_nowait(message.json())
            finally:
                answers.put_nowait({"type": "error", "data": {"message": "The connection was closed."}})

        async def ask(kind: str, data: Json) -> Json:
            with contextlib.suppress(ConnectionError):  # The reason may be waiting among the answers.
                await socket.send_json({"type": kind, "data": data})
            answer = await answers.get()
            result: Json = answer["data"]
            if answer["type"] != "error":
                self._answered = time.monotonic()
                return result
            if result.get("code") == "CAPACITY_REACHED":
                raise _Full(result["message"])
            if kind == "step" and result.get("code") in ("VALIDATION_ERROR", "EXECUTION_ERROR"):
                raise benchmax.ToolError(f"{result['message']} {result.get('errors', '')}".strip())
            raise RuntimeError(f"The OpenEnv server failed: {result.get('message')}")

        async with self._http.ws_connect(f"{self._url}/ws", max_msg_size=100 << 20, heartbeat=300) as socket:
            listening = asyncio.create_task(listen())
            try:
                yield ask
            finally:
                listening.cancel()
                await asyncio.gather(listening, return_exceptions=True)
