"""Playing a stored episode through today's environment, with no model."""

from __future__ import annotations

from .._plumbing._json import dumps, loads
from ._answer import Message
from ._endings import ENDINGS
from ._env import Env
from ._errors import ContextExceeded
from ._play import play
from ._players import Player, ReferencePlayer
from ._records import REPLY_USAGE, Outcome, Reply, Request, StopReason, as_scored
from ._rollout import STATEFUL_RESPOND, Rollout


async def replay(env: Env, stored: Outcome) -> Outcome:
    """Run the stored tool calls again and score the result. `respond` runs only if it keeps state."""
    return await play(env, stored.example, _Replayer(as_scored(stored)))


class _Replayer(Player):
    def __init__(self, stored: Outcome) -> None:
        self._stored = stored

    async def drive(self, rollout: Rollout) -> None:
        stored, rollout.previous_info = self._stored, self._stored.info
        try:
            if hasattr(rollout, "_replay"):  # A game, which has a conversation for each role.
                await rollout._replay(stored)
                return
            _require_same_task(rollout, stored)
            if stored.info.get("privileged"):
                await ReferencePlayer().drive(rollout)
            elif type(rollout.env).drive is not Env.drive and not stored.episode:
                await _through_drive(rollout, stored)
            else:
                await _turn_by_turn(rollout, stored)
        except Exception as error:
            rollout.fail("replay", error)


def _require_same_task(rollout: Rollout, stored: Outcome) -> None:
    """Moves that were made in one game earn nothing that they deserve in another."""
    if rollout._has_own_prompt and stored.usage:  # A prepared transcript was never shown a prompt of ours.
        now, then = (
            [message for message in side.messages[: side.prompt_length] if message["role"] != "system"]
            for side in (rollout, stored)
        )
        if loads(dumps(now)) != loads(dumps(then)):
            raise ValueError(
                "provision set another prompt than the model saw. Seed it from the example, so that it repeats."
            )


def _was_cut_short(stored: Outcome, message: Message) -> bool:
    """Nothing ran after such a reply, so it is the last message."""
    return message is stored.messages[-1] and ENDINGS.get(stored.stop_reason or "") is not None


async def _turn_by_turn(rollout: Rollout, stored: Outcome) -> None:
    if stored.prompt_length and not rollout._has_own_prompt:
        rollout.messages = [dict(message) for message in stored.messages[: stored.prompt_length]]
        rollout.prompt_length = stored.prompt_length
    turns = [message for message in stored.completion if message["role"] != "tool"]
    for message in turns:
        if rollout.error:
            return
        if message["role"] != "assistant":
            rollout.messages.append(dict(message))
            continue
        calls = rollout._record(Reply(message=message))
        if not _was_cut_short(stored, message):
            await rollout._run_calls(calls)
            if not calls and not rollout.done and stored.info.get(STATEFUL_RESPOND):
                await rollout._ask()
    kept = (*REPLY_USAGE, "turns", "text_tool_calls", *(["tool_calls"] if stored.episode else []))
    rollout.usage.update({name: stored.usage[name] for name in kept if name in stored.usage})
    rollout.tokens = list(stored.tokens or ())
    rollout.stop(stored.stop_reason or StopReason.FINISHED)


async def _through_drive(rollout: Rollout, stored: Outcome) -> None:
    turns: list[Message] = [message for message in stored.completion if message["role"] == "assistant"]

    async def policy(request: Request) -> Reply:
        if not turns:
            rollout.stop(stored.stop_reason or StopReason.FINISHED)
            raise ContextExceeded("The stored episode ends here.")
        message = turns.pop(0)
        ending = stored.stop_reason if _was_cut_short(stored, message) else "stop"
        # An author's own loop knows a cut reply by OpenAI's word for it.
        return Reply(
            message=message, finish_reason="length" if ending == StopReason.OUTPUT_EXCEEDED else ending
        )

    await rollout.env.drive(rollout, policy)
