"""Episodes with several roles, each of which sees only its own conversation."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs

from .._kernel._answer import Message, find_answer, text_of
from .._kernel._endings import StopReason
from .._kernel._env import Env
from .._kernel._errors import DefinitionError, EndpointError, UsageError, suggest
from .._kernel._players import Player
from .._kernel._records import REPLY_USAGE, Conversation, Outcome, Policy, Reply, with_conversations
from .._kernel._rewards import total
from .._kernel._rollout import Rollout
from .._kernel._tokens import Segment
from .._kernel._transcript import as_messages
from .._plumbing._threads import as_async

# While the hooks' results are merged, a role's own reward is named ROLE, this mark, and its name.
_OWN = "/"


@attrs.define
class _View:
    messages: list[Message] = attrs.Factory(list)
    prompt_length: int = 0
    tokens: list[Segment] = attrs.Factory(list)
    cut_by: StopReason | None = None


class GameRollout(Rollout):
    """A rollout whose `messages` are the view of `role`, and change as the turn passes."""

    env: Game

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._views = {role: _View() for role in self.env.roles}
        self._opening: list[Message] = []
        self._told: list[Message] = []
        self._fixed: Sequence[str] = ()

    @property
    def answer(self) -> str | None:
        # An answer from an earlier turn is not this turn's move.
        return (
            find_answer(self.messages[-1:], self.env.thinking_marks) if self._responding else super().answer
        )

    def view(self, role: str) -> list[Message]:
        """Return what a role has been told and has said. It is empty until its first turn."""
        return self._views[role].messages

    def add_reward(self, reward: float | Mapping[str, Any]) -> None:
        """Pay by role. What names no role goes to the one whose turn it is."""
        named = self._flat(reward if isinstance(reward, Mapping) else {"reward": reward})
        for name, value in named.items():
            super().add_reward({name if self._owner(name) else f"{self.role}{_OWN}{name}": value})

    async def _open(self) -> None:
        await super()._open()
        self._opening = self.messages
        if not self.done:
            await self._respond()
        if self.stop_reason and not self.error:
            self.fail("turn", ValueError("The game ended before any role had a turn."))

    async def drive(self, policy: Policy | Player) -> None:
        self._fixed = getattr(policy, "fixed_roles", ())
        await super().drive(policy)

    async def step(self, reply: Reply | Message | str) -> list[Message]:
        """Take the turn of `role`, and return what the role that is next has just been told."""
        if isinstance(reply, Reply) and self.role and (cut_by := _cut_by(reply)):
            # If this ended the game, a role that is losing could escape by talking on.
            self._views[self.role].cut_by = cut_by
            said = {key: value for key, value in reply.message.items() if key != "tool_calls"}
            reply = attrs.evolve(reply, message=said, finish_reason="stop")
        role, self._told = self.role, []
        added = await super().step(reply)
        return added if self.role == role else self._told

    async def _respond(self) -> None:
        turn = types.SimpleNamespace(
            label=f"{self.env.name}.turn", run=lambda _: as_async(self.env.turn)(self)
        )
        self._responding = self.role is not None
        try:
            following = await self._run_hook(turn)
            if following is None or self.done:
                self.stop()
            else:
                self._pass_turn(following)
        except Exception as error:
            self.fail("turn", error)
        finally:
            self._responding = False

    def _pass_turn(self, following: Any) -> None:
        if not isinstance(following, tuple | list) or len(following) != 2:
            raise DefinitionError(f"turn returns a role and what it is told, or None, not {following!r:.80}.")
        role, told = following
        if role not in self.env.roles:
            raise DefinitionError(f"turn named the role {role!r}. {suggest(str(role), self.env.roles)}")
        view, self._told = self._views[role], as_messages(told, "user")
        if view.messages:
            view.messages += self._told
        else:
            view.messages = _joined(self._opening, self._told)
            view.prompt_length = len(view.messages)
        self.role = role
        self._show(view)

    def _show(self, view: _View) -> None:
        self.messages, self.prompt_length, self.tokens = view.messages, view.prompt_length, view.tokens

    def _owner(self, name: object) -> str | None:
        role = str(name).partition(_OWN)[0]
        return role if role in self._views else None

    def _flat(self, rewards: Mapping[str, Any]) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for name, value in rewards.items():
            if name in self._views:
                own = value if isinstance(value, Mapping) else {"reward": value}
                flat |= {f"{name}{_OWN}{key}": number for key, number in own.items()}
            else:
                flat[name] = value
        return flat

    async def _run_hook(self, hook: Any) -> Any:
        result = await super()._run_hook(hook)
        return self._flat(result) if isinstance(result, Mapping) else result

    def _rewards_of(self, role: str, merged: Mapping[str, float]) -> dict[str, float]:
        rewards = {name: value for name, value in merged.items() if not self._owner(name)}
        for name, value in merged.items():
            if self._owner(name) == role:
                own = name.partition(_OWN)[2]
                rewards[own] = rewards.get(own, 0) + value
        return rewards

    async def _score(self, messages: Sequence[Message] | str | None) -> Outcome:
        if messages is not None or (self.role and self.messages is not self.view(self.role)):
            raise UsageError(f"{self.env.name} has roles, so one transcript cannot stand for it. Use step.")
        self._show(self._views[self.env.roles[0]])
        outcome = await super()._score(None)
        rewards = {role: self._rewards_of(role, outcome.rewards or {}) for role in self._views}
        # A misspelt role would be taken for a reward that all share, and both sides would be paid alike.
        paid = {role for name in outcome.rewards or () if (role := self._owner(name))}
        if paid and (unpaid := [role for role in self._views if role not in paid]):
            raise DefinitionError(
                f"{self.env.name} rewards by role, but gave the role {unpaid[0]!r} nothing."
            )
        conversations = [
            Conversation(
                role=role,
                messages=view.messages,
                prompt_length=view.prompt_length,
                tokens=view.tokens or None,
                stop_reason=view.cut_by,
                fixed=role in self._fixed,
                rewards=rewards[role] if outcome.scored else None,
                reward=total(rewards[role], self._runtime.weights) if outcome.scored else None,
            )
            for role, view in self._views.items()
        ]
        conversations.sort(key=lambda conversation: conversation.fixed)
        main = conversations[0]
        stop_reason = main.stop_reason if outcome.stop_reason == StopReason.FINISHED else None
        return with_conversations(outcome, conversations).replace(
            rewards=main.rewards, reward=main.reward, stop_reason=stop_reason or outcome.stop_reason
        )

    async def _replay(self, stored: Outcome) -> None:
        """Play each role's stored replies again, in the order that today's `turn` asks for them."""
        sides: list[Outcome | Conversation] = [stored, *(stored.conversations or ())]
        if {side.role for side in sides} != set(self._views):
            raise ValueError(f"The stored episode does not have the roles {', '.join(self._views)}.")
        self._fixed = [other.role for other in stored.conversations or () if other.role and other.fixed]
        replies = {side.role: [m for m in side.completion if m["role"] == "assistant"] for side in sides}
        while not self.done and replies[self.role]:
            await self.step(replies[self.role].pop(0))
        for side in sides:
            if not self.error and _dialogue(self.view(str(side.role))) != _dialogue(side.messages):
                raise ValueError(
                    f"{side.role} is now told other things than it was, so its moves belong to another game. "
                    "Seed what is random from the example."
                )
        self.usage.update({name: stored.usage[name] for name in REPLY_USAGE if name in stored.usage})
        self.stop(stored.stop_reason or StopReason.FINISHED)


def _cut_by(reply: Reply) -> StopReason | None:
    """An ending that is not known is left for `step` to refuse."""
    try:
        return reply.cut_short_by()
    except EndpointError:
        return None


def _dialogue(messages: Sequence[Message]) -> list[Any]:
    return [(m["role"], text_of(m.get("content"))) for m in messages if m["role"] in ("user", "assistant")]


def _joined(opening: list[Message], told: list[Message]) -> list[Message]:
    """Return a role's prompt. Chat templates want one system message, first, and no two user messages in a row."""
    joined: list[Message] = []
    for message in sorted([*opening, *told], key=lambda message: message["role"] != "system"):
        last = joined[-1] if joined else {}
        texts = [last.get("content"), message.get("content")]
        if last.get("role") == message["role"] != "tool" and all(isinstance(text, str) for text in texts):
            last["content"] = "\n\n".join(filter(None, texts))
        else:
            joined.append(dict(message))
    return joined


class Game(Env):
    """An environment with several roles. Name them in `roles`, and write `turn`.

    Every role starts from the example's messages, and after that sees only what `turn` tells it. `reward` may
    return a number, or named numbers, under each role's name. Any other reward goes to every role. In `reward`,
    `rollout.role` is the role that had the last turn, and `rollout.view(role)` gives any role's messages.
    `max_turns` counts the replies of all the roles together.
    """

    roles: Sequence[str] = ()
    _rollout_type = GameRollout

    def turn(self, rollout: Any) -> Any:
        """Return whose turn it is and what that role is told, as text or messages. None ends the episode.

        It is called at the start, when `rollout.role` is None, and after each reply that calls no tool, when
        `rollout.role` has just said `rollout.reply`. It may be `async def`. An error leaves the rollout unscored.
        """
        raise DefinitionError(f"{self.name} has roles, so it needs a method `turn(self, rollout)`.")

    async def __aenter__(self) -> Self:
        roles = self.roles
        named = not isinstance(roles, str) and all(isinstance(r, str) and r and _OWN not in r for r in roles)
        if not roles or not named or len(set(roles)) < len(roles):
            raise DefinitionError(
                f"The roles of {self.name} are distinct names without {_OWN}, not {roles!r}."
            )
        for hook in ("respond", "group_reward"):
            if self.implements(hook):
                raise DefinitionError(f"{self.name} has roles, so it cannot have a {hook} hook.")
        return await super().__aenter__()
