"""`benchmax.envs.postgres_search.search_env`, from 0.1.x. Despite its path, it takes any search client."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from benchmax.envs.base_env import BaseEnv, ToolDefinition, make_example
from benchmax.envs.reward_helpers import clip01, count_search_calls, extract_completion_text
from benchmax.platform.credentials import as_token_provider, resolve_judge_key
from benchmax.rubrics import Rubric, evaluate_single_rubric

from . import _common
from ._common import (  # noqa: F401 - Authors import these from here.
    MAX_TOOL_OUTPUT_CHARS,
    SEARCH_EFFICIENCY_DECAY_RATE,
    TOOL_OUTPUT_TRUNCATION_SUFFIX,
    SearchClient,
    canonicalize_source_id,
    extract_answer_block,
    extract_reference_ids,
    parse_citations,
    score_citations,
    score_search_efficiency,
)

CORRECTNESS_RUBRIC = Rubric(*_common.CORRECTNESS)
CONCISENESS_RUBRIC = Rubric(*_common.CONCISENESS)
_extract_answer_block = extract_answer_block


async def judge_answer_quality(
    *,
    question: str,
    ground_truth: str,
    response: str,
    model: str,
    base_url: str,
    api_key: str,
    timeout: float = 30.0,
    correctness_rubric: Any = CORRECTNESS_RUBRIC,
    conciseness_rubric: Any = CONCISENESS_RUBRIC,
) -> tuple[float, float]:
    """Return the correctness and the conciseness."""
    if not response.strip():
        return 0.0, 0.0
    asked = (question, response, model, base_url, ground_truth, api_key, timeout)
    correct = await evaluate_single_rubric(correctness_rubric, *asked)
    concise = await evaluate_single_rubric(conciseness_rubric, *asked)
    return clip01(correct["score"]), clip01(concise["score"])


class SearchEnv(_common.Searching, BaseEnv):
    """Rows of `question`, `answer` and `reference_chunks`. Every reward is scaled by the answer's correctness."""

    def __init__(
        self,
        search: SearchClient,
        *,
        judge_base_url: str,
        judge_model: str,
        judge_token_provider: str | Callable[[], str] | None = None,
        judge_timeout: float = 30.0,
        w_correctness: float = 1.0,
        w_conciseness: float = 0.5,
        w_citation_recall: float = 0.5,
        w_citation_precision: float = 0.5,
        w_search_efficiency: float = 0.1,
        max_search_calls: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._judge_base_url, self._judge_model, self._judge_timeout = (
            judge_base_url,
            judge_model,
            judge_timeout,
        )
        self._judge_token_provider = as_token_provider(
            judge_token_provider, lambda: resolve_judge_key("", judge_base_url) or ""
        )
        self._w_correctness, self._w_conciseness = w_correctness, w_conciseness
        self._w_citation_recall, self._w_citation_precision = w_citation_recall, w_citation_precision
        self._w_search_efficiency, self._max_search_calls = w_search_efficiency, max_search_calls
        self.recommended_max_turns: int = self.recommended_max_turns or max(max_search_calls + 1, 10)
        self._tools = {
            "search": (ToolDefinition("search", "Find passages.", self._use(search)), self._search_tool)
        }

    @classmethod
    def dataset_preprocess(cls, example: Any, **kwargs: Any) -> Any:
        messages = [{"role": "user", "content": example["question"]}]
        return make_example(messages, _common.task_of(example), system_prompt=cls.system_prompt)

    async def compute_reward(
        self, rollout_id: str, messages: Any, task: Any, **kwargs: Any
    ) -> dict[str, float]:
        answer, task = extract_answer_block(extract_completion_text(messages)), task or {}
        chunks, question = (
            task.get("reference_chunks", []),
            str(task.get("question") or task.get("prompt") or ""),
        )
        correct, concise = await self._judge_answer_quality(
            question=question, ground_truth=str(task.get("ground_truth") or ""), response=answer
        )
        recall, precision = self._score_citations(answer, chunks)
        return {
            "answer_correctness": self._w_correctness * correct,
            "conciseness": self._w_conciseness * concise * correct,
            "citation_recall": self._w_citation_recall * recall * correct,
            "citation_precision": self._w_citation_precision * precision * correct,
            "search_efficiency": self._score_search_efficiency(
                calls=count_search_calls(messages), correctness_raw=correct, reference_chunk_count=len(chunks)
            ),
        }

    async def _judge_answer_quality(
        self, question: str, ground_truth: str, response: str
    ) -> tuple[float, float]:
        return await judge_answer_quality(
            question=question,
            ground_truth=ground_truth,
            response=response,
            model=self._judge_model,
            base_url=self._judge_base_url,
            api_key=self._judge_token_provider(),
            timeout=self._judge_timeout,
        )

    def _score_search_efficiency(
        self, *, calls: int, correctness_raw: float, reference_chunk_count: int
    ) -> float:
        return score_search_efficiency(
            calls=calls,
            correctness=correctness_raw,
            reference_chunk_count=reference_chunk_count,
            max_search_calls=self._max_search_calls,
            weight=self._w_search_efficiency,
        )

    def _zero_rewards(self) -> dict[str, float]:
        names = (
            "answer_correctness",
            "conciseness",
            "citation_recall",
            "citation_precision",
            "search_efficiency",
        )
        return dict.fromkeys(names, 0.0)
