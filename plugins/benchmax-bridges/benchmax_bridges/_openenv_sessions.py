"""One episode of an OpenEnv environment, on a server or in this process. Both answer in the server's JSON."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import time
import typing
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

import aiohttp
import pydantic
import pydantic_core

import benchmax

from ._chance import Chance, give_own_chance, modules_of

Json = dict[str, Any]
Step = Callable[[Json], typing.Awaitable[Json]]
_PATIENCE_SECONDS = 120


class Source(Protocol):
    async def action_schema(self) -> Json: ...

    def episode(self, reset: Json) -> contextlib.AbstractAsyncContextManager[tuple[Json, Step]]:
        """Reset, and give the first result with a function that steps. An action that is refused is a ToolError."""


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
    async def _session(self) -> AsyncIterator[Callable[[str, Json], typing.Awaitable[Json]]]:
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


class InProcess:
    """An `Environment` class. Each episode has an instance, a thread and a random generator of its own."""

    def __init__(self, cls: type, config: Json) -> None:
        self._cls, self._config, self._action = cls, config, _action_class(cls)
        self._shared_thread = concurrent.futures.ThreadPoolExecutor(1)
        for module in modules_of(cls.__module__.partition(".")[0]):
            give_own_chance(module)
        try:
            inspect.signature(cls).bind(**config)
        except TypeError as error:
            raise benchmax.UsageError(f"{cls.__name__} cannot be built from config: {error}.") from None

    async def action_schema(self) -> Json:
        schema: Json = self._action.model_json_schema()
        return schema

    @contextlib.asynccontextmanager
    async def episode(self, reset: Json) -> AsyncIterator[tuple[Json, Step]]:
        from openenv.core.env_server import Environment, deserialize_action, serialize_observation

        shares = getattr(self._cls, "REQUIRES_SINGLE_THREAD_EXECUTOR", False)
        thread = self._shared_thread if shares else concurrent.futures.ThreadPoolExecutor(1)
        chance = Chance(reset.get("seed") or 0)

        async def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with chance.in_use():
                if inspect.iscoroutinefunction(function):
                    return await function(*args, **kwargs)
                call = functools.partial(contextvars.copy_context().run, function, *args, **kwargs)
            return await asyncio.get_running_loop().run_in_executor(thread, call)

        def method(name: str) -> Any:
            is_async = getattr(self._cls, f"{name}_async") is not getattr(Environment, f"{name}_async")
            return getattr(instance, f"{name}_async" if is_async else name)

        def as_json(observation: Any) -> Json:
            result: Json = pydantic_core.to_jsonable_python(serialize_observation(observation), fallback=str)
            return result

        async def step(action: Json) -> Json:
            try:
                observation = await run(method("step"), deserialize_action(action, self._action))
            except Exception as error:  # As on a server, the episode goes on.
                raise benchmax.ToolError(str(error) or repr(error)) from error
            return as_json(observation)

        async with contextlib.AsyncExitStack() as stack:
            if not shares:
                stack.callback(thread.shutdown, wait=False)
            instance = await run(self._cls, **self._config)
            stack.push_async_callback(run, instance.close)
            if hasattr(instance, "mcp_session"):
                await stack.enter_async_context(instance.mcp_session())
            yield as_json(await run(method("reset"), **_accepted(method("reset"), reset))), step


def _accepted(function: Callable[..., Any], arguments: Json) -> Json:
    """Many a `reset` takes no seed."""
    parameters = inspect.signature(function).parameters
    takes_seed = "seed" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return {name: value for name, value in arguments.items() if takes_seed or name != "seed"}


def _action_class(cls: Any) -> type[pydantic.BaseModel]:
    """Find it in the annotation of `step`, or in `Environment[Action, Observation, State]`."""
    from openenv.core.env_server import Action, CallToolAction, MCPEnvironment

    if issubclass(cls, MCPEnvironment):
        return typing.cast(type[pydantic.BaseModel], CallToolAction)
    candidates = [kind for base in getattr(cls, "__orig_bases__", ()) for kind in typing.get_args(base)]
    with contextlib.suppress(NameError):
        candidates = [*typing.get_type_hints(cls.step).values(), *candidates]
    # A class with no annotations usually imports its one action.
    imported = [kind for kind in vars(inspect.getmodule(cls)).values() if _is_action(kind, Action)]
    for kind in [*candidates, *(imported if len(imported) == 1 else ())]:
        if _is_action(kind, Action):
            return typing.cast(type[pydantic.BaseModel], kind)
    raise benchmax.UsageError(
        f"Annotate the action of {cls.__name__}.step with its class, so that it can be shown."
    )


def _is_action(kind: object, base: type) -> bool:
    return inspect.isclass(kind) and issubclass(kind, base) and kind is not base
