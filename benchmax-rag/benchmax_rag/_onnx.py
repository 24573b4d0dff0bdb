"""Sentence embeddings from an ONNX model on this machine's CPU."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import benchmax
from benchmax.utils import in_thread

from ._extras import require

_BATCH = 16
_WEIGHTS = ("onnx/model.onnx", "model.onnx")


class OnnxEmbedder:
    """Embeds with a BERT-style encoder. It is loaded on first use, and pickles as its settings.

    Args:
        model: A folder, or a Hugging Face repository to download, that has ``tokenizer.json`` and
            ``onnx/model.onnx`` or ``model.onnx``.
        max_tokens: Longer texts are cut.
        pooling: How the model was trained to make one vector of its tokens.
        threads: CPU threads for one batch; 0 means ``OMP_NUM_THREADS``, or else every core.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "Xenova/all-MiniLM-L6-v2",
        *,
        max_tokens: int = 256,
        pooling: Literal["mean", "cls"] = "mean",
        threads: int = 0,
    ) -> None:
        if max_tokens < 8 or threads < 0 or pooling not in ("mean", "cls"):
            raise benchmax.UsageError(
                "OnnxEmbedder needs max_tokens >= 8, threads >= 0 and pooling mean or cls."
            )
        self.model = os.fspath(model)
        self.max_tokens = max_tokens
        self.pooling = pooling
        self.threads = threads
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("model", "max_tokens", "pooling", "threads")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        OnnxEmbedder.__init__(self, **state)

    def __repr__(self) -> str:
        return f"OnnxEmbedder({self.model!r}, max_tokens={self.max_tokens}, pooling={self.pooling!r})"

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A unit vector for each text, in order."""
        return await in_thread(self._embed, list(texts))

    def _file(self, *names: str) -> str:
        folder, failure = Path(self.model).expanduser(), None
        for name in names:
            if folder.is_dir():
                if (folder / name).is_file():
                    return str(folder / name)
                continue
            hub = require("huggingface_hub", "onnx")
            if isinstance(cached := hub.try_to_load_from_cache(self.model, name), str):
                return cached
            try:
                return str(hub.hf_hub_download(self.model, name))
            except Exception as error:  # The hub's errors have no common base.
                failure = error
        raise benchmax.UsageError(
            f"Found no {' or '.join(names)} in {self.model!r}. Name a folder or a Hugging Face repository "
            "that has an ONNX encoder, such as Xenova/all-MiniLM-L6-v2."
        ) from failure

    def _load(self) -> tuple[Any, Any]:
        # Both are read when the library is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        runtime = require("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        # The file is the one way to set these that tokenizers 0.x and 1.x have in common.
        settings = json.loads(Path(self._file("tokenizer.json")).read_bytes())
        settings["padding"] = None
        settings["truncation"] = {
            "direction": "Right",
            "max_length": self.max_tokens,
            "strategy": "LongestFirst",
            "stride": 0,
        }
        tokenizer = require("tokenizers", "onnx").Tokenizer.from_str(json.dumps(settings))
        options = runtime.SessionOptions()
        limit = os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = self.threads or (int(limit) if limit.isdigit() else 0)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = runtime.InferenceSession(self._file(*_WEIGHTS), options, providers=["CPUExecutionProvider"])
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer, session

    def _embed(self, texts: list[str]) -> list[list[float]]:
        with self._lock:
            self._loaded = self._loaded or self._load()
        tokenizer, session = self._loaded
        tokens = [tokenizer.encode(text).ids for text in texts]
        # Texts of like length share a batch, so that little time goes on padding.
        order = sorted(range(len(texts)), key=lambda i: len(tokens[i]))
        vectors: dict[int, list[float]] = {}
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            vectors.update(zip(batch, self._run(session, [tokens[i] for i in batch]), strict=True))
        return [vectors[i] for i in range(len(texts))]

    def _run(self, session: Any, batch: list[list[int]]) -> Any:
        np = require("numpy", "onnx")
        ids = np.zeros((len(batch), max(map(len, batch))), dtype="int64")
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)] = tokens
            mask[row, : len(tokens)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = session.run(None, {item.name: inputs[item.name] for item in session.get_inputs()})[0]
        if states.ndim == 3:
            states = states[:, 0] if self.pooling == "cls" else (states * mask[..., None]).sum(axis=1)
        return (states / np.linalg.norm(states, axis=1, keepdims=True).clip(min=1e-12)).tolist()
