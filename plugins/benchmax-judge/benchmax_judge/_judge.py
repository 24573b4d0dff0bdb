"""A model that scores, ranks and clusters responses."""

from __future__ import annotations

import json
import statistics
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Self, TypeVar

import benchmax
from benchmax_judge import _prompts
from benchmax_judge._asking import SMALLEST_INPUT, Asker, Question
from benchmax_judge._clients import Connection
from benchmax_judge._episode import Subject, View, reference_of, response_of, task_of
from benchmax_judge._errors import Filtered, require_range
from benchmax_judge._ranking import by_anchors, by_share_beaten, digest, partition, shuffled
from benchmax_judge._reply import Json
from benchmax_judge._rubric import Anchor, Rubric, Verdict, allowed_score
from benchmax_judge._tasks import gather

T = TypeVar("T")

MAX_COMPARED = 64
SAME_APPROACH = "they take the same approach, however differently they are worded."
_PROBE = Rubric("present", "The response says something.")


class Judge:
    """A model behind an OpenAI-compatible endpoint. It can be pickled and shared between rollouts.

    A task or a response is text, or the steps of an episode. Every method raises `JudgeError` rather
    than guess. Given `keep`, a rollout or outcomes, it stores its verdicts there for `rescore`.

    The response reaches the model as a value in a JSON document, with chat-template tokens escaped. If the endpoint
    refuses JSON schemas or `temperature`, they are left out from then on. Time in the queue counts towards no limit.

    Args:
        model: The model's name at the endpoint.
        base_url: The endpoint, such as http://localhost:8000/v1.
        auth: Asked for headers before each request. None sends no credentials.
        max_concurrency: The most requests in flight.
        max_input_chars: The material is cut to this size, and further if the endpoint finds it too long.
        temperature: None leaves it to the endpoint.
        max_tokens: The longest reply. None leaves it to the endpoint.
        timeout_seconds: The wait for one request.
        max_retries: Further attempts after a connection error, a 429, a 5xx or an unreadable verdict.
        extra_body: More fields for each request, such as `reasoning_effort`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        auth: benchmax.ModelAuth | None = None,
        max_concurrency: int = 16,
        max_input_chars: int = 48_000,
        temperature: float | None = 0.0,
        max_tokens: int | None = None,
        timeout_seconds: float = 120.0,
        max_retries: int = 2,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise benchmax.UsageError("A judge needs the name of a model.")
        require_range("max_concurrency", max_concurrency, 1)
        require_range("max_input_chars", max_input_chars, SMALLEST_INPUT)
        require_range("timeout_seconds", timeout_seconds, 0.001)
        require_range("max_retries", max_retries, 0)
        self.model = model
        self.base_url = base_url
        client = {"model": model, "base_url": base_url, "auth": auth, "max_retries": max_retries}
        body = {"model": model, "temperature": temperature, "max_completion_tokens": max_tokens}
        self._asker = Asker(
            connection=Connection(max_concurrency, {**client, "timeout_seconds": timeout_seconds}),
            label=f"The judge {model} at {base_url}",
            body={**body, **(extra_body or {})},
            max_input_chars=max_input_chars,
            attempts=max_retries + 1,
        )

    def __repr__(self) -> str:
        return f"Judge({self.model!r}, base_url={self.base_url!r})"

    async def score(
        self,
        rubric: Rubric,
        *,
        task: Any,
        response: Any,
        reference: Any = None,
        keep: Subject | Sequence[Subject] = (),
    ) -> Verdict:
        """Score one response. An empty one earns 0 with no request."""
        if _blank(response):
            return Verdict(score=min(rubric.scores), reward=0.0, reasoning="The response is empty.")
        context = _context(task, reference)
        # Time in the judge's queue is not the reward's to answer for; each request has a timeout of its own.
        with keep.waiting() if isinstance(keep, benchmax.Rollout) else nullcontext():
            try:
                return await self._score(rubric, context, response, keep)
            except Filtered:
                # If the task passes alone, the response is to blame and must not escape its score.
                await self._score(rubric, context, "(withheld)", keep)
        reasoning = "The judge's content filter refused the response."
        return Verdict(score=rubric.worst, reward=rubric.reward(rubric.worst), reasoning=reasoning)

    async def score_rollout(self, rollout: Subject, rubric: Rubric, *, view: View = "transcript") -> Verdict:
        """Score a rollout against its example's prompt and ground truth, and store the verdict with it."""
        return await self.score(
            rubric,
            task=task_of(rollout),
            response=response_of(rollout, view),
            reference=reference_of(rollout),
            keep=rollout,
        )

    async def rank(
        self,
        rubric: Rubric,
        *,
        task: Any,
        responses: Sequence[Any],
        reference: Any = None,
        anchors: Sequence[Anchor] = (),
        passes: int = 1,
        seed: int = 0,
        keep: Sequence[Subject] = (),
    ) -> list[float]:
        """Compare responses, and return a reward for each: 0 to 1, or -1 to 0 for a flaw.

        The judge sees each distinct response once, in shuffled order. Each even pass reverses the order
        of the one before, and passes are averaged. Without anchors a reward is the share of siblings
        beaten. With them it lies between the scores of the anchors on either side.
        """
        require_range("passes", passes, 1)
        context = _context(task, reference)
        known = {digest(anchor.response.strip()): anchor for anchor in anchors}

        async def one_pass(usable: Sequence[Any], number: int) -> list[float]:
            keys = _keys(usable)
            texts = {key: anchor.response for key, anchor in known.items()}
            texts.update((key, text) for key, text in zip(keys, usable, strict=True) if key)
            order = shuffled(texts, seed + number // 2)[:: -1 if number % 2 else 1]
            tiers = [order]
            if any(keys):
                tiers = await self._sort(_prompts.rank(rubric), "ranking", context, texts, order, keep)
            if known:
                return by_anchors(tiers, keys, {key: anchor.score for key, anchor in known.items()})
            return by_share_beaten(tiers, keys)

        async def all_passes(usable: Sequence[Any]) -> list[float]:
            results = await gather(one_pass(usable, number) for number in range(passes))
            return [sum(scores) / passes for scores in zip(*results, strict=True)]

        scores = await self._screened(all_passes, context, responses, keep)
        if rubric.polarity == "positive":
            return scores
        return [0.0 if _blank(text) else score - 1 for text, score in zip(responses, scores, strict=True)]

    async def cluster(
        self,
        *,
        task: Any,
        responses: Sequence[Any],
        criterion: str = SAME_APPROACH,
        keep: Sequence[Subject] = (),
    ) -> list[int]:
        """Return a cluster number for each response. `criterion` ends "Two belong together when".

        One that is empty, or that a content filter refuses, joins the largest cluster: it shows nothing new.
        """
        context = _context(task, None)

        async def attempt(usable: Sequence[Any]) -> list[int]:
            keys = _keys(usable)
            texts = {key: text for key, text in zip(keys, usable, strict=True) if key}
            order = shuffled(texts, 0)
            parts = await self._sort(_prompts.cluster(criterion), "clusters", context, texts, order, keep)
            numbers = {key: number for number, part in enumerate(parts) for key in part}
            usual = statistics.mode([numbers[key] for key in keys if key] or [0])
            return [numbers[key] if key else usual for key in keys]

        return await self._screened(attempt, context, responses, keep)

    async def propose_rubrics(
        self,
        *,
        task: Any,
        responses: Sequence[Any],
        reference: Any = None,
        existing: Sequence[Rubric] = (),
        limit: int = 3,
        keep: Sequence[Subject] = (),
    ) -> list[Rubric]:
        """Return up to `limit` new yes-or-no rubrics that tell these responses apart."""
        context = _context(task, reference)
        text = {"type": "string"}
        item = _prompts.record(
            name=text, description=text, polarity={**text, "enum": ["positive", "negative"]}
        )

        def read(verdict: Json) -> list[Rubric]:
            try:
                made = [
                    Rubric(r["name"][:80], r["description"][:500], polarity=r["polarity"])
                    for r in verdict["rubrics"]
                ]
            except (KeyError, TypeError, benchmax.UsageError):
                raise ValueError("each rubric needs a name, a description and a polarity") from None
            taken = {rubric.description.casefold() for rubric in existing}
            fresh = {rubric.description.casefold(): rubric for rubric in made}
            return [rubric for key, rubric in fresh.items() if key not in taken][:limit]

        async def attempt(usable: Sequence[Any]) -> list[Rubric]:
            texts = {key: text for key, text in zip(_keys(usable), usable, strict=True) if key}
            if len(texts) < 2:
                return []
            document = {
                **context,
                "existing_rubrics": [rubric.description for rubric in existing],
                "responses": _listed(texts, shuffled(texts, 0)),
            }
            schema = _prompts.schema(rubrics={"type": "array", "items": item})
            question = Question(
                instructions=_prompts.propose(limit),
                document=document,
                schema=schema,
                key="rubrics",
                read=read,
            )
            return await self._asker.ask(question, keep)

        return await self._screened(attempt, context, responses, keep)

    async def _score(
        self, rubric: Rubric, context: Json, response: Any, keep: Subject | Sequence[Subject]
    ) -> Verdict:
        def read(verdict: Json) -> Verdict:
            score = allowed_score(rubric, verdict["score"])
            return Verdict(
                score=score, reward=rubric.reward(score), reasoning=str(verdict.get("reasoning", ""))
            )

        question = Question(
            instructions=_prompts.score(rubric),
            document={**context, "response": response},
            schema=_prompts.schema(score={"type": "number", "enum": list(rubric.scores)}),
            key="score",
            read=read,
            harmless=lambda verdict: bool(verdict["score"] == rubric.worst),
        )
        return await self._asker.ask(question, keep if isinstance(keep, Sequence) else [keep])

    async def _sort(
        self,
        instructions: str,
        key: str,
        context: Json,
        texts: Mapping[str, Any],
        order: list[str],
        keep: Sequence[Subject],
    ) -> list[list[str]]:
        if len(order) < 2:
            return [order]
        responses = _listed(texts, order)
        ids = [response["id"] for response in responses]
        question = Question(
            instructions=instructions,
            document={**context, "responses": responses},
            schema=_prompts.schema(**{key: _prompts.number_for_each(ids)}),
            key=key,
            read=lambda verdict: [[order[n] for n in part] for part in partition(verdict[key], ids)],
        )
        return await self._asker.ask(question, keep)

    async def _screened(
        self,
        attempt: Callable[[Sequence[Any]], Awaitable[T]],
        context: Json,
        responses: Sequence[Any],
        keep: Sequence[Subject],
    ) -> T:
        """Run `attempt`. Responses that trip a content filter are blanked, so that they sink no sibling."""

        async def passed(response: Any) -> Any:
            try:
                await self._score(_PROBE, context, response, keep)
            except Filtered:
                return ""
            return response

        try:
            return await attempt(responses)
        except Filtered:
            await self._score(_PROBE, context, "(withheld)", keep)
            return await attempt(await gather(map(passed, responses)))

    async def aclose(self) -> None:
        """Close this loop's client. A later call opens a new one."""
        await self._asker.connection.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def _blank(response: Any) -> bool:
    return response is None or response == [] or (isinstance(response, str) and not response.strip())


def _keys(responses: Sequence[Any]) -> list[str | None]:
    return [None if _blank(r) else digest(r.strip() if isinstance(r, str) else r) for r in responses]


def _context(task: Any, reference: Any) -> Json:
    if reference is None:
        return {"task": task}
    text = reference if isinstance(reference, str) else json.dumps(reference, ensure_ascii=False, default=str)
    return {"task": task, "reference": text}


def _listed(texts: Mapping[str, Any], order: list[str]) -> list[Json]:
    if len(order) > MAX_COMPARED:
        raise benchmax.FatalError(
            f"A judge compares at most {MAX_COMPARED} responses, not {len(order)}. Use smaller groups."
        )
    return [{"id": f"R{number}", "response": texts[key]} for number, key in enumerate(order, 1)]
