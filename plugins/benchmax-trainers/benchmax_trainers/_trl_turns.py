"""Playing a batch of rollouts with a TRL trainer's model. No turn waits for another rollout's tools."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import attrs

from benchmax import Cast, Env, Example, Outcome, Sample, play

from ._engine import Engine
from ._host import submit
from ._padded import until_stop
from ._policy import Generate, TokenPolicy
from ._pretrained import context_of

# An engine that takes whole batches waits this share of its last batch's time for more turns, within these bounds.
_PATIENCE_SHARE = 0.1
_PATIENCE_SECONDS = (0.01, 0.5)
_CPU_TURNS_AT_ONCE = 32


def gather(trainer: Any, items: list[Any]) -> list[Any]:
    """Join every process's items, in order of rank."""
    if trainer.accelerator.num_processes == 1:
        return items
    from accelerate.utils import gather_object

    return list(gather_object(items))


def play_batch(
    trainer: Any, env: Env, cast: Cast, examples: list[Example], turn_tokens: int | None
) -> list[Outcome]:
    """Play one rollout of each example. It blocks, and uses the model from the trainer's thread or its own."""
    args, model = trainer.args, trainer.accelerator.unwrap_model(trainer.model)
    context = (args.vllm_max_model_length if trainer.use_vllm else None) or context_of(model)
    policy = functools.partial(
        TokenPolicy,
        getattr(trainer.processing_class, "tokenizer", trainer.processing_class),
        max_tokens=turn_tokens or args.max_completion_length or context or 1024,
        max_completion_tokens=args.max_completion_length,
        max_context_tokens=context,
        stop_ids=trainer.eos_token_ids,
        template_arguments=args.chat_template_kwargs,
    )
    with contextlib.ExitStack() as stack:

        def start(example: Example, generate: Generate) -> concurrent.futures.Future[Outcome]:
            future = submit(play(env, example, cast.around(policy(generate))))
            stack.callback(future.cancel)
            return future

        if args.use_transformers_continuous_batching and not trainer.use_vllm and not _is_sharded(trainer):
            engine = stack.enter_context(_engine_of(trainer, len(examples)))
            plays = [start(e, lambda prompt, room, _: engine.generate(prompt, room)) for e in examples]
            for future in concurrent.futures.as_completed(plays):
                future.result()  # Stops at a FatalError.
        else:
            queue = _TurnQueue(len(examples))
            plays = [start(e, functools.partial(queue.generate, place)) for place, e in enumerate(examples)]
            _serve_batches(trainer, queue, plays)
        return [future.result() for future in plays]


def _is_sharded(trainer: Any) -> bool:
    return bool(trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled)


def _unwrapped(trainer: Any, **settings: Any) -> Any:
    from trl.models import unwrap_model_for_generation

    checkpointing = trainer.args.gradient_checkpointing_kwargs
    return unwrap_model_for_generation(
        trainer.model_wrapped, trainer.accelerator, gradient_checkpointing_kwargs=checkpointing, **settings
    )


@contextlib.contextmanager
def _engine_of(trainer: Any, rollouts: int) -> Iterator[Engine]:
    sampling = {name: getattr(trainer.args, name) for name in ("temperature", "top_p", "top_k", "min_p")}
    with _unwrapped(trainer) as model:
        at_once = min(rollouts, _CPU_TURNS_AT_ONCE) if model.device.type == "cpu" else rollouts
        with contextlib.closing(Engine(model, sampling, trainer.eos_token_ids, at_once)) as engine:
            yield engine


@attrs.frozen
class _Turn:
    place: int
    prompt: list[int]
    result: concurrent.futures.Future[Sample] = attrs.Factory(concurrent.futures.Future)


class _TurnQueue:
    """Hands the turns that are ready to the trainer's thread, which alone may use the model."""

    def __init__(self, rollouts: int) -> None:
        self._live = rollouts
        self._turns: list[_Turn] = []
        self._changed = threading.Condition()

    async def generate(self, place: int, prompt: list[int], *_: object) -> Sample:
        turn = _Turn(place, prompt)
        with self._changed:
            self._turns.append(turn)
            self._changed.notify()
        return await asyncio.wrap_future(turn.result)

    def ended(self, _: object) -> None:
        with self._changed:
            self._live -= 1
            self._changed.notify()

    def take(self, patience_seconds: float) -> list[_Turn]:
        """Wait for one turn, and briefly for the others. The list is empty once every rollout has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self._turns or not self._live)
            self._changed.wait_for(lambda: len(self._turns) >= self._live, patience_seconds)
            turns, self._turns = self._turns, []
        return sorted(turns, key=lambda turn: turn.place)


def _serve_batches(trainer: Any, queue: _TurnQueue, plays: list[concurrent.futures.Future[Outcome]]) -> None:
    for future in plays:
        future.add_done_callback(queue.ended)
    # With vLLM or a sharded model every process generates together, so one that has finished takes part until all have.
    in_step = trainer.use_vllm or _is_sharded(trainer)
    agree: Callable[[bool], bool] = (lambda busy: any(gather(trainer, [busy]))) if in_step else bool
    shortest, longest = _PATIENCE_SECONDS
    patience = longest / 5
    while agree(bool(turns := queue.take(patience))):
        for future in plays:
            if future.done():
                future.result()  # Stops at a FatalError.
        began = time.monotonic()
        ids, logprobs = _generate(trainer, [turn.prompt for turn in turns] or [trainer.eos_token_ids[:1]])
        patience = min(max(_PATIENCE_SHARE * (time.monotonic() - began), shortest), longest)
        for n, turn in enumerate(turns):
            if turn.result.set_running_or_notify_cancel():
                sampled = None if logprobs is None else logprobs[n]
                turn.result.set_result(Sample(prompt_ids=turn.prompt, output_ids=ids[n], logprobs=sampled))


def _generate(trainer: Any, prompts: list[list[int]]) -> tuple[list[list[int]], list[list[float]] | None]:
    if trainer.use_vllm:  # TRL has sent it the weights before calling `rollout_func`.
        _, ids, logprobs, *_ = trainer.vllm_generation.generate(
            prompts=prompts, images=None, num_generations=1
        )
        return ids, [[candidates[0] for candidates in row] for row in logprobs]
    if _is_sharded(trainer):  # Nothing public gathers FSDP's and DeepSpeed's shards for generation.
        return trainer._generate_single_turn(prompts, None, {}, 1)[0], None
    tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
    batch = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt")
    with _unwrapped(trainer, generation_kwargs=trainer.generation_kwargs) as model:
        output = model.generate(**batch.to(model.device), generation_config=trainer.generation_config)
    rows = output[:, batch["input_ids"].size(1) :].tolist()
    return [until_stop(row, trainer.eos_token_ids) for row in rows], None
