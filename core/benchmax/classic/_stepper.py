"""Driving any environment by rollout id."""

from __future__ import annotations

import asyncio
import collections
import functools
import inspect
import os
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from .._data._standard import standard_example
from .._kernel._answer import Message, text_of
from .._kernel._env import Env
from .._kernel._errors import BenchmaxError, UsageError
from .._kernel._hooks import collect_hooks
from .._kernel._records import Example, Outcome, Request
from .._kernel._rollout import Rollout
from .._kernel._transcript import as_messages, split_prompt
from .._loading._discovery import entries
from .._loading._make import adapter_for, make
from .._loading._plugins import load_plugins
from .._models._text_tools import describe_tools
from .._plumbing._loops import LoopThread, await_on, on_home_loop, wait_on
from .._plumbing._threads import as_async, in_thread
from ._base import BaseEnv, ToolDefinition

P = ParamSpec("P")
T = TypeVar("T")
Completion = str | Sequence[Message]
_REMEMBERED = 4096


class UnscoredError(BenchmaxError):
    """The environment failed, so there is no reward to return. Mask the rollout; do not score it 0."""

    def __init__(self, outcome: Outcome) -> None:
        error = outcome.error or {}
        super().__init__(
            f"Rollout {outcome.rollout_id} is unscored: {error.get('stage')}: {error.get('message')}"
        )
        self.outcome = outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.outcome,)


def _blocking(
    method: Callable[Concatenate[Stepper, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Stepper, P], T]:
    @functools.wraps(method)
    def twin(self: Stepper, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wait_on(self._loop, method(self, *args, **kwargs))

    return twin


class Stepper:
    """Drives an environment by rollout id, from any task or thread. Each method has a blocking `_sync` twin.

    The environment opens on first use, on an event loop of the stepper's own, and closes at `shutdown`.
    """

    def __init__(self, env: Env | BaseEnv | str) -> None:
        given: Any = env
        self.env: Env = given if isinstance(env, Env) else (adapter_for(type(env)) or make)(given)
        self._rollouts: dict[str, Rollout] = {}
        self._finished: collections.OrderedDict[str, Outcome] = collections.OrderedDict()
        self._thread: LoopThread | None = None
        self._guard = threading.Lock()
        self._opening: asyncio.Future[Env] | None = None

    @property
    def _loop(self) -> asyncio.AbstractEventLoop:
        with self._guard:
            self._thread = self._thread or LoopThread("benchmax-stepper")
            return self._thread.loop

    async def _open(self) -> Env:
        if self._opening is None or (self._opening.done() and self._opening.exception()):
            self._opening = asyncio.ensure_future(self.env.__aenter__())
        return await asyncio.shield(self._opening)

    async def _rollout(self, rollout_id: str) -> Rollout:
        """An environment with nothing to provision needs no `init_rollout`."""
        if rollout_id not in self._rollouts:
            if (await self._open()).implements("provision"):
                raise UsageError(f"No rollout {rollout_id!r} is open. Call init_rollout first.")
            if rollout_id not in self._rollouts:  # Another call may have made it meanwhile.
                await self.init_rollout(rollout_id)
        return self._rollouts[rollout_id]

    @on_home_loop
    async def list_tools(self) -> list[ToolDefinition]:
        functions = [tool["function"] for tool in (await self._open()).tool_definitions]
        return [ToolDefinition(tool["name"], tool["description"], tool["parameters"]) for tool in functions]

    @on_home_loop
    async def get_system_prompt(self, add_tool_defs: bool = False) -> str:
        """Return the system prompt, with `add_tool_defs` followed by the tools as text."""
        tools = (await self._open()).tool_definitions if add_tool_defs else []
        return "\n\n".join(filter(None, [self.env.system_prompt, tools and describe_tools(tools)]))  # type: ignore[list-item]

    @on_home_loop
    async def init_rollout(self, /, rollout_id: str, **init_rollout_args: Any) -> Request:
        """Provision a rollout, or raise StartError. Pass `example=` one of `env.examples()`, or its `info`.

        Returns the prompt and tools to show the model, which some environments know only now.
        """
        given = init_rollout_args.get("example")
        if isinstance(given, Mapping) and {"id", "messages", "info"} <= set(given):
            given = Example.from_json(given)
        if not isinstance(given, Example):
            info = {"init_rollout_args": init_rollout_args, **init_rollout_args}
            given = standard_example(init_rollout_args).replace(info=info)
        await self._open()
        await self.release_rollout(rollout_id)
        self._finished.pop(rollout_id, None)
        started = self._rollouts[rollout_id] = await self.env.start(given, rollout_id=str(rollout_id))
        if len(self._rollouts) % _REMEMBERED == 0:
            self._rollouts = {key: rollout for key, rollout in self._rollouts.items() if not rollout._closed}
        return Request(messages=list(started.messages), tools=started.tool_definitions, rollout_id=started.id)

    @on_home_loop
    async def run_tool(self, rollout_id: str, tool_name: str, /, **arguments: Any) -> Any:
        """Return what the model should read: text, or content parts. Its mistakes come back as text too."""
        return (await (await self._rollout(rollout_id)).call(tool_name, arguments)).content

    @on_home_loop
    async def compute_reward(
        self, /, rollout_id: str, completion: Completion, ground_truth: Any = None, **row: Any
    ) -> dict[str, float]:
        """Score and release a rollout, or raise UnscoredError.

        The rewards are weighted, because classic trainers add them up: a metric of weight 0 is left out.
        """
        rollout = await self._rollout(rollout_id)
        del self._rollouts[rollout_id]
        rollout.example = _with_gold(rollout.example, ground_truth, row)
        outcome = self._finished[rollout_id] = await rollout.finish(completion)
        if len(self._finished) > _REMEMBERED:
            self._finished.popitem(last=False)
        return _weighted(outcome, rollout.env.effective_weights, {})

    def outcome(self, rollout_id: str) -> Outcome:
        """Return the whole record of a rollout that `compute_reward` lately scored, metrics included."""
        if rollout_id not in self._finished:
            raise UsageError(f"Rollout {rollout_id!r} is not among the last {_REMEMBERED} scored.")
        return self._finished[rollout_id]

    @on_home_loop
    async def compute_group_reward(
        self,
        /,
        rollout_ids: Sequence[str],
        completions: Sequence[Completion],
        ground_truths: Sequence[Any],
        **row: Any,
    ) -> list[dict[str, float]]:
        """Return each rollout's weighted group rewards, or raise UnscoredError. One already unscored gets none."""
        if not len(rollout_ids) == len(completions) == len(ground_truths):
            raise UsageError("Give one completion and one ground truth for each rollout id.")
        before = []
        for rollout_id, completion, gold in zip(rollout_ids, completions, ground_truths, strict=True):
            outcome = self._finished.get(rollout_id)
            given = as_messages(completion, "assistant")
            if outcome is not None and _ends_with(outcome.messages, given):
                outcome = outcome.replace(example=_with_gold(outcome.example, gold, row))
            else:  # Not scored yet, or an earlier rollout had this id.
                messages, length = split_prompt([], given)
                rollout = self._rollouts.get(rollout_id)
                example = _with_gold(rollout.example if rollout else standard_example(row), gold, row)
                outcome = Outcome(
                    rollout_id=str(rollout_id),
                    messages=messages,
                    prompt_length=length,
                    rewards={},
                    reward=0.0,
                    example=example,
                )
            before.append(outcome)
        after = await (await self._open()).score_group(before)
        pairs = zip(before, after, strict=True)
        return [
            _weighted(new, self.env.effective_weights, old.rewards or {}) if old.scored else {}
            for old, new in pairs
        ]

    @on_home_loop
    async def release_rollout(self, rollout_id: str) -> None:
        if rollout := self._rollouts.pop(rollout_id, None):
            await rollout.close()

    async def _workspace(self, rollout_id: str) -> Any:
        for resource in reversed((await self._rollout(rollout_id)).resources):
            if all(inspect.isroutine(getattr(resource, name, None)) for name in ("write", "read")):
                return resource
        raise UsageError(
            f"{self.env.name} has no workspace. Add a plugin that provisions one, such as a sandbox."
        )

    @on_home_loop
    async def copy_to_workspace(
        self, rollout_id: str, src_path: str | os.PathLike[str], dst_filename: str | None = None
    ) -> None:
        content = await in_thread(Path(src_path).read_bytes)
        await self.copy_content_to_workspace(rollout_id, content, dst_filename or Path(src_path).name)

    @on_home_loop
    async def copy_content_to_workspace(
        self, rollout_id: str, src_content: str | bytes, dst_filename: str
    ) -> None:
        await as_async((await self._workspace(rollout_id)).write)(dst_filename, src_content)

    @on_home_loop
    async def copy_from_workspace(
        self, rollout_id: str, src_filename: str, dst_path: str | os.PathLike[str]
    ) -> None:
        content = await as_async((await self._workspace(rollout_id)).read)(src_filename)
        Path(dst_path).parent.mkdir(parents=True, exist_ok=True)
        await in_thread(Path(dst_path).write_bytes, content)

    @on_home_loop
    async def enable_tracking(self, experiment_id: str | None = None, api_key: str | None = None) -> None:
        """Send this environment's events to an experiment, through the plugin that offers itself for this."""
        if not (offers := entries("stepper_trackers")):
            raise UsageError("enable_tracking needs a tracker, and none that offers it is installed.")
        given = {"experiment_id": experiment_id, "api_key": api_key}
        _, added = load_plugins((), [(offers[0].name, {k: v for k, v in given.items() if v is not None})], {})
        hooks = collect_hooks(object(), "", {}, added)
        env = await self._open()
        await await_on(env._loop, env._runtime.attach(hooks["lifespan"], hooks["track"]))

    @on_home_loop
    async def _close(self) -> None:
        for rollout_id in list(self._rollouts):
            await self.release_rollout(rollout_id)
        opening, self._opening = self._opening, None
        if opening is not None and isinstance(
            (await asyncio.gather(opening, return_exceptions=True))[0], Env
        ):
            await self.env.__aexit__()

    def _stop(self) -> None:
        with self._guard:
            thread, self._thread = self._thread, None
        if thread:
            thread.close(wait=False)

    async def shutdown(self) -> None:
        """Release every rollout and close the environment. Doing it twice is harmless."""
        await self._close()
        self._stop()

    def shutdown_sync(self) -> None:
        wait_on(self._loop, self._close())
        self._stop()

    list_tools_sync = _blocking(list_tools)
    get_system_prompt_sync = _blocking(get_system_prompt)
    init_rollout_sync = _blocking(init_rollout)
    run_tool_sync = _blocking(run_tool)
    compute_reward_sync = _blocking(compute_reward)
    compute_group_reward_sync = _blocking(compute_group_reward)
    release_rollout_sync = _blocking(release_rollout)
    copy_to_workspace_sync = _blocking(copy_to_workspace)
    copy_content_to_workspace_sync = _blocking(copy_content_to_workspace)
    copy_from_workspace_sync = _blocking(copy_from_workspace)
    enable_tracking_sync = _blocking(enable_tracking)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown_sync()


def _ends_with(transcript: list[Message], given: list[Message]) -> bool:
    """Compare what the model said, since one caller may pass as text what another passes as messages."""
    old, new = (
        [text for m in messages if m["role"] == "assistant" and (text := text_of(m.get("content")))]
        for messages in (transcript, given)
    )
    return all(a == b for a, b in zip(reversed(old), reversed(new), strict=False)) and bool(old) == bool(new)


def _with_gold(example: Example, ground_truth: Any, row: dict[str, Any]) -> Example:
    return example.replace(
        ground_truth=example.ground_truth if ground_truth is None else ground_truth,
        messages=example.messages or standard_example(row).messages,
        info=example.info | row,
    )


def _weighted(outcome: Outcome, weights: Mapping[str, float], known: Mapping[str, float]) -> dict[str, float]:
    if outcome.rewards is None:
        raise UnscoredError(outcome)
    # A trainer adds these to the `known` ones, so a reward that a group revised counts by its change.
    changes = {
        name: value - known.get(name, 0)
        for name, value in outcome.rewards.items()
        if known.get(name) != value
    }
    scaled = {name: (value, weights.get(name, 1.0)) for name, value in changes.items()}
    return {name: value * weight for name, (value, weight) in scaled.items() if weight}
