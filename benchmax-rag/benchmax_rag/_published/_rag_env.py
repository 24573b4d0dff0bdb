"""`benchmax.rag`, from 0.2.x."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmax.envs import BaseEnv, Example, InjectedAuth, JsonlDataset, canonical_example_id
from benchmax.rewards import Judge, Rubric, clip01, evaluate_single_rubric, extract_completion_text

from . import _common
from ._common import (  # noqa: F401 - Authors import these from here.
    MAX_TOOL_OUTPUT_CHARS,
    SEARCH_EFFICIENCY_DECAY_RATE,
    TOOL_OUTPUT_TRUNCATION_SUFFIX,
    Chunks,
    SearchClient,
    SearchResult,
    Spelling,
    canonicalize_source_id,
    canonicalize_source_id_loose,
    extract_answer_block,
    extract_reference_ids,
    parse_citations,
    score_citations,
    score_search_efficiency,
)

ANSWER_LENGTH_CAP = 600
CORRECTNESS_RUBRIC = Rubric(*_common.CORRECTNESS)
CONCISENESS_RUBRIC = Rubric(*_common.CONCISENESS)
RagSourceScores = dict[str, float]
extract_source_ids, _extract_answer_block = parse_citations, extract_answer_block


def score_retrieval_sources(
    tool_text: str, reference_chunks: Chunks, *, canonicalize: Spelling = canonicalize_source_id
) -> float:
    return score_citations(tool_text, reference_chunks, canonicalize=canonicalize)[0]


def score_citation_grounding(
    answer_text: str, tool_text: str, *, canonicalize: Spelling = canonicalize_source_id
) -> float:
    return _common.share_found(
        *(parse_citations(t, canonicalize=canonicalize) for t in (answer_text, tool_text))
    )


def score_rag_sources(
    answer_text: str,
    tool_text: str,
    reference_chunks: Chunks,
    *,
    canonicalize: Spelling = canonicalize_source_id,
) -> RagSourceScores:
    return {
        "retrieval_hit": score_retrieval_sources(tool_text, reference_chunks, canonicalize=canonicalize),
        "citation_recall": score_citations(answer_text, reference_chunks, canonicalize=canonicalize)[0],
        "citation_grounding": score_citation_grounding(answer_text, tool_text, canonicalize=canonicalize),
    }


async def judge_answer_quality(
    *,
    question: str,
    ground_truth: str,
    response: str,
    judge: Any,
    correctness_rubric: Any = CORRECTNESS_RUBRIC,
    conciseness_rubric: Any = CONCISENESS_RUBRIC,
) -> tuple[float, float]:
    """Return the correctness and the conciseness."""
    if not response.strip():
        return 0.0, 0.0
    asked = {"question": question, "ground_truth": ground_truth, "response": response, "judge": judge}
    correct = await evaluate_single_rubric(correctness_rubric, **asked)
    concise = await evaluate_single_rubric(conciseness_rubric, **asked)
    return clip01(correct.score), clip01(concise.score)


class RagEnv(_common.Searching, BaseEnv):
    """Rows of `question`, `answer` and `reference_chunks`. Nothing is earned until a reference's file is retrieved."""

    PRIMARY_REWARD_KEY = "answer_correctness"
    system_prompt: str | None = None
    _ZERO_REWARDS = dict.fromkeys(
        ("answer_correctness", "retrieval_hit", "citation_recall", "citation_grounding", "answer_length"), 0.0
    )

    def __init__(
        self,
        search: SearchClient,
        *,
        judge_base_url: str,
        judge_model: str,
        judge_auth: Any = None,
        judge_timeout: float = 30.0,
        w_correctness: float = 1.0,
        w_retrieval_hit: float = 0.3,
        w_citation_recall: float = 0.3,
        w_citation_grounding: float = 0.2,
        w_length: float = 0.2,
        max_search_calls: int = 10,
        max_turns: int | None = None,
        system_prompt: str | None = None,
    ) -> None:
        super().__init__(max_turns=max_turns or max_search_calls + 1, max_tool_calls=max_search_calls)
        self._system_prompt = self.system_prompt if system_prompt is None else system_prompt
        self._judge = Judge(judge_model, judge_base_url, judge_auth or InjectedAuth("judge"), judge_timeout)
        self._w_correctness, self._w_retrieval_hit, self._w_length = w_correctness, w_retrieval_hit, w_length
        self._w_citation_recall, self._w_citation_grounding = w_citation_recall, w_citation_grounding
        self._max_search_calls = max_search_calls
        function = {"name": "search", "description": "Find passages.", "parameters": self._use(search)}
        self._tools = {"search": ({"type": "function", "function": function}, self._search_tool)}

    async def create_dataset(self, split: str, base_dir: Path, *, max_examples: int | None = None) -> Any:
        file = base_dir / f"{split}.jsonl"
        return JsonlDataset(file, row_to_example=self._example_from_row, max_examples=max_examples)

    def _example_from_row(self, row: Mapping[str, Any]) -> Any:
        system = [{"role": "system", "content": self._system_prompt}] if self._system_prompt else []
        payload = {
            "prompt_messages": [*system, {"role": "user", "content": row["question"]}],
            **_common.task_of(row),
        }
        return Example(canonical_example_id(payload), payload)

    async def compute_reward(self, rollout: Any) -> dict[str, float]:
        task, answer = rollout.example_args, extract_answer_block(extract_completion_text(rollout.messages))
        sources = self._score_rag_sources(
            answer, self._tool_text(rollout.messages), task.get("reference_chunks", [])
        )
        if not answer or sources["retrieval_hit"] <= 0:
            return dict(self._ZERO_REWARDS)
        question, gold = (
            str(task.get("question") or task.get("prompt") or ""),
            str(task.get("ground_truth") or ""),
        )
        verdict = await evaluate_single_rubric(
            CORRECTNESS_RUBRIC, question=question, ground_truth=gold, response=answer, judge=self._judge
        )
        if_correct = {
            "answer_correctness": self._w_correctness,
            "citation_recall": self._w_citation_recall * sources["citation_recall"],
            "citation_grounding": self._w_citation_grounding * sources["citation_grounding"],
            "answer_length": self._w_length * clip01(1 - len(answer) / ANSWER_LENGTH_CAP),
        }
        rewards = {name: value * clip01(verdict.score) for name, value in if_correct.items()}
        return rewards | {"retrieval_hit": self._w_retrieval_hit * sources["retrieval_hit"]}

    def _canonicalize_id(self, source_id: str) -> str:
        return canonicalize_source_id_loose(source_id)

    def _score_rag_sources(
        self, answer_text: str, tool_text: str, reference_chunks: Chunks
    ) -> RagSourceScores:
        return score_rag_sources(answer_text, tool_text, reference_chunks, canonicalize=self._canonicalize_id)

    def _score_retrieval(self, tool_text: str, reference_chunks: Chunks) -> float:
        return score_retrieval_sources(tool_text, reference_chunks, canonicalize=self._canonicalize_id)

    def _score_citation_grounding(self, answer_text: str, tool_text: str) -> float:
        return score_citation_grounding(answer_text, tool_text, canonicalize=self._canonicalize_id)

    async def _judge_answer_quality(
        self, question: str, ground_truth: str, response: str
    ) -> tuple[float, float]:
        return await judge_answer_quality(
            question=question, ground_truth=ground_truth, response=response, judge=self._judge
        )

    @staticmethod
    def _tool_text(messages: Sequence[Mapping[str, Any]]) -> str:
        return "\n".join(
            str(message.get("content") or "") for message in messages if message["role"] == "tool"
        )
