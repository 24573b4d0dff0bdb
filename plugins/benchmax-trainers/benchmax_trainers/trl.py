"""Train with TRL's `GRPOTrainer`, through `rollout_func`."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import benchmax
from benchmax import Cast, Env, Example, Outcome, Segment, UsageError

from ._host import keep_open, release, submit
from ._pretrained import turn_off_telemetry
from ._rows import examples_in_shares, text_prompt
from ._segments import SegmentPacker
from ._signals import by_role, metrics, neutral_reward, trainable, warn_if_unscored
from ._trl_turns import gather, play_batch

__all__ = ["TRLAdapter"]

# TRL hands `rollout_func` only the prompts, and two examples may share one, so its messages carry this key.
_KEY = "benchmax_example"


class TRLAdapter:
    """Supplies `GRPOTrainer` with an environment's data set, rollouts and rewards.

        with TRLAdapter("math") as adapter:
            GRPOTrainer(model, args=GRPOConfig(...), **adapter.trainer_arguments()).train()

    `max_completion_length` bounds all that follows the prompt, tool results included. Beside reward functions
    of your own, an unscored rollout is masked and gets its siblings' mean from ours.

    Args:
        env: An environment, or what `benchmax.make` takes: a name, a file or a bundle.
        data, plugins, options: For `benchmax.make`.
        cast: A `benchmax.Cast`, for an agent around the model or for a game's opponents.
    """

    _turn_tokens: int | None = None  # A limit for one reply, within `max_completion_length`.
    # TRL gives a row one advantage, so a row is one role of a rollout. With too few rows, groups take turns.
    _rows_per_rollout = 1

    def __init__(
        self,
        env: Env | str | os.PathLike[str] | type,
        /,
        *,
        data: Any = None,
        plugins: Sequence[Any] = (),
        options: Mapping[str, Any] | None = None,
        cast: Cast | None = None,
    ) -> None:
        if isinstance(env, Env) and (data is not None or plugins or options):
            raise UsageError("data, plugins and options go with a name; this environment is already made.")
        self.env = (
            env if isinstance(env, Env) else benchmax.make(env, data=data, plugins=plugins, options=options)
        )
        self._cast = cast or Cast(self.env)
        self.outcomes: list[Outcome] = []
        """This process's share of the latest batch."""
        self._examples: dict[str, Example] = {}
        self._packer = SegmentPacker()
        turn_off_telemetry()

    def __enter__(self) -> Self:
        submit(keep_open(self.env)).result()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the environment. Without this it stays open until the process exits."""
        submit(release(self.env)).result()

    def dataset(self, split: str | None = None, *, limit: int | None = None) -> Any:
        """Return a split as a `datasets.Dataset`. A mixture's small parts repeat. Golds stay in this process."""
        from datasets import Dataset

        rows = []
        for example in itertools.islice(examples_in_shares(self.env, split), limit):
            key = f"{split or ''}/{example.id}"  # Two splits may number their rows alike.
            self._examples[key] = example
            prompt = [{**message, _KEY: key} for message in text_prompt(self.env, example)]
            rows.append({"prompt": prompt, "example_id": example.id})
        if not rows:
            raise UsageError(f"{self.env.name} has no examples in the split {split or 'eval'!r}.")
        return Dataset.from_list(rows)

    @property
    def reward_funcs(self) -> list[Callable[..., list[float | None]]]:
        """One function, which gives each rollout's total and logs its named rewards."""

        def benchmax(
            benchmax_reward: list[float | None],
            benchmax_metrics: list[dict[str, float]],
            log_metric: Callable[[str, float], None],
            **_: Any,
        ) -> list[float | None]:
            for numbers in benchmax_metrics:
                for name, value in numbers.items():
                    log_metric(f"benchmax/{name}", value)
            return list(benchmax_reward)

        return [benchmax]

    def trainer_arguments(
        self, split: str | None = "train", *, eval_split: str | None = None
    ) -> dict[str, Any]:
        """Return `train_dataset`, `reward_funcs`, `rollout_func` and, if asked for, `eval_dataset`."""
        arguments = {"train_dataset": self.dataset(split), "reward_funcs": self.reward_funcs}
        if eval_split is not None:
            arguments["eval_dataset"] = self.dataset(eval_split)
        return arguments | {"rollout_func": self.rollout_func}

    def rollout_func(self, prompts: list[Any], trainer: Any) -> dict[str, Any]:
        """Play one rollout for each prompt. TRL has already repeated each `num_generations` times."""
        if trainer.tools:
            raise UsageError(
                "Give GRPOTrainer no tools or environment_factory: the environment brings its own."
            )
        is_filtered = trainer.args.top_p < 1 or (trainer.args.top_k or 0) > 0 or (trainer.args.min_p or 0) > 0
        if trainer.use_vllm and is_filtered and trainer.args.vllm_importance_sampling_correction:
            raise UsageError(
                "With vLLM and top_p, top_k or min_p, TRL needs a sampling mask that rollout_func cannot hand it, and "
                "its importance ratios would be biased. Drop them, or set vllm_importance_sampling_correction=False."
            )
        size = trainer.num_generations if trainer.model.training else trainer.num_generations_eval
        tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
        examples = self._examples_for(prompts, trainer)
        submit(keep_open(self.env)).result()
        played = play_batch(trainer, self.env, self._cast, examples, self._turn_tokens)
        everyone, rank = self._score(trainer, played, size), trainer.accelerator.process_index
        self.outcomes = everyone[rank * len(played) :][: len(played)]
        for outcome in self.outcomes:
            warn_if_unscored(outcome)
        rows, first = self._rows(everyone, size, trainer.state.global_step), rank * len(prompts)

        # None leaves a row out of TRL's baseline only if no other function rewards it.
        alone = len(trainer.reward_funcs) == 1
        rewards, numbers, segments = [], [], []
        for position, outcome in enumerate(rows[first : first + len(prompts)], first):
            siblings = rows[position - position % size :][:size]
            rewards.append(outcome.reward if outcome.scored or alone else neutral_reward(siblings))
            own = self._segments_of(outcome, siblings, tokenizer.eos_token_id)
            segments.append(self._packer.pack(own, trainer.model, trainer.ref_model))
            numbers.append(metrics(outcome) | {"segments": float(len(own))})
        return {
            "prompt_ids": [segment.prompt_ids for segment in segments],
            "completion_ids": [segment.ids for segment in segments],
            "env_mask": [segment.mask for segment in segments],
            "logprobs": [segment.logprobs for segment in segments] if trainer.use_vllm else None,
            "benchmax_reward": rewards,
            "benchmax_metrics": numbers,
        }

    def _rows(self, everyone: list[Outcome], size: int, step: int) -> list[Outcome]:
        """Lay the outcomes out so that each of TRL's groups is one role's, which keeps advantages within a role."""
        rows = []
        for number, start in enumerate(range(0, len(everyone), size)):
            sides = by_role(everyone[start : start + size])
            for n in range(self._rows_per_rollout):
                side = sides[(step + number + n) % len(sides)]
                # A part of a mixture may have fewer roles than there are rows. It is trained on only once.
                rows += side if n < len(sides) else [o.replace(tokens=None, conversations=None) for o in side]
        return rows

    def _segments_of(self, outcome: Outcome, siblings: list[Outcome], filler: int) -> list[Segment]:
        return trainable(outcome, filler)

    def _examples_for(self, prompts: list[Any], trainer: Any) -> list[Example]:
        return [self._example(prompt) for prompt in prompts]

    def _example(self, prompt: Any) -> Example:
        key = prompt[0].get(_KEY) if isinstance(prompt, list) and prompt else None
        if key not in self._examples:
            raise UsageError(
                "This prompt is not from the adapter. Build the data set with its `dataset` method."
            )
        return self._examples[key]

    def _score(self, trainer: Any, own: list[Outcome], size: int) -> list[Outcome]:
        """Return every process's outcomes. A group may span several; the one where it starts scores it."""
        everyone = gather(trainer, own)
        first = trainer.accelerator.process_index * len(own)
        starts = [position for position in range(first, first + len(own)) if position % size == 0]
        groups = [everyone[start : start + size] for start in starts]
        if any(len({outcome.example_id for outcome in group}) > 1 for group in groups):
            raise UsageError(
                f"TRL's batch does not repeat each prompt {size} times in a row, so it has no groups."
            )
        scoring = [submit(self.env.score_group(group)) for group in groups]
        return gather(trainer, [outcome for future in scoring for outcome in future.result()])
