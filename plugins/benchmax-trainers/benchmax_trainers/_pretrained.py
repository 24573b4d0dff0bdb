"""Loading a Hugging Face model, on the best device and in the precision that suits it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from benchmax import UsageError


def turn_off_telemetry() -> None:
    """TRL reports each trainer that is built, unless this is set."""
    if os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1") == "1":
        from huggingface_hub import constants

        constants.HF_HUB_DISABLE_TELEMETRY = True


def _missing(error: ImportError) -> UsageError:
    return UsageError(f"{error.name} is not installed. Install the `train` extra of benchmax-trainers.")


def load_part(kind: str, name: str, **settings: Any) -> Any:
    """Call `from_pretrained` on one of transformers' Auto classes, or raise UsageError."""
    try:
        import transformers
    except ImportError as error:
        raise _missing(error) from error
    turn_off_telemetry()
    folder = Path(name).expanduser()
    if folder.is_dir() and not any(folder.glob("*config.json")):
        if (folder / "model").is_dir():
            raise UsageError(f"{name} is a training's folder. Its model is {folder / 'model'}.")
        if any(folder.glob("checkpoint*")):
            raise UsageError(
                f"{name} holds checkpoints but no model. To finish the training that wrote it, run that command "
                "again with the same --out."
            )
    try:
        source = str(folder) if folder.is_dir() else name
        return getattr(transformers, kind).from_pretrained(source, trust_remote_code=False, **settings)
    except (OSError, ValueError, ImportError) as error:
        raise UsageError(f"Cannot load the model {name!r}: {' '.join(str(error).split())[:400]}") from error


def best_device() -> Any:
    try:
        import torch
    except ImportError as error:
        raise _missing(error) from error
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def load_model(name: str, tokenizer: Any = None) -> tuple[Any, Any]:
    device = best_device()
    tokenizer = tokenizer or load_part("AutoTokenizer", name)
    dtype = "float32" if device.type == "cpu" else "auto"  # Half precision is several times slower on a CPU.
    return load_part("AutoModelForCausalLM", name, dtype=dtype).to(device), tokenizer


def context_of(model: Any) -> int | None:
    return getattr(model.config.get_text_config(), "max_position_embeddings", None)


def stop_ids_of(model: Any) -> list[int]:
    stops = model.generation_config.eos_token_id
    return stops if isinstance(stops, list) else [stops]
