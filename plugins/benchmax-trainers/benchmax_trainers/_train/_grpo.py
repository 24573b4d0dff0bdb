"""TRL's GRPO, fed by a sampler, with every group stored and the sampler in each checkpoint."""

from __future__ import annotations

import json
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import datasets
import transformers
import trl
from tqdm import tqdm

from benchmax import Cast, Env, Example, FatalError, Outcome, Segment
from benchmax.utils import replacing

from .._samplers import Sampler, has_signal
from .._signals import metrics, trainable
from .._trl_turns import gather
from ..trl import TRLAdapter
from ._model import micro_batches, spare_memory_for, trainer_settings
from ._output import is_first_process, say
from ._preparation import leaves
from ._settings import Settings

_SAMPLER_STATE = "sampler.json"  # It is written last, so a checkpoint that has it is whole.
_FIRST_GROUPS = 8
_MAX_UNSCORED_STEPS = 3


def last_checkpoint(settings: Settings) -> tuple[int, Path | None]:
    whole = [file.parent for file in settings.checkpoints.glob(f"checkpoint-*/{_SAMPLER_STATE}")]
    return max(((int(folder.name.partition("-")[2]), folder) for folder in whole), default=(0, None))


def roles_in_training(env: Env, cast: Cast) -> int:
    """Return the most roles that the model plays in one rollout."""
    return max(len(cast.trained_roles(part)) or 1 for part in leaves(env))


class _SampledAdapter(TRLAdapter):
    """Asks the sampler for a step's examples when the step begins, whatever prompts TRL drew."""

    def __init__(self, env: Env, cast: Cast, sampler: Sampler, settings: Settings) -> None:
        super().__init__(env, cast=cast)
        self._rows_per_rollout = roles_in_training(env, cast)
        self._sampler, self._settings, self._turn_tokens = sampler, settings, settings.max_tokens
        self.groups: list[list[Outcome]] = []

    def _examples_for(self, prompts: list[Any], trainer: Any) -> list[Example]:
        drawn = [self._sampler.next() for _ in range(self._settings.groups)] if is_first_process() else []
        rollouts = [example for example in gather(trainer, drawn) for _ in range(self._settings.group_size)]
        share = len(prompts) // self._rows_per_rollout
        return rollouts[trainer.accelerator.process_index * share :][:share]

    def _score(self, trainer: Any, own: list[Outcome], size: int) -> list[Outcome]:
        everyone = super()._score(trainer, own, size)
        self.groups = [everyone[start : start + size] for start in range(0, len(everyone), size)]
        return everyone

    def _segments_of(self, outcome: Outcome, siblings: list[Outcome], filler: int) -> list[Segment]:
        """Equal rewards give no gradient, so such a group's tokens are spared the backward pass.

        They then do not count in the number of tokens by which the loss is divided.
        """
        return trainable(
            outcome if has_signal(siblings) else outcome.replace(tokens=None, conversations=None), filler
        )


class _Trainer(trl.GRPOTrainer):  # type: ignore[misc]
    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """TRL pads each prompt to the step's longest. A backward pass needs only its own longest."""
        width = int(inputs["prompt_mask"].sum(1).max())
        trimmed = {key: inputs[key][:, -width:] for key in ("prompt_ids", "prompt_mask")}
        spare_memory_for(self.model, trimmed["prompt_ids"].numel() + inputs["completion_ids"].numel())
        return super().compute_loss(model, inputs | trimmed, *args, **kwargs)


class _Steps(transformers.TrainerCallback):  # type: ignore[misc]
    """What follows each step, in the first process."""

    def __init__(
        self,
        adapter: _SampledAdapter,
        sampler: Sampler,
        settings: Settings,
        store: Callable[[int, list[list[Outcome]]], None],
        evaluate: Callable[[int], None],
    ) -> None:
        self._adapter, self._sampler, self._settings = adapter, sampler, settings
        self._store, self._evaluate = store, evaluate
        self._began, self._first_step = time.monotonic(), last_checkpoint(settings)[0]
        self._first_groups: list[bool] = []
        self._unscored_steps = 0

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step, settings, groups = state.global_step, self._settings, self._adapter.groups
        if not is_first_process():
            return
        self._store(step, groups)
        for group in groups:
            self._sampler.tell(group)
        numbers = _step_metrics(groups)
        self._adapter.env.emit("step", step=step, metrics={f"train/{name}": v for name, v in numbers.items()})
        left = (time.monotonic() - self._began) / (step - self._first_step) * (settings.steps - step)
        reward = f"{numbers['reward']:.3f}" if "reward" in numbers else "none"
        say(
            f"Step {step}/{settings.steps}: reward {reward}, no signal in {numbers['no_signal']:.0%} of groups, "
            f"{numbers['unscored']:.0%} unscored, {tqdm.format_interval(left)} left"
        )
        self._watch(groups)
        if settings.eval_every and step % settings.eval_every == 0 and step < settings.steps:
            self._evaluate(step)

    def _watch(self, groups: list[list[Outcome]]) -> None:
        scored = any(outcome.scored for group in groups for outcome in group)
        self._unscored_steps = 0 if scored else self._unscored_steps + 1
        if self._unscored_steps == _MAX_UNSCORED_STEPS:
            cause = (groups[0][0].error or {}).get("message")
            raise FatalError(f"No rollout was scored for {_MAX_UNSCORED_STEPS} steps: {cause}")
        if self._first_step == 0 and len(self._first_groups) < _FIRST_GROUPS and scored:
            self._first_groups += map(has_signal, groups)
            is_last = self._settings.steps * len(groups) <= len(self._first_groups)
            if (len(self._first_groups) >= _FIRST_GROUPS or is_last) and not any(self._first_groups):
                more = "more --warm-start-steps" if self._settings.warm_start else "--warm-start"
                say(
                    f"The first {len(self._first_groups)} groups carry no signal: siblings earn the same, so there is "
                    f"nothing to learn from. If they all fail, try {more}, more --max-tokens or easier examples."
                )

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if is_first_process():
            with replacing(
                self._settings.checkpoints / f"checkpoint-{state.global_step}" / _SAMPLER_STATE
            ) as draft:
                draft.write_text(json.dumps(self._sampler.state()))


def _step_metrics(groups: Sequence[Sequence[Outcome]]) -> dict[str, float]:
    rows = [
        metrics(outcome)
        | {"completion_tokens": float(outcome.usage.get("completion_tokens", 0))}
        | ({} if outcome.reward is None else {"reward": outcome.reward})
        for group in groups
        for outcome in group
    ]
    means = {
        name: statistics.fmean(r[name] for r in rows if name in r) for name in {n for r in rows for n in r}
    }
    return means | {"no_signal": statistics.fmean(not has_signal(group) for group in groups)}


def run_grpo(
    model: Any,
    tokenizer: Any,
    env: Env,
    cast: Cast,
    sampler: Sampler,
    settings: Settings,
    *,
    processes: int,
    store: Callable[[int, list[list[Outcome]]], None],
    evaluate: Callable[[int], None],
) -> None:
    """Train from the last checkpoint to the last step. `evaluate` is called with the step, now and then."""
    checkpoint = last_checkpoint(settings)[1]
    if checkpoint:
        sampler.restore(json.loads((checkpoint / _SAMPLER_STATE).read_text()))
    groups = settings.groups * roles_in_training(env, cast)  # To TRL, each role of an example is a group.
    config = trl.GRPOConfig(
        max_steps=settings.steps,
        num_generations=settings.group_size,
        temperature=settings.temperature,
        learning_rate=settings.rate,
        lr_scheduler_type="constant",  # So that a resume may ask for more steps.
        max_completion_length=None,
        use_transformers_continuous_batching=True,
        save_steps=settings.save_every,
        save_total_limit=2,
        ignore_data_skip=True,
        **micro_batches(groups * settings.group_size // processes, settings.micro_batch),
        **trainer_settings(settings, model.device),
    )
    with _SampledAdapter(env, cast, sampler, settings) as adapter:
        trainer = _Trainer(
            model,
            args=config,
            processing_class=tokenizer,
            # TRL only counts these rows. The sampler says what each stands for.
            train_dataset=datasets.Dataset.from_dict({"prompt": [""] * groups * settings.steps}),
            reward_funcs=adapter.reward_funcs,
            rollout_func=adapter.rollout_func,
            callbacks=[_Steps(adapter, sampler, settings, store, evaluate)],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
