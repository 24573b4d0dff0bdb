"""`benchmax.rubrics`, from 0.1.x. There a judge's failure was a score of 0. Here it raises, and so is unscored."""

from __future__ import annotations

import dataclasses
import functools
import json
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from benchmax.platform.credentials import resolve_judge_key
from benchmax.rewards import extract_completion_text

import benchmax
from benchmax_judge._published import _adaptive, _judge, _ranks, _rewards
from benchmax_judge._tasks import gather

_WRITTEN_RUBRICS = _adaptive.RubricCache()


@dataclasses.dataclass
class Rubric:
    title: str
    description: str
    type: _judge.RubricPolarity = "positive"
    score_map: Mapping[float, str] | None = None


def _converted(rubric: Rubric) -> _judge.Rubric:
    return _judge.Rubric(rubric.title, rubric.description, rubric.type, rubric.score_map)


def judge_at(model: str, base_url: str, api_key: str, timeout: float | None) -> _judge.Judge:
    return _shared_judge(model, base_url, resolve_judge_key(api_key, base_url), timeout)


@functools.lru_cache(maxsize=32)
def _shared_judge(model: str, base_url: str, key: str | None, timeout: float | None) -> _judge.Judge:
    return _judge.Judge(model, base_url, benchmax.StaticBearerAuth(key) if key else None, timeout)


async def evaluate_single_rubric(
    rubric: Rubric,
    question: str,
    response: str,
    model_name: str,
    base_url: str,
    ground_truth: str | None = None,
    api_key: str = "",
    timeout: float | None = None,
    enable_logging: bool = True,
) -> dict[str, Any]:
    judge = judge_at(model_name, base_url, api_key, timeout)
    verdict = await _judge.ask_score(
        judge, _converted(rubric), question, response, ground_truth, any_number=True
    )
    return verdict | {"llm_output": json.dumps(verdict)}


async def evaluate_rubric_ranking(
    rubric: Rubric,
    question: str,
    responses: Sequence[str],
    model_name: str,
    base_url: str,
    api_key: str = "",
    timeout: float | None = None,
    ground_truth: str | None = None,
    enable_logging: bool = True,
    below_gt_ceiling: float = 0.3,
    anchors: Sequence[str] | None = None,
    band_edges: Sequence[float] | None = None,
    anchor_labels: Sequence[str] | None = None,
) -> dict[str, Any]:
    if len(anchors or ()) > len(band_edges or ()):
        raise ValueError("Give a score in band_edges for each of the anchors.")
    pairs = zip(anchors or (), band_edges or (), strict=False)
    result = await _ranks.rank(
        judge_at(model_name, base_url, api_key, timeout),
        _converted(rubric),
        question,
        responses,
        reference=str(ground_truth or ""),
        anchors=[(text, score) for text, score in pairs if text and text.strip()],
        ceiling=below_gt_ceiling,
    )
    return result | {"llm_output": json.dumps({key: result[key] for key in ("ranking", "reasoning")})}


async def _score_all(
    judge: Any, rubrics: Sequence[_judge.Rubric], prompt: str, text: str, gold: Any
) -> list[float]:
    """Scores are not scaled, and a flaw counts as 1 less its score. So an empty text earns the flaws' rewards."""

    async def reward(rubric: _judge.Rubric) -> float:
        verdict = (
            await _judge.ask_score(judge, rubric, prompt, text, gold, any_number=True)
            if text
            else {"score": 0}
        )
        return float(verdict["score"] if rubric.polarity == "positive" else 1 - verdict["score"])

    return await gather(map(reward, rubrics))


async def single_rubric_based_reward_function(
    rollout_id: str,
    completion: Any,
    ground_truth: Any,
    rubrics: Sequence[Rubric],
    llm_judge_url: str,
    prompt: str,
    model: str,
    api_key: str = "",
    timeout: float | None = None,
) -> dict[str, float]:
    judge, text = judge_at(model, llm_judge_url, api_key, timeout), extract_completion_text(completion)
    scores = await _score_all(judge, list(map(_converted, rubrics)), prompt, text, ground_truth)
    return dict(zip(map(_rewards.rubric_reward_key, rubrics), scores, strict=True))


async def group_rubric_based_reward_function(
    rollout_ids: Sequence[str],
    completions: Sequence[Any],
    ground_truths: Sequence[Any],
    llm_judge_url: str = "",
    prompt: str = "",
    model: str = "",
    timeout: float | None = None,
    existing_rubrics: str | None = None,
    use_adaptive_rubrics: bool = False,
    static_rubrics: Sequence[Rubric] | None = None,
) -> list[dict[str, float]]:
    """Score each response alone. The ground truth is shown only to the judge that writes rubrics."""
    rewards = await gather(
        single_rubric_based_reward_function(
            id_, text, None, static_rubrics or (), llm_judge_url, prompt, model, "", timeout
        )
        for id_, text in zip(rollout_ids, completions, strict=True)
    )
    if use_adaptive_rubrics:
        judge, texts = (
            judge_at(model, llm_judge_url, "", timeout),
            list(map(extract_completion_text, completions)),
        )
        written = await _adaptive.generate_and_cache_adaptive_rubrics(
            question=prompt,
            ground_truth=str(ground_truths[0]) if ground_truths else "",
            responses=texts,
            judge=judge,
            cache=_WRITTEN_RUBRICS,
            existing_rubrics=[_judge.Rubric("existing", existing_rubrics)] if existing_rubrics else (),
        )
        table = await gather(_score_all(judge, written.all, prompt, text, None) for text in texts)
        for own, row in zip(rewards, table, strict=True):
            own["rubric_adaptive"] = statistics.fmean(row or [0.0])
    return rewards


async def group_rubric_ranked_reward_function(
    rollout_ids: Sequence[str],
    completions: Sequence[Any],
    ground_truths: Sequence[Any],
    llm_judge_url: str = "",
    prompt: str = "",
    model: str = "",
    api_key: str = "",
    timeout: float | None = None,
    static_rubrics: Sequence[Rubric] | None = None,
    include_ground_truth: bool = True,
) -> list[dict[str, float]]:
    return await _rewards.rank_group_rubrics(
        rollout_ids,
        completions,
        ground_truth=(ground_truths[0] or None) if ground_truths else None,
        question=prompt,
        judge=judge_at(model, llm_judge_url, api_key, timeout),
        rubrics=list(map(_converted, static_rubrics or ())),
        include_ground_truth=include_ground_truth,
    )
