"""One episode: its transcript, its resources, and the turn that every driver shares."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .._plumbing._clock import TimeLimit, clock_stopped
from .._plumbing._limits import MAX_CALLS_PER_TURN
from .._plumbing._loops import on_home_loop, wait_on
from ._answer import THINKING_MARKS, Message, find_answer, last_reply, text_of
from ._errors import DefinitionError, EndpointError, FatalError, ToolError, UsageError, suggest
from ._players import Player
from ._records import (
    REPLY_USAGE,
    Conversation,
    Example,
    Outcome,
    Policy,
    Reply,
    StopReason,
    ToolResult,
    failure,
    with_conversations,
)
from ._resources import Resources
from ._rewards import add_steps, merge_rewards, total
from ._supervision import count_running, current_rollout, refuse_reentry, supervise
from ._tokens import Segment, extend
from ._tool_calls import make_call, native_calls, parse_arguments, text_calls, with_own_fields
from ._tool_results import shape_result
from ._tracking import add_line, current_logs, logger, open_rollouts
from ._transcript import as_messages, split_prompt

if TYPE_CHECKING:
    from ._env import Env
    from ._runtime import Runtime

T = TypeVar("T")
# Set in `info` when `respond` used the rollout's state, so that a replay knows to run it again.
STATEFUL_RESPOND = "stateful_respond"
_USAGE = ("prompt_tokens", "completion_tokens", "turns", "tool_calls", "tool_errors", "text_tool_calls")


class Rollout:
    """One attempt at one example, from `Env.start` until `finish` or `close`. Any task or thread may drive it.

    Attributes:
        messages: The transcript in OpenAI's form. The first `prompt_length` are the prompt.
        calls: What each tool call really returned. Reward from this, not from text that the model could forge.
        info: JSON data that is stored with the outcome. On a rescore, `previous_info` is what was stored.
        stop_reason: None until the episode is over.
        role: In a `Game`, the role whose turn it is.
        conversations: A driver that runs an agent puts those that it held with the model here, the main one first.
    """

    role: str | None = None
    conversations: Sequence[Conversation] = ()

    def __init__(self, runtime: Runtime, example: Example, rollout_id: str) -> None:
        self.id = rollout_id
        self.env: Env = runtime.env
        self.example = example
        self.messages: list[Message] = self.env.initial_messages(example)
        self.prompt_length = len(self.messages)
        self.calls: list[ToolResult] = []
        self._state: dict[str, Any] = {}
        self._state_used = False
        self.info: dict[str, Any] = {}
        if self.env.thinking_marks:
            self.info[THINKING_MARKS] = [list(pair) for pair in self.env.thinking_marks]
        self.previous_info: dict[str, Any] = {}
        self.logs: list[str] = []
        self.usage: dict[str, Any] = dict.fromkeys(_USAGE, 0)
        self.timing = {"setup": 0.0, "model": 0.0, "tools": 0.0, "reward": 0.0}
        self.tokens: list[Segment] = []
        self.stop_reason: StopReason | None = None
        self.error: dict[str, str] | None = None
        self._runtime = runtime
        self._tools, self._aliases = runtime.tools, runtime.aliases
        self._added_definitions: Sequence[dict[str, Any]] = ()
        self._steps: list[dict[str, Any]] = []
        self._loop = runtime.loop
        self._resources = Resources(runtime.hooks["provision"], self.log)
        self._began = self._used = time.monotonic()
        self._seconds_left = self.env.timeout_seconds
        self._call_ids: set[str] = set()
        self._lock = asyncio.Lock()
        self._closed = self._released = self._driven = self._responding = self._has_own_prompt = False
        self._outcome: Outcome | None = None

    def __repr__(self) -> str:
        return f"<Rollout {self.id} of {self.env.name}>"

    @property
    def state(self) -> dict[str, Any]:
        """Yours, for this rollout alone. It is not stored."""
        self._state_used = True
        return self._state

    @state.setter
    def state(self, value: dict[str, Any]) -> None:
        self._state, self._state_used = value, True

    @property
    def completion(self) -> list[Message]:
        """The messages after the prompt."""
        return self.messages[self.prompt_length :]

    @property
    def answer(self) -> str | None:
        """The last `<answer>` block that the model wrote outside its thinking, stripped, or None."""
        return find_answer(self.completion, self.env.thinking_marks)

    @property
    def reply(self) -> str:
        """The last thing that the model said, without its thinking. In `respond`, this turn's text, even if empty."""
        return last_reply(
            self.messages[-1:] if self._responding else self.completion, self.env.thinking_marks
        )

    @property
    def done(self) -> bool:
        return self.stop_reason is not None or self.error is not None

    @property
    def resources(self) -> list[Any]:
        """Everything that `provision` hooks yielded, outermost first."""
        self._state_used = True
        return list(self._resources.values)

    def resource(self, kind: type[T]) -> T:
        """Return the innermost resource of this type from `provision`, or else from `lifespan`."""
        found = self._resources.find(kind)
        self._state_used |= found is not None
        return self.env.resource(kind) if found is None else found

    @property
    def tool_definitions(self) -> list[dict[str, Any]]:
        """The tools of this rollout in OpenAI's form: the environment's, then those from `add_tools`."""
        shared = self.env.tool_definitions
        return [*shared, *self._added_definitions] if self._added_definitions else shared

    def set_prompt(self, prompt: str | Sequence[Message]) -> None:
        """In `provision`, show the model this in place of the example's messages. The system prompt stays."""
        self._require_unplayed("set_prompt")
        if not (messages := as_messages(prompt, "user")):
            raise ValueError("The prompt is empty.")
        self.messages = self.env.initial_messages(self.example.replace(messages=messages))
        self.prompt_length, self._has_own_prompt = len(self.messages), True

    def add_tools(self, tools: Iterable[Any]) -> None:
        """In `provision`, offer typed functions or `Tool`s to this rollout alone. `info["tools"]` records them."""
        self._require_unplayed("add_tools")
        self._tools, self._aliases = self._runtime.with_tools(self._tools, tools)
        self._added_definitions = [t.definition for t in self._tools.values()][len(self._runtime.tools) :]
        self.info["tools"] = self.tool_definitions

    def _require_unplayed(self, method: str) -> None:
        if self.completion or self.usage["turns"]:
            raise DefinitionError(f"Call {method} in provision: the model has already taken a turn.")

    def add_reward(self, reward: float | Mapping[str, float]) -> None:
        """Pay for the current step, with a number or named numbers as a `reward` hook returns.

        Each is added to the final reward of its name. `info["step_rewards"]` lists the payments by turn.
        """
        paid: dict[str, float] = {}
        merge_rewards(paid, reward, "A step")
        self._steps.append({"turn": self.usage["turns"], "rewards": paid})
        self._state_used = True

    def log(self, message: object) -> None:
        """Attach a line to this rollout, from any thread."""
        if (line := add_line(self.logs, message)) is not None:
            self._runtime.emit("log", self.id, message=line)

    def stop(self, reason: StopReason | str = StopReason.FINISHED) -> None:
        """End the episode, to be scored as it stands. The first reason given is kept."""
        self.stop_reason = self.stop_reason or StopReason(reason)

    def fail(self, stage: str, error: BaseException) -> None:
        """End the episode unscored, for a failure that the model did not cause. A FatalError is raised again."""
        if isinstance(error, FatalError):
            raise error
        logger.debug("Rollout %s failed in %s", self.id, stage, exc_info=error)
        self.error = self.error or failure(stage, error)

    def waiting(self) -> contextlib.AbstractContextManager[None]:
        """Stop the clock of `timeout_seconds` while a tool or reward queues for something shared."""
        return clock_stopped()

    @on_home_loop
    async def drive(self, policy: Policy | Player) -> None:
        """Let a policy or player take every turn. However slow it is, the rollout does not count as idle."""
        is_player, self._driven = isinstance(policy, Player), True
        try:
            await (policy.drive(self) if isinstance(policy, Player) else self.env.drive(self, policy))
        except Exception as error:
            self.fail("player" if is_player else "drive", error)
        finally:
            self._driven, self._used = False, time.monotonic()

    @on_home_loop
    async def call(self, name: str, arguments: Any = "", /) -> ToolResult:
        """Call a tool with an object or JSON text, and add the call and its result to `messages`.

        The model's mistakes come back as results with `is_error`. So does our failure, which also sets `done`.
        A call made by one of this rollout's own hooks or tools is not the model's, so it leaves no trace.
        """
        if current_rollout.get(None) is self:
            return await self._own_call(name, arguments)
        async with self._lock:
            self._require_open()
            call, parsed = make_call(self._new_call_id(None), name, arguments)
            self.messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            return await self._run_call(call, parsed)

    async def _own_call(self, name: str, arguments: Any) -> ToolResult:
        tool, parsed = self._tools[self._aliases.get(name, name)], parse_arguments(arguments)
        self._state_used = True
        try:
            value, is_error = await tool.call(self, tool.check(parsed)), False
        except ToolError as error:
            value, is_error = f"Error: {error}", True
        content = shape_result(value, self.env.max_result_chars)
        return ToolResult(name=name, arguments=parsed, content=content, is_error=is_error)

    def call_sync(self, name: str, arguments: Any = "", /) -> ToolResult:
        """The blocking twin of `call`, for a plain `def`."""
        return wait_on(self._loop, self.call(name, arguments))

    @on_home_loop
    async def step(self, reply: Reply | Message | str) -> list[Message]:
        """Take one turn of the model's: run its calls or let `respond` answer it, and apply the limits.

        Returns the messages that follow the model's own. Go on until `done`.
        """
        refuse_reentry(self, "step")
        if not isinstance(reply, Reply):
            reply = Reply(message={"content": reply} if isinstance(reply, str) else reply)
        async with self._lock:
            self._require_open()
            if self.done:
                raise UsageError(f"Rollout {self.id} is over; call finish().")
            calls = self._record(reply)
            start = len(self.messages)
            try:
                if reason := reply.cut_short_by():
                    self.stop(reason)
            except EndpointError as error:
                self.fail("policy", error)
            if not self.done:
                await (self._run_calls(calls) if calls else self._respond())
            if self.usage["turns"] >= self.env.max_turns and not self.done:
                self.stop(StopReason.MAX_TURNS_EXCEEDED)
            self._used = time.monotonic()
            return self.messages[start:]

    def count(self, reply: Reply) -> None:
        """Add a turn's usage and tokens, as `step` does, for an agent that keeps `messages` itself."""
        self.usage["turns"] += 1
        for name, amount in reply.usage.items():
            if name in REPLY_USAGE and amount is not None:
                self.usage[name] = self.usage.get(name, 0) + amount
        if reply.tokens is not None:
            extend(self.tokens, reply.tokens)

    def _record(self, reply: Reply) -> list[tuple[dict[str, Any], dict[str, Any] | ToolError]]:
        usage, message = self.usage, {"role": "assistant", "content": None, **reply.message}
        message["role"] = "assistant"
        self.count(reply)
        found = native_calls(message)
        if not found and self._tools and "<tool_call>" in (text := text_of(message["content"])):
            rest, found = text_calls(text, self.env.thinking_marks)
            usage["text_tool_calls"] += len(found)
            message["content"] = (rest or None) if found else text
        calls = [
            make_call(self._new_call_id(id_), name, raw) for id_, name, raw in found[: MAX_CALLS_PER_TURN + 1]
        ]
        if calls:
            message["tool_calls"] = with_own_fields([call for call, _ in calls], message.get("tool_calls"))
        else:
            message.pop("tool_calls", None)
            message["content"] = message["content"] or ""
        self.messages.append(message)
        return calls

    def _new_call_id(self, wanted: object) -> str:
        call_id = wanted if isinstance(wanted, str) and wanted else f"call_{len(self._call_ids)}"
        while call_id in self._call_ids:
            call_id = f"{call_id}_{len(self._call_ids)}"
        self._call_ids.add(call_id)
        return call_id

    async def _run_calls(self, calls: list[tuple[dict[str, Any], dict[str, Any] | ToolError]]) -> None:
        for number, (call, parsed) in enumerate(calls):
            if number == MAX_CALLS_PER_TURN:
                self.stop(StopReason.TOOL_BUDGET_EXCEEDED)
            await self._run_call(call, parsed)

    async def _run_call(self, call: dict[str, Any], arguments: dict[str, Any] | ToolError) -> ToolResult:
        name, began, limit = call["function"]["name"], time.monotonic(), self.env.max_result_chars
        self.usage["tool_calls"] += 1
        try:
            content, is_error = shape_result(await self._run_tool(name, arguments), limit), False
        except ToolError as error:
            content, is_error = shape_result(f"Error: {error}", limit), True
            self.usage["tool_errors"] += 1
        except Exception as error:
            self.fail("tool", error)
            content, is_error = "Error: The environment failed.", True
        known = {} if isinstance(arguments, ToolError) else arguments
        result = ToolResult(name=name, arguments=known, content=content, is_error=is_error)
        self.calls.append(result)
        self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
        self._used = time.monotonic()
        self.timing["tools"] += self._used - began
        if self._runtime.trackers:
            self._runtime.emit("tool", self.id, result=result, seconds=self._used - began)
        return result

    async def _run_tool(self, name: str, arguments: dict[str, Any] | ToolError) -> Any:
        budget, tools = self.env.max_tool_calls, self._tools
        name = self._aliases.get(name, name)
        if self.done:
            raise ToolError("The episode is over.")
        if budget is not None and self.usage["tool_calls"] > budget:
            self.stop(StopReason.TOOL_BUDGET_EXCEEDED)
            raise ToolError(f"The budget of {budget} tool calls is spent.")
        try:
            if isinstance(arguments, ToolError):
                raise arguments
            if name not in tools:
                raise ToolError(f"There is no tool named {name!r}. {suggest(name, tools)}")
            checked = tools[name].check(arguments)
        except ToolError as error:
            raise ToolError(" ".join(str(error)[:500].split())) from None
        deadline = TimeLimit(self._seconds_left)
        try:
            return await supervise(self, deadline, tools[name].call(self, checked))
        except Exception:
            if not deadline.expired():
                raise
            self.stop(StopReason.TIMEOUT)
            raise ToolError(
                f"The {self.env.timeout_seconds:g} seconds allowed for tools are spent."
            ) from None
        finally:
            self._seconds_left -= deadline.seconds_spent

    async def _run_hook(self, hook: Any) -> Any:
        deadline = TimeLimit(self.env.reward_timeout_seconds)
        try:
            return await supervise(self, deadline, hook.run({"env": self.env, "rollout": self}))
        except TimeoutError as error:
            if deadline.expired():
                raise TimeoutError(f"{hook.label} ran past reward_timeout_seconds.") from error
            raise

    async def _ask(self) -> list[Message]:
        """Return the first `respond` hook's reply, and note when a replay must ask again to rebuild its state."""
        for hook in self._runtime.hooks["respond"]:
            self._state_used, self._responding, info = False, True, dict(self.info)
            try:
                reply = await self._run_hook(hook)
            finally:
                self._responding = False
            if self._state_used or info != self.info:
                self.info[STATEFUL_RESPOND] = True
            if reply:
                return as_messages(reply, "user")
        return []

    async def _respond(self) -> None:
        try:
            if messages := await self._ask():
                self.messages += messages
                return
        except Exception as error:
            self.fail("respond", error)
        self.stop()

    @on_home_loop
    async def finish(self, messages: Sequence[Message] | str | None = None) -> Outcome:
        """Score the episode and release its resources. Finishing again gives the same outcome.

        `messages` is for a driver that kept the transcript itself, with or without the prompt. Text is taken
        as the model's last reply.
        """
        refuse_reentry(self, "finish")
        try:
            async with self._lock:
                if self._outcome is None:
                    self._outcome = await self._score(messages)
                    self._runtime.emit("reward", self.id, outcome=self._outcome)
                return self._outcome
        finally:
            await self.close()

    async def _score(self, messages: Sequence[Message] | str | None) -> Outcome:
        self._require_resources()
        if isinstance(messages, str):
            self.messages.append({"role": "assistant", "content": messages})
        elif messages is not None:
            prompt = self.messages[: self.prompt_length]
            self.messages, self.prompt_length = split_prompt(prompt, as_messages(messages, "assistant"))
        rewards: dict[str, float] = {}
        reward, began = None, time.monotonic()
        if self.error is None:
            self.stop()
            try:
                for hook in self._runtime.hooks["reward"]:
                    merge_rewards(rewards, await self._run_hook(hook), hook.label)
                if not rewards and not self._runtime.hooks["group_reward"]:
                    raise ValueError("No reward hook returned a number.")
                if self._steps:
                    add_steps(rewards, self._steps)
                    self.info["step_rewards"] = self._steps
                reward = total(rewards, self._runtime.weights)
            except Exception as error:
                self._require_resources()
                self.fail("reward", error)
            self._require_resources()
        self.timing["reward"] = time.monotonic() - began
        outcome = Outcome(
            rollout_id=self.id,
            example_id=self.example.id,
            source_id=self.example.source_id,
            messages=self.messages,
            prompt_length=self.prompt_length,
            rewards=None if self.error else rewards,
            reward=None if self.error else reward,
            stop_reason=self.stop_reason,
            error=self.error,
            usage=self.usage,
            seconds=round(time.monotonic() - self._began, 6),
            timing={stage: round(seconds, 6) for stage, seconds in self.timing.items()},
            logs=self.logs,
            info=self.info,
            tokens=self.tokens or None,
            example=self.example,
            previous_info=self.previous_info,
        )
        return with_conversations(outcome, self.conversations) if self.conversations else outcome

    def _require_resources(self) -> None:
        """A reward that looks at released resources would blame the model for what is missing."""
        if self._closed:
            self.fail("closed", RuntimeError("The rollout was closed before it was scored."))
        elif self._runtime.resources.lost:
            raise FatalError(f"A lifespan hook of {self.env.name} ended while the environment was open.")
        elif self._resources.lost:
            self.fail("provision", RuntimeError("A provision hook ended before the rollout did."))

    async def close(self) -> None:
        """Release the resources without scoring. Closing twice is harmless."""
        if not self._released and not self._loop.is_closed():
            await self._close()

    @on_home_loop
    async def _close(self) -> None:
        self._closed = True
        try:
            await self._resources.exit()
            self._released = True
        finally:
            for table in (self._runtime.rollouts, open_rollouts):
                if table.get(self.id) is self:
                    del table[self.id]

    async def _open(self) -> None:
        self._runtime.rollouts[self.id] = open_rollouts[self.id] = self
        self._runtime.emit("rollout_start", self.id, example_id=self.example.id)
        if not self._runtime.hooks["provision"]:
            return
        logs, owner = current_logs.set({self.id: self.log}), current_rollout.set(self)
        (count := count_running.get())(1)
        try:
            async with self._lock:
                await self._resources.enter({"env": self.env, "rollout": self})
        except Exception as error:
            self.fail("provision", error)
        finally:
            count(-1)
            current_rollout.reset(owner)
            current_logs.reset(logs)
            self._used = time.monotonic()
            self.timing["setup"] = self._used - self._began

    def _require_open(self) -> None:
        if self._closed and self.error is None:
            raise UsageError(f"Rollout {self.id} is closed.")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
