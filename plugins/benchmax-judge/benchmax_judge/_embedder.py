"""Embeddings from any OpenAI-compatible endpoint."""

from __future__ import annotations

import array
import base64
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import attrs

import benchmax
from benchmax_judge._clients import Connection
from benchmax_judge._errors import describe, raise_own_cause, require_range, with_outage
from benchmax_judge._tasks import gather
from benchmax_judge._text import encodable


@attrs.define
class OpenAIEmbedder:
    """Turns texts into vectors. It can be pickled, and keeps one client for each event loop.

    Args:
        model: The embedding model's name at the endpoint.
        base_url: The endpoint, such as http://localhost:8000/v1.
        auth: Asked for headers before each request. None sends no credentials.
        dimensions: The vector length to ask for, where the model offers a choice.
        batch_size: The most texts in one request. A batch that the server calls too large is halved.
        max_batch_chars: The most characters in one request. A longer text travels alone.
        max_concurrency: The most requests in flight.
        timeout_seconds: The wait for one request.
        max_retries: Further attempts after a connection error, a 429 or a 5xx.
    """

    model: str
    base_url: str = attrs.field(kw_only=True)
    auth: benchmax.ModelAuth | None = attrs.field(default=None, kw_only=True)
    dimensions: int | None = attrs.field(default=None, kw_only=True)
    batch_size: int = attrs.field(default=100, kw_only=True)
    max_batch_chars: int = attrs.field(default=250_000, kw_only=True)
    max_concurrency: int = attrs.field(default=4, kw_only=True)
    timeout_seconds: float = attrs.field(default=60.0, kw_only=True)
    max_retries: int = attrs.field(default=3, kw_only=True)
    _connection: Connection = attrs.field(init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.model, str) or not self.model.strip():
            raise benchmax.UsageError("OpenAIEmbedder needs the name of a model.")
        for name in ("batch_size", "max_batch_chars", "max_concurrency"):
            require_range(name, getattr(self, name), 1)
        if self.dimensions is not None:
            require_range("dimensions", self.dimensions, 1)
        require_range("timeout_seconds", self.timeout_seconds, 0.001)
        require_range("max_retries", self.max_retries, 0)
        names = ("model", "base_url", "auth", "timeout_seconds", "max_retries")
        self._connection = Connection(self.max_concurrency, {name: getattr(self, name) for name in names})

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Return one vector for each text, in the order given. A failure raises `benchmax.EndpointError`."""
        if isinstance(texts, str):
            raise TypeError("embed takes a list of texts, not one string.")
        for position, text in enumerate(texts):
            if not isinstance(text, str):
                raise TypeError(f"Text {position} is a {type(text).__name__}, not a string.")
        batches = await gather(self._request(batch) for batch in self._batches(texts))
        vectors = [vector for batch in batches for vector in batch]
        lengths = {len(vector) for vector in vectors}
        if len(lengths) > 1 or (self.dimensions and lengths - {self.dimensions}):
            wanted = self.dimensions or "one length"
            raise benchmax.EndpointError(
                f"{self.model} returned vectors of length {sorted(lengths)}, not {wanted}."
            )
        return vectors

    def _batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for text in texts:
            if batch and (len(batch) >= self.batch_size or size + len(text) > self.max_batch_chars):
                yield batch
                batch, size = [], 0
            batch.append(encodable(text) or " ")  # Endpoints refuse an empty string.
            size += len(text)
        if batch:
            yield batch

    async def _request(self, batch: list[str]) -> list[list[float]]:
        import openai

        extra: dict[str, Any] = {"dimensions": self.dimensions} if self.dimensions else {}
        try:
            async with self._connection.slot() as client:
                # The raw reply spares the SDK from building an object for every number.
                create = client.embeddings.with_raw_response.create
                response = await create(model=self.model, input=batch, **extra)
        except openai.APIError as error:
            raise_own_cause(error)
            status, half = getattr(error, "status_code", None), len(batch) // 2
            if half and (status == 413 or (status in (400, 422) and "batch" in str(error.body).lower())):
                return await self._request(batch[:half]) + await self._request(batch[half:])
            failure = benchmax.EndpointError(f"{self.model} at {self.base_url} failed: {describe(error)}")
            raise with_outage(failure, error) from None
        try:
            items = json.loads(response.content)["data"]
            numbers = [item.get("index") for item in items]
            if any(
                number is not None for number in numbers
            ):  # With no numbers at all, the order is the answer.
                numbers = [number or 0 for number in numbers]  # Gemini leaves out an index of 0.
            else:
                numbers = list(range(len(items)))
            if sorted(numbers) != list(range(len(batch))):
                raise ValueError(f"its {len(items)} vectors are not numbered 0 to {len(batch) - 1}")
            by_number = dict(zip(numbers, items, strict=True))
            return [_vector(by_number[number]["embedding"]) for number in range(len(batch))]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise benchmax.EndpointError(
                f"{self.model} at {self.base_url} gave a bad reply: {error}"
            ) from error

    async def aclose(self) -> None:
        """Close this loop's client. A later call opens a new one."""
        await self._connection.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def _vector(raw: Any) -> list[float]:
    values = array.array("f", base64.b64decode(raw)) if isinstance(raw, str) else array.array("d", raw)
    if not values or not math.isfinite(sum(values)):
        raise ValueError("a vector is empty or not finite")
    return values.tolist()
