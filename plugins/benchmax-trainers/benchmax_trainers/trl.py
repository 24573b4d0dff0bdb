"""Train with TRL's `GRPOTrainer`, through `rollout_func`."""

from __future__ import annotations

import asyncio
import concurrent.futures
import itertools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import attrs

import benchmax
from benchmax import Env, Example, Outcome, Sample, UsageError, play

from ._host import keep_open, release, submit
from ._policy import TokenPolicy
from ._rows import text_prompt
from ._signals import longest, metrics, neutral_reward, trainable, warn_if_unscored

__all__ = ["TRLAdapter"]

# TRL hands `rollout_func` only the prompts, and two examples may share one, so its messages carry this key.
_KEY = "benchmax_example"
# How long a round waits for one more rollout. Some may be queueing for a slot that those in the round hold.
_PATIENCE_SECONDS = 2.0


@attrs.frozen
class _Turn:
    position: int
    prompt: list[int]
    result: concurrent.futures.Future[Sample] = attrs.Factory(concurrent.futures.Future)


class _Rounds:
    """Collects the rollouts' turns into batches for the trainer's thread, which alone may use the model."""

    def __init__(self, rollouts: int) -> None:
        self.live = rollouts
        self._turns: list[_Turn] = []
        self._changed = threading.Condition()

    async def generate(self, position: int, prompt: list[int]) -> Sample:
        turn = _Turn(position, prompt)
        with self._changed:
            self._turns.append(turn)
            self._changed.notify()
        return await asyncio.wrap_future(turn.result)

    def ended(self, _: object) -> None:
        with self._changed:
            self.live -= 1
            self._changed.notify()

    def take(self) -> list[_Turn]:
        """Wait for the next batch. It is empty once every rollout has ended."""
        with self._changed:
            while self.live and len(self._turns) < self.live:
                if not self._changed.wait(_PATIENCE_SECONDS) and self._turns:
                    break
            turns, self._turns = self._turns, []
        return sorted(turns, key=lambda turn: turn.position)  # A seed then gives the same samples every time.


def _gather(trainer: Any, items: list[Any]) -> list[Any]:
    """Join every process's items, in order of rank."""
    if trainer.accelerator.num_processes == 1:
        return items
    from accelerate.utils import gather_object  # type: ignore[import-not-found,unused-ignore]

    return list(gather_object(items))


class TRLAdapter:
    """Supplies `GRPOTrainer` with an environment's data set, rollouts and rewards.

        with TRLAdapter("math") as adapter:
            GRPOTrainer(model, args=GRPOConfig(...), **adapter.trainer_arguments()).train()

    `max_completion_length` bounds all that follows the prompt, tool results included.

    Args:
        env: An environment, or what `benchmax.make` takes: a name, a file or a bundle.
        data, plugins, options: For `benchmax.make`.
    """

    def __init__(
        self,
        env: Env | str | os.PathLike[str] | type,
        /,
        *,
        data: Any = None,
        plugins: Sequence[Any] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(env, Env) and (data is not None or plugins or options):
            raise UsageError("data, plugins and options go with a name; this environment is already made.")
        self.env = (
            env if isinstance(env, Env) else benchmax.make(env, data=data, plugins=plugins, options=options)
        )
        self.outcomes: list[Outcome] = []
        """This process's share of the latest batch."""
        self._examples: dict[str, Example] = {}
        # TRL reports each trainer that is built, unless this is set.
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        if os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1":
            from huggingface_hub import constants

            constants.HF_HUB_DISABLE_TELEMETRY = True

    def __enter__(self) -> Self:
        submit(keep_open(self.env)).result()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the environment. Without this it stays open until the process exits."""
        submit(release(self.env)).result()

    def dataset(self, split: str | None = None, *, limit: int | None = None) -> Any:
        """Return a split as a `datasets.Dataset`. Golds stay in this process."""
        from datasets import Dataset

        rows = []
        for example in itertools.islice(self.env.examples(split), limit):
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
        size = trainer.num_generations if trainer.model.training else trainer.num_generations_eval
        tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
        examples = [self._example(prompt) for prompt in prompts]
        submit(keep_open(self.env)).result()
        everyone = self._score(trainer, self._play(trainer, tokenizer, examples), size)
        first = trainer.accelerator.process_index * len(prompts)
        self.outcomes = everyone[first : first + len(prompts)]

        # None leaves a row out of TRL's baseline only if no other function rewards it.
        alone = len(trainer.reward_funcs) == 1
        rewards, numbers, segments = [], [], []
        for position, outcome in enumerate(self.outcomes, first):
            warn_if_unscored(outcome)
            siblings = everyone[position - position % size :][:size]
            rewards.append(outcome.reward if outcome.scored or alone else neutral_reward(siblings))
            every_segment = trainable(outcome, tokenizer.eos_token_id)
            segments.append(longest(every_segment))
            numbers.append(metrics(outcome) | {"dropped_segments": len(every_segment) - 1.0})
        return {
            "prompt_ids": [segment.prompt_ids for segment in segments],
            "completion_ids": [segment.ids for segment in segments],
            "env_mask": [segment.mask for segment in segments],
            "logprobs": [segment.logprobs for segment in segments] if trainer.use_vllm else None,
            "benchmax_reward": rewards,
            "benchmax_metrics": numbers,
        }

    def _example(self, prompt: Any) -> Example:
        key = prompt[0].get(_KEY) if isinstance(prompt, list) and prompt else None
        if key not in self._examples:
            raise UsageError(
                "This prompt is not from the adapter. Build the data set with its `dataset` method."
            )
        return self._examples[key]

    def _play(self, trainer: Any, tokenizer: Any, examples: list[Example]) -> list[Outcome]:
        rounds, args = _Rounds(len(examples)), trainer.args
        config = trainer.accelerator.unwrap_model(trainer.model).config.get_text_config()
        context = args.vllm_max_model_length if trainer.use_vllm else None
        context = context or getattr(config, "max_position_embeddings", None)

        def policy(position: int) -> TokenPolicy:
            return TokenPolicy(
                tokenizer,
                lambda prompt, *_: rounds.generate(position, prompt),
                max_tokens=args.max_completion_length or context or 1024,
                max_completion_tokens=args.max_completion_length,
                max_context_tokens=context,
                stop_ids=trainer.eos_token_ids,
                template_arguments=args.chat_template_kwargs,
            )

        policies = [policy(position) for position in range(len(examples))]
        plays = [submit(play(self.env, *pair)) for pair in zip(examples, policies, strict=True)]
        try:
            for future in plays:
                future.add_done_callback(rounds.ended)
            # Generation is a collective step, so a process that has finished takes part until all have.
            while any(_gather(trainer, [bool(turns := rounds.take())])):
                for future in plays:
                    if future.done():
                        future.result()  # Stops at a FatalError.
                batch = [turn.prompt for turn in turns] or [[tokenizer.eos_token_id]]
                # The step of TRL's own tool loop: it knows vLLM, continuous batching, FSDP and DeepSpeed.
                ids, logprobs, *_ = trainer._generate_single_turn(batch, None, {}, 1)
                for n, turn in enumerate(turns):
                    if turn.result.set_running_or_notify_cancel():
                        sampled = None if logprobs is None else list(logprobs[n])
                        turn.result.set_result(
                            Sample(prompt_ids=turn.prompt, output_ids=ids[n], logprobs=sampled)
                        )
            return [future.result() for future in plays]
        finally:
            for future in plays:
                future.cancel()

    def _score(self, trainer: Any, own: list[Outcome], size: int) -> list[Outcome]:
        """Return every process's outcomes. A group may span several; the one where it starts scores it."""
        everyone = _gather(trainer, own)
        first = trainer.accelerator.process_index * len(own)
        starts = [position for position in range(first, first + len(own)) if position % size == 0]
        groups = [everyone[start : start + size] for start in starts]
        if any(len({outcome.example_id for outcome in group}) > 1 for group in groups):
            raise UsageError(
                f"TRL's batch does not repeat each prompt {size} times in a row, so it has no groups."
            )
        scoring = [submit(self.env.score_group(group)) for group in groups]
        return _gather(trainer, [outcome for future in scoring for outcome in future.result()])
