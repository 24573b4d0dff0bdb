"""One sample of an Inspect task: its solver, against our policy, and then its scorers.

`inspect_ai.eval` runs whole tasks and writes logs, so this sets up the same context for a single sample.
"""

from __future__ import annotations

import contextlib
import copy
import math
from typing import Any

from inspect_ai import Task
from inspect_ai._eval.task.generate import task_generate
from inspect_ai._eval.task.run import resolve_plan
from inspect_ai._eval.task.util import sample_messages
from inspect_ai.dataset import Sample
from inspect_ai.log._samples import active_sample
from inspect_ai.log._transcript import Transcript, init_transcript
from inspect_ai.model import (
    GenerateConfig,
    Model,
    ModelAPI,
    ModelName,
    ModelOutput,
    get_model,
    modelapi,
)
from inspect_ai.model._model import init_active_model, init_model_roles, init_sample_model_data
from inspect_ai.scorer import Target, value_to_float
from inspect_ai.scorer._score import init_scoring_context
from inspect_ai.scorer._scorer import unique_scorer_name
from inspect_ai.solver import Generate, TaskState
from inspect_ai.solver._task_state import sample_state, set_sample_state
from inspect_ai.util import LimitExceededError, turn_limit
from inspect_ai.util._store import init_subtask_store

import benchmax

from ._bridge import did_you_mean
from ._inspect_messages import from_completion, to_openai
from ._peer_loop import Ask, Verdict

# A request waits here for as long as the rollout's driver likes, so none may queue behind another or time out.
_UNLIMITED = GenerateConfig(max_connections=10**6, max_retries=0, batch=False)
_GRADES = ("C", "I", "P", "N", "yes", "no", "true", "false")


@modelapi(name="benchmax")
class _Policy(ModelAPI):  # type: ignore[misc]
    def __init__(self, ask: Ask | None) -> None:
        super().__init__("policy")
        self.ask = ask

    async def generate(self, input: Any, tools: Any, tool_choice: Any, config: Any) -> ModelOutput:
        assert self.ask is not None
        functions = [
            tool.model_dump(include={"name", "description", "parameters"}, exclude_none=True)
            for tool in tools
        ]
        completion = await self.ask([*map(to_openai, input)], [{"function": f} for f in functions])
        if completion is None:
            raise LimitExceededError("custom", value=0, limit=0, message="The model has no more turns.")
        return from_completion(completion)


class _Model(Model):  # type: ignore[misc]
    async def generate(
        self, input: Any, tools: Any = (), tool_choice: Any = None, config: Any = None, cache: Any = None
    ) -> ModelOutput:
        if self.api.ask is None:
            raise benchmax.UsageError(
                "The task's scorer asks a model, and the policy must not grade itself. "
                "Name a grader as Inspect does: -o grader=PROVIDER/MODEL."
            )
        # A reply from Inspect's cache would be another rollout's.
        config = (config or GenerateConfig()).merge(_UNLIMITED)
        return await super().generate(input, tools or [], tool_choice, config, cache=False)


async def play(task: Task, sample: Sample, ask: Ask, *, grader: str | None, score: str | None) -> Verdict:
    config = task.config.merge(_UNLIMITED)
    policy = _Model(_Policy(ask), config)
    judge = get_model(grader) if grader else _Model(_Policy(None), config)
    state = TaskState(
        model=ModelName(policy),
        sample_id=sample.id or 0,
        epoch=1,
        input=sample.input,
        messages=sample_messages(sample),
        target=Target(sample.target),
        choices=sample.choices,
        message_limit=task.message_limit,
        metadata=copy.deepcopy(sample.metadata),
        scores={},
    )
    init_active_model(policy, config)
    init_model_roles({**(task.model_roles or {}), **({"grader": judge} if grader else {})})
    init_sample_model_data()
    init_transcript(transcript := Transcript())
    init_subtask_store(state.store)
    init_scoring_context(task.scorer, state.target)
    set_sample_state(state)

    async def generate(
        state: TaskState, tool_calls: Any = "loop", cache: Any = None, **settings: Any
    ) -> TaskState:
        return await task_generate(policy, state, tool_calls, False, config.merge(settings))

    active = active_sample(
        **dict.fromkeys(("token_limit", "cost_limit", "time_limit", "working_limit")),
        task=task.name,
        log_location="",
        model=str(state.model),
        sample=sample.model_copy(update={"id": state.sample_id}),
        epoch=1,
        message_limit=task.message_limit,
        fails_on_error=True,
        transcript=transcript,
        eval_id="",
        sample_uuid=state.uuid,
    )
    async with active:
        values = await _solve_and_score(task, state, generate, judge)
    headline = task.headline_metric
    chosen = score or ".".join(filter(None, [headline.scorer, headline.score] if headline else ()))
    return Verdict({"score": _as_number(*_choose(values, chosen))}, {"scores": values})


async def _solve_and_score(task: Task, state: TaskState, generate: Generate, judge: Model) -> dict[str, Any]:
    try:
        with contextlib.suppress(LimitExceededError), state._message_limit, turn_limit(task.turn_limit):
            set_sample_state(await resolve_plan(task, None)(state, generate))
        state = sample_state() or state
        state.completed = True
        init_active_model(judge, GenerateConfig())
        return await _score(task, state)
    finally:
        if task.cleanup:
            await task.cleanup(state)


async def _score(task: Task, state: TaskState) -> dict[str, Any]:
    """Return each scorer's value by its name, and each part of a value that has several as `scorer.part`."""
    values: dict[str, Any] = {}
    names: list[str] = []
    for scorer in task.scorer:
        names.append(name := unique_scorer_name(scorer, names))
        if (result := await scorer(state, state.target)) is not None:
            state.scores[name] = result
        value = result and result.value
        values |= (
            {f"{name}.{key}": part for key, part in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return values


def _choose(values: dict[str, Any], wanted: str) -> tuple[str, Any]:
    for name, value in values.items():
        if not wanted or wanted in (name, *name.split(".", 1)):
            return name, value
    if any(wanted.partition(".")[0] == name for name in values):
        raise ValueError(f"The scorer gave no {wanted!r} for this episode.")
    raise benchmax.UsageError(f"The task has no score named {wanted!r}. {did_you_mean(wanted, values)}")


def _as_number(name: str, value: Any) -> float:
    """Inspect counts a value that it cannot read as 0, with a warning."""
    if isinstance(value, str) and (value in _GRADES or value.lower() in _GRADES):
        return float(value_to_float()(value))
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(number := float(value)):
            return number
    if value is None or isinstance(value, float):
        raise ValueError(f"The scorer {name} left the episode unscored.")
    raise benchmax.UsageError(
        f"The score {name} is {value!r:.80}, not a number. Choose another with -o score=NAME."
    )
