"""Playing a rollout with the user's agent. The environment gives the task and scores the final reply."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import benchmax
from benchmax import Conversation, Reply, Rollout, StopReason, UsageError
from benchmax.utils import TimeLimit, clock_stopped, text_of

from ._command import Command
from ._function import Function
from ._gateway import Gateway
from ._line import Line
from ._task import Ending, task_text
from ._wire import warn_once

_NO_CALLS = (
    "The agent finished without one call through the gateway, so its reward says nothing of the model. "
    "Its client must use the base URL and the key that it is given."
)


class AgentError(benchmax.BenchmaxError):
    """The agent failed, and not because of anything that the model said."""


class Agent(benchmax.Player):
    """`benchmax.Cast` makes one, and a copy of it for each policy. The copies share a gateway."""

    policy: benchmax.Policy
    facts: dict[str, Any]  # For `run.json`.

    def __init__(self, *, function: str | Callable[..., Any] | None, command: str | None) -> None:
        if function is not None and command is not None:
            raise UsageError("Choose one of --agent and --agent-command.")
        self._program = Command(command or "") if function is None else Function(function)
        self.name = self._program.name
        self._gateway = Gateway()
        self._open: list[contextlib.AsyncExitStack] = []

    def describe(self) -> dict[str, Any]:
        return self.facts

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            if isinstance(self.policy, contextlib.AbstractAsyncContextManager):
                await stack.enter_async_context(self.policy)
            await stack.enter_async_context(self._gateway)
            self._open.append(stack.pop_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._open.pop().aclose()

    async def drive(self, rollout: Rollout) -> None:
        limit, line = TimeLimit(rollout.env.timeout_seconds), None
        try:
            async with limit, self._gateway.connect(rollout, self.policy) as line:
                while not rollout.done and not line.ended.is_set():
                    await self._take_turn(rollout, line)
        except TimeoutError:
            if not limit.expired():
                raise
            if not rollout.usage["turns"]:
                seconds = rollout.env.timeout_seconds
                rollout.fail("agent", AgentError(f"It never called the model in {seconds:g} seconds."))
            rollout.stop(StopReason.TIMEOUT)
        finally:
            if line is not None:
                rollout.conversations = _main_first(line.conversations, rollout)

    async def _take_turn(self, rollout: Rollout, line: Line) -> None:
        """Run the agent to its final reply. If `respond` talks on, it is run again, with the dialogue so far."""
        turns, line.limit_met = rollout.usage["turns"], None
        ending = await _unless(line.ended, self._program.run(rollout.messages, line.variables, self.policy))
        await line._settle()
        if line.ended.is_set():
            return None
        ending = ending or Ending(failure="Something that it awaited was cancelled.")
        was_answered = rollout.usage["turns"] > turns
        if ending.failure:
            rollout.log(f"The agent failed. {ending.failure}")
            if line._reason_not_to_score or not (rollout.usage["turns"] or line.limit_met):
                cause = line._reason_not_to_score or "It failed before the model had said anything."
                return rollout.fail("agent", AgentError(f"{ending.cause.rstrip('.')}. {cause}"))
            if not rollout.usage["turns"]:
                return rollout.stop(line.limit_met or StopReason.AGENT_CRASHED)
        elif not rollout.usage["turns"] and not line.limit_met:
            warn_once(_NO_CALLS)
        reason = line.limit_met or (StopReason.AGENT_CRASHED if ending.failure else "stop")
        rollout.usage["turns"] -= was_answered  # `step` counts the final reply, which was no call of its own.
        with clock_stopped():
            await rollout.step(Reply(message={"content": ending.reply}, finish_reason=reason))
        return None


async def _unless(event: asyncio.Event, work: Any) -> Ending | None:
    """Return the work's result, or None if the event comes first. Either way the work has ended."""
    running: asyncio.Future[Ending] = asyncio.ensure_future(work)
    tasks: list[asyncio.Future[Any]] = [running, asyncio.ensure_future(event.wait())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    return None if running.cancelled() else running.result()


def _main_first(conversations: Sequence[Conversation], rollout: Rollout) -> list[Conversation]:
    """The main conversation is the latest that ends in the final reply, or else the latest that was set the task."""
    if not conversations:
        return []
    asked = task_text(
        [m for m in rollout.messages[: rollout.prompt_length] if m["role"] == "user"][-1:]
    ).strip()
    last = rollout.messages[-1]
    final = text_of(last.get("content")).strip() if last["role"] == "assistant" else ""

    def claim(conversation: Conversation) -> tuple[bool, bool]:
        prompt = conversation.messages[: conversation.prompt_length]
        said = text_of(conversation.messages[-1]["content"]).strip()
        return bool(final) and said == final, any(asked in text_of(m.get("content")) for m in prompt)

    main = max(reversed(conversations), key=claim)
    return [main, *(other for other in conversations if other is not main)]
