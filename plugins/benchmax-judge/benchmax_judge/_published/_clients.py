"""The clients of the published `benchmax.auth` and `benchmax.rag.embed`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from benchmax.auth import AuthInContext, ModelRequestContext

import benchmax_judge

DEFAULT_EMBED_MODEL = "text-embedding-3-large"


def _settings(
    *, model: str, base_url: str, auth: Any, request_id: str, max_retries: int = 2
) -> dict[str, Any]:
    signer = AuthInContext(auth, ModelRequestContext(base_url, model, request_id))
    return {"model": model, "base_url": base_url, "auth": signer, "max_retries": max_retries}


def create_openai_client(**settings: Any) -> Any:
    return benchmax_judge.create_openai_client(**_settings(**settings))


def create_async_openai_client(**settings: Any) -> Any:
    return benchmax_judge.create_async_openai_client(**_settings(**settings))


class OpenAIEmbedder:
    """An async function from texts to their vectors."""

    def __init__(
        self, model: str, base_url: str, auth: Any, timeout: float | None = 60.0, max_retries: int = 2
    ) -> None:
        self.model, self.base_url, self.auth = model, base_url, auth
        settings = _settings(
            model=model, base_url=base_url, auth=auth, request_id="embed", max_retries=max_retries
        )
        self._embedder = benchmax_judge.OpenAIEmbedder(**settings, timeout_seconds=timeout or 600)

    async def __call__(self, texts: Sequence[str]) -> list[list[float]]:
        return await self._embedder.embed(texts)
