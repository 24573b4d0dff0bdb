"""`--ray`: play a run's groups on a cluster."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import json
import os
from collections.abc import Mapping
from typing import Any, Self

import attrs
import cloudpickle
import ray

import benchmax
from benchmax import AuthContext, Env, Example, FatalError, Outcome, Player, Policy, ToolResult, UsageError
from benchmax.utils import from_fields, in_thread

from ._cluster import cause_of, connected, pack
from ._worker import Headers, Worker, endpoint_of

_ATTEMPTS = 5
_RESTART_SECONDS = 600
# A fraction of a core each, so that the workers of a node that dies always fit on the nodes that are left.
_ACTOR_OPTIONS = {
    "num_cpus": 0.01,
    "scheduling_strategy": "SPREAD",
    "max_restarts": -1,
    "max_task_retries": 0,
    "max_concurrency": 100_000,
}


@attrs.define(eq=False)
class _Slot:
    actor: Any
    playing: int = 0
    played: int = 0
    reports: dict[str, Any] = attrs.Factory(dict)


class RayRunner:
    """Plays each group on a worker of a Ray cluster.

    Pass it to `benchmax.run` as `runner`.
    Workers call the model themselves, with a copy of the policy. When one dies, Ray starts it again
    elsewhere and its groups are played again from the beginning. After 5 tries, or 10 minutes with no restart, a
    group is unscored. The model's key is read on the driver for each group, and trackers get a group's events when
    it ends. A cluster that is started here has Ray's usage reports and its queries to cloud metadata turned off.

    Args:
        env: It travels as a bundle, and is not opened here; only its trackers are.
        address: As for `ray.init`. By default the current cluster, or else a new one on this machine.
        workers: The most actors to start. By default, one for each core of the cluster.
        actor_options: Ray's options for each, such as `num_cpus` and `runtime_env`.
        include_data: Put the data in the bundle. Examples travel anyway, so only files that they name need it.
    """

    def __init__(
        self,
        env: Env,
        address: str | None = None,
        *,
        workers: int | None = None,
        actor_options: Mapping[str, Any] | None = None,
        include_data: bool = True,
    ) -> None:
        if workers is not None and workers < 1:
            raise UsageError(f"There must be at least one worker, not {workers}.")
        self.env, self._address, self._most, self._include_data = env, address, workers, include_data
        self._options = _ACTOR_OPTIONS | dict(actor_options or {})
        self._remote, self._trackers = benchmax.split_trackers(env)
        self._slots: list[_Slot] = []
        self._tools: list[dict[str, Any]] = []
        self._policies: dict[int, tuple[object, Any]] = {}
        self._bundle: Any = None
        self._users = 0
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        if not self._users:
            async with contextlib.AsyncExitStack() as stack:
                bundle = await in_thread(pack, self._remote, include_data=self._include_data)
                await stack.enter_async_context(self._trackers)
                connection = connected(self._address)
                # On a thread, where Ray cannot take over SIGTERM and skip the run's own clean-up.
                # Ray's processes die with the thread that started them, so it is one that lasts as long as the loop.
                connecting = asyncio.ensure_future(asyncio.to_thread(connection.__enter__))  # noqa: TID251
                try:
                    await asyncio.shield(connecting)
                finally:
                    if (await asyncio.gather(connecting, return_exceptions=True))[0] is None:
                        stack.push(connection)
                stack.push_async_callback(self._close_workers)
                self._bundle, self._slots = [ray.put(bundle)], []
                self._limit = self._most or max(1, int(ray.cluster_resources().get("CPU", 1)))
                try:
                    self._tools = await self._least_busy().actor.tools.remote(self._bundle)
                except ray.exceptions.RayError as error:
                    raise _as_fatal(cause_of(error)) from None
                self._stack = stack.pop_all()
        self._users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            await self._stack.aclose()

    async def _close_workers(self) -> None:
        async def close(slot: _Slot) -> None:
            try:
                with contextlib.suppress(ray.exceptions.RayError, TimeoutError):
                    async with asyncio.timeout(30):
                        slot.reports = await slot.actor.close.remote()
            finally:
                ray.kill(slot.actor)
                slot.actor = None

        await asyncio.gather(*map(close, self._slots))
        self._bundle = None
        self._policies.clear()

    def _least_busy(self) -> _Slot:
        if self._bundle is None:
            raise UsageError("The runner is not open. Use `async with runner:`.")
        if len(self._slots) < self._limit and all(slot.playing for slot in self._slots):
            self._slots.append(_Slot(ray.remote(Worker).options(**self._options).remote()))
        return min(self._slots, key=lambda slot: slot.playing)

    @property
    def tool_definitions(self) -> list[dict[str, Any]]:
        return self._tools

    def emit(self, kind: str, rollout_id: str | None = None, /, **data: Any) -> None:
        """Hand an event to the trackers of `env`, which run in this process."""
        self._trackers.emit(kind, rollout_id, **data)

    def reports(self) -> dict[str, Any]:
        """For `run.json`: each worker's share and, once closed, its own reports."""
        return self._trackers.reports() | {
            "ray_workers": [{"groups": s.played, **s.reports} for s in self._slots]
        }

    def _shipped(self, policy: Policy | Player) -> Any:
        """The policy in Ray's store, without its credential."""
        if id(policy) not in self._policies:
            try:
                bare = copy.deepcopy(policy) if endpoint_of(policy) else policy
                if endpoint := endpoint_of(bare):
                    endpoint.auth = None
                self._policies[id(policy)] = policy, ray.put(cloudpickle.dumps(bare))
            except Exception as error:
                raise UsageError(f"The policy cannot be sent to Ray workers: {error}") from error
        return self._policies[id(policy)][1]

    async def run_group(self, example: Example, policy: Policy | Player, *, size: int = 1) -> list[Outcome]:
        """Play and score a group on the least busy worker. If workers keep dying under it, it is unscored."""
        auth = None
        if (endpoint := endpoint_of(policy)) and endpoint.auth:
            context = AuthContext(url=f"{endpoint.base_url}/chat/completions", model=endpoint.model)
            auth = Headers(dict(await endpoint.auth.headers_for_request(context)))
        slot, tracked = self._least_busy(), bool(self._trackers.active_plugins)
        arguments = (example, [self._shipped(policy)], size, auth, tracked)
        slot.playing += 1
        try:
            answer = json.loads(await self._play(slot.actor, arguments))
        except (ray.exceptions.RayError, TimeoutError) as error:
            if isinstance(error, ray.exceptions.RayTaskError) or getattr(error, "actor_init_failed", False):
                raise _as_fatal(cause_of(error)) from None
            return await self._trackers.score_group([_lost(example, error) for _ in range(size)])
        finally:
            slot.playing -= 1
        slot.played += 1
        outcomes = [Outcome.from_json(outcome, example) for outcome in answer["outcomes"]]
        if tracked:
            self._replay_events(outcomes, answer["calls"])
        return outcomes

    async def _play(self, actor: Any, arguments: tuple[Any, ...]) -> Any:
        """Send a group again each time that Ray has restarted its actor.

        Ray's own count of retries would run out while it is still deciding that a node is dead, and with no
        limit, a group that kills its worker would be played for ever.
        """
        for _ in range(_ATTEMPTS - 1):
            with contextlib.suppress(ray.exceptions.RayActorError):
                return await _result(actor.run_group.remote(self._bundle, *arguments))
            async with asyncio.timeout(_RESTART_SECONDS):
                await _result(actor.tools.options(max_task_retries=-1).remote(self._bundle))
        return await _result(actor.run_group.remote(self._bundle, *arguments))

    def _replay_events(self, outcomes: list[Outcome], calls: Mapping[str, list[dict[str, Any]]]) -> None:
        for outcome in outcomes:
            rollout_id, made = outcome.rollout_id, calls.get(outcome.rollout_id, [])
            self.emit("rollout_start", rollout_id, example_id=outcome.example_id)
            for call in made:
                self.emit(
                    "tool",
                    rollout_id,
                    result=from_fields(ToolResult, call),
                    seconds=outcome.timing["tools"] / len(made),
                )
            for line in outcome.logs:
                self.emit("log", rollout_id, message=line)
            self.emit("reward", rollout_id, outcome=outcome.replace(advantage=None))
        self.emit("group", outcomes=outcomes)


async def _result(work: Any) -> Any:
    try:
        return await work
    except asyncio.CancelledError:
        ray.cancel(work)
        raise


def _as_fatal(error: BaseException) -> BaseException:
    if isinstance(error, benchmax.BenchmaxError):
        return error
    return FatalError(
        f"A Ray worker failed. Are benchmax-ray and the environment's needs on every node? {error!r}"
    )


def _lost(example: Example, error: Exception) -> Outcome:
    return Outcome(
        rollout_id=os.urandom(12).hex(),
        example_id=example.id,
        source_id=example.source_id,
        messages=list(example.messages),
        prompt_length=len(example.messages),
        error={"stage": "ray", "type": type(error).__name__, "message": str(error)[:2000]},
        example=example,
    )
