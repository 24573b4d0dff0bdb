"""Playing an episode whose loop belongs to a peer.

The peer runs in a task of its own, and believes that it calls a model. Its first request becomes the rollout's
prompt and tools. Each turn of the model's is then handed to it as the answer to its request, and what its next
request adds comes back as tool results or as the user's reply. So every driver, player and trainer can play it.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import attrs
import jsonschema
import referencing

import benchmax
from benchmax import Rollout

from ._bridge import Bridge
from ._seeded import note_observation, require_same_episode

Json = dict[str, Any]
# Takes messages and tools in OpenAI's form, and returns the completion, or None once the model has no more turns.
Ask = Callable[[list[Json], list[Json]], Coroutine[Any, Any, Json | None]]


@attrs.frozen
class Verdict:
    """How the peer scored an episode. `info` is stored with the outcome."""

    rewards: dict[str, float]
    info: Json


@attrs.frozen
class _Request:
    messages: list[Json]
    tools: dict[str, Json]
    answer: asyncio.Future[Json | None]


class PeerLoop:
    """The peer's side of one rollout."""

    def __init__(self, play: Callable[[Ask], Coroutine[Any, Any, Verdict]], name: str) -> None:
        self._name, self._over, self._turns_handed = name, False, 0
        self._requests: asyncio.Queue[_Request | None] = asyncio.Queue()
        self._waiting: _Request | None = None
        self._answers: list[asyncio.Future[Json | None]] = []
        self._offered: dict[str, Json] = {}
        self._news: list[Json] = []  # What the peer added after the model's last turn.
        self._task = asyncio.create_task(play(self._ask))
        self._task.add_done_callback(lambda _: self._requests.put_nowait(None))

    async def _ask(self, messages: list[Json], tools: list[Json]) -> Json | None:
        if self._over:
            return None
        answer: asyncio.Future[Json | None] = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        functions = {tool["function"]["name"]: tool["function"] for tool in tools}
        self._requests.put_nowait(_Request(messages, functions, answer))
        return await answer

    async def begin(self) -> tuple[list[Json], list[benchmax.Tool]]:
        """Return the prompt and the tools."""
        self._waiting = await self._requests.get()
        if self._waiting is None:
            self._task.result()
            raise RuntimeError(f"{self._name} ended the episode without asking the model.")
        self._offered = self._waiting.tools
        tools = [
            benchmax.Tool(
                function=functools.partial(PeerLoop._result_of_call, self),
                name=name,
                description=function.get("description", ""),
                input_schema=function.get("parameters") or {"type": "object"},
            )
            for name, function in self._offered.items()
        ]
        return self._waiting.messages, tools

    async def answer(self, completion: Json) -> None:
        """Give the peer a turn of the model's, and wait until it asks again or ends."""
        asked, self._waiting, self._news = self._waiting, None, []
        if asked is None:
            return
        if not asked.answer.done():  # The peer may have a time limit of its own.
            asked.answer.set_result(completion)
        following = self._waiting = await self._requests.get()
        if following is None:
            self._task.result()
            return
        known = len(asked.messages)
        self._news = following.messages[known + 1 :]
        speakers = [message["role"] == "assistant" for message in following.messages[known:]]
        if following.messages[:known] != asked.messages or speakers != [True] + [False] * len(self._news):
            raise benchmax.UsageError(
                f"{self._name} rewrites the conversation or holds a second one, and a rollout is one conversation."
            )
        if added := following.tools.keys() - self._offered.keys():
            raise benchmax.UsageError(f"{self._name} adds the tool {min(added)!r} after the first turn.")

    async def _catch_up(self, rollout: Rollout, first_live_call: int | None = None) -> None:
        """Hand over the turns that the peer has not had. Only calls from `first_live_call` on have yet to be run."""
        turns = [message for message in rollout.completion if message["role"] == "assistant"]
        while self._turns_handed < len(turns):
            message = turns[self._turns_handed]
            self._turns_handed += 1
            calls, is_last = message.get("tool_calls") or [], message is turns[-1]
            live = calls[first_live_call:] if is_last and first_live_call is not None else []
            text = benchmax.visible_text(message.get("content"), rollout.env.thinking_marks)
            was_cut = is_last and rollout.stop_reason == benchmax.StopReason.OUTPUT_EXCEEDED
            handed = [call if call in live and self._fits(call) else _made_invalid(call) for call in calls]
            await self.answer(completion_of(text, handed, "length" if was_cut else None))

    def _fits(self, call: Json) -> bool:
        if (function := self._offered.get(call["function"]["name"])) is None:
            return False
        schema = function.get("parameters") or {}
        closed = {"additionalProperties": False} if "properties" in schema else {}
        validator = jsonschema.Draft202012Validator(closed | schema, registry=referencing.Registry())
        return validator.is_valid(json.loads(call["function"]["arguments"]))

    async def _result_of_call(self, rollout: Rollout, /, **_arguments: Any) -> Any:
        """The peer runs all of a turn's calls when the first one arrives here."""
        turn = next(
            n for n, message in reversed(list(enumerate(rollout.messages))) if message["role"] != "tool"
        )
        position, calls = len(rollout.messages) - turn - 1, rollout.messages[turn]["tool_calls"]
        await self._catch_up(rollout, position)
        if self._waiting is None:
            rollout.stop()
            return "The episode is over."
        results = [
            message["content"]
            for message in self._news
            if message.get("tool_call_id") == calls[position]["id"]
        ]
        if position == len(calls) - 1:
            results += [message["content"] for message in self._news if message["role"] != "tool"]
        if all(isinstance(result, str) for result in results):
            return "\n\n".join(results)
        return [part for result in results for part in _parts(result)]

    async def reply(self, rollout: Rollout) -> list[Json] | str | None:
        await self._catch_up(rollout)
        if self._waiting is None:
            return None
        note_observation(rollout, self._news)
        return self._news or "Continue."

    async def verdict(self, rollout: Rollout | None) -> Verdict:
        """Tell the peer that the model has no more turns, and wait for its score."""
        if rollout is not None:
            await self._catch_up(rollout)
        self._stop_answering()
        return await asyncio.shield(self._task)

    def _stop_answering(self) -> None:
        self._over = True
        for answer in self._answers:
            if not answer.done():
                answer.set_result(None)

    async def close(self) -> None:
        self._task.cancel()
        self._stop_answering()
        await asyncio.gather(self._task, return_exceptions=True)


def _made_invalid(call: Json) -> Json:
    """The model is told that this call was refused, so the peer must refuse it too."""
    return call | {"function": call["function"] | {"arguments": "{refused"}}


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def completion_of(text: str, calls: list[Json], ending: str | None = None) -> Json:
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": ending or ("tool_calls" if calls else "stop")}
    return {
        "id": "benchmax",
        "object": "chat.completion",
        "created": 0,
        "model": "policy",
        "choices": [choice],
    }


class PeerLoopEnv(Bridge):
    """The base of the bridges whose peer owns the loop."""

    max_turns = 100

    async def _play(self, example: benchmax.Example, ask: Ask) -> Verdict:
        raise NotImplementedError

    @contextlib.asynccontextmanager
    async def _loop_for(self, example: benchmax.Example) -> AsyncIterator[PeerLoop]:
        loop = PeerLoop(functools.partial(self._play, example), f"The {self.name} task")
        try:
            yield loop
        finally:
            await loop.close()

    async def _try_one_episode(self, example: benchmax.Example) -> None:
        """Play one short episode, so that what cannot be honoured is refused before any model is called."""
        try:
            async with asyncio.timeout(self.reward_timeout_seconds), self._loop_for(example) as loop:
                await loop.begin()
                await loop.answer(completion_of("I do not know.", []))
                await loop.verdict(None)
        except benchmax.FatalError:
            raise
        except Exception:  # It may be this episode's alone. If not, each rollout reports it.
            return

    async def provision(self, rollout: Rollout) -> AsyncIterator[PeerLoop]:
        async with self._loop_for(rollout.example) as loop:
            prompt, tools = await loop.begin()
            rollout.set_prompt(prompt)
            if tools:
                rollout.add_tools(tools)
            yield loop

    async def respond(self, rollout: Rollout) -> list[Json] | str | None:
        return await rollout.resource(PeerLoop).reply(rollout)

    async def reward(self, rollout: Rollout) -> dict[str, float]:
        require_same_episode(rollout)
        verdict = await rollout.resource(PeerLoop).verdict(rollout)
        rollout.info |= verdict.info
        return verdict.rewards
