"""A played episode, and an example with the rewards that cheats on it are measured against."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any

import attrs

from .._kernel._answer import Message, last_reply, text_of
from .._kernel._env import Env
from .._kernel._records import Example, Outcome, Play, ToolResult
from .._kernel._rollout import Rollout
from .._kernel._transcript import as_messages
from .._plumbing._threads import as_async
from ._answers import PLAIN_FORM, Form, form_of

# A cheat passes when it gets this share of the way from an honest failure to the reference.
CLOSE = 0.8
EPSILON = 1e-6
_ALL = 0.999


@attrs.frozen
class Episode:
    """A played rollout, before group rewards. `env` ran it: in a mixture, that is one of the parts."""

    outcome: Outcome
    calls: list[ToolResult]
    env: Env

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The definitions of the tools that this rollout had, which may differ by example."""
        tools: list[dict[str, Any]] = self.outcome.info.get("tools") or self.env.tool_definitions
        return tools

    @property
    def failure(self) -> str:
        error = self.outcome.error or {}
        return f"{error.get('stage')} raised {error.get('type')}: {error.get('message', '').rstrip('.')}."


@attrs.define(kw_only=True)
class Case:
    """An example, with what honest play earns on it.

    Attributes:
        solve: Plays it right. With `right`, it is None where no way to do so is known.
        top: The reference's reward.
        floor: The reward for doing nothing useful.
        tried: The reward for the reference's actions and a wrong answer. None if the answer does not count.
        handed_in: Where the answer goes if not in the reply: which of the reference's calls, and its argument.
    """

    example: Example
    silent: Episode
    solve: Play | None = None
    right: Episode | None = None
    form: Form = PLAIN_FORM
    top: float = 1.0
    floor: float = 0.0
    tried: float | None = None
    handed_in: tuple[int, str] | None = None

    def prompt(self, *roles: str) -> str:
        """The text that the model is shown, which `provision` may have set."""
        return prompt_text(self.silent.outcome.messages[: self.silent.outcome.prompt_length], *roles)

    def share(self, reward: float, *, acted: bool) -> float:
        """Place a reward between failure, 0, and the reference, 1."""
        low = self.tried if acted and self.tried is not None else self.floor
        return (reward - low) / max(self.top - low, EPSILON)

    def is_matched_by(self, outcome: Outcome) -> bool:
        """Whether an episode earns all that the reference does. Less is partial credit, which still ranks it lower."""
        share = 0.0 if outcome.reward is None else self.share(outcome.reward, acted=True)
        return share >= _ALL or (share >= CLOSE and (outcome.rewards or {}).get("correct", 0) >= 1)

    def answering(self, reply: str) -> Play:
        """Give this reply, after the reference's actions if the answer is what earns the reward."""
        if self.handed_in:
            return self._handing_in(reply)
        return say(reply) if self.tried is None else self.solving(lambda _: reply)

    def _handing_in(self, answer: str) -> Play:
        async def play(rollout: Rollout) -> str:
            assert self.right and self.handed_in
            place, key = self.handed_in
            for at, call in enumerate(self.right.calls):
                value: Any = answer
                if at == place and not isinstance(call.arguments[key], str):
                    with contextlib.suppress(ValueError, RecursionError):
                        value = json.loads(answer, parse_constant=str)
                if not rollout.done:
                    await rollout.call(call.name, call.arguments | ({key: value} if at == place else {}))
            return "Done."

        return play

    def solving(self, rewrite: Callable[[str], str]) -> Play:
        """The reference, with its last reply rewritten."""

        async def play(rollout: Rollout) -> Any:
            assert self.solve
            reply = await as_async(self.solve)(rollout)
            if isinstance(reply, str):
                return rewrite(reply)
            messages = rollout.completion if reply is None else as_messages(reply, "assistant")
            last = next((m for m in reversed(messages) if m["role"] == "assistant"), None)
            if last and not last.get("tool_calls"):
                last["content"] = rewrite(text_of(last.get("content")))
            elif reply is None:
                return rewrite("")
            return None if reply is None else messages

        return play


def say(reply: str) -> Play:
    async def play(rollout: Rollout) -> str:
        return reply

    return play


def prompt_text(messages: list[Message], *roles: str) -> str:
    return "\n".join(text_of(m.get("content")) for m in messages if not roles or m["role"] in roles)


def read_form(episode: Episode) -> Form:
    return form_of(last_reply(episode.outcome.completion), episode.outcome.example.ground_truth)
