"""The rubric helpers of `benchmax.rewards`, from 0.2.x."""

from __future__ import annotations

import dataclasses
import json
import re
import statistics
from collections.abc import Sequence
from typing import Any

from benchmax.rewards import extract_completion_text

from benchmax_judge._published._adaptive import AdaptiveRubrics as AdaptiveRubrics
from benchmax_judge._published._adaptive import RubricCache, generate_and_cache_adaptive_rubrics
from benchmax_judge._published._adaptive import generate_adaptive_rubrics as generate_adaptive_rubrics
from benchmax_judge._published._judge import Judge, Rubric, ask_score
from benchmax_judge._published._judge import JudgeError as JudgeError
from benchmax_judge._published._judge import RubricPolarity as RubricPolarity
from benchmax_judge._published._ranks import rank
from benchmax_judge._tasks import gather


@dataclasses.dataclass(frozen=True)
class RankingAnchor:
    response: str
    score: float
    label: str | None = None


@dataclasses.dataclass(frozen=True)
class RubricEvaluation:
    score: float
    reasoning: str
    raw_response: str


@dataclasses.dataclass(frozen=True)
class RubricRanking:
    scores: tuple[float, ...]
    ranking: tuple[tuple[int, ...], ...]
    reasoning: str
    raw_response: str


def rubric_reward_key(rubric: Any) -> str:
    return "rubric_" + "_".join(re.findall("[a-z0-9]+", rubric.title.lower()))


def _reward_keys(rubrics: Sequence[Rubric]) -> list[str]:
    keys = list(map(rubric_reward_key, rubrics))
    if len(set(keys)) < len(keys):
        raise ValueError(f"Two rubrics would give rewards of one name. Their titles must differ: {keys}.")
    return keys


async def evaluate_single_rubric(
    rubric: Rubric,
    *,
    question: str,
    response: str,
    judge: Judge,
    ground_truth: str | None = None,
    log_result: bool = True,
) -> RubricEvaluation:
    verdict = await ask_score(judge, rubric, question, response, ground_truth)
    return RubricEvaluation(**verdict, raw_response=json.dumps(verdict))


async def evaluate_rubric_ranking(
    rubric: Rubric,
    *,
    question: str,
    responses: Sequence[str],
    judge: Judge,
    ground_truth: str | None = None,
    anchors: Sequence[RankingAnchor] = (),
    below_ground_truth_ceiling: float = 0.3,
    log_result: bool = True,
) -> RubricRanking:
    result = await rank(
        judge,
        rubric,
        question,
        [(response or "").strip() for response in responses],
        reference=(ground_truth or "").strip(),
        anchors=[(anchor.response.strip(), anchor.score) for anchor in anchors],
        ceiling=below_ground_truth_ceiling,
    )
    scores = tuple(result.pop("scores"))
    return RubricRanking(
        scores, tuple(map(tuple, result["ranking"])), result["reasoning"], json.dumps(result)
    )


async def _rewards(
    judge: Judge, rubrics: Sequence[Rubric], question: str, text: str, gold: Any
) -> list[float]:
    if not text:
        return [0.0] * len(rubrics)
    reference = None if gold is None else str(gold)
    verdicts = await gather(ask_score(judge, rubric, question, text, reference) for rubric in rubrics)
    return [rubric.reward_for(verdict["score"]) for rubric, verdict in zip(rubrics, verdicts, strict=True)]


async def score_rubrics(
    rollout_id: str,
    completion: Any,
    *,
    ground_truth: Any,
    rubrics: Sequence[Rubric],
    question: str,
    judge: Judge,
) -> dict[str, float]:
    keys, text = _reward_keys(rubrics), extract_completion_text(completion)
    return dict(zip(keys, await _rewards(judge, rubrics, question, text, ground_truth), strict=True))


async def score_group_rubrics(
    rollout_ids: Sequence[str],
    completions: Sequence[Any],
    *,
    ground_truth: Any,
    question: str,
    judge: Judge,
    rubrics: Sequence[Rubric] = (),
    use_adaptive: bool = False,
    existing_rubrics: Sequence[Rubric] = (),
    cache: RubricCache | None = None,
) -> list[dict[str, float]]:
    rewards = await gather(
        score_rubrics(
            id_, completion, ground_truth=ground_truth, rubrics=rubrics, question=question, judge=judge
        )
        for id_, completion in zip(rollout_ids, completions, strict=True)
    )
    if use_adaptive:
        texts = list(map(extract_completion_text, completions))
        written = await generate_and_cache_adaptive_rubrics(
            question=question,
            ground_truth="" if ground_truth is None else str(ground_truth),
            responses=texts,
            judge=judge,
            cache=cache or RubricCache(),
            existing_rubrics=existing_rubrics,
        )
        table = await gather(_rewards(judge, written.all, question, text, ground_truth) for text in texts)
        for own, row in zip(rewards, table, strict=True):
            own["rubric_adaptive"] = statistics.fmean(row or [0.0])
    return rewards


async def rank_group_rubrics(
    rollout_ids: Sequence[str],
    completions: Sequence[Any],
    *,
    ground_truth: Any,
    question: str,
    judge: Judge,
    rubrics: Sequence[Rubric],
    include_ground_truth: bool = True,
) -> list[dict[str, float]]:
    keys, texts = _reward_keys(rubrics), list(map(extract_completion_text, completions))
    reference = str(ground_truth) if include_ground_truth and ground_truth is not None else None
    results = await gather(
        evaluate_rubric_ranking(
            rubric, question=question, responses=texts, judge=judge, ground_truth=reference
        )
        for rubric in rubrics
    )
    return [
        {key: result.scores[n] for key, result in zip(keys, results, strict=True)} for n in range(len(texts))
    ]
