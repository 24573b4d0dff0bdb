"""The actor that plays groups."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any

import attrs
import cloudpickle
import ray

from benchmax import AuthContext, Endpoint, Env, Example, Player, Policy, Rollout, UsageError
from benchmax.utils import in_thread

from ._cluster import Shipped, unpack


@attrs.frozen
class Headers:
    """A credential that the driver has already resolved."""

    headers: Mapping[str, str] = attrs.field(repr=False)

    async def headers_for_request(self, context: AuthContext, /) -> Mapping[str, str]:
        return self.headers


def endpoint_of(policy: object) -> Endpoint | None:
    inner = getattr(policy, "policy", policy)
    return inner if isinstance(inner, Endpoint) else None


class _Witness(Player):
    """Plays as the policy would, and keeps the rollouts, whose tool calls the driver's trackers want."""

    def __init__(self, policy: Policy | Player) -> None:
        self._policy = policy
        self.rollouts: dict[str, Rollout] = {}

    async def drive(self, rollout: Rollout) -> None:
        self.rollouts[rollout.id] = rollout
        await rollout.drive(self._policy)


class Worker:
    """Opens the environment on first use, so that a copy which Ray restarts is ready for whatever call comes next."""

    def __init__(self) -> None:
        self._stack = contextlib.AsyncExitStack()
        self._opening: asyncio.Future[Env] | None = None
        self._policies: dict[str, asyncio.Future[Policy | Player]] = {}

    async def _open(self, bundle: Shipped) -> Env:
        async def open_env() -> Env:
            return await self._stack.enter_async_context(await in_thread(unpack, await bundle[0]))

        self._opening = self._opening or asyncio.ensure_future(open_env())
        return await asyncio.shield(self._opening)

    async def _load(self, pickled: ray.ObjectRef[bytes]) -> Policy | Player:
        data = await pickled
        try:
            policy: Policy | Player = cloudpickle.loads(data)
        except Exception as error:
            raise UsageError(f"A Ray worker cannot load the policy: {error!r}") from error
        if isinstance(policy, contextlib.AbstractAsyncContextManager):
            await self._stack.enter_async_context(policy)
        return policy

    async def tools(self, bundle: Shipped) -> list[dict[str, Any]]:
        return (await self._open(bundle)).tool_definitions

    async def run_group(
        self,
        bundle: Shipped,
        example: Example,
        pickled: Shipped,
        size: int,
        auth: Headers | None,
        calls: bool,
    ) -> str:
        env, key = await self._open(bundle), pickled[0].hex()
        if key not in self._policies:
            self._policies[key] = asyncio.ensure_future(self._load(pickled[0]))
        policy = await asyncio.shield(self._policies[key])
        if endpoint := endpoint_of(policy):
            endpoint.auth = auth
        witness = _Witness(policy)
        outcomes = await env.run_group(example, witness, size=size)
        made = {
            key: [attrs.asdict(c, recurse=False) for c in r.calls]
            for key, r in witness.rollouts.items()
            if calls
        }
        # As JSON, since `info` may hold instances of classes that only the bundle defines.
        return json.dumps(
            {"outcomes": [o.to_json() for o in outcomes], "calls": made}, default=_plain, skipkeys=True
        )

    async def close(self) -> dict[str, Any]:
        """Close the environment, and return its reports."""
        opening = self._opening
        opened = opening is not None and opening.done() and opening.exception() is None
        reports = opening.result().reports() if opening and opened else {}
        await self._stack.aclose()
        where = {"node": ray.get_runtime_context().get_node_id()[:12], "pid": os.getpid()}
        plain: dict[str, Any] = json.loads(json.dumps(where | reports, default=_plain, skipkeys=True))
        return plain


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
