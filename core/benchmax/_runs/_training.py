"""Storing the groups that a trainer plays as an ordinary run."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from .._kernel._env import Env
from .._kernel._records import Outcome
from .._plumbing._threads import finish_despite_cancel, in_thread
from ._recording import new_meta, recording, with_part
from ._stored import Stored
from ._writer import RunWriter


@contextlib.asynccontextmanager
async def record_training(
    env: Env, out: str | os.PathLike[str], *, facts: Mapping[str, Any], last_step: int = 0
) -> AsyncIterator[Callable[[int, list[Outcome]], None]]:
    """Open the environment, and yield a function that stores a scored group with its step in the run `out`.

    Args:
        facts: For `run.json`: `model`, `sampling`, `split` and `group_size`.
        last_step: The step that training resumes from. Later ones are set aside, since they will be played again.
    """
    with RunWriter(out) as writer:
        await finish_despite_cancel(
            in_thread(lambda: writer.recover(Stored(writer.folder, last_step=last_step)))
        )

        def store(step: int, group: list[Outcome]) -> None:
            writer.add(group[0].example, [outcome.replace(step=step) for outcome in with_part(env, group)])

        async with recording(writer, new_meta(env, {**facts, "training": True}), env):
            yield store
