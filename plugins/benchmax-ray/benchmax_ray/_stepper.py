"""`Stepper` as an actor, for trainers that live on Ray."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Coroutine, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import ray

import benchmax
from benchmax import Env, Outcome, Request, UsageError
from benchmax.classic import Stepper, ToolDefinition, UnscoredError
from benchmax.utils import in_thread, run_sync

from ._cluster import Shipped, cause_of, pack, unpack

T = TypeVar("T")
Completion = str | Sequence[dict[str, Any]]
_NEED_A_ROLLOUT = ("run_tool", "compute_reward", "copy_content_to_workspace", "read")


def _unscored(rollout_id: str, why: str) -> UnscoredError:
    return UnscoredError(
        Outcome(rollout_id=str(rollout_id), error={"stage": "ray", "type": "ActorLost", "message": why})
    )


class StepperActor:
    def __init__(self) -> None:
        self._building: asyncio.Future[Stepper] | None = None
        self._restarted = ray.get_runtime_context().was_current_actor_reconstructed
        self._started: set[str] = set()

    async def _build(self, bundle: Shipped) -> Stepper:
        return Stepper(await in_thread(unpack, await bundle[0]))

    async def invoke(
        self, bundle: Shipped, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        self._building = self._building or asyncio.ensure_future(self._build(bundle))
        stepper = await asyncio.shield(self._building)
        # A stepper starts an unknown rollout afresh, which would score one that was lost as if it did nothing.
        if self._restarted:
            if method in _NEED_A_ROLLOUT and args[0] not in self._started:
                raise _unscored(args[0], "The actor was restarted after this rollout began.")
            if method == "init_rollout":
                self._started.add(args[0])
            elif method in ("compute_reward", "release_rollout"):
                self._started.discard(args[0])
        if method == "outcome":
            return stepper.outcome(*args)
        if method != "read":
            return await getattr(stepper, method)(*args, **kwargs)
        with tempfile.TemporaryDirectory() as folder:
            await stepper.copy_from_workspace(args[0], args[1], Path(folder, "file"))
            return await in_thread(Path(folder, "file").read_bytes)


def _with_twins(cls: type[T]) -> type[T]:
    """Point each `_sync` method that the class inherits at its own async one."""

    def twin_of(method: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
        return functools.wraps(method)(lambda *args, **kwargs: run_sync(method(*args, **kwargs)))

    for name in vars(Stepper):
        if name.endswith("_sync"):
            setattr(cls, name, twin_of(vars(cls)[name.removesuffix("_sync")]))
    return cls


@_with_twins
class RayStepper(Stepper):
    """`benchmax.classic.Stepper`, with the environment in an actor. Each method has a blocking `_sync` twin.

    Call `ray.init` first. Pass this object to any task or actor, and they share the one environment. Paths are
    the caller's own. If the actor dies, Ray restarts it, and rollouts that were open raise `UnscoredError`.

    Args:
        env: An environment or its name. It travels as a bundle.
        actor_options: Ray's, such as `num_cpus`, `name` and `runtime_env`.
    """

    def __init__(self, env: Env | str, **actor_options: Any) -> None:
        if not ray.is_initialized():
            raise UsageError("Call ray.init() before making a RayStepper.")
        bundle = pack(env if isinstance(env, Env) else benchmax.make(env), include_data=True)
        options = {"max_restarts": -1, "max_concurrency": 100_000} | actor_options
        self._bundle = [ray.put(bundle)]
        self._actor: Any = ray.remote(StepperActor).options(**options).remote()

    async def _invoke(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        with _same_errors(args[0] if method in (*_NEED_A_ROLLOUT, "init_rollout") else None):
            return await self._actor.invoke.remote(self._bundle, method, args, kwargs)

    async def list_tools(self) -> list[ToolDefinition]:
        return list(await self._invoke("list_tools"))

    async def get_system_prompt(self, add_tool_defs: bool = False) -> str:
        return str(await self._invoke("get_system_prompt", add_tool_defs))

    async def init_rollout(self, /, rollout_id: str, **init_rollout_args: Any) -> Request:
        first: Request = await self._invoke("init_rollout", rollout_id, **init_rollout_args)
        return first

    async def run_tool(self, rollout_id: str, tool_name: str, /, **arguments: Any) -> Any:
        return await self._invoke("run_tool", rollout_id, tool_name, **arguments)

    async def compute_reward(
        self, /, rollout_id: str, completion: Completion, ground_truth: Any = None, **row: Any
    ) -> dict[str, float]:
        return dict(await self._invoke("compute_reward", rollout_id, completion, ground_truth, **row))

    def outcome(self, rollout_id: str) -> Outcome:
        """The whole record of a rollout that `compute_reward` has scored. This one always blocks."""
        with _same_errors(rollout_id):
            found: Outcome = ray.get(self._actor.invoke.remote(self._bundle, "outcome", (rollout_id,), {}))
        return found

    async def compute_group_reward(
        self,
        /,
        rollout_ids: Sequence[str],
        completions: Sequence[Completion],
        ground_truths: Sequence[Any],
        **row: Any,
    ) -> list[dict[str, float]]:
        return list(
            await self._invoke("compute_group_reward", rollout_ids, completions, ground_truths, **row)
        )

    async def release_rollout(self, rollout_id: str) -> None:
        with contextlib.suppress(ray.exceptions.RayActorError):  # It went with the actor.
            await self._invoke("release_rollout", rollout_id)

    async def copy_to_workspace(
        self, rollout_id: str, src_path: str | os.PathLike[str], dst_filename: str | None = None
    ) -> None:
        content = await in_thread(Path(src_path).read_bytes)
        await self.copy_content_to_workspace(rollout_id, content, dst_filename or Path(src_path).name)

    async def copy_content_to_workspace(
        self, rollout_id: str, src_content: str | bytes, dst_filename: str
    ) -> None:
        await self._invoke("copy_content_to_workspace", rollout_id, src_content, dst_filename)

    async def copy_from_workspace(
        self, rollout_id: str, src_filename: str, dst_path: str | os.PathLike[str]
    ) -> None:
        content = await self._invoke("read", rollout_id, src_filename)
        Path(dst_path).parent.mkdir(parents=True, exist_ok=True)
        await in_thread(Path(dst_path).write_bytes, content)

    async def enable_tracking(self, experiment_id: str | None = None, api_key: str | None = None) -> None:
        await self._invoke("enable_tracking", experiment_id, api_key)

    async def shutdown(self) -> None:
        """Close the environment and end the actor, for everyone who holds it. Doing it twice is harmless."""
        try:
            with contextlib.suppress(ray.exceptions.RayActorError):
                await self._invoke("shutdown")
        finally:
            ray.kill(self._actor)


@contextlib.contextmanager
def _same_errors(rollout_id: str | None) -> Iterator[None]:
    """Raise what an in-process stepper would."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise cause_of(error) from None
    except ray.exceptions.RayActorError as error:
        if rollout_id is None:
            raise
        raise _unscored(rollout_id, str(error)[:2000]) from error
