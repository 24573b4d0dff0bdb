"""Playing a split's groups, many at once, into a folder."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import datetime
import itertools
import math
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Protocol

from .._kernel._delegation import part_name
from .._kernel._env import Env
from .._kernel._errors import DataError, FatalError, UsageError, suggest
from .._kernel._json import loads
from .._kernel._players import Player
from .._kernel._records import Example, Outcome, Policy
from .._kernel._threads import finish_despite_cancel, in_thread
from .._kernel._tracking import logger
from .._loading._digest import env_digest
from .._loading._importer import split_file_name
from .._models._policies import describe_policy, opened
from .._version import __version__
from ._batches import for_each, take
from ._brakes import Budget, OutageWatch
from ._journal import Journal, crashed_group, name_suspects, pick_suspects, suspects_in
from ._reader import FORMAT
from ._summary import Summary
from ._writer import RunWriter, fingerprint

Progress = Callable[[Summary, int | None], object]
_SYNC_SECONDS = 5
_READ_ONCE = 4096  # A file with more examples is read twice, so that memory stays flat.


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
    examples = itertools.islice(env.examples(split), limit)
    if (first := await in_thread(next, examples, None)) is None:
        skipped = env.reports().get("skipped_rows")
        raise DataError(
            f"{env.spec.data or env.name} has no examples{f'; skipped: {skipped}' if skipped else ''}."
        )
    with RunWriter(out) as writer:
        done: set[str] = set()
        if writer.previous is not None:
            await in_thread(_check_resumable, writer, meta, env)
            done = await finish_despite_cancel(
                in_thread(writer.recover, retry_unscored=retry_unscored, retry_outages=True)
            )
            meta["started"] = writer.previous.get("started")
        if price := price or (writer.previous or {}).get("price"):
            writer.summary.price = meta["price"] = price
        due, everything = await in_thread(_count, env, split, limit, itertools.chain([first], examples))
        owed = _last(writer.lost_to_outage, (example for example in everything if example.id not in done))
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


def _last(ids: set[str], examples: Iterator[Example]) -> Iterator[Example]:
    """Put these examples last. If they are what brings a server down, each resume must still get further."""
    held = []
    for example in examples:
        if example.id in ids:
            held.append(example)
        else:
            yield example
    yield from held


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


def _count(
    env: Env, split: str | None, limit: int | None, examples: Iterator[Example]
) -> tuple[int | None, Iterator[Example]]:
    """Return the number of examples, if known, and the examples.

    A local file is read through once, so that a bad row stops the run before the first model call.
    """
    data = env.spec.data
    if isinstance(data, str | os.PathLike) and os.path.isfile(data) and os.path.getsize(data) < 2**26:
        head = list(itertools.islice(examples, _READ_ONCE + 1))
        if len(head) <= _READ_ONCE:
            return len(head), iter(head)
        examples = itertools.chain(iter(head), examples)
        again = env._read_examples(split, collections.Counter())
        return sum(1 for _ in itertools.islice(again, limit)), examples
    if data is not None and not isinstance(data, list):
        return limit, examples
    # An environment's own rows may be slow, endless or readable only once, so only a few are read ahead.
    taken, error = take(examples, 1000)
    more, error = ([], error) if error else take(examples, 1)

    def resumed() -> Iterator[Example]:
        yield from (*taken, *more)
        if error:
            raise error
        yield from examples

    return limit if error or more else len(taken), resumed()


def _check_resumable(writer: RunWriter, meta: dict[str, Any], env: Env) -> None:
    previous, stored = writer.previous or {}, writer.stored()
    if not stored:
        return
    refusal = f"Cannot resume {writer.folder}:"
    advice = f"Choose another --out, or score its transcripts again with `benchmax rescore {writer.folder}`."
    if previous.get("training"):
        raise UsageError(f"{refusal} it holds the rollouts of a training. {advice}")
    if previous.get("digest") != meta["digest"]:
        raise UsageError(f"{refusal} the code, options or plugins have changed. {advice}")
    for key in (
        "model",
        "sampling",
        "group_size",
        "text_tools",
        "capture_tokens",
        "reward_weights",
        "agent",
        "roles",
    ):
        if previous.get(key) != meta.get(key):
            raise UsageError(f"{refusal} it has {key} {previous.get(key)!r}, not {meta.get(key)!r}.")
    if previous.get("cast_digest") != meta.get("cast_digest"):
        raise UsageError(f"{refusal} the code of its agent or opponent has changed. Choose another --out.")
    if (previous.get("split") or "eval") != (meta["split"] or "eval"):
        raise UsageError(f"{refusal} it ran the split {previous.get('split') or 'eval'!r}.")
    # The bound is for generators that never end.
    for example in itertools.islice(
        env._read_examples(meta["split"], collections.Counter()), 10 * len(stored) + 10**6
    ):
        if example.id in stored and stored.pop(example.id) != fingerprint(example):
            raise UsageError(
                f"{refusal} the prompt or gold of example {example.source_id or example.id} has changed. {advice}"
            )
        if not stored:
            return
    raise UsageError(f"{refusal} {len(stored)} of its examples are not in this data. Choose another --out.")
