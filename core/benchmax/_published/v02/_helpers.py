"""The helpers of `benchmax.rewards` that need no judge, where they differ from 0.1.x: they read the last turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _scores
from .._scores import Completion, clip01


def extract_completion_text(completion: Completion) -> str:
    """Return the last message's text, if it is the model's."""
    last = completion if isinstance(completion, str) else completion[-1:]
    return "".join(_scores.assistant_texts(last)).strip()


def overlap_reward(
    completion: Completion,
    ground_truth: Any,
    *,
    reference_chunks: Sequence[Mapping[str, Any]] = (),
    minimum_overlap: float = 0.25,
) -> float:
    text = extract_completion_text(completion)
    return _scores.overlap_with_reference(text, ground_truth, reference_chunks, minimum_overlap)


def citation_score(
    completion: Completion,
    reference_chunks: Sequence[Mapping[str, Any]],
    *,
    source_field: str | Sequence[str] = "source_id",
    canonicalize: Callable[[str], str] | None = None,
) -> dict[str, float]:
    text = extract_completion_text(completion)
    return _scores.citations_against(text, reference_chunks, source_field, canonicalize)


def tool_call_efficiency(
    completion: Completion,
    *,
    correctness: float = 1.0,
    reference_chunk_count: int = 0,
    max_calls: int = 10,
    decay_rate: float = 0.2,
    ranges: _scores.Ranges | None = None,
) -> float:
    calls = _scores.count_search_calls(completion)
    if ranges is not None:
        return clip01(_scores.score_of_range(calls, ranges))
    return _scores.decayed(calls, clip01(correctness), reference_chunk_count, max_calls, decay_rate)
