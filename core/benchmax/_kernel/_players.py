"""Players: code that plays in a model's place, and sees the rollout itself."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._plumbing._threads import as_async
from ._errors import UsageError
from ._records import Play
from ._tracking import current_logs
from ._transcript import as_messages, split_prompt

if TYPE_CHECKING:
    from ._rollout import Rollout


class Player:
    """Plays in a policy's place, with the whole rollout in view, its gold included.

    `play(rollout)` calls tools with `rollout.call` (`call_sync` in a plain `def`) and returns the final reply
    as text or messages, or None. Text is a turn like any other, and is said again if `respond` talks on.
    """

    def __init__(self, play: Play, *, name: str = "player") -> None:
        self.play, self.name = play, name

    def describe(self) -> dict[str, Any]:
        return {"model": self.name}

    async def drive(self, rollout: Rollout) -> None:
        token = current_logs.set({rollout.id: rollout.log})
        try:
            reply = await as_async(self.play)(rollout)
        finally:
            current_logs.reset(token)
        if isinstance(reply, str):
            if rollout.done:
                rollout.messages.append({"role": "assistant", "content": reply})
            while not rollout.done:
                await rollout.step(reply)
        elif reply is not None:
            messages = as_messages(reply, "assistant")
            rollout.messages, rollout.prompt_length = (
                (rollout.messages + messages, rollout.prompt_length)
                if len(messages) == 1 and messages[0]["role"] == "assistant"
                else split_prompt(rollout.messages[: rollout.prompt_length], messages)
            )


async def _play_reference(rollout: Rollout) -> Any:
    reference = getattr(rollout.env, "reference", None)
    if reference is None:
        raise UsageError(
            f"{rollout.env.name} has no reference player. Name a model, or add `reference(rollout)`."
        )
    return await as_async(reference)(rollout)


class ReferencePlayer(Player):
    """Plays each environment's own `reference`."""

    def __init__(self) -> None:
        super().__init__(_play_reference, name="reference")
