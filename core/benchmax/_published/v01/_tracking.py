"""`benchmax.envs.tracking` and `.logging`. Lines go to the rollout, and from there to whichever tracker is active."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ..._kernel._tracking import current_logs
from ..._kernel._tracking import log_env as log_env

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class TrackingConfig:
    experiment_id: str | None = None
    api_key: str | None = dataclasses.field(default=None, repr=False)


def tracking_context(config: TrackingConfig | None) -> contextlib.AbstractContextManager[None]:
    """`log_env` needs no context here."""
    return contextlib.nullcontext()


def with_tracking(config_resolver: Callable[..., Any]) -> Callable[[T], T]:
    return lambda function: function


@contextlib.contextmanager
def group_context(rollout_ids: Iterable[str]) -> Iterator[None]:
    """Send the lines that name no rollout to these alone."""
    wanted = set(map(str, rollout_ids))
    token = current_logs.set({key: log for key, log in current_logs.get({}).items() if key in wanted})
    try:
        yield
    finally:
        current_logs.reset(token)


def rollout_context(rollout_id: str) -> contextlib.AbstractContextManager[None]:
    return group_context([rollout_id])
