"""The client's side of one rollout on a host."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs

import benchmax
from benchmax import Example, Outcome, Player, Policy, Reply, Request, StopReason, ToolResult, UsageError
from benchmax.utils import from_fields, on_home_loop, wait_on

from ._link import HostLost, Link
from ._wire import Json, Refusal

Emit = Callable[..., None]


class RemoteRollout:
    """A rollout on a host, with the methods of `benchmax.Rollout`. Get one from `Hosts.start`.

    If the host is lost, the rollout is `done` with an `error`, and `finish` gives an unscored outcome.

    Attributes:
        player_token: Lets its holder list and call this rollout's tools, and nothing else.
        mcp_url: Where an MCP client finds those tools, with `player_token` as its bearer token.
    """

    def __init__(
        self,
        link: Link,
        example: Example,
        rollout_id: str | None,
        emit: Emit,
        release: Callable[[RemoteRollout], None],
    ) -> None:
        key = os.urandom(12).hex()
        self.id, self.example = rollout_id or key, example
        self.messages: list[Json] = []
        self.prompt_length = 0
        self.calls: list[ToolResult] = []
        self.logs: list[str] = []
        self.state: dict[str, Any] = {}
        self.info: dict[str, Any] = {}
        self.stop_reason: StopReason | None = None
        self.error: dict[str, str] | None = None
        self.player_token = ""
        self.tool_definitions: list[Json] = []
        self._path = f"/v1/rollouts/{key}"
        self.mcp_url = f"{link.url}{self._path}/mcp"
        self._link, self._emit, self._release = link, emit, release
        self._loop = asyncio.get_running_loop()
        self._lock = asyncio.Lock()
        self._mirror: list[Json] = []
        self._own_logs: list[str] = []
        self._tool_seconds = 0.0
        self._held = True
        self._outcome: Outcome | None = None

    def __repr__(self) -> str:
        return f"<RemoteRollout {self.id} on {self._link.url}>"

    @property
    def done(self) -> bool:
        return self.stop_reason is not None or self.error is not None

    @property
    def completion(self) -> list[Json]:
        return self.messages[self.prompt_length :]

    @property
    def answer(self) -> str | None:
        return benchmax.find_answer(self.completion)

    def log(self, message: object) -> None:
        self._own_logs.append(str(message))
        self._emit("log", self.id, message=str(message))

    def stop(self, reason: StopReason | str = StopReason.FINISHED) -> None:
        self.stop_reason = self.stop_reason or StopReason(reason)

    def fail(self, stage: str, error: BaseException) -> None:
        if isinstance(error, benchmax.FatalError):
            raise error
        self.error = self.error or {
            "stage": stage,
            "type": type(error).__name__,
            "message": str(error)[:2000],
        }

    async def _open(self, which: Json, usual_tools: list[Json]) -> None:
        answer = await self._link.ask("PUT", self._path, {**which, "rollout_id": self.id})
        self._emit("rollout_start", self.id, example_id=self.example.id)
        self._absorb(answer)
        if self._outcome is not None:
            raise benchmax.StartError(self._outcome)
        self.prompt_length, self.player_token = len(self.messages), answer["player_token"]
        self.tool_definitions = answer.get("tools", usual_tools)

    @on_home_loop
    async def _post(self, action: str, body: Json, *, messages: bool = True) -> Json:
        """Ask the host, and take in what happened there. A failure to do so ends the rollout unscored."""
        async with self._lock:
            if self._outcome is not None and action == "finish":
                return {}
            if not self._held and self.error is None:
                raise UsageError(f"Rollout {self.id} is closed.")
            body["seen"] = {"logs": len(self.logs), "calls": len(self.calls)}
            if messages:
                body["seen"]["messages"] = len(self._mirror)
            try:
                answer = await self._link.ask("POST", f"{self._path}/{action}", body) if self._held else {}
            except (HostLost, Refusal) as error:
                self.fail("host", error)
                await self._close()
                return {}
            self._absorb(answer)
            return answer

    def _absorb(self, answer: Json) -> None:
        self._mirror += answer.get("messages", ())
        self.messages += answer.get("messages", ())
        if answer.get("stop_reason"):
            self.stop(answer["stop_reason"])
        self.error = self.error or answer.get("error")
        ended = answer.get("outcome")
        for line in ended["logs"][len(self.logs) :] if ended else answer.get("logs", ()):
            self.logs.append(line)
            self._emit("log", self.id, message=line)
        for call in answer.get("calls", ()):
            self.calls.append(from_fields(ToolResult, call))
            seconds = (answer["tool_seconds"] - self._tool_seconds) / len(answer["calls"])
            self._emit("tool", self.id, result=self.calls[-1], seconds=seconds)
        self._tool_seconds = answer.get("tool_seconds", self._tool_seconds)
        if ended:
            self._link.collected.append(self._path.rpartition("/")[2])
            self._end(Outcome.from_json(ended | {"logs": self.logs + self._own_logs}, self.example))

    def _end(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._let_go()
        self._emit("reward", self.id, outcome=outcome)

    def _let_go(self) -> None:
        if self._held:
            self._held = False
            self._release(self)

    async def call(self, name: str, arguments: Any = "", /) -> ToolResult:
        """Call a tool. A retry after a broken connection does not run it twice."""
        answer = await self._post("call", {"name": str(name), "arguments": arguments})
        if not answer:
            return ToolResult(
                name=name, arguments={}, content="Error: The environment failed.", is_error=True
            )
        return ToolResult(name=name, **{key: answer[key] for key in ("arguments", "content", "is_error")})

    def call_sync(self, name: str, arguments: Any = "", /) -> ToolResult:
        """The blocking twin of `call`, for another thread."""
        return wait_on(self._loop, self.call(name, arguments))

    async def step(self, reply: Reply | Json | str) -> list[Json]:
        """Take one turn of the model's, and return the messages that follow it."""
        answer = await self._post("step", {"reply": _reply_json(reply)})
        return list(answer["messages"][-answer["added"] :]) if answer.get("added") else []

    async def write(self, name: str, content: str | bytes) -> None:
        """Put a file in the rollout's workspace."""
        data = content.encode() if isinstance(content, str) else content
        await self._move("PUT", name, data)

    async def read(self, name: str) -> bytes:
        """Fetch a file from the rollout's workspace, or raise FileNotFoundError."""
        return await self._move("GET", name, None)

    @on_home_loop
    async def _move(self, method: str, name: str, data: bytes | None) -> bytes:
        try:
            return await self._link.send(method, f"{self._path}/file", data, params={"name": name})
        except HostLost as error:
            self.fail("host", error)
            raise
        except Refusal as error:
            raise (FileNotFoundError if error.status == 404 else ValueError)(str(error)) from None

    @on_home_loop
    async def finish(self, messages: Sequence[Json] | str | None = None) -> Outcome:
        """Score the episode on the host and release it. Finishing again gives the same outcome."""
        if messages is None and self.messages != self._mirror:
            messages = self.messages  # A player wrote in the transcript.
        if not self._held and self._outcome is None:
            self.fail("closed", RuntimeError("The rollout was closed before it was scored."))
        given = messages if isinstance(messages, str | None) else list(messages)
        body = {"messages": given, "stop_reason": self.stop_reason, "error": self.error, "info": self.info}
        await self._post("finish", body, messages=False)
        return self._result()

    def _result(self) -> Outcome:
        if self._outcome is None:
            unscored = Outcome(
                rollout_id=self.id,
                example_id=self.example.id,
                source_id=self.example.source_id,
                messages=self.messages,
                prompt_length=self.prompt_length,
                error=self.error,
                logs=self.logs + self._own_logs,
                example=self.example,
            )
            self._end(unscored)
        assert self._outcome is not None
        return self._outcome

    async def drive(self, policy: Policy | Player) -> None:
        """Let a policy or player take every turn. A model is called from here, and the host runs the loop."""
        if not isinstance(policy, Player):
            await self._relay(policy)
        elif isinstance(policy, benchmax.ReferencePlayer):
            await self._relay(None)
        else:
            try:
                await policy.drive(self)  # type: ignore[arg-type]
            except Exception as error:
                self.fail("player", error)

    async def _relay(self, policy: Policy | None) -> None:
        """Let the host drive, asking `policy` for each turn. With None, its reference player plays."""
        body: Json = {"reference": policy is None}
        history: list[Json] = []
        tools: list[Json] = []
        while question := (await self._post("play", body, messages=False)).get("request"):
            assert policy is not None
            self.messages = history = history[: question["keep"]] + question["messages"]
            tools, body = question.get("tools", tools), {"turn": question["turn"]}
            try:
                own = {name: question[name] for name in ("role", "sampling") if name in question}
                reply = await policy(Request(messages=list(history), tools=tools, rollout_id=self.id, **own))
                body["reply"] = _reply_json(reply)
            except benchmax.FatalError:
                raise
            except Exception as error:
                overflow = isinstance(error, benchmax.ContextExceeded)
                body["error"] = {"type": type(error).__name__, "message": str(error), "overflow": overflow}
                body["error"]["outage"] = getattr(error, "outage", None)
        self._result()

    async def close(self) -> None:
        """Release the rollout without scoring it. Closing twice is harmless."""
        if self._held:
            await self._close()

    @on_home_loop
    async def _close(self) -> None:
        try:
            # If this does not arrive, the lease runs out.
            with contextlib.suppress(benchmax.BenchmaxError, Refusal, TimeoutError):
                async with asyncio.timeout(10):
                    await self._link.send("DELETE", self._path)
        finally:
            self._let_go()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _reply_json(reply: Reply | Json | str) -> Json:
    if not isinstance(reply, Reply):
        reply = Reply(message={"content": reply} if isinstance(reply, str) else reply)
    tokens = reply.tokens and attrs.asdict(reply.tokens, recurse=False)
    return attrs.asdict(reply, recurse=False) | {"tokens": tokens}
