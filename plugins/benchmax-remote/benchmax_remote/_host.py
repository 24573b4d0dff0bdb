"""The HTTP server around one open environment."""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import os
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from typing import Any, Self

from aiohttp import web

from benchmax import Delegator, Env, FatalError, UsageError
from benchmax.utils import in_thread

from ._metrics import Metrics
from ._openenv import OpenEnvRoutes, require_servable
from ._routes import Call, Routes
from ._seats import Seats
from ._tokens import BadToken, Grant, Verifier, resolve_secret
from ._wire import Json, Refusal, dumps

logger = logging.getLogger("benchmax.remote")
_ROLLOUT = "/v1/rollouts/{key}"
# Method, path, the method of `Routes`, and the role besides `trainer` that may call it.
ROUTES = (
    ("GET", "/health", "health", "monitor"),
    ("GET", "/metrics", "metrics", "monitor"),
    ("GET", "/v1/env", "describe", None),
    ("GET", "/v1/examples", "examples", None),
    ("POST", "/v1/renew", "renew", None),
    ("POST", "/v1/groups", "score_group", None),
    ("PUT", _ROLLOUT, "start", None),
    ("DELETE", _ROLLOUT, "close", None),
    ("GET", f"{_ROLLOUT}/tools", "tools", "player"),
    ("POST", f"{_ROLLOUT}/call", "call", "player"),
    ("*", f"{_ROLLOUT}/mcp", "mcp", "player"),
    ("POST", f"{_ROLLOUT}/step", "step", None),
    ("POST", f"{_ROLLOUT}/play", "play", None),
    ("POST", f"{_ROLLOUT}/finish", "finish", None),
    ("GET", f"{_ROLLOUT}/file", "file", None),
    ("PUT", f"{_ROLLOUT}/file", "file", None),
)


class Host:
    """Serves an environment while its `async with` block lasts. `url` is where.

    Args:
        secret: Signs tokens. By default `BENCHMAX_SECRET`; there is no other default.
        port: 0 picks a free one.
        max_rollouts: Rollouts open at once. A further start is refused with 429.
        max_body_bytes: The largest request, and so the largest file that can be sent.
        lease_seconds: A rollout whose client has been silent for this long is released.
        tls_cert: A PEM certificate chain, to serve HTTPS. `tls_key` is its key, if in another file.
        openenv: Also speak OpenEnv's protocol. Its clients send no headers, so their URL is `url/openenv/TOKEN`.
    """

    def __init__(
        self,
        env: Env,
        *,
        secret: str | None = None,
        bind: str = "127.0.0.1",
        port: int = 0,
        max_rollouts: int = 256,
        max_body_bytes: int = 64 << 20,
        lease_seconds: float = 60,
        tls_cert: str | os.PathLike[str] | None = None,
        tls_key: str | os.PathLike[str] | None = None,
        openenv: bool = False,
    ) -> None:
        if openenv:
            require_servable(env)
        if not min(max_rollouts, max_body_bytes, lease_seconds) > 0:
            raise UsageError("max_rollouts, max_body_bytes and lease_seconds must be above 0.")
        self.env, self.url = env, ""
        self._secret, self._address, self._max_body_bytes = (
            resolve_secret(secret),
            (bind, port),
            max_body_bytes,
        )
        self._tls = _tls_context(tls_cert, tls_key)
        self._verifier, self._metrics = Verifier(self._secret), Metrics()
        self._seats = seats = Seats(
            capacity=max_rollouts,
            lease_seconds=lease_seconds,
            idle_seconds=env.idle_seconds,
            metrics=self._metrics,
        )
        self._metrics.capacity.set(max_rollouts)
        self._metrics.open.set_function(lambda: seats.taken)
        self._metrics.draining.set_function(lambda: seats.draining)
        self._used, self._digest = time.monotonic(), ""
        self._openenv = None
        if openenv:
            self._openenv = OpenEnvRoutes(env, seats, self._metrics, max_bytes=max_body_bytes)
        self._stack = contextlib.AsyncExitStack()

    @property
    def _idle_seconds(self) -> float:
        """For how long there has been no open rollout and no word from a trainer."""
        return 0 if self._seats.taken else time.monotonic() - self._used

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            # Bound now, so that a taken port is known at once; listening only when the environment is open.
            listener = stack.enter_context(_bind(*self._address))
            _leave_expiry_to_leases(self.env, stack)
            self._digest = digest = await in_thread(lambda: self.env.digest)
            await stack.enter_async_context(self.env)
            routes = Routes(self.env, self._seats, self._metrics, self._secret, digest)
            app = web.Application(client_max_size=self._max_body_bytes + 1)
            for method, path, name, role in ROUTES:
                app.router.add_route(method, path, self._guard(getattr(routes, name), name, role))
            if self._openenv:
                app.router.add_get("/openenv/{token}/{route:ws|health|schema|metadata}", self._serve_openenv)
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=10, auto_decompress=False)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            stack.push_async_callback(self._seats.close)
            stack.callback(asyncio.create_task(self._seats.sweep()).cancel)
            await web.SockSite(runner, listener, ssl_context=self._tls, backlog=4096).start()
            name = f"[{self._address[0]}]" if ":" in self._address[0] else self._address[0]
            self.url = f"{'https' if self._tls else 'http'}://{name}:{listener.getsockname()[1]}"
            self._used, self._stack = time.monotonic(), stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def drain(self, seconds: float) -> bool:
        """Refuse new rollouts and wait for the open ones. Returns whether they all ended in time."""
        self._seats.draining = True
        deadline = time.monotonic() + seconds
        while self._seats.taken and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        return not self._seats.taken

    def _guard(
        self, route: Callable[[Call], Awaitable[Any]], name: str, role: str | None
    ) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        observe = self._metrics.seconds.labels(name).observe

        async def handle(request: web.Request) -> web.StreamResponse:
            began, grant = time.monotonic(), None
            try:
                grant = self._admit(request, role, request.headers.get("Authorization"))
                if grant.role == "trainer" and role != "monitor":
                    self._used = began
                answer = await route(Call(request, grant, await self._read(request, name)))
                observe(time.monotonic() - began)
                return answer if isinstance(answer, web.StreamResponse) else _json(answer)
            except ConnectionError:
                return web.Response(status=400)  # The caller hung up while sending.
            except Exception as error:
                refusal = _as_refusal(error, trusted=grant is not None and grant.role == "trainer")
                self._metrics.refused.labels(refusal.code).inc()
                response = _json({"error": {"code": refusal.code, "message": str(refusal)}}, refusal.status)
                if refusal.status == 401:
                    response.headers["WWW-Authenticate"] = "Bearer"
                return response

        return handle

    async def _serve_openenv(self, request: web.Request) -> web.StreamResponse:
        assert self._openenv is not None
        try:
            self._admit(request, None, f"Bearer {request.match_info['token']}")
        except Refusal as refusal:
            self._metrics.refused.labels(refusal.code).inc()
            return _json({"error": {"code": refusal.code, "message": str(refusal)}}, refusal.status)
        if (route := request.match_info["route"]) != "ws":
            return _json(await getattr(self._openenv, route)())
        try:
            return await self._openenv.connect(request)
        finally:
            self._used = time.monotonic()

    def _admit(self, request: web.Request, role: str | None, authorization: str | None) -> Grant:
        try:
            grant = self._verifier.check(authorization)
        except BadToken as error:
            raise Refusal(401, "bad_token", str(error)) from None
        if grant.role != "trainer" and (grant.role != role or grant.rollout != request.match_info.get("key")):
            raise Refusal(403, "forbidden", "This token does not allow that.")
        if request.headers.get("Benchmax-Digest", self._digest) != self._digest:
            raise Refusal(412, "changed", "This host serves another environment than the client expects.")
        return grant

    async def _read(self, request: web.Request, route: str) -> Json:
        try:
            if (request.content_length or 0) > self._max_body_bytes:
                raise web.HTTPRequestEntityTooLarge(self._max_body_bytes, request.content_length or 0)
            data = await request.read()
        except web.HTTPRequestEntityTooLarge:
            limit = f"{self._max_body_bytes:,} bytes"
            raise Refusal(
                413, "too_large", f"The request is larger than this host's limit of {limit}."
            ) from None
        if route == "file" or not data:
            return {}
        try:
            body = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, "bad_request", f"The body is not JSON: {error}") from None
        if not isinstance(body, dict):
            raise Refusal(400, "bad_request", "The body must be a JSON object.")
        return body


def _json(body: Json, status: int = 200) -> web.Response:
    return web.Response(body=dumps(body), status=status, content_type="application/json")


def _as_refusal(error: Exception, *, trusted: bool) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if not (trusted and isinstance(error, FatalError)):
        logger.error("A request failed.", exc_info=error)
    if not trusted:  # An exception's text may hold the answer.
        return Refusal(500, "internal", "The environment failed.")
    if isinstance(error, FatalError):
        return (
            Refusal(400, "usage", str(error))
            if isinstance(error, UsageError)
            else Refusal(500, "fatal", str(error))
        )
    return Refusal(500, "internal", repr(error))


def _leave_expiry_to_leases(env: Env, stack: contextlib.AsyncExitStack) -> None:
    """Only the lease says whether a client is still there, so the core must not expire a rollout."""
    stack.callback(setattr, env, "idle_seconds", env.idle_seconds)
    env.idle_seconds = 1e9
    for part in env.parts if isinstance(env, Delegator) else ():
        _leave_expiry_to_leases(part, stack)


def _bind(address: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise UsageError(f"Cannot listen on {address} port {port}: {error}") from None
    return listener


def _tls_context(
    cert: str | os.PathLike[str] | None, key: str | os.PathLike[str] | None
) -> ssl.SSLContext | None:
    if cert is None:
        if key is not None:
            raise UsageError("A TLS key needs its certificate too.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise UsageError(f"Cannot load the TLS certificate {cert} and its key: {error}") from None
    return context
