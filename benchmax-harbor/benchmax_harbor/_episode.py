"""One rollout's trial. It runs in a task of its own, and pauses in its agent phase for whoever drives."""

import asyncio
import collections
import contextvars
import math
import re
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from harbor.models.task.config import VerifierEnvironmentMode
from harbor.models.task.verifier_mode import resolve_step_verifier_mode, resolve_task_verifier_mode
from harbor.models.trial.config import AgentConfig
from harbor.trial.hooks import TrialEvent

import benchmax
from benchmax import StopReason
from benchmax.utils import TimeLimit
from benchmax_agents import Line
from benchmax_harbor._provider import LocalEnvironment
from benchmax_harbor._screening import Screen, has_solution
from benchmax_harbor._settings import LOCAL, MAX_COMMAND_BYTES
from benchmax_harbor._trials import Trials
from benchmax_harbor._verdict import TrialError, Verdict

_DEFAULT_AGENT_SECONDS = 3600
_KILLED = re.compile(r"\(exit (137|143|-9|-15)\)")


def _store_conversations(rollout: benchmax.Rollout, conversations: list[benchmax.Conversation]) -> None:
    """The last conversation is the transcript, and `tokens` has the segments of them all."""
    *earlier, last = conversations
    rollout.messages, rollout.prompt_length = last.messages, last.prompt_length
    rollout.info["tools"] = last.tools
    rollout.tokens = [segment for conversation in conversations for segment in conversation.tokens or ()]
    if earlier:
        rollout.info["history_rewritten"] = True
        rollout.info["earlier_conversations"] = [conversation.messages for conversation in earlier]


class Episode:
    def __init__(
        self, trials: Trials, rollout: benchmax.Rollout, folder: Path, screen: Screen | None
    ) -> None:
        self.folder = folder
        self._screen = screen
        self.trial: Any = None
        self.step = -1
        self._trials = trials
        self._rollout = rollout
        self._running: asyncio.Task[Verdict] | None = None
        self._holding: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._released = asyncio.Event()
        self._context = contextvars.Context()
        self._line: Line | None = None
        self._seconds_left = 0.0
        self._over = False
        self._agent_ended = False
        self._commands: dict[int, list[tuple[str, int]]] = collections.defaultdict(list)

    async def aclose(self) -> None:
        if self._running is not None:
            self._running.cancel()
            await asyncio.gather(self._running, return_exceptions=True)

    def _start(self, agent: Any, adapt: Callable[[Any], None]) -> asyncio.Task[Verdict]:
        def prepare(trial: Any) -> None:
            self.trial = trial
            self._rollout.info["trial"] = trial.config.trial_name
            trial.add_hook(TrialEvent.AGENT_START, self._before_agent)
            trial.add_hook(TrialEvent.AGENT_END, self._after_agent)
            adapt(trial.agent)

        self._running = asyncio.create_task(self._trials.verdict(self.folder, agent, prepare))
        return self._running

    @property
    def _shares_verifier(self) -> bool:
        config = self.trial.task.config
        mode = (
            resolve_step_verifier_mode(config, config.steps[self.step])
            if config.steps
            else resolve_task_verifier_mode(config)
        )
        return bool(mode == VerifierEnvironmentMode.SHARED)

    async def _before_agent(self, _: object) -> None:
        self.step += 1
        config = self.trial.task.config
        own = config.steps[self.step].agent.timeout_sec if config.steps else None
        self._seconds_left = own or config.agent.timeout_sec or _DEFAULT_AGENT_SECONDS
        if isinstance(sandbox := self.trial.agent_environment, LocalEnvironment):
            await sandbox.begin_agent(shared_verifier=self._shares_verifier)

    async def _after_agent(self, _: object) -> None:
        self._agent_ended = True
        if self._rollout.error or ((task := asyncio.current_task()) and task.cancelling()):
            return  # An error from here would take the cancellation's place.
        if isinstance(sandbox := self.trial.agent_environment, LocalEnvironment):
            await sandbox.end_agent(shared_verifier=self._shares_verifier)
        elif self._shares_verifier:
            await sandbox.empty_dirs(["/logs/verifier"])

    async def _hold(self, instruction: str) -> None:
        if not self._over:
            self._context = contextvars.copy_context()  # Harbor scopes the agent's variables to this phase.
            self._released.clear()
            self._holding.set_result(instruction)
            await self._released.wait()

    async def _next_hold(self) -> str | None:
        """Wait for the next agent phase and return its instruction, or None if the trial ends first."""
        assert self._running is not None
        either: list[asyncio.Future[Any]] = [self._holding, self._running]
        with self._trials.slots.working():
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return self._holding.result() if self._holding.done() else None

    async def open_terminal(self) -> None:
        """Start the trial with the terminal agent, unless it has started."""
        if self._running is None:
            running = self._start(
                self._trials.terminal_agent(), lambda agent: setattr(agent, "hold", self._hold)
            )
            if await self._next_hold() is None:
                raise TrialError(running.result().failure)

    async def run_command(self, command: str, timeout_seconds: float | None) -> str:
        if "\0" in command or len(encoded := command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise benchmax.ToolError(f"A command has at most {MAX_COMMAND_BYTES:,} bytes, none of them NUL.")
        if timeout_seconds is not None and not timeout_seconds > 0:
            raise benchmax.ToolError("timeout_seconds must be above 0.")
        await self.open_terminal()
        allowed = min(timeout_seconds or self._trials.settings.command_timeout_seconds, self._seconds_left)
        command, seconds, began = encoded.decode(), math.ceil(allowed), time.monotonic()
        self._commands[self.step].append((command, seconds))
        clock = TimeLimit()
        try:
            async with clock:
                with self._trials.slots.working():
                    work = self.trial.agent_environment.exec(command, timeout_sec=seconds)
                    result = await asyncio.create_task(work, context=self._context.copy())
            output = "\n".join(
                part.strip("\n") for part in (result.stdout, result.stderr) if part and part.strip()
            )
            failure = (
                f"{output}\n[Exit code {result.return_code}]".lstrip("\n") if result.return_code else None
            )
        except Exception:
            if time.monotonic() - began < allowed:  # Most providers raise at a timeout, each something else.
                raise
            failure = f"Timed out after {allowed:g} seconds."
            clock.seconds_spent = max(allowed, clock.seconds_spent)
        self._seconds_left -= clock.seconds_spent
        if self._seconds_left <= 0:
            self._rollout.stop(StopReason.TIMEOUT)
        if failure:
            raise benchmax.ToolError(failure)
        return output or "[No output]"

    async def next_step(self) -> str | None:
        if self._line is None:
            await self.open_terminal()
        if self._line is not None or self.step + 1 >= len(self.trial.task.config.steps or ()):
            return None
        self._holding = asyncio.get_running_loop().create_future()
        self._released.set()
        return await self._next_hold()

    async def run_agent(self, policy: benchmax.Policy) -> None:
        """Run the whole trial with the configured agent, whose model calls go to `policy`."""
        self._rollout.info["outside_agent"] = self._trials.settings.agent

        def supervise(agent: Any) -> None:
            run = agent.run
            agent.run = lambda **arguments: self._supervise(line, lambda: run(**arguments))

        model = policy.describe().get("model", "model") if hasattr(policy, "describe") else "model"
        async with self._trials.gateway.connect(self._rollout, policy) as line:
            self._line = line
            await asyncio.wait([self._start(self._trials.outside_agent(model, line.variables), supervise)])
        if conversations := line.conversations:
            _store_conversations(self._rollout, conversations)

    async def _supervise(self, line: Line, run: Callable[[], Awaitable[None]]) -> None:
        """Run an agent phase until it ends or meets a limit. What it raises is not the model's doing."""
        rollout = self._rollout
        if rollout.done:
            return
        work = asyncio.ensure_future(run())
        try:
            while not (work.done() or rollout.done or line.ended.is_set()):
                waiting = line.in_flight
                async with TimeLimit() as clock:
                    await asyncio.wait([work], timeout=0.05)
                self._seconds_left -= 0 if waiting else clock.seconds_spent
                if self._seconds_left <= 0 and not work.done():
                    rollout.stop(StopReason.TIMEOUT)
        finally:
            work.cancel()
            (error,) = await asyncio.gather(work, return_exceptions=True)
        if rollout.error or (line.ended.is_set() and not rollout.done):
            raise asyncio.CancelledError  # The policy failed, so nothing is to be graded.
        if line.limit_met:
            rollout.stop(line.limit_met)
        if isinstance(error, Exception) and not rollout.done:
            # Commands of the model's can kill an agent that runs beside them. That must not void the episode.
            if (
                rollout.usage["turns"]
                and type(error).__name__ == "NonZeroAgentExitCodeError"
                and _KILLED.search(str(error))
            ):
                rollout.log(f"The agent was killed: {error}")
            else:
                rollout.fail("agent", error)
        if rollout.error:
            raise asyncio.CancelledError  # Nothing is to be graded.

    async def grade(self) -> dict[str, float]:
        with self._trials.slots.working():
            return await self._grade()

    async def _grade(self) -> dict[str, float]:
        rollout = self._rollout
        if agent := rollout.previous_info.get("outside_agent"):
            raise TrialError(
                f"The agent {agent} ran its own commands, so this transcript cannot be replayed."
            )
        await self.open_terminal()
        assert self._running is not None
        self._over = True
        self._released.set()
        await asyncio.wait([self._running])
        verdict = self._running.result()
        # A verifier that failed by chance, as when its judge was down, must not cost the model its reward.
        if self._in_doubt(verdict) and self._line is None and not rollout.info.get("privileged"):
            rollout.log(f"The commands are run again in a new trial, after {verdict.failure}")
            rollout.info["regraded"] = True
            verdict = await self._repeat()
        if verdict.output and (verdict.rewards is None or verdict.rewards["reward"] < 1):
            rollout.log(verdict.shown_output)
        if verdict.rewards is not None:
            if verdict.rewards["reward"] <= 0:
                await self._require_passable()
            rollout.info.update({"criteria": verdict.criteria} if verdict.criteria else {})
            return verdict.rewards
        if verdict.kind != "SandboxWrecked" and not (
            self._in_doubt(verdict) and await self._control_is_graded()
        ):
            raise TrialError(verdict.failure)
        rollout.info["wrecked"] = verdict.failure[:500]
        rollout.log(f"Scored 0, since the agent's doings kept the verifier from a reward. {verdict.failure}")
        return {"reward": 0.0}

    async def _require_passable(self) -> None:
        """A task that was not screened as it was read, or was on another host, is screened at its first zero."""
        info = self._rollout.example.info
        control = self._screen and await self._screen.failure(self._trials, info["task"], info["digest"])
        if control and control.rewards is not None:
            raise TrialError(
                f"The task {info['task']} gives its own solution {control.result} here, so a zero means nothing. "
                "The rollout's log has the verifier's output."
            )

    def _in_doubt(self, verdict: Verdict) -> bool:
        """Whether there is no reward, for a cause that may be either the model's or ours."""
        if verdict.rewards is not None or verdict.kind == "SandboxWrecked" or not self._agent_ended:
            return False
        return verdict.model_may_be_to_blame(local=self._trials.settings.provider == LOCAL)

    async def _repeat(self) -> Verdict:
        """Run the model's commands in a new trial."""

        async def hold(_: str) -> None:
            for command, seconds in self._commands[self.step]:
                began = time.monotonic()
                try:
                    await self.trial.agent_environment.exec(command, timeout_sec=seconds)
                except Exception:
                    if time.monotonic() - began < seconds:
                        raise

        self.step, self._agent_ended = -1, False
        return await self._start(self._trials.terminal_agent(), lambda agent: setattr(agent, "hold", hold))

    async def _control_is_graded(self) -> bool:
        """Run a control trial, with the task's own solution where it has one. A broken verifier fails that too."""
        agent = AgentConfig(name="oracle" if has_solution(self.folder) else "nop")
        control = await self._trials.verdict(self.folder, agent)
        return control.rewards is not None
