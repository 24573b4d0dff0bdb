"""From a judge's ranking to a score for each response, by the published rules."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from benchmax_judge._published._judge import Rubric, ask_ranking
from benchmax_judge._reply import Json

Point = tuple[float, float]  # A place in the ranking, where 0 is the best, and its score.


def _between(points: Sequence[Point], place: float) -> float:
    (start, high), (end, low) = next(pair for pair in itertools.pairwise(points) if place <= pair[1][0])
    return high + (low - high) * (place - start) / (end - start) if end > start else low


def _in_order(anchors: Sequence[Point]) -> list[Point]:
    """An anchor that the judge put behind worse ones takes the place of the first of those, and they are dropped."""
    kept: list[Point] = []
    for place, score in sorted(anchors):
        worse = [point for point in kept if point[1] < score]
        kept = [*kept[: len(kept) - len(worse)], (worse[0][0] if worse else place, score)]
    return kept


def _against_reference(place: float, reference: float, last: int, ceiling: float) -> float:
    if place <= reference:
        return _between([(0, 1.0), (reference, 0.5)], place)
    return _between([(reference, ceiling), (last, 0.0)], place)


async def rank(
    judge: Any,
    rubric: Rubric,
    question: str,
    responses: Sequence[str],
    *,
    reference: str,
    anchors: Sequence[tuple[str, float]],
    ceiling: float,
) -> Json:
    """Return `scores`, `ranking` and `reasoning`. An empty response gets 0, and is not shown.

    A reference is ranked among the responses and stands for 0.5. Those behind it get at most `ceiling`.
    Anchors stand for their own scores, and replace the reference.
    """
    shown = [number for number, response in enumerate(responses) if response]
    yardsticks = [text for text, _ in anchors] or ([reference] if reference.strip() else [])
    texts = [responses[number] for number in shown] + yardsticks
    scores = [0.0] * len(responses)
    if not shown or len(texts) == 1:
        scores = [float(number in shown) for number in range(len(responses))]
        return {
            "scores": scores,
            "ranking": [shown] if shown else [],
            "reasoning": "There is nothing to compare.",
        }
    verdict = await ask_ranking(judge, rubric, question, texts)
    order, last = [index for tier in verdict["ranking"] for index in tier], len(texts) - 1
    places = {i: order.index(tier[0]) + (len(tier) - 1) / 2 for tier in verdict["ranking"] for i in tier}
    marks = _in_order([(places[len(shown) + n], score) for n, (_, score) in enumerate(anchors)])
    for index, number in enumerate(shown):
        if yardsticks and not anchors:
            scores[number] = _against_reference(places[index], places[last], last, ceiling)
        else:
            scores[number] = _between([(0, 1.0), *marks, (last, 0.0)], places[index])
    return verdict | {"scores": scores}
