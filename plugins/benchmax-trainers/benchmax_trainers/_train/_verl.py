"""`--trainer verl`: write the data and the configuration, have verl check them, and start it on Ray."""

from __future__ import annotations

import importlib.util
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmax import Cast, Env, Example, FatalError, UsageError, cli
from benchmax.utils import read_text, run_sync

from .._files import export_draft, write_parquet
from .._rows import verl_rows_of
from .._samplers import Sampler
from ._audit import require_sound_reward
from ._output import say
from ._preparation import read_splits, without_trackers
from ._prompts import provisioned_requests
from ._settings import Settings

_TEMPLATE_TOKENS = 512
_AGENT_TOKENS = 8192  # Room for an agent's own instructions and tools, which show only once it runs.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def train_with_verl(env: Env, sampler: Sampler, settings: Settings, config: dict[str, Any]) -> dict[str, Any]:
    installed = importlib.util.find_spec("verl") is not None
    if not installed and not settings.dry_run:
        raise UsageError(
            "verl is not installed here. Install it, or write its files and command with --dry-run."
        )
    if settings.warm_start or settings.sampler not in ("resting", "uniform"):
        raise UsageError(
            "verl draws from a file, so it has no --warm-start and no --sampler. Use --trainer trl."
        )
    env, folder = without_trackers(env), settings.out.resolve()
    Cast(env, **settings.cast)  # A wrong agent or opponent is refused before anything is written.
    splits = read_splits(env, max_examples=settings.max_examples, eval_examples=settings.eval_examples)
    if not settings.no_check:
        require_sound_reward(env)
    sampler.begin(
        splits.parts, settings.seed
    )  # It is never told a result, so it only gives each part its share.
    drawn = [sampler.next() for _ in range(settings.steps * settings.groups)]
    overrides = _overrides(env, settings, folder, run_sync(_longest_prompt(env, drawn + splits.held_out)))
    cli.write_config(folder, config)
    for name, examples in (("train", drawn), ("eval", splits.held_out)):
        with export_draft(folder / f"{name}.parquet") as draft:
            write_parquet(draft, verl_rows_of(env, examples, settings.cast))
    if installed:
        _check_with_verl(overrides)
    else:
        say("verl is not installed here, so it has not checked this configuration.")
    command = [sys.executable if installed else "python", "-m", "verl.trainer.main_ppo", *overrides]
    line = shlex.join([*(f"{name}={value}" for name, value in _QUIET.items()), *command])
    (folder / "verl.sh").write_text(f'#!/bin/sh\nexec env {line} "$@"\n', encoding="utf-8")
    if not settings.dry_run and (status := subprocess.call(command, env=_QUIET | os.environ, stdout=2)):
        raise FatalError(
            f"verl ended with status {status}. {folder / 'verl.sh'} runs it again, with any overrides."
        )
    return {"out": settings.out, "command": line}


async def _longest_prompt(env: Env, examples: list[Example]) -> int:
    """Return a bound on any prompt's tokens, tools included: a token is at least one byte.

    Prompts from `provision` are only sampled. A token is usually several bytes, which leaves room for the rest.
    """
    async with env:
        tools = len(json.dumps(env.tool_definitions))
        sampled = await provisioned_requests(env, examples)
    lengths = [tools + len(json.dumps(env.initial_messages(example))) for example in examples]
    lengths += [len(json.dumps([first.messages, first.tools])) for _, first in sampled]
    return _TEMPLATE_TOKENS + max(lengths)


def _overrides(env: Env, settings: Settings, folder: Path, prompt_tokens: int) -> list[str]:
    model = os.path.abspath(settings.model) if os.path.isdir(settings.model) else settings.model
    adapter = {"lora_rank": settings.lora_rank, "lora_alpha": 2 * settings.lora_rank}
    template = {"custom_chat_template": read_text(settings.chat_template)} if settings.chat_template else {}
    sections: dict[str, dict[str, Any]] = {
        "algorithm": {"adv_estimator": "grpo"},
        "data": {
            "train_files": str(folder / "train.parquet"),
            "val_files": str(folder / "eval.parquet"),
            "train_batch_size": settings.groups,
            "shuffle": False,
            "seed": settings.seed,
            "max_prompt_length": prompt_tokens + _AGENT_TOKENS * settings.has_agent,
            "max_response_length": settings.max_tokens * env.max_turns,
        },
        "actor_rollout_ref.model": {"path": model, **({} if settings.full else adapter), **template},
        "actor_rollout_ref.actor": {
            "optim.lr": settings.rate,
            "ppo_mini_batch_size": settings.groups,
            "ppo_micro_batch_size_per_gpu": settings.micro_batch,
        },
        "actor_rollout_ref.rollout": {
            "name": "vllm",
            "n": settings.group_size,
            "temperature": settings.temperature,
            "tensor_model_parallel_size": 1,
            "log_prob_micro_batch_size_per_gpu": settings.micro_batch,
            **({} if settings.full else {"load_format": "safetensors"}),
        },
        "trainer": {
            "n_gpus_per_node": _gpus(),
            "total_epochs": 1,
            "total_training_steps": settings.steps,
            "test_freq": settings.eval_every or settings.steps,
            "save_freq": settings.save_every,
            "default_local_dir": str(folder / "checkpoints"),
            "logger": "console",
        },
    }
    return [
        f"{section}.{key}={_literal(value)}"
        for section in sections
        for key, value in sections[section].items()
    ]


def _literal(value: Any) -> str:
    """Quote text, in which Hydra would otherwise read commas, brackets and `${...}` as its own syntax."""
    return (
        "'" + value.replace("'", "\\'").replace("${", "\\${") + "'" if isinstance(value, str) else str(value)
    )


def _gpus() -> int:
    if importlib.util.find_spec("torch") is None:
        return 1
    import torch

    return int(torch.cuda.device_count()) or 1


def _check_with_verl(overrides: list[str]) -> None:
    import hydra
    from verl.trainer.ppo.utils import need_critic, need_reference_policy
    from verl.utils.config import validate_config

    try:
        with hydra.initialize_config_module("verl.trainer.config", version_base=None):
            config = hydra.compose("ppo_trainer", overrides=overrides)
        if importlib.util.find_spec("vllm") is None:  # verl would ask vLLM whether it takes this rank.
            config.actor_rollout_ref.model.lora_rank = 0
        validate_config(config, need_reference_policy(config), need_critic(config))
    except Exception as error:  # verl checks with assertions and with errors of many kinds.
        raise UsageError(f"verl refuses the configuration: {error}") from error
