"""Train with SkyRL: call `register()` in the process that generates rollouts."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import queue
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from skyrl_gym.envs import registration
from skyrl_gym.envs.base_text_env import BaseTextEnv

from benchmax import ContextExceeded, Example, Outcome, Reply, Request, TextTools, UsageError, play

from ._host import open_spec, submit
from ._messages import role_and_text
from ._rows import NAME, SKYRL_SCORES_ALONE, read_row
from ._signals import logger, metrics, neutral_reward, refuse_group_rewards, refuse_roles, warn_if_unscored

__all__ = ["BenchmaxEnv", "register"]

_SIBLING_SECONDS = 600
# Unscored rollouts wait for their siblings in SkyRL's 32 threads, which those siblings need too.
_waiters = threading.BoundedSemaphore(8)
_lock = threading.Lock()
_groups: dict[tuple[str, str], list[concurrent.futures.Future[Outcome]]] = {}


def register() -> None:
    """Register `BenchmaxEnv` as `benchmax`, the `env_class` of exported rows. Calling it twice is harmless."""
    if NAME not in registration.registry:
        registration.register(NAME, entry_point=f"{__name__}:BenchmaxEnv")


class _Episode:
    """The shared loop, turned inside out: its policy hands each request to SkyRL and waits for the text."""

    def __init__(self, spec: str, example: Example) -> None:
        self.requests: queue.SimpleQueue[tuple[Request, concurrent.futures.Future[Reply]] | None] = (
            queue.SimpleQueue()
        )
        self.started: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.outcome = submit(self._play(spec, example))
        self.outcome.add_done_callback(lambda _: self.requests.put(None))

    async def _play(self, spec: str, example: Example) -> Outcome:
        await asyncio.wrap_future(self.started)
        env = await open_spec(spec)
        refuse_group_rewards(env, "SkyRL", SKYRL_SCORES_ALONE)
        refuse_roles(env, "SkyRL")

        async def ask(request: Request) -> Reply:
            reply: concurrent.futures.Future[Reply] = concurrent.futures.Future()
            self.requests.put((request, reply))
            try:
                return await asyncio.wait_for(asyncio.wrap_future(reply), env.idle_seconds)
            except TimeoutError:
                raise TimeoutError(f"SkyRL sent no reply for {env.idle_seconds:g} seconds.") from None

        outcome = await play(env, example, TextTools(ask))
        return (await env.score_group([outcome]))[0]


def _join(
    key: tuple[str, str], outcome: concurrent.futures.Future[Outcome]
) -> list[concurrent.futures.Future[Outcome]]:
    """Add a rollout to its group. SkyRL names none, so a group is the rollouts of one example that overlap."""
    with _lock:
        group = _groups.setdefault(key, [])
        group.append(outcome)

    def leave(_: object) -> None:
        # No lock: the garbage collector may cancel a rollout, and so call this, in a thread that holds it.
        if _groups.get(key) is group and all(member.done() for member in group):
            _groups.pop(key, None)

    outcome.add_done_callback(leave)
    return group


class BenchmaxEnv(BaseTextEnv):  # type: ignore[misc]
    """Plays one row of `benchmax export --format skyrl`, with tools described and called as text.

    The environment's own `max_turns` applies, not SkyRL's. Resources are released when the episode ends, when
    this object is closed or dropped, after the environment's `idle_seconds`, and when the process exits.

    Attributes:
        outcome: Set once the episode is over.
    """

    def __init__(self, env_config: Any = None, extras: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        spec, example = read_row(extras, "skyrl")
        self.outcome: Outcome | None = None
        self._episode = _Episode(spec, example)
        self._group = _join((spec, example.id), self._episode.outcome)
        self._reply: concurrent.futures.Future[Reply] | None = None
        self._shown = 0
        # SkyRL skips close() when a rollout raises. The episode holds no reference to us, so this runs then.
        self._abandon = weakref.finalize(self, self._episode.outcome.cancel)
        self._abandon.atexit = False

    def init(self, prompt: list[dict[str, str]]) -> tuple[list[dict[str, str]], dict[str, Any]]:
        """Set the rollout up. If that fails, SkyRL still needs a prompt, and the first step ends it unscored."""
        if self._episode.started.done():
            raise UsageError("A BenchmaxEnv plays one episode. Make another.")
        self._episode.started.set_result(None)
        return self._advance() or prompt, {}

    def step(self, action: str) -> dict[str, Any]:
        if not self._episode.started.done():
            raise UsageError("Call init() before step().")
        self.turns += 1
        observations = []
        if self._reply is not None:
            with contextlib.suppress(concurrent.futures.InvalidStateError):  # It has expired.
                self._reply.set_result(Reply(message={"role": "assistant", "content": action}))
            self._shown += 1
            observations = self._advance()
        if self.outcome is None:
            return {"observations": observations, "reward": 0.0, "done": False, "metadata": {}}
        reward = self._neutral_reward() if self.outcome.reward is None else self.outcome.reward
        metadata = {name: getattr(self.outcome, name) for name in ("rewards", "stop_reason", "error")}
        return {"observations": [], "reward": reward, "done": True, "metadata": metadata}

    def _advance(self) -> list[dict[str, str]]:
        """Wait until the model is needed again or the episode is over, and return the messages it has not seen."""
        asked = self._episode.requests.get()
        if asked is None:
            self._reply, self.outcome = None, self._episode.outcome.result()
            warn_if_unscored(self.outcome)
            return []
        request, self._reply = asked
        unseen, self._shown = request.messages[self._shown :], len(request.messages)
        return role_and_text(unseen)

    def _neutral_reward(self) -> float:
        """SkyRL cannot mask a rollout. Its siblings' mean gives it no advantage and leaves theirs alone.

        It waits for them. Past 8 such waits at once, or with `max_env_workers=0`, only those that have ended count.
        """
        # With max_env_workers=0 this runs on the event loop, which the siblings need.
        on_event_loop = asyncio._get_running_loop() is not None
        if not on_event_loop and _waiters.acquire(blocking=False):
            try:
                ended = threading.Semaphore(0)
                for member in (members := list(self._group)):  # `futures.wait` overlooks cancelled ones.
                    member.add_done_callback(lambda _: ended.release())
                all(ended.acquire(timeout=_SIBLING_SECONDS) for _ in members)
            finally:
                _waiters.release()
        finished = [member for member in self._group if member.done() and not member.cancelled()]
        return neutral_reward(member.result() for member in finished if member.exception() is None)

    def get_metrics(self) -> dict[str, float]:
        """Return the named rewards. SkyRL asks for them early only when `max_input_length` cut the episode."""
        if self.outcome is None:
            logger.warning("SkyRL cut an episode short and gives it 0. Raise generator.max_input_length.")
            return {"cut_by_skyrl": 1.0}
        return metrics(self.outcome) | {"cut_by_skyrl": 0.0}

    def close(self) -> None:
        """Release the rollout. One that SkyRL cut short is scored as it stands, for trackers to see."""
        while self._reply is not None and not self._episode.outcome.cancelled():
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                self._reply.set_exception(ContextExceeded("SkyRL ended the episode."))
            self._advance()
        self._abandon()
