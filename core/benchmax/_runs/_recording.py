"""What every writer of a run records: `run.json`, and the part of a mixture that a rollout belongs to."""

from __future__ import annotations

import asyncio
import contextlib
import datetime
import os
import time
from collections.abc import AsyncIterator, Awaitable
from typing import Any, Protocol

from .._kernel._delegation import part_name
from .._kernel._env import Env
from .._kernel._errors import FatalError, suggest
from .._kernel._players import Player
from .._kernel._records import Example, Outcome, Policy
from .._kernel._tracking import logger
from .._loading._digest import env_digest
from .._loading._importer import split_file_name
from .._plumbing._json import loads
from .._plumbing._threads import finish_despite_cancel, in_thread
from .._version import __version__
from ._reader import FORMAT
from ._writer import RunWriter

_SYNC_SECONDS = 5


class Runner(Protocol):
    """Where groups are played. An `Env` plays them in this process; `--runner` chooses another place."""

    @property
    def tool_definitions(self) -> list[dict[str, Any]]: ...

    def run_group(
        self, example: Example, policy: Policy | Player, *, size: int
    ) -> Awaitable[list[Outcome]]: ...

    def reports(self) -> dict[str, Any]: ...

    def emit(self, kind: str, rollout_id: str | None = None, /, **data: Any) -> None: ...

    async def __aenter__(self) -> Any: ...

    async def __aexit__(self, *details: Any) -> Any: ...


def with_part(env: Env, group: list[Outcome]) -> list[Outcome]:
    name = part_name(env, group[0].example)
    return group if name is None else [outcome.replace(part=name) for outcome in group]


def warn_of_idle_weights(env: Env, summary: dict[str, Any]) -> None:
    """Only the user's weights count: an author may weigh a reward that some options never give."""
    asked, seen = env.spec.options.get("reward_weights") or {}, summary["rewards"]
    for name in loads(asked) if isinstance(asked, str) and asked.lstrip().startswith("{") else asked:
        if seen and name in env.effective_weights and name not in seen:
            logger.warning("No reward is named %r, so its weight did nothing. %s", name, suggest(name, seen))


def new_meta(env: Env, model: dict[str, Any]) -> dict[str, Any]:
    spec = (env._benchmax.origin or env.spec).to_json()
    if spec["data"] and os.path.exists(spec["data"]):
        spec["data"] = os.path.abspath(spec["data"])
    if split_file_name(spec["name"]) or spec["name"].lower().endswith(".bmx"):
        spec["name"] = os.path.abspath(os.path.expanduser(spec["name"]))
    return {
        "format": FORMAT,
        "benchmax": __version__,
        "name": env.name,
        "env": spec,
        "digest": env_digest(env),
        "reward_weights": env.effective_weights,
        "sampling": {},
        **model,
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
    }


@contextlib.asynccontextmanager
async def recording(writer: RunWriter, meta: dict[str, Any], runner: Runner) -> AsyncIterator[None]:
    """Open the runner, and keep `run.json` true however the block ends."""

    def update(status: str) -> None:
        summary = writer.summary.to_json() | {"seconds": round(time.monotonic() - began, 3)}
        meta.update(status=status, summary=summary | {"reports": runner.reports()})

    async def keep_syncing() -> None:
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            with contextlib.suppress(FatalError):  # The next write meets the same fault, and stops the run.
                await finish_despite_cancel(in_thread(writer.sync))

    status = None
    try:
        async with runner:
            began = time.monotonic()
            meta["tools"] = runner.tool_definitions
            update("running")
            writer.write_meta(meta)
            runner.emit("run_start", **meta, folder=str(writer.folder))
            status, syncing = "interrupted", asyncio.create_task(keep_syncing())
            try:
                yield
                status = "finished"
            finally:
                syncing.cancel()
                await finish_despite_cancel(asyncio.gather(syncing, return_exceptions=True))
                update(status)
                runner.emit("run_end", summary=meta["summary"], status=status)
    finally:
        if status is not None:
            # Trackers know what they lost only once they have closed.
            with contextlib.suppress(Exception):
                meta["summary"]["reports"] |= runner.reports()
            with contextlib.suppress(*(() if status == "finished" else (FatalError,))):
                writer.write_meta(meta)
