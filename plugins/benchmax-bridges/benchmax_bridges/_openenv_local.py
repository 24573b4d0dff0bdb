"""Episodes of an OpenEnv class in this process. They answer in the same JSON as a server's."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import typing
from collections.abc import AsyncIterator, Callable
from typing import Any

import pydantic
import pydantic_core

import benchmax

from ._openenv_server import Json, Step
from ._own_random import OwnRandom, modules_of, redirect_random


class InProcess:
    """An `Environment` class. Each episode has an instance, a thread and a random generator of its own."""

    def __init__(self, cls: type, config: Json) -> None:
        self._cls, self._config, self._action = cls, config, _action_class(cls)
        self._shared_thread = concurrent.futures.ThreadPoolExecutor(1)
        for module in modules_of(cls.__module__.partition(".")[0]):
            redirect_random(module)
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
        own = OwnRandom(reset.get("seed") or 0)

        async def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with own.in_use():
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
