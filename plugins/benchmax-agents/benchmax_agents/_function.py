"""`--agent file.py:function`."""

from __future__ import annotations

import copy
import functools
import inspect
import json
import os
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from benchmax import DefinitionError, UsageError
from benchmax.utils import LoopThread, await_on, in_thread, load_named

from ._task import NO_TELEMETRY, Ending, require_text, task_text
from ._wire import Json, warn_once

_SHORT_NAMES = {"base_url": "openai_base_url", "api_key": "openai_api_key", "mcp_url": "benchmax_mcp_url"}
_NAMES = (
    "task",
    "messages",
    *_SHORT_NAMES,
    *_SHORT_NAMES.values(),
    "anthropic_base_url",
    "anthropic_api_key",
)


class Function:
    def __init__(self, function: str | Callable[..., Any]) -> None:
        for name, value in NO_TELEMETRY.items():
            os.environ.setdefault(name, value)
        self.name = function if isinstance(function, str) else getattr(function, "__name__", "function")
        self._function = _load(function) if isinstance(function, str) else function
        self._wanted = _wanted(self._function, self.name)

    async def run(self, messages: Sequence[Json], variables: Mapping[str, str], policy: object) -> Ending:
        given: Json = {name.lower(): value for name, value in variables.items()}
        given |= {short: given[name] for short, name in _SHORT_NAMES.items()} | {"task": task_text(messages)}
        if "messages" in self._wanted:
            given["messages"] = copy.deepcopy(list(messages))
        else:
            require_text(messages)
        arguments = {name: given[name.lower()] for name in self._wanted}
        if inspect.iscoroutinefunction(self._function):
            result = self._function(**arguments)
        else:
            result = await in_thread(_call, self._function, arguments)
        if inspect.isawaitable(result):
            result = await await_on(_agents_loop(os.getpid()).loop, _await(result))
        return result if isinstance(result, Ending) else Ending(reply=self._as_text(result))

    def _as_text(self, result: Any) -> str:
        if isinstance(result, str | None):
            return result or ""
        try:
            return json.dumps(result, ensure_ascii=False)
        except (TypeError, ValueError):
            raise DefinitionError(
                f"The agent {self.name} returned a {type(result).__name__}. Return its final reply as text."
            ) from None


@functools.cache
def _agents_loop(_process: int) -> LoopThread:
    """Async agents share a loop, as their libraries' clients need. On the gateway's, a blocking call would hang."""
    return LoopThread("benchmax-agents")


def _call(function: Callable[..., Any], arguments: Json) -> Any:
    try:
        return function(**arguments)
    except (Exception, SystemExit) as error:
        return _failed(error)


async def _await(work: Awaitable[Any]) -> Any:
    try:
        return await work
    except (Exception, SystemExit) as error:
        return _failed(error)


def _failed(error: BaseException) -> Ending:
    while isinstance(error, BaseExceptionGroup):  # A task group's own message says nothing.
        error = error.exceptions[0]
    where = "".join(traceback.format_tb(error.__traceback__))[-1500:]
    return Ending(failure=f"{where}{type(error).__name__}: {' '.join(str(error).split())[:500]}")


def _load(name: str) -> Any:
    if ".py:" not in name:
        raise UsageError(
            f"--agent is file.py:function, not {name!r}. A whole program goes in --agent-command."
        )
    function = load_named("agents", name)
    if not callable(function):
        raise UsageError(
            f"{name} is not a function. Write one that runs your agent and returns its final reply."
        )
    return function


def _wanted(function: Callable[..., Any], label: str) -> list[str]:
    """Return the arguments to pass: those that the function names, or all of them for `**keywords`."""
    wanted: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            wanted += _NAMES
        elif name.lower() in _NAMES and parameter.kind is not parameter.POSITIONAL_ONLY:
            wanted.append(name)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise UsageError(
                f"The agent {label} takes {name!r}. It can be given, by name: {', '.join(_NAMES)}."
            )
    if not {"task", "messages"} & {name.lower() for name in wanted}:
        raise UsageError(
            f"The agent {label} takes neither `task` nor `messages`, so it would not know what to do."
        )
    if not any(name.lower().endswith("base_url") for name in wanted):
        warn_once(f"The agent {label} takes no `base_url`, so any model that it calls is not the run's.")
    return wanted
