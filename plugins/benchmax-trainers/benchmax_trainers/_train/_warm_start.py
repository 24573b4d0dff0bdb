"""`--warm-start`: supervised fine-tuning on the reference player's episodes, token for token as GRPO will see them."""

from __future__ import annotations

import asyncio
import collections
import random
from typing import Any

import datasets
import transformers
import trl

import benchmax
from benchmax import Env, Example, Outcome, UsageError

from .._template import template_for
from ._model import micro_batches, spare_memory_for, trainer_settings
from ._output import say
from ._settings import Settings

EPISODES_IN_A_STEP = 4
_IGNORED = -100


async def reference_rows(
    env: Env, examples: list[Example], tokenizer: Any, settings: Settings
) -> list[dict[str, Any]]:
    """Play the reference on a sample of the examples, and return `input_ids` and `labels` for each that passed."""
    count = min(len(examples), settings.warm_start_steps * EPISODES_IN_A_STEP)
    left_out: collections.Counter[str] = collections.Counter()
    at_once = asyncio.Semaphore(16)

    async def row_of(example: Example) -> dict[str, Any] | None:
        async with at_once:
            outcome = await benchmax.play(env, example, benchmax.ReferencePlayer())
        if (
            outcome.info.get("privileged")
            or not outcome.scored
            or not (outcome.passed or (outcome.reward or 0) > 0)
        ):
            left_out[
                "it used the gold, which the model cannot" if outcome.info.get("privileged") else "it failed"
            ] += 1
            return None
        tools = outcome.info.get("tools") or benchmax.part_for(env, example).tool_definitions
        return _encode(outcome, tools, tokenizer)

    chosen = random.Random(settings.seed).sample(examples, count)
    rows = [row for row in await asyncio.gather(*map(row_of, chosen)) if row]
    for reason, number in left_out.items():
        say(f"{number} episodes of the reference player are left out of the warm start: {reason}.")
    if not rows:
        raise UsageError(
            f"The reference player of {env.name} gave no episode to learn from. Drop --warm-start."
        )
    return rows


def _encode(outcome: Outcome, tools: list[dict[str, Any]], tokenizer: Any) -> dict[str, Any] | None:
    template, messages = template_for(tokenizer, None), outcome.messages
    turns = [n for n in range(outcome.prompt_length, len(messages)) if messages[n]["role"] == "assistant"]
    if not turns:
        return None
    ids = template.prompt(messages[: turns[0]], tools)
    labels = [_IGNORED] * len(ids)
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        spelt = template.spell(messages[turn])
        ids, labels = ids + spelt, labels + spelt
        between = following and template.bridge(
            ids, messages[turn], messages[turn + 1 : following], spelt[-1:]
        )
        if not between:
            break
        ids, labels = ids + between, labels + [_IGNORED] * len(between)
    return {"input_ids": ids, "labels": labels}


def fine_tune(model: Any, tokenizer: Any, rows: list[dict[str, Any]], settings: Settings) -> None:
    config = trl.SFTConfig(
        max_steps=settings.warm_start_steps,
        learning_rate=2e-5 if settings.full else 5e-4,
        save_strategy="no",
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        **micro_batches(EPISODES_IN_A_STEP, settings.micro_batch),
        **trainer_settings(settings, model.device),
    )
    longest = max(len(row["input_ids"]) for row in rows)
    spare_memory_for(model, config.per_device_train_batch_size * longest)
    trainer = trl.SFTTrainer(
        model,
        config,
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer),
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
