"""What a training was asked for, and the folder that it fills."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Any

import attrs

from benchmax import UsageError

# A resume may change these: none of them alters what the steps so far have taught.
_FREE_ON_RESUME = ("steps", "eval-every", "save-every", "no-check", "micro-batch")


@attrs.frozen(kw_only=True)
class Settings:
    """The flags of `benchmax train` that do not describe the environment. Its help explains each."""

    model: str
    out: Path
    steps: int
    group_size: int
    groups: int
    max_tokens: int
    temperature: float
    learning_rate: float | None
    seed: int
    sampler: str
    warm_start: bool
    warm_start_steps: int
    warm_start_split: str
    full: bool
    lora_rank: int
    micro_batch: int
    chat_template: Path | None
    max_examples: int
    eval_examples: int
    eval_every: int
    save_every: int
    no_check: bool
    dry_run: bool
    agent: str | None = None
    agent_command: str | None = None
    roles: tuple[str, ...] = ()

    @property
    def has_agent(self) -> bool:
        return self.agent is not None or self.agent_command is not None

    @property
    def cast(self) -> dict[str, Any]:
        """The arguments of `benchmax.Cast`."""
        sampling = {"temperature": self.temperature, "max_tokens": self.max_tokens}
        return {
            "agent": self.agent,
            "agent_command": self.agent_command,
            "roles": self.roles,
            "sampling": sampling,
        }

    @property
    def rate(self) -> float:
        return self.learning_rate or (2e-6 if self.full else 1e-4)

    @property
    def checkpoints(self) -> Path:
        return self.out / "checkpoints"


def require_same_training(out: Path, config: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but an earlier attempt at this training."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file. --out names a folder.")
    names = {path.name for path in out.glob("[!.]*")}
    if "run.json" in names or (names and "config.toml" not in names):
        raise UsageError(f"{out} holds other files and is not a training. Choose an empty folder for --out.")
    if names <= {"config.toml"}:
        return  # Nothing was measured or learnt with the earlier settings.
    stored = tomllib.loads((out / "config.toml").read_text(encoding="utf-8"))
    for key in sorted({*stored, *config} - set(_FREE_ON_RESUME)):
        if stored.get(key) != config.get(key):
            raise UsageError(
                f"Cannot resume {out}: it has {key} = {stored.get(key)!r}, not {config.get(key)!r}. "
                "Choose another --out."
            )
