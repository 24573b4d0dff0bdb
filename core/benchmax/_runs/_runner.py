"""Playing a split's groups, many at once, into a folder."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable
from typing import Any

from .._kernel._env import Env
from .._kernel._errors import DataError, UsageError
from .._kernel._players import Player
from .._kernel._records import Example, Outcome, Policy
from .._kernel._tracking import logger
from .._models._policies import describe_policy, opened
from .._plumbing._threads import finish_despite_cancel, in_thread
from ._batches import for_each
from ._brakes import Budget, OutageWatch
from ._journal import Journal, crashed_group, name_suspects, pick_suspects, suspects_in
from ._owed import owed_examples, require_same_settings
from ._recording import Runner as Runner
from ._recording import new_meta, recording, warn_of_idle_weights, with_part
from ._row_ids import RowIds
from ._stored import Stored
from ._summary import Summary
from ._writer import RunWriter

Progress = Callable[[Summary, int | None], object]


async def run(
    env: Env,
    policy: Policy | Player,
    *,
    out: str | os.PathLike[str],
    split: str | None = None,
    limit: int | None = None,
    group_size: int = 1,
    in_flight: int = 64,
    retry_unscored: bool = False,
    skip_crashed: bool = False,
    price: tuple[float, float] | None = None,
    max_cost: float | None = None,
    runner: Runner | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Play a group for each example into the folder `out`, and return the summary. An existing run is resumed.

    It raises FatalError, and can be resumed, when a server is out of service or `max_cost` is reached.

    Args:
        limit: Stop after this many examples, those already stored included.
        in_flight: Rollouts at once, rounded down to whole groups and never below one group.
        retry_unscored: On a resume, play again the groups that have an unscored rollout, not only for an outage.
        skip_crashed: On a resume, store as unscored the example in whose reward or tool the last process died.
        price: The model's, in dollars for a million tokens in and out. A resume keeps the last one given.
        max_cost: Stop once the whole run has cost this many dollars. The groups in flight are finished first.
        progress: Gets the summary so far and the number of groups due, if known: first, and after each group.
    """
    if min(group_size, in_flight, 1 if limit is None else limit) < 1:
        raise UsageError("The number of examples, the group size and the rollouts in flight are at least 1.")
    if not all(0 <= dollars < math.inf for dollars in (*(price or ()), max_cost or 0)):
        raise UsageError("A price and a limit on the cost are finite numbers from 0 up.")
    runner = env if runner is None else runner
    meta = new_meta(env, describe_policy(policy) | {"split": split, "group_size": group_size})
    row_ids = RowIds(env, split, meta)
    examples = row_ids.examples()
    if (first := await in_thread(next, examples, None)) is None:
        skipped = env.reports().get("skipped_rows")
        raise DataError(
            f"{env.spec.data or env.name} has no examples{f'; skipped: {skipped}' if skipped else ''}."
        )
    with RunWriter(out) as writer:
        previous = writer.previous or {}
        require_same_settings(writer.folder, previous, meta)
        stored = await finish_despite_cancel(
            in_thread(Stored, writer.folder, retry_unscored=retry_unscored, retry_outages=True)
        )
        row_ids.recall(writer.folder, stored.keys)
        due, owed = await in_thread(
            owed_examples, env, split, limit, itertools.chain([first], examples), stored
        )
        await finish_despite_cancel(in_thread(writer.recover, stored))
        row_ids.keep_in(writer.folder)
        del stored  # It has an entry for each example.
        meta["started"] = previous.get("started", meta["started"])
        if price := price or previous.get("price"):
            writer.summary.price = meta["price"] = price
        at_once, outages = max(1, in_flight // group_size), OutageWatch()
        suspects = suspects_in(writer.folder)

        def store(example: Example, group: list[Outcome]) -> None:
            writer.add(example, with_part(env, group))
            if progress:
                progress(writer.summary, due)

        async def play(example: Example) -> None:
            successes = outages.successes
            with journal.playing(example):
                group = await runner.run_group(example, policy, size=group_size)
            store(example, group)
            outages.add(group, successes)

        async with opened(policy), recording(writer, meta, runner):
            with Journal(writer.folder, at_once) as journal:
                if progress:
                    progress(writer.summary, due)
                room = Budget(writer.summary, max_cost).room
                first_ones, owed = await in_thread(pick_suspects, suspects, owed)
                if skip_crashed and len(suspects) == len(first_ones) == 1:
                    logger.warning(
                        "Going on without %s, which is stored as unscored.", name_suspects(suspects)
                    )
                    store(first_ones[0], crashed_group(first_ones[0], group_size))
                elif first_ones:
                    logger.warning("The last run died in a reward or tool of %s.", name_suspects(suspects))
                    # A few at a time, so that another crash has fewer suspects, and in the end only one.
                    await for_each(iter(first_ones), play, min(at_once, math.ceil(len(first_ones) / 8)), room)
                await for_each(owed, play, at_once, room)
    summary: dict[str, Any] = meta["summary"]
    warn_of_idle_weights(env, summary)
    return summary
