"""The environment: data, tools and rewards, and the one primitive that runs them."""

from __future__ import annotations

import asyncio
import collections
import functools
import os
import time
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar, overload

import attrs

from .._plumbing._loops import on_home_loop
from .._plumbing._threads import finish_despite_cancel
from ._answer import Message, text_of
from ._errors import ContextExceeded, StartError, UsageError, suggest
from ._hooks import Implementation, collect_hooks
from ._play import play
from ._players import Player
from ._records import Example, Outcome, Policy, Request, Row, StopReason
from ._rewards import with_advantages
from ._rollout import Rollout
from ._runtime import Runtime
from ._spec import Spec
from ._validation import name_clash, validate

T = TypeVar("T")


class Layers:
    """The functions that `Env` needs from the layers built on the kernel. `_wiring.py` hands them in."""

    read_rows: Callable[[str, str | None], Iterable[Row]]
    read_examples: Callable[[Env, str | None, collections.Counter[str]], Iterator[Example]]
    load_plugins: Callable[..., tuple[dict[str, object], dict[str, object]]]
    digest: Callable[[Env], str]
    rebuild: Callable[..., Env]


@attrs.define
class _State:
    """What benchmax keeps on an environment, under one name so that the others are free for its author."""

    spec: Spec
    authored: object = None  # The user's own object, when the environment only adapts it.
    origin: Spec | None = None  # For an environment from a bundle: the path, and what the caller added.
    plugins: dict[str, object] | None = None
    hooks: dict[str, list[Implementation]] | None = None
    runtime: Runtime | None = None
    users: int = 0
    closing: asyncio.Event | None = None
    opening: asyncio.Future[None] | None = None
    skipped: collections.Counter[str] = attrs.Factory(collections.Counter)
    dropped: dict[str, int] = attrs.Factory(dict)
    first_tasks: dict[str, str] = attrs.Factory(dict)  # How each split that was read began.
    warned_of_unsplit_data: bool = False
    peeked: Any = None  # A reading that was begun to describe the data. The next one goes on with it.


class Env:
    """Subclass this. Methods named after hooks are hooks, and the constructor's arguments are the options.

    Optional methods: `reference(rollout)` plays a correct episode and returns the final reply; `report()`
    returns facts for `run.json`; `cheats()` feeds `check`; `diagnose()` feeds `doctor`. `source_paths()` lists
    further files and folders that decide rewards: they travel in a bundle, and their code counts in `digest`.
    Plugins may have the last four, and `reward_weights`. `check_exceptions` maps a check's name to the reason
    why it does not apply.

    Attributes:
        name: Part of every example id. It defaults to the entry point's name, or else the class's.
        system_prompt: Put before every example's messages.
        max_turns: Replies that the model may give.
        max_tool_calls: Tool calls that the model may make.
        max_result_chars: A longer tool result is cut, with a notice.
        timeout_seconds: Time that a rollout may spend inside tools.
        reward_timeout_seconds: A `reward`, `group_reward` or `respond` that takes longer has failed.
        idle_seconds: A rollout that nobody uses or closes expires after this.
        reward_weights: The weight of each reward in the total. The default is 1; 0 makes a plain metric.
        eval_ratio: Split rows into `train` and `eval` by a hash of their ids, with this share in `eval`.
        thinking_marks: Further pairs of what opens and closes thinking, such as `[("<plan>", "</plan>")]`.
        plugins: Those it needs: names, `(name, options)` pairs or objects.
    """

    name: str = ""
    system_prompt: str | None = None
    max_turns: int = 10
    max_tool_calls: int | None = None
    max_result_chars: int = 32_000
    timeout_seconds: float = 600
    reward_timeout_seconds: float = 900
    idle_seconds: float = 3600
    reward_weights: Mapping[str, float] = {}
    eval_ratio: float | None = None
    thinking_marks: Sequence[tuple[str, str]] = ()
    plugins: Sequence[Any] = ()

    _benchmax: _State
    _rollout_type: type[Rollout] = Rollout

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        env = super().__new__(cls)
        vars(env)["_benchmax"] = _State(Spec._of_call(cls, args, kwargs))  # The subclass may be frozen.
        if not cls.name:
            object.__setattr__(env, "name", cls.__name__)
        return env

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as configuration: the copy is built afresh, and closed."""
        assigned = {key: value for key, value in vars(self).items() if key in SETTINGS}
        return Layers.rebuild, (self.origin, self.name, assigned)

    @property
    def spec(self) -> Spec:
        """What this environment was made from. It is set before `__init__` runs."""
        return self._benchmax.spec

    @property
    def origin(self) -> Spec:
        """What to give `make` to build this again. It is `spec`, except that a bundle is named by its path."""
        return self._benchmax.origin or self.spec

    @property
    def digest(self) -> str:
        """A hash of the code, options and plugins that decide the rewards. A run stores it."""
        return Layers.digest(self)

    def rows(self, split: str) -> Iterable[Row]:
        """Return the environment's own data for a split."""
        raise UsageError(f"The environment {self.name} has no rows of its own. Give it data.")

    def read(self, data: str, split: str | None) -> Iterable[Row]:
        """Return the rows of the user's data. `split` is None unless one was asked for."""
        return Layers.read_rows(data, split)

    def examples(self, split: str | None = None) -> Iterator[Example]:
        """Stream the examples of a split, `eval` by default. The environment need not be open."""
        self._benchmax.skipped.clear()
        return self._read_examples(split, self._benchmax.skipped)

    def _read_examples(self, split: str | None, skipped: collections.Counter[str]) -> Iterator[Example]:
        """`examples`, with a count of skipped rows that leaves the environment's own count alone."""
        return Layers.read_examples(self, split, skipped)

    def initial_messages(self, example: Example) -> list[Message]:
        """Return the messages that start a rollout. The example's own system message follows ours."""
        messages = [dict(message) for message in example.messages]
        if self.system_prompt:
            own = text_of(messages.pop(0)["content"]) if messages and messages[0]["role"] == "system" else ""
            text = own if self.system_prompt in own else "\n\n".join(filter(None, [self.system_prompt, own]))
            messages.insert(0, {"role": "system", "content": text})
        return messages

    @property
    def _hooks(self) -> dict[str, list[Implementation]]:
        state = self._benchmax
        if state.hooks is None:
            needed, added = Layers.load_plugins(self.plugins, self.spec.plugins, self.spec.options)
            state.hooks = collect_hooks(self, self.name, needed, added)
            state.plugins = needed | added
        return state.hooks

    @property
    def active_plugins(self) -> dict[str, object]:
        """The plugin objects by name: those that the environment needs, then the caller's."""
        return dict(self._benchmax.plugins or {}) if self._hooks else {}

    def implements(self, hook: str) -> bool:
        """Say whether the environment or any of its plugins has this hook."""
        return bool(self._hooks[hook])

    @overload
    def plugin(self, wanted: type[T]) -> T: ...
    @overload
    def plugin(self, wanted: str) -> Any: ...
    def plugin(self, wanted: type[T] | str) -> Any:
        """Return an active plugin by name or type."""
        for name, plugin in self.active_plugins.items():
            if name == wanted or (isinstance(wanted, type) and isinstance(plugin, wanted)):
                return plugin
        label = getattr(wanted, "__name__", str(wanted))
        raise UsageError(f"The plugin {label} is not active. {suggest(label, self.active_plugins)}")

    @property
    def effective_weights(self) -> dict[str, float]:
        """The reward weights in force: the plugins', overridden by the environment's."""
        weights: dict[str, float] = {}
        for owner in (*self.active_plugins.values(), self):
            weights.update(getattr(owner, "reward_weights", {}))
        return weights

    def reports(self) -> dict[str, Any]:
        """Gather every `report()`, with the rows skipped and the events that trackers lost."""
        state = self._benchmax
        facts: dict[str, Any] = {}
        for owner in (*self.active_plugins.values(), self):
            if callable(report := getattr(owner, "report", None)):
                try:
                    facts.update(report() or {})
                except Exception as error:  # A run's results matter more than its footnotes.
                    facts[f"{type(owner).__name__}.report"] = f"failed: {error!r}"
        if state.skipped:
            facts["skipped_rows"] = dict(state.skipped.most_common(20))
        self._count_lost_events()
        return facts | ({"lost_events": dict(state.dropped)} if state.dropped else {})

    def _count_lost_events(self) -> None:
        state = self._benchmax
        for tracker in state.runtime.trackers if state.runtime else ():
            if lost := tracker.dropped + tracker.failed:
                state.dropped[tracker.label] = lost

    @property
    def _runtime(self) -> Runtime:
        if self._benchmax.runtime is None:
            raise UsageError(f"The environment {self.name} is not open. Use `async with env:`.")
        return self._benchmax.runtime

    @property
    def _loop(self) -> asyncio.AbstractEventLoop | None:
        runtime = self._benchmax.runtime
        return runtime.loop if runtime else None

    @on_home_loop
    async def __aenter__(self) -> Self:
        """Open the environment. Opening may nest; it closes when the outermost block ends."""
        state = self._benchmax
        while state.closing:
            await state.closing.wait()
        if state.opening is None:
            validate(self, Env)
            state.runtime = Runtime(self, self._hooks, self.effective_weights)
            state.opening = asyncio.ensure_future(state.runtime.open())
        state.users += 1
        try:
            await asyncio.shield(state.opening)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    @on_home_loop
    async def __aexit__(self, *_: object) -> None:
        state = self._benchmax
        if state.opening is None:
            return
        state.users -= 1
        if state.users == 0:
            opening, state.opening = state.opening, None
            closed = state.closing = asyncio.Event()
            try:
                opening.cancel()
                await finish_despite_cancel(asyncio.gather(opening, return_exceptions=True))
            finally:
                try:
                    await self._runtime.close()
                finally:
                    self._count_lost_events()
                    state.runtime = state.closing = None
                    closed.set()

    @property
    def tool_definitions(self) -> list[dict[str, Any]]:
        """The tools of the open environment, in OpenAI's form."""
        return self._runtime.definitions

    def resource(self, kind: type[T]) -> T:
        """Return the innermost resource of this type that a `lifespan` hook yielded."""
        found: T | None = self._runtime.find(kind)
        if found is None:
            raise LookupError(f"No provision or lifespan hook has yielded a {kind.__name__}.")
        return found

    def emit(self, kind: str, rollout_id: str | None = None, /, **data: Any) -> None:
        """Hand an event to the trackers. Runners use this for rollouts that ran elsewhere."""
        self._runtime.emit(kind, rollout_id, **data)

    @on_home_loop
    async def start(self, example: Example, *, rollout_id: str | None = None) -> Rollout:
        """Provision a rollout for the caller to drive and finish, or raise StartError."""
        runtime = self._runtime
        if rollout_id in runtime.rollouts:
            raise UsageError(f"A rollout with the id {rollout_id!r} is already open.")
        rollout = self._rollout_type(runtime, example, rollout_id or os.urandom(12).hex())
        try:
            await rollout._open()
        except BaseException:
            await rollout.close()
            raise
        if rollout.error:
            raise StartError(await rollout.finish())
        return rollout

    async def drive(self, rollout: Rollout, policy: Policy) -> None:
        """Play turns until the rollout is done. Override this when an agent owns the loop."""
        tools = rollout.tool_definitions
        while not rollout.done:
            began = time.monotonic()
            try:
                reply = await policy(
                    Request(
                        messages=list(rollout.messages), tools=tools, rollout_id=rollout.id, role=rollout.role
                    )
                )
            except ContextExceeded:
                return rollout.stop(StopReason.CONTEXT_EXCEEDED)
            except Exception as error:
                return rollout.fail("policy", error)
            finally:
                rollout.timing["model"] += time.monotonic() - began
            await rollout.step(reply)
        return None

    @on_home_loop
    async def run_group(self, example: Example, policy: Policy | Player, *, size: int = 1) -> list[Outcome]:
        """Play `size` siblings at once and score them as a group. One's failure does not touch the others."""
        if size < 1:
            raise UsageError(f"A group has at least one rollout, not {size}.")
        if size == 1:
            return await self.score_group([await play(self, example, policy)])
        tasks = [asyncio.ensure_future(play(self, example, policy, index=n)) for n in range(size)]
        try:
            outcomes = await asyncio.gather(*tasks)
        except BaseException:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await finish_despite_cancel(asyncio.gather(*tasks, return_exceptions=True))
            raise
        return await self.score_group(outcomes)

    @on_home_loop
    async def score_group(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Add group rewards and advantages. The baseline is the mean of the scored outcomes."""
        runtime = self._runtime
        group = with_advantages(await runtime.add_group_rewards(outcomes), os.urandom(12).hex())
        runtime.emit("group", outcomes=group)
        return group


# The settings of every environment, with their types. Options override them.
SETTINGS = {
    name: kind
    for name, kind in typing.get_type_hints(Env).items()
    if name not in ("name", "plugins", "_benchmax", "_rollout_type")
}


def _refuse_assignment(name: str, env: Env, _value: object) -> None:
    raise name_clash(env, name)


# Python's own error for assigning to a property does not say whose property it is.
for _name, _member in list(vars(Env).items()):
    if isinstance(_member, property):
        setattr(Env, _name, _member.setter(functools.partial(_refuse_assignment, _name)))
