"""A Hugging Face model in this process: `--model local:NAME`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from benchmax import Reply, Request, Sample, UsageError

from ._engine import Engine
from ._policy import TokenPolicy
from ._pretrained import context_of, load_model, stop_ids_of


class LocalModel:
    """Samples from a Hugging Face language model in this process, and keeps its tokens.

    A turn joins the running batch as soon as it is ready, and a start that prompts share is computed once. That
    cache lasts for an `async with` block, as in `benchmax.run`, so change the weights only outside one.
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
            model, tokenizer = load_model(model, tokenizer)
        elif tokenizer is None:
            raise UsageError("A loaded model needs its tokenizer.")
        self._sampling = {"temperature": temperature, "top_p": top_p, "top_k": max(top_k, 0)}
        self._described: dict[str, Any] = self._sampling | {"max_tokens": max_tokens, "seed": seed}
        if chat_template_kwargs:
            self._described["chat_template_kwargs"] = dict(chat_template_kwargs)
        self._policy = TokenPolicy(
            tokenizer,
            self._generate,
            max_tokens=max_tokens,
            max_context_tokens=context_of(model),
            stop_ids=stop_ids_of(model),
            template_arguments=chat_template_kwargs,
        )
        self._engine = Engine(model, self._sampling, self._policy.stop_ids, batch_size)
        self._users = 0
        if seed is not None:
            import torch

            torch.manual_seed(seed)

    def describe(self) -> dict[str, Any]:
        return {"model": f"local:{self._name}", "sampling": self._described, "capture_tokens": True}

    async def __call__(self, request: Request) -> Reply:
        return await self._policy(request)

    async def __aenter__(self) -> Self:
        self._users += 1
        return self

    async def __aexit__(self, *_: object) -> None:
        self._users -= 1
        if not self._users:
            self._engine.close()

    async def _generate(self, prompt: list[int], max_tokens: int, _rollout_id: str) -> Sample:
        # Once nobody holds the policy, the engine's cache goes, because the caller may then change the weights.
        async with self:
            return await self._engine.generate(prompt, max_tokens)
