"""A Hugging Face model in this process: `--model local:NAME`."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Mapping
from typing import Any

import attrs

from benchmax import Reply, Request, Sample, UsageError
from benchmax.utils import in_thread

from ._policy import TokenPolicy

_GATHER_SECONDS = 0.05


@attrs.frozen
class _Job:
    prompt: list[int]
    max_tokens: int
    result: asyncio.Future[Sample]


class LocalModel:
    """A policy that samples from a Hugging Face causal language model, in batches, and keeps its tokens.

    The checkpoint's own sampling defaults are not used. Log-probabilities are the model's, before temperature.

    Args:
        model: A hub name, a folder, or a loaded model. One that we load goes on an accelerator if there is one.
        tokenizer: Needed with a loaded model.
        temperature: 0 is greedy.
        top_k: 0 keeps every token.
        max_tokens: For one turn.
        seed: Seeds torch. Results still depend on which rollouts share a batch.
        batch_size: Turns generated at once.
        chat_template_kwargs: For the chat template, such as `enable_thinking`.
    """

    def __init__(
        self,
        model: Any,
        *,
        tokenizer: Any = None,
        temperature: float | None = 1.0,
        top_p: float = 1.0,
        top_k: int = 0,
        max_tokens: int | None = 1024,
        seed: int | None = None,
        batch_size: int = 16,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        temperature = 1.0 if temperature is None else temperature
        max_tokens = 1024 if max_tokens is None else max_tokens
        if unknown:
            raise UsageError(
                f"A local model has no setting {min(unknown)!r}. It takes temperature, top_p, top_k, max_tokens, "
                "seed, batch_size and chat_template_kwargs."
            )
        if temperature < 0 or not 0 < top_p <= 1 or batch_size < 1:
            raise UsageError("temperature is at least 0, top_p lies in (0, 1], and batch_size is at least 1.")
        self._name = model if isinstance(model, str) else model.name_or_path
        if isinstance(model, str):
            model, tokenizer = _load(model, tokenizer)
        elif tokenizer is None:
            raise UsageError("A loaded model needs its tokenizer.")
        self._model, self._batch_size = model, batch_size
        self._sampling = {"temperature": temperature, "top_p": top_p, "top_k": max(top_k, 0)}
        self._described: dict[str, Any] = self._sampling | {"max_tokens": max_tokens, "seed": seed}
        if chat_template_kwargs:
            self._described["chat_template_kwargs"] = dict(chat_template_kwargs)
        stops = model.generation_config.eos_token_id
        self._policy = TokenPolicy(
            tokenizer,
            self._generate,
            max_tokens=max_tokens,
            max_context_tokens=getattr(model.config.get_text_config(), "max_position_embeddings", None),
            stop_ids=stops if isinstance(stops, list) else [stops],
            template_arguments=chat_template_kwargs,
        )
        self._jobs: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None
        if seed is not None:
            import torch

            torch.manual_seed(seed)

    def describe(self) -> dict[str, Any]:
        return {"model": f"local:{self._name}", "sampling": self._described, "capture_tokens": True}

    async def __call__(self, request: Request) -> Reply:
        return await self._policy(request)

    async def _generate(self, prompt: list[int], max_tokens: int, _rollout_id: str) -> Sample:
        job = _Job(prompt, max_tokens, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.result

    async def _work(self) -> None:
        while self._jobs:
            await asyncio.sleep(_GATHER_SECONDS)
            waiting = [job for job in self._jobs if not job.result.done()]
            # One limit for a batch, or a long transcript would be run past the model's last position.
            batch = [job for job in waiting if job.max_tokens == waiting[0].max_tokens][: self._batch_size]
            self._jobs = [job for job in waiting if not any(job is chosen for chosen in batch)]
            if batch:
                await self._answer(batch)

    async def _answer(self, batch: list[_Job]) -> None:
        abandoned = threading.Event()
        results: list[Sample] | list[Exception]
        try:
            results = await in_thread(self._sample, [j.prompt for j in batch], batch[0].max_tokens, abandoned)
        except Exception as error:
            results = [error] * len(batch)
        finally:
            abandoned.set()
        for job, result in zip(batch, results, strict=True):
            if job.result.done():
                continue
            if isinstance(result, Sample):
                job.result.set_result(result)
            else:
                job.result.set_exception(result)  # type: ignore[arg-type]

    def _sample(self, prompts: list[list[int]], max_tokens: int, abandoned: threading.Event) -> list[Sample]:
        import torch

        stops, device = sorted(self._policy.stop_ids), self._model.device
        width, pad = max(map(len, prompts)), stops[0] if stops else 0
        ids = torch.tensor([[pad] * (width - len(p)) + p for p in prompts], device=device)
        mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=device)
        # Only one step's distribution is kept: `output_logits` would hold the whole vocabulary for every token.
        latest: list[Any] = []
        chosen: list[Any] = []

        def note_distribution(_ids: Any, scores: Any) -> Any:
            latest[:] = [scores.float().log_softmax(-1)]
            return scores

        def note_choice(ids: Any, *_: Any, **__: Any) -> Any:
            chosen.append(latest[0].gather(1, ids[:, -1:]))
            return torch.full((len(ids),), abandoned.is_set(), device=ids.device)

        output = self._model.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=max_tokens,
            eos_token_id=stops or None,
            pad_token_id=pad,
            repetition_penalty=1.0,
            logits_processor=[note_distribution],
            stopping_criteria=[note_choice],
            **(
                {"do_sample": True, **self._sampling}
                if self._sampling["temperature"]
                else {"do_sample": False}
            ),
        )
        samples = []
        for prompt, row, logprobs in zip(
            prompts, output[:, width:].tolist(), torch.cat(chosen, 1).tolist(), strict=True
        ):
            end = next((n for n, token in enumerate(row, 1) if token in stops), len(row))
            samples.append(Sample(prompt_ids=prompt, output_ids=row[:end], logprobs=logprobs[:end]))
        return samples


def _load(name: str, tokenizer: Any) -> tuple[Any, Any]:
    try:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer
    except ImportError as error:
        raise UsageError(
            f"A local model needs torch and transformers, and {error.name} is not installed."
        ) from error
    device = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
    try:
        tokenizer = tokenizer or AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        dtype = (
            torch.float32 if device == "cpu" else "auto"
        )  # Half precision is several times slower on a CPU.
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot load the model {name!r}: {' '.join(str(error).split())[:400]}") from error
    return model.to(device), tokenizer
