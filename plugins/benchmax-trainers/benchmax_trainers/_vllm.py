"""A model on a vLLM server, spoken to in token ids: `--model vllm:NAME`."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any, Self

from benchmax import Endpoint, EndpointError, Reply, Request, Sample, UsageError
from benchmax.utils import in_thread

from ._policy import TokenPolicy
from ._pretrained import load_part


class VLLMModel:
    """Sends a vLLM server token ids and keeps those that it samples, so that an episode is one segment.

    The chat template is applied here, with transformers, and tool calls are read here.

    Args:
        model: The name that the server knows.
        tokenizer: A Hugging Face name or folder, or a loaded tokenizer. By default, that of what the server loaded.
        max_tokens: For one turn.
        chat_template_kwargs: For the chat template, such as `enable_thinking`.
        settings: For `benchmax.Endpoint`: `auth`, `retries`, and fields of the request such as `temperature`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        tokenizer: Any = None,
        max_tokens: int = 1024,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        settings["capture_tokens"] = True
        self.policy = Endpoint(model, base_url=base_url, **settings)
        self._tokenizer, self._max_tokens, self._template_arguments = (
            tokenizer,
            max_tokens,
            chat_template_kwargs,
        )
        self._tokens: TokenPolicy | None = None
        self._preparing = asyncio.Lock()

    def describe(self) -> dict[str, Any]:
        facts = self.policy.describe()
        own = {"max_tokens": self._max_tokens, "chat_template_kwargs": self._template_arguments}
        sampling = facts["sampling"] | {name: value for name, value in own.items() if value}
        return facts | {"model": f"vllm:{self.policy.model}", "sampling": sampling}

    async def __aenter__(self) -> Self:
        await self.policy.__aenter__()
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.policy.__aexit__(*details)

    async def __call__(self, request: Request) -> Reply:
        async with self._preparing:
            self._tokens = self._tokens or await self._prepare()
        return await self._tokens(request)

    async def _prepare(self) -> TokenPolicy:
        model, tokenizer = self.policy.model, self._tokenizer
        served = await self.policy.served_models()
        if model not in served:  # The server's own refusal says best what is wrong.
            await self.policy.complete_ids([0], 1)
        card = served.get(model, {})
        base = served.get(card.get("parent") or model, {})  # A LoRA adapter names the model that it sits on.
        if isinstance(tokenizer, str | None):
            try:
                tokenizer = await in_thread(
                    load_part, "AutoTokenizer", tokenizer or base.get("root") or model
                )
            except UsageError as error:
                raise UsageError(
                    f"{error}\nName the model's tokenizer with --sampling tokenizer=NAME."
                ) from error
        return TokenPolicy(
            tokenizer,
            self._generate,
            max_tokens=self._max_tokens,
            max_context_tokens=base.get("max_model_len"),
            template_arguments=self._template_arguments,
        )

    async def _generate(self, prompt: list[int], max_tokens: int, rollout_id: str) -> Sample:
        reply = await self.policy.complete_ids(prompt, max_tokens, rollout_id)
        if reply.tokens is None or not reply.tokens.output_ids:
            raise EndpointError(f"The server sampled no tokens, and ended with {reply.finish_reason!r}.")
        return reply.tokens
