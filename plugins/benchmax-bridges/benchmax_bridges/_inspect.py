"""Inspect's tasks."""

from __future__ import annotations

import contextlib
import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

import benchmax

from ._bridge import named_or_only
from ._peer_loop import Ask, PeerLoopEnv, Verdict

_NEEDS_A_SANDBOX = "needs Inspect's sandbox, which benchmax does not start. For container tasks, use harbor."


class Inspect(PeerLoopEnv):
    """An Inspect task. Its solver plays against our policy, and its scorer gives the reward.

    `--data` replaces the task's samples, and `info["scores"]` keeps every scorer's value.

    Args:
        task: A registered name such as `inspect_evals/gsm8k`, or `file.py[@function]`.
        config: Arguments for the task's function, as Inspect's `-T` gives them.
        score: The scorer, or `scorer.part`, that is the reward. By default the task's headline, or else the first.
        grader: The model that scorers ask, named as in Inspect: `openai/gpt-4o`.
    """

    name = "inspect"

    def __init__(
        self,
        *,
        task: str,
        config: dict[str, Any] | None = None,
        score: str | None = None,
        grader: str | None = None,
    ) -> None:
        self._require("inspect_ai")
        self._task, self._score, self._grader = self._build(task, config or {}), score, grader
        if self._task.sandbox or any(sample.sandbox for sample in self._task.dataset):
            raise benchmax.UsageError(f"The task {task} {_NEEDS_A_SANDBOX}")
        if not self._task.scorer:
            raise benchmax.UsageError(f"The task {task} has no scorer, so it has no reward.")
        for feature in ("approval", "review", "sentinel", "sample_source"):
            if getattr(self._task, feature, None):
                raise benchmax.UsageError(
                    f"The task {task} uses Inspect's {feature}, which benchmax does not run."
                )
        self._metadata = {_key(sample): sample.metadata for sample in self._task.dataset}

    def _build(self, name: str, config: dict[str, Any]) -> Any:
        from inspect_ai._util.registry import is_registry_object, registry_lookup

        function: Any
        if file := self._import_file("task", name):
            found = {
                key: value for key, value in vars(file.module).items() if is_registry_object(value, "task")
            }
            function = named_or_only(file.path, file.name, found, "@task")
        elif function := registry_lookup("task", name):
            self._imports += (function.__module__,)
        else:
            raise benchmax.UsageError(
                f"Inspect has no task {name!r}. Give file.py[@function], or PACKAGE/NAME of an installed package."
            )
        # As in Inspect, a task's data is found from its own folder.
        with contextlib.chdir(file.path.parent) if file else contextlib.nullcontext():
            return function(**config)

    def rows(self, split: str) -> Iterator[Any]:
        """A task has one data set, which is given for any split."""
        return map(_example_of, self._task.dataset)

    async def lifespan(self) -> AsyncIterator[None]:
        await self._try_one_episode(_example_of(self._task.dataset[0]))
        yield

    async def _play(self, example: benchmax.Example, ask: Ask) -> Verdict:
        from inspect_ai.dataset import Sample

        from ._inspect_episode import play
        from ._inspect_messages import from_prompt

        gold = example.ground_truth
        target = [str(item) for item in gold] if isinstance(gold, list) else str("" if gold is None else gold)
        if "sample" in example.info:
            sample = Sample(**example.info["sample"], target=target)
            if example.info.get("metadata_is_not_json"):
                sample.metadata = self._metadata[_key(sample)]
        else:  # A row of the user's own data.
            sample = Sample(from_prompt(example.messages), target=target, metadata=example.info)
        return await play(self._task, sample, ask, grader=self._grader, score=self._score)


def _text_of(sample: Any) -> str:
    return (
        sample.input
        if isinstance(sample.input, str)
        else "\n\n".join(message.text for message in sample.input)
    )


def _key(sample: Any) -> str:
    return _text_of(sample) if sample.id is None else str(sample.id)


def _example_of(sample: Any) -> benchmax.Example:
    """Keep the whole sample, since a task may shuffle its choices anew in each process."""
    fields = sample.model_dump(mode="json", include={"input", "choices", "id"}, exclude_none=True)
    for message in fields["input"] if isinstance(fields["input"], list) else ():
        message.pop("id", None)  # It is random.
    is_json = False
    with contextlib.suppress(TypeError, ValueError):
        is_json = json.loads(json.dumps(sample.metadata)) == sample.metadata
    info = (
        {"sample": fields | {"metadata": sample.metadata}}
        if is_json
        else {"sample": fields, "metadata_is_not_json": True}
    )
    label = "\n".join([_text_of(sample), *(sample.choices or ())]).strip() or f"Sample {sample.id}"
    return benchmax.Example(
        source_id=None if sample.id is None else str(sample.id),
        messages=[{"role": "user", "content": label}],
        ground_truth=sample.target or None,
        info=info,
    )
