"""Rubrics that the judge writes from a group's own responses."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from benchmax_judge import _prompts
from benchmax_judge._published._judge import Rubric, RubricPolarity, ask, ask_score, numbered
from benchmax_judge._reply import Json
from benchmax_judge._tasks import gather

_POLARITIES: tuple[RubricPolarity, ...] = ("positive", "negative")
_INSTRUCTIONS = [
    'You write up to five yes-or-no criteria that tell the better "responses" to a "task" from the worse, and '
    'that "existing_rubrics" do not cover.',
    _prompts._DATA,
    _prompts._form(
        '"positive_rubrics" for qualities and "negative_rubrics" for flaws, each a "title" and "description"'
    ),
]


@dataclasses.dataclass(frozen=True)
class AdaptiveRubrics:
    positive: tuple[Rubric, ...] = ()
    negative: tuple[Rubric, ...] = ()

    @property
    def all(self) -> tuple[Rubric, ...]:
        return (*self.positive, *self.negative)


class RubricCache:
    """Keeps, for each prompt, the rubrics whose scores differed most within a group."""

    def __init__(self, *, max_per_polarity: int = 3) -> None:
        self.max_per_polarity = max_per_polarity
        self._kept: dict[tuple[str, str], list[tuple[float, Rubric]]] = {}

    def get(self, prompt: str) -> AdaptiveRubrics:
        kept = (self._kept.get((prompt, polarity), ()) for polarity in _POLARITIES)
        return AdaptiveRubrics(*(tuple(rubric for _, rubric in pairs) for pairs in kept))

    def consider(self, prompt: str, rubric: Rubric, scores: Sequence[float]) -> bool:
        if len(set(scores)) < 2:
            return False
        key = (prompt, rubric.polarity)
        pairs = [pair for pair in self._kept.get(key, ()) if pair[1].title != rubric.title]
        pairs.append((statistics.pstdev(scores), rubric))
        self._kept[key] = sorted(pairs, key=lambda pair: (-pair[0], pair[1].title))[: self.max_per_polarity]
        return pairs[-1] in self._kept[key]


async def generate_adaptive_rubrics(
    *,
    question: str,
    ground_truth: str,
    responses: Sequence[str],
    judge: Any,
    existing_rubrics: Sequence[Rubric] = (),
) -> AdaptiveRubrics:
    def read(verdict: Json) -> AdaptiveRubrics:
        try:
            written = [(polarity, verdict.get(f"{polarity}_rubrics", ())) for polarity in _POLARITIES]
            made = [[Rubric(r["title"], r["description"], polarity) for r in rs] for polarity, rs in written]
        except Exception:
            raise ValueError("each rubric needs a title and a description") from None
        return AdaptiveRubrics(*map(tuple, made))

    known = [rubric.description for rubric in existing_rubrics]
    document = {"task": question, "reference": ground_truth, "existing_rubrics": known}
    text = {"type": "string"}
    rubrics = {"type": "array", "items": _prompts.record(title=text, description=text)}
    return await ask(
        judge,
        "\n\n".join(_INSTRUCTIONS),
        document | {"responses": numbered(responses)},
        read,
        positive_rubrics=rubrics,
        negative_rubrics=rubrics,
    )


async def generate_and_cache_adaptive_rubrics(
    *,
    question: str,
    ground_truth: str,
    responses: Sequence[str],
    judge: Any,
    cache: RubricCache,
    existing_rubrics: Sequence[Rubric] = (),
) -> AdaptiveRubrics:
    texts = [response for response in responses if response.strip()]
    if len(texts) > 1:
        known = [*existing_rubrics, *cache.get(question).all]
        new = await generate_adaptive_rubrics(
            question=question, ground_truth=ground_truth, responses=texts, judge=judge, existing_rubrics=known
        )
        for rubric in new.all:
            verdicts = await gather(ask_score(judge, rubric, question, text, ground_truth) for text in texts)
            cache.consider(question, rubric, [verdict["score"] for verdict in verdicts])
    return cache.get(question)
