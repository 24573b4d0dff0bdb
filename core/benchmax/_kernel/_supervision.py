"""Awaiting an author's hook or tool for one rollout: its time limit, its log, and whose fault an error is."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .._plumbing._clock import TimeLimit, current_limit
from .._plumbing._threads import current_lane
from ._errors import DefinitionError, FatalError, ToolError
from ._tracking import current_logs

if TYPE_CHECKING:
    from ._rollout import Rollout

# The rollout whose hook or tool is running.
current_rollout: contextvars.ContextVar[Rollout] = contextvars.ContextVar("rollout")
# Told 1 as an author's code begins and -1 as it ends, so that a run can say who was inside if the process dies.
count_running: contextvars.ContextVar[Callable[[int], None]] = contextvars.ContextVar(
    "count_running", default=lambda change: None
)


async def supervise(rollout: Rollout, limit: TimeLimit, work: Any) -> Any:
    """Await an author's code as this rollout's, so that `log_env` and `waiting` find it."""
    logs = current_logs.set({rollout.id: rollout.log})
    owner, lane = current_rollout.set(rollout), rollout._resources.lane
    thread = current_lane.set(lane) if lane.used else None
    (count := count_running.get())(1)
    try:
        async with limit:
            return await work
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise RuntimeError("Something that the code awaited was cancelled.") from error
    except SystemExit as error:
        raise RuntimeError(f"{error!r} was raised") from error
    except ExceptionGroup as group:
        # A task group wraps what its tasks raise, which must not change whose fault it is.
        errors = list(_leaves(group))
        if fatal := next((error for error in errors if isinstance(error, FatalError)), None):
            raise fatal from None
        if all(isinstance(error, ToolError) for error in errors):
            raise errors[0] from None
        raise
    finally:
        count(-1)
        if thread:
            current_lane.reset(thread)
        current_rollout.reset(owner)
        current_logs.reset(logs)


def refuse_reentry(rollout: Rollout, method: str) -> None:
    """The turn that runs a hook or tool holds the rollout, so this call would wait for itself."""
    if (
        current_rollout.get(None) is rollout
        and current_limit.get(None) is not None
        and rollout._lock.locked()
    ):
        raise DefinitionError(f"A rollout's own tool or hook cannot call {method}. To end it, call stop().")


def _leaves(error: Exception) -> Iterator[Exception]:
    if isinstance(error, ExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error
