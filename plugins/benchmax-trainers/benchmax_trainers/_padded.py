"""Generating in padded batches, for a model that transformers cannot batch continuously."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Collection, Mapping
from typing import Any

import attrs

from benchmax import Sample
from benchmax.utils import in_thread

_GATHER_SECONDS = 0.05


@attrs.frozen
class _Job:
    prompt: list[int]
    max_tokens: int
    result: asyncio.Future[Sample]


class PaddedBatches:
    def __init__(
        self, model: Any, sampling: Mapping[str, Any], stop_ids: Collection[int], batch_size: int
    ) -> None:
        self._model, self._sampling, self._stop_ids, self._batch_size = model, sampling, stop_ids, batch_size
        self._jobs: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None

    async def generate(self, prompt: list[int], max_tokens: int) -> Sample:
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

        stops, device = sorted(self._stop_ids), self._model.device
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
            row = until_stop(row, stops)
            samples.append(Sample(prompt_ids=prompt, output_ids=row, logprobs=logprobs[: len(row)]))
        return samples


def until_stop(ids: list[int], stop_ids: Collection[int]) -> list[int]:
    """Drop the padding that follows the token which ended a turn."""
    return ids[: next((n for n, token in enumerate(ids, 1) if token in stop_ids), len(ids))]
