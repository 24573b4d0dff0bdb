"""Scoring stored transcripts again, into a new run."""

from __future__ import annotations

import asyncio
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._data._mapping import merged_reading
from .._kernel._env import Env
from .._kernel._errors import DataError, UsageError
from .._kernel._records import Conversation, Example, Outcome, as_scored
from .._kernel._replay import replay
from .._kernel._tracking import logger
from .._loading._make import make
from .._plumbing._json import dumps, loads
from .._plumbing._threads import finish_despite_cancel, in_thread
from ._batches import for_each
from ._blocks import group_key
from ._changes import compare_scores
from ._prepared import prepared_groups
from ._reader import META, Run
from ._recording import new_meta, recording, warn_of_idle_weights
from ._runner import Progress
from ._stored import Stored
from ._writer import RunWriter

_COPIED = (
    "model",
    "base_url",
    "sampling",
    "split",
    "group_size",
    "text_tools",
    "capture_tokens",
    "agent",
    "roles",
    "cast_digest",
)
# After any other failure the episode was cut short, and scoring what is left would blame the model for it.
_COMPLETE = ("reward", "group_reward")
_PLACEHOLDER = re.compile(r'"<(redacted|[\w.]+:[\w.<>]+)>"')


def is_run(source: str | os.PathLike[str]) -> bool:
    path = Path(source).expanduser()
    return path.is_dir() or (path.name in (META, "rollouts.jsonl") and path.with_name(META).is_file())


def env_of(
    run: Run,
    name: str | None = None,
    data: Any = None,
    plugins: Sequence[Any] = (),
    options: Mapping[str, Any] = {},
    **reading: Any,
) -> Env:
    """Build a run's environment as it is today. The arguments replace or add to what the run recorded."""
    spec = run.meta["env"]
    name, recorded = name or spec["name"], {**spec["options"], **options}
    named = [item if isinstance(item, str) else item[0] for item in plugins]
    kept = [item for item in spec["plugins"] if (item if isinstance(item, str) else item[0]) not in named]
    stored = [("name", name, "--env"), ("plugins", kept, "--plugin, or pass env= in Python")]
    for key, value, flag in stored + [(key, value, f"-o {key}=...") for key, value in recorded.items()]:
        if _PLACEHOLDER.search(dumps(value).decode()):
            raise UsageError(
                f"The run could not store {key!r}, a secret or a Python object. Give it again with {flag}."
            )
    other_data = bool(data) and os.path.abspath(str(data)) != spec["data"]
    reading = merged_reading(spec, reading, other_data=other_data)
    return make(name, data=data or spec["data"], plugins=[*kept, *plugins], options=recorded, **reading)


def _differ(stored: Any, today: Any) -> bool:
    return bool(stored != loads(dumps(today)))


def _todays_examples(env: Env, run: Run) -> dict[str, Example]:
    """Return the run's examples that differ in today's data, such as by a corrected gold."""
    stored = {example.id: example for example in run.examples()}
    changed, count, replaced = {}, len(stored), 0
    try:
        for example in itertools.islice(env.examples(run.meta.get("split")), 10 * count + 10**6):
            old = stored.pop(example.id, example)
            if _differ(old.messages, example.messages) and _differ(old.ground_truth, example.ground_truth):
                replaced += 1  # The id now names another task, which the model never saw.
            elif old != example:
                changed[example.id] = example
            if not stored:
                break
    except UsageError as error:
        if env.spec.data is not None and os.path.exists(str(env.spec.data)):
            raise
        logger.warning("%s", error)
    if missing := len(stored) + replaced:
        logger.warning(
            "%d of %d examples are not in today's data, so their stored golds are used.", missing, count
        )
    return changed


def _stored_groups(env: Env, run: Run) -> Iterator[list[Outcome]]:
    changed = _todays_examples(env, run)
    for group in run.groups():
        if not group[0].example.messages:
            raise DataError(f"{run.folder} lacks the example {group[0].example_id} in examples.jsonl.")
        yield [outcome.replace(example=changed.get(outcome.example_id, outcome.example)) for outcome in group]


async def _score_again(env: Env, stored: Outcome) -> Outcome:
    if stored.error and stored.error.get("stage") not in _COMPLETE:
        return stored
    outcome = await replay(env, stored)
    if not stored.usage:  # A prepared transcript, which may lack the tools' results.
        return outcome.replace(rollout_id=stored.rollout_id)
    said = [[m["content"] for m in o.completion if m["role"] == "tool"] for o in (as_scored(stored), outcome)]
    if outcome.scored and said[0] != said[1]:
        outcome.logs.append(
            "Replayed tool results differ from those that the model saw, which are the ones kept."
        )
    kept = ("rollout_id", "messages", "prompt_length", "usage", "tokens", "stop_reason", "role", "episode")
    return outcome.replace(
        **{name: getattr(stored, name) for name in kept},
        conversations=stored.conversations and [_with_new_score(c, outcome) for c in stored.conversations],
        info=outcome.info | ({"tools": stored.info.get("tools", [])} if stored.episode else {}),
    )


def _with_new_score(stored: Conversation, replayed: Outcome) -> Conversation:
    now = next((other for other in replayed.conversations or () if other.role == stored.role), Conversation())
    return stored.replace(rewards=now.rewards, reward=now.reward, advantage=None)


async def rescore(
    source: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    env: Env | None = None,
    split: str | None = None,
    in_flight: int = 32,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Replay a run, or a file of prepared transcripts, into the run `out`, and return its summary.

    For a run, `env` defaults to the one recorded, and the summary's `changes` lists the rewards and group
    rankings that changed. `split` says where a file's ids are looked up. An interrupted rescore resumes.
    """
    run = Run(source) if is_run(source) else None
    if run is not None:
        if run.folder.resolve() == Path(out).expanduser().resolve():
            raise UsageError("A rescore writes a new run. Choose another --out.")
        scorer = env or env_of(run)
        groups, facts = (
            _stored_groups(scorer, run),
            {key: run.meta[key] for key in _COPIED if key in run.meta},
        )
    elif env is None:
        raise UsageError(
            f"{source} is not a run's folder. To score a file of transcripts, name the environment with --env."
        )
    else:
        scorer = env
        groups, facts = (
            await in_thread(prepared_groups, env, source, split),
            {"model": "prepared transcripts"},
        )
    meta = new_meta(scorer, facts | {"rescored_from": os.path.abspath(run.folder if run else source)})
    with RunWriter(out) as writer:
        if writer.previous and any(
            writer.previous.get(key) != meta[key] for key in ("rescored_from", "digest")
        ):
            raise UsageError(f"{out} already holds another run. Choose a new folder.")
        if writer.previous and writer.previous.get("status") == "finished":
            raise UsageError(f"{out} already holds a finished rescore. Choose a new folder.")
        stored = await finish_despite_cancel(in_thread(Stored, writer.folder))
        await finish_despite_cancel(in_thread(writer.recover, stored))

        async def score(group: list[Outcome]) -> None:
            outcomes = await scorer.score_group(
                await asyncio.gather(*(_score_again(scorer, o) for o in group))
            )
            writer.add(
                group[0].example,
                [
                    outcome.replace(group_id=group[0].group_id, step=group[0].step, part=group[0].part)
                    for outcome in outcomes
                ],
            )
            if progress:
                progress(writer.summary, run.meta.get("summary", {}).get("groups") or None if run else None)

        async with recording(writer, meta, scorer):
            owed = (group for group in groups if group_key(group[0]) not in stored.keys)
            await for_each(owed, score, max(1, in_flight // meta.get("group_size", 1)))
        if run is not None:
            meta["summary"]["changes"] = await in_thread(compare_scores, run, Run(out))
            writer.write_meta(meta)
    summary: dict[str, Any] = meta["summary"]
    warn_of_idle_weights(scorer, summary)
    return summary
