"""Generating in this process with transformers' continuous batching, so that no turn waits for another."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Collection, Mapping
from typing import Any

from benchmax import EndpointError, FatalError, Sample

from ._padded import PaddedBatches
from ._pretrained import context_of
from ._signals import logger

# Prompts share whole pages, and only those that an earlier forward pass has filled. So on a CPU, where a large
# batch gains nothing, both are small.
_CPU_PAGE_TOKENS = 16
_CPU_BATCH_TOKENS = 128
_CPU_CACHE_BYTES = 2**28
_CPU_MAX_CACHE_TOKENS = 2**15


class Engine:
    """Starts on the first turn. `close` it before the weights change: its cache was computed with the old ones.

    Args:
        sampling: `temperature`, which is 0 for greedy, `top_p`, `top_k` and optionally `min_p`.
        batch_size: Turns in one forward pass.
    """

    def __init__(
        self, model: Any, sampling: Mapping[str, Any], stop_ids: Collection[int], batch_size: int
    ) -> None:
        self._model = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._sampling, self._stop_ids, self._batch_size = sampling, stop_ids, batch_size
        self._manager: Any = None
        self._fallback: PaddedBatches | None = None
        self._running = contextlib.ExitStack()
        self._max_tokens = float("inf")

    async def generate(self, prompt: list[int], max_tokens: int) -> Sample:
        if self._manager is None and self._fallback is None:
            try:
                self._start()
            except Exception as error:  # What a model or an older transformers raises here is not specified.
                logger.warning("This model cannot be batched continuously, so it is slower: %r", error)
                self._fallback = PaddedBatches(self._model, self._sampling, self._stop_ids, self._batch_size)
        if self._fallback:
            if self._model.training:  # It would then apply dropout, and may ignore its cache.
                self._running.callback(self._model.train)
                self._model.eval()
            return await self._fallback.generate(prompt, max_tokens)
        if len(prompt) + max_tokens > self._max_tokens:
            raise EndpointError(f"On a CPU, a transcript and its reply may have {self._max_tokens:,} tokens.")
        manager, name = self._manager, os.urandom(8).hex()
        result: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        manager.register_result_handler(
            name, lambda output: None if result.done() else result.set_result(output)
        )
        if manager.add_request(prompt, request_id=name, max_new_tokens=max_tokens) is None:
            raise FatalError("The model has stopped generating, after the error above.")
        try:
            output = await result
        except asyncio.CancelledError:
            manager.cancel_request(name)
            raise
        if output.error:
            raise FatalError(f"The model failed to generate: {output.error}")
        return Sample(prompt_ids=prompt, output_ids=output.generated_tokens, logprobs=output.logprobs)

    def _start(self) -> None:
        from transformers import ContinuousBatchingConfig, GenerationConfig

        model, temperature = self._model, self._sampling["temperature"]
        sampling = {"do_sample": True, **self._sampling} if temperature else {"do_sample": False}
        is_reshaped = temperature and (
            temperature != 1 or any(map(self._filters, ("top_p", "top_k", "min_p")))
        )
        config = ContinuousBatchingConfig(
            return_logprobs=True,
            max_requests_per_batch=self._batch_size,
            **({"use_cuda_graph": False} if is_reshaped else {}),
            **(self._cpu_sizes() if model.device.type == "cpu" else {"max_memory_percent": 0.5}),
        )
        with contextlib.ExitStack() as stack:
            stack.callback(model.train, model.training)
            generation = GenerationConfig(eos_token_id=sorted(self._stop_ids), **sampling)
            manager = model.init_continuous_batching(generation, config)
            stack.callback(manager.stop, hard_stop=True)
            manager.warmup()
            if is_reshaped:
                stack.enter_context(_report_raw_logprobs(model, manager.batch_processor.model_runner))
            manager.start()
            self._manager, self._running = manager, stack.pop_all()

    def _filters(self, setting: str) -> bool:
        return self._sampling.get(setting) not in (None, 1 if setting == "top_p" else 0)

    def _cpu_sizes(self) -> dict[str, int]:
        """transformers would size the cache to nearly all of the machine's memory."""
        config = self._model.config.get_text_config()
        heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        token_bytes = 2 * config.num_hidden_layers * heads * width * self._model.dtype.itemsize
        longest = min(context_of(self._model) or _CPU_MAX_CACHE_TOKENS, _CPU_MAX_CACHE_TOKENS)
        tokens = max(min(_CPU_CACHE_BYTES // token_bytes, _CPU_MAX_CACHE_TOKENS), longest * 5 // 4)
        self._max_tokens = longest
        return {
            "page_size": _CPU_PAGE_TOKENS,
            "num_blocks": tokens // _CPU_PAGE_TOKENS,
            "max_batch_tokens": max(_CPU_BATCH_TOKENS, 2 * self._batch_size),
        }

    def close(self) -> None:
        self._manager = None
        self._running.close()


def _report_raw_logprobs(model: Any, runner: Any) -> Any:
    """Have the runner give the model's own log-probabilities. It offers only those after temperature and filters.

    Returns the handle of a hook, which is a context manager.
    """
    import torch

    sample = runner._sample
    latest: list[Any] = []

    def note(_module: Any, _inputs: Any, result: Any) -> None:
        latest[:] = [result.logits[0].float().log_softmax(-1)]

    def sample_and_correct(scores: Any, output: Any) -> None:
        sample(scores, output)
        count = scores.size(1)
        raw = latest[0].gather(1, output[0, :count, None].long())[:, 0]
        output[1, :count].copy_(raw.view(dtype=torch.int32))

    runner._sample = sample_and_correct
    return model.register_forward_hook(note)
