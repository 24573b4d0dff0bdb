"""Policies that need no server, and the optional members of any policy."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Self

import attrs

from .._kernel._errors import UsageError
from .._kernel._records import Policy, Reply, Request
from ._text_tools import render_text_tools

# A server refuses these in a request that has no tools.
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")


class ScriptedPolicy:
    """A model for tests. It plays the turn whose number is that of the assistant messages so far.

    A turn is text, a `(tool name, arguments)` pair, an assistant message, a `Reply`, an exception to raise, or
    a function from the request to one of those. Past the last turn, the last one repeats.
    """

    def __init__(self, turns: Sequence[Any] | Callable[[Request], Any] | str) -> None:
        self.turns = [turns] if callable(turns) or isinstance(turns, str) else list(turns)
        if not self.turns:
            raise UsageError("A scripted policy needs at least one turn.")

    def describe(self) -> dict[str, Any]:
        return {"model": "scripted"}

    async def __call__(self, request: Request) -> Reply:
        played = sum(message["role"] == "assistant" for message in request.messages)
        turn = self.turns[min(played, len(self.turns) - 1)]
        turn = turn(request) if callable(turn) else turn
        if isinstance(turn, BaseException):
            raise turn
        if isinstance(turn, tuple):
            turn = {"tool_calls": [{"function": {"name": turn[0], "arguments": turn[1]}}]}
        if isinstance(turn, Reply):
            return turn
        return Reply(message={"role": "assistant", **({"content": turn} if isinstance(turn, str) else turn)})


class TextTools:
    """Wraps a policy that has no native tool calls: it sees tools, calls and results as text."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def describe(self) -> dict[str, Any]:
        return describe_policy(self.policy) | {"text_tools": True}

    async def __call__(self, request: Request) -> Reply:
        sampling = {name: value for name, value in request.sampling.items() if name not in _ABOUT_TOOLS}
        tools = [] if request.sampling.get("tool_choice") == "none" else request.tools
        messages = render_text_tools(request.messages, tools)
        return await self.policy(attrs.evolve(request, messages=messages, tools=[], sampling=sampling))

    async def __aenter__(self) -> Self:
        if isinstance(self.policy, contextlib.AbstractAsyncContextManager):
            await self.policy.__aenter__()
        return self

    async def __aexit__(self, *details: Any) -> None:
        if isinstance(self.policy, contextlib.AbstractAsyncContextManager):
            await self.policy.__aexit__(*details)


def describe_policy(policy: object) -> dict[str, Any]:
    describe = getattr(policy, "describe", None)
    return dict(describe()) if describe else {"model": getattr(policy, "__name__", type(policy).__name__)}


@contextlib.asynccontextmanager
async def opened(policy: object) -> AsyncIterator[None]:
    async with (
        policy if isinstance(policy, contextlib.AbstractAsyncContextManager) else contextlib.nullcontext()
    ):
        yield
