"""One rollout's model calls and tool calls: its limits, its record, and whose fault a failure is."""

from __future__ import annotations

import asyncio
import contextvars
import secrets
import time
from collections.abc import Coroutine, Hashable
from typing import Any, TypeVar

import attrs

import benchmax
from benchmax import Conversation, Reply, Request, StopReason, ToolResult
from benchmax.utils import clock_stopped, make_call, text_of

from ._conversations import Conversations, Turn
from ._wire import Answer, Call, Json, Refusal, checked, new_id

T = TypeVar("T")
_ENDINGS = {None: "stop", StopReason.CONTENT_FILTER: "content_filter"}
_TOO_LONG = "The prompt is too long: this model's maximum context length is exceeded."
# A call that is dropped sooner was cancelled, as when the agent crashed. One that is dropped later timed out.
_SHORTEST_CLIENT_TIMEOUT_SECONDS = 0.9


class Line:
    """One rollout's access to a `Gateway`, from `Gateway.connect`.

    Attributes:
        variables: `OPENAI_BASE_URL`, `OPENAI_API_KEY`, `ANTHROPIC_BASE_URL`, `ANTHROPIC_API_KEY` and
            `BENCHMAX_MCP_URL`, for this rollout alone.
        in_flight: The calls that are waiting for the model.
        limit_met: The limit that the latest call met. An agent may go on, as by shortening its history.
        ended: Set once the rollout is over, or the run must stop. The agent should then be ended.
    """

    def __init__(self, rollout: benchmax.Rollout, policy: benchmax.Policy, url: str) -> None:
        self._key = key = "sk-" + secrets.token_hex(24)
        origin = url.removesuffix("/v1")
        self.variables = {
            "OPENAI_BASE_URL": url,
            "OPENAI_API_KEY": key,
            "ANTHROPIC_BASE_URL": origin,
            "ANTHROPIC_API_KEY": key,
            "BENCHMAX_MCP_URL": f"{origin}/mcp/{key}",
        }
        self.in_flight = 0
        self.limit_met: StopReason | None = None
        self.ended = asyncio.Event()
        self._rollout, self._policy = rollout, policy
        # Requests arrive in the server's tasks, which know neither the rollout's credentials, seed nor clock.
        self._context = contextvars.copy_context()
        self._conversations = Conversations()
        self._stored: dict[str, list[Json]] = {}  # What the Responses API may refer to, by id.
        self._call_ids: set[str] = set()
        self._asking: set[asyncio.Task[Any]] = set()
        self._tool_runs: dict[Hashable, asyncio.Task[ToolResult]] = {}
        self._fatal: benchmax.FatalError | None = None
        # Why a failure of the agent's would now not be the model's doing. The model's next reply clears it.
        self._reason_not_to_score: str | None = None

    @property
    def conversations(self) -> list[Conversation]:
        """What the agent and the model have said, in the order of each conversation's last reply."""
        return self._conversations.records()

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return asyncio.create_task(work, context=self._context.copy())

    async def _complete(self, call: Call) -> Answer:
        rollout = self._rollout
        turn = self._conversations.begin(checked(call))
        if rollout.usage["turns"] + self.in_flight >= rollout.env.max_turns:
            rollout.stop(StopReason.MAX_TURNS_EXCEEDED)
        if rollout.done or self._fatal:
            self.ended.set()
            raise Refusal("The episode is over.")
        self._asking.add(task := self._start(self._ask(turn)))
        self.in_flight += 1
        began, turns = time.monotonic(), rollout.usage["turns"]
        try:
            return await task
        except asyncio.CancelledError:
            waited = time.monotonic() - began
            if waited > _SHORTEST_CLIENT_TIMEOUT_SECONDS and rollout.usage["turns"] == turns:
                self._reason_not_to_score = f"It gave up on the model after {waited:.0f} seconds."
            raise
        finally:
            self._asking.remove(task)
            self.in_flight -= 1
            rollout.timing["model"] += time.monotonic() - began

    async def _ask(self, turn: Turn) -> Answer:
        rollout, call = self._rollout, turn.call
        request = Request(
            messages=turn.messages, tools=call.tools, rollout_id=rollout.id, sampling=call.sampling
        )
        try:
            with clock_stopped():
                reply = await self._policy(request)
            self.limit_met, self._reason_not_to_score = reply.cut_short_by(), None
            kept, written = self._message(reply, has_tools=bool(call.tools))
        except benchmax.ContextExceeded as error:
            self.limit_met = StopReason.CONTEXT_EXCEEDED
            raise Refusal(_TOO_LONG, code="context_length_exceeded") from error
        except Exception as error:
            self._fail("policy", error)
            raise Refusal("The model's endpoint failed.") from error
        self._conversations.add(turn, kept, written, reply.tokens, self.limit_met)
        rollout.count(reply if reply.tokens is None else attrs.evolve(reply, tokens=None))
        ending = _ENDINGS.get(self.limit_met, "length")
        ending = "tool_calls" if ending == "stop" and "tool_calls" in kept else ending
        return Answer(message=written, ending=ending, usage=reply.usage)

    def _message(self, reply: Reply, *, has_tools: bool) -> tuple[Json, Json]:
        """Return a reply as the transcript keeps it, and as the agent gets it, with any broken arguments."""
        message: Json = {"content": None, **reply.message, "role": "assistant"}
        calls = message.pop("tool_calls", None) or []
        if not calls and has_tools and "<tool_call>" in (text := text_of(message["content"])):
            rest, found = benchmax.text_calls(text, self._rollout.env.thinking_marks)
            calls = [{"function": {"name": name, "arguments": raw}} for _, name, raw in found]
            message["content"] = (rest or None) if found else text
            self._rollout.usage["text_tool_calls"] += len(found)
        if not calls:
            message["content"] = message["content"] or ""
            return message, message
        kept, written = [], []
        for given in calls if isinstance(calls, list) else [calls]:
            given = given if isinstance(given, dict) else {}
            function = given["function"] if isinstance(given.get("function"), dict) else {}
            raw = function.get("arguments", "")
            call = make_call(self._new_call_id(given.get("id")), function.get("name"), raw)[0]
            kept.append(given | call | {"function": function | call["function"]})
            own = {"arguments": raw} if isinstance(raw, str) and raw.strip() else {}
            written.append(call | {"function": call["function"] | own})
        return message | {"tool_calls": kept}, message | {"tool_calls": written}

    def _new_call_id(self, wanted: object) -> str:
        """Some servers number each reply's calls from 0, and some agents take a repeated id for a call already made."""
        call_id = (
            wanted if isinstance(wanted, str) and wanted and wanted not in self._call_ids else new_id("call_")
        )
        self._call_ids.add(call_id)
        return call_id

    async def _call_tool(self, key: Hashable | None, name: str, arguments: Any) -> Json:
        """Run one of the environment's tools to its end, even if the agent hangs up, and once for each `key`."""
        key = key or object()
        if key not in self._tool_runs:
            self._tool_runs[key] = self._start(self._run_tool(name, arguments))
        result = await asyncio.shield(self._tool_runs[key])
        return {"content": result.content, "is_error": result.is_error}

    async def _run_tool(self, name: str, arguments: Any) -> ToolResult:
        try:
            with clock_stopped():  # The tools have a time limit of their own.
                return await self._rollout.call(name, arguments)
        except benchmax.FatalError as error:
            self._fail("tool", error)
            return ToolResult(
                name=name, arguments={}, content="Error: The environment failed.", is_error=True
            )
        finally:
            if self._rollout.done:
                self.ended.set()

    def _fail(self, stage: str, error: Exception) -> None:
        try:
            self._rollout.fail(stage, error)
        except benchmax.FatalError as fatal:
            self._fatal = self._fatal or fatal
        self.ended.set()

    async def _settle(self) -> None:
        """Drop the calls that nobody is left to read, and let the tools that are running finish."""
        for task in self._asking:
            task.cancel()
        await asyncio.gather(*self._asking, *self._tool_runs.values(), return_exceptions=True)

    async def _close(self) -> None:
        for task in self._tool_runs.values():
            task.cancel()
        await self._settle()
        # A call of one of the environment's tools has been counted as it ran, and was also one of the model's.
        usage = self._rollout.usage
        usage["tool_calls"] = max(usage["tool_calls"], len(self._call_ids))
