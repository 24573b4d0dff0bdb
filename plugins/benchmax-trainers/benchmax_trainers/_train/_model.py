"""The model in training: refusing one that cannot work, loading it, and saving the result."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import peft
import psutil
import torch
import transformers

import benchmax
from benchmax import Env, Example, UsageError
from benchmax.utils import read_text, replacing

from .._host import submit
from .._messages import has_media
from .._pretrained import load_part
from .._template import template_for
from ._output import say
from ._prompts import provisioned_requests
from ._settings import Settings

_MEASURED_PROMPTS = 200
_ACTIVATION_BYTES = 160  # Kept for the backward pass, for each token, layer and unit of width, in float32.
_MOST_ACTIVATION_BYTES = 4 * 2**30


def load_tokenizer(settings: Settings) -> Any:
    tokenizer = load_part("AutoTokenizer", settings.model)
    if settings.chat_template:
        tokenizer.chat_template = read_text(settings.chat_template)
    if not tokenizer.chat_template:
        raise UsageError(
            f"{settings.model} has no chat template. Use an instruction-tuned model, or give one with --chat-template."
        )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def require_room(env: Env, examples: list[Example], tokenizer: Any, config: Any, settings: Settings) -> None:
    """Refuse prompts that leave no room for a reply. The environment must be open, for its tools."""
    context = getattr(config.get_text_config(), "max_position_embeddings", None)
    template = template_for(tokenizer, None)
    longest = sorted(examples, key=lambda e: -len(str(e.messages)))[:_MEASURED_PROMPTS]
    measured = [(e, env.initial_messages(e), benchmax.part_for(env, e).tool_definitions) for e in longest]
    for example, first in submit(provisioned_requests(env, examples)).result():
        measured.append((example, first.messages, first.tools))
    prompts = [(e, e.messages) for e in examples] + [(e, messages) for e, messages, _ in measured]
    if pictured := next((example for example, messages in prompts if has_media(messages)), None):
        raise UsageError(
            f"Example {pictured.source_id or pictured.id} holds an image, and training takes only text."
        )
    for example, messages, tools in measured:
        length = len(template.prompt(messages, tools))
        if context and length + settings.max_tokens > context:
            advice = f"Lower --max-tokens to {context - length}" if length < context else "Shorten it"
            raise UsageError(
                f"The prompt of example {example.source_id or example.id} has {length:,} tokens with its tools, "
                f"which leaves no room for {settings.max_tokens:,} more in the model's {context:,}. "
                f"{advice}, or choose a --model with a longer context."
            )


def uses_bfloat16(device: Any) -> bool:
    return bool(device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False))


def _weight_type(device: Any, settings: Settings) -> Any:
    """Weights that are trained stay in float32: in bfloat16, an update as small as GRPO's rounds to nothing."""
    return torch.bfloat16 if uses_bfloat16(device) and not settings.full else torch.float32


def require_memory(config: Any, device: Any, settings: Settings) -> None:
    """Refuse a model whose weights and optimiser state alone do not fit, before any is downloaded."""
    with torch.device("meta"):
        count = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    # Training all weights also takes a gradient and AdamW's two moments for each.
    needed = count * _weight_type(device, settings).itemsize * (4 if settings.full else 1)
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
    if needed > free:
        advice = "Drop --full to train an adapter, or choose" if settings.full else "Choose"
        raise UsageError(
            f"{settings.model} needs at least {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is "
            f"free on the {device.type}. {advice} a smaller --model."
        )


def spare_memory_for(model: Any, tokens: int) -> None:
    """From the first large batch on, compute activations again in the backward pass instead of keeping them.

    An accelerator always does. A CPU saves that time while it can, but is killed without a word if memory runs out.
    """
    config = model.config.get_text_config()
    kept = tokens * config.num_hidden_layers * config.hidden_size * _ACTIVATION_BYTES
    if (
        kept > _MOST_ACTIVATION_BYTES
        and model.supports_gradient_checkpointing
        and not model.is_activation_checkpointing
    ):
        model.activation_checkpointing_enable({"use_reentrant": False})


def load_for_training(settings: Settings, device: Any) -> Any:
    transformers.set_seed(settings.seed)
    dtype = _weight_type(device, settings)
    model = load_part("AutoModelForCausalLM", settings.model, dtype=dtype)
    if not settings.full:
        rank = settings.lora_rank
        lora = peft.LoraConfig(
            task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
        )
        model = peft.get_peft_model(model, lora)
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    precision = "bfloat16" if uses_bfloat16(device) else "float32"
    say(f"Training {trained:,} of {model.num_parameters():,} weights on the {device.type}, in {precision}.")
    return model.to(device)


def save_result(model: Any, tokenizer: Any, folder: Path) -> None:
    """Merge an adapter into the weights, so that the folder loads with transformers alone."""
    model = model.merge_and_unload() if isinstance(model, peft.PeftModel) else model
    model.config.use_cache = True
    with replacing(folder, locked=True) as draft:
        model.save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        shutil.rmtree(folder, ignore_errors=True)


def trainer_settings(settings: Settings, device: Any) -> dict[str, Any]:
    """What the warm start and GRPO have in common."""
    return {
        "output_dir": str(settings.checkpoints),
        "seed": settings.seed,
        "use_cpu": device.type == "cpu",
        "bf16": uses_bfloat16(device),
        "activation_checkpointing": device.type != "cpu",
        "dataloader_pin_memory": False,
        "report_to": "none",
        "disable_tqdm": True,
        "logging_strategy": "no",
    }


def micro_batches(rollouts: int, most: int) -> dict[str, int]:
    """Divide one process's share of a step into equal backward passes."""
    size = next(size for size in range(most, 0, -1) if rollouts % size == 0)
    return {"per_device_train_batch_size": size, "gradient_accumulation_steps": rollouts // size}
