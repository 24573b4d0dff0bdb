"""`benchmax.envs.reward_helpers`, where it differs from its successor: it reads every turn, not only the last."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _scores
from .._scores import Completion

_CALLS_IN_ONE_TURN = 4  # From this many on, the overlap earns nothing.


def extract_completion_text(completion: Completion) -> str:
    if isinstance(completion, str):
        return completion
    return "\n".join(text for text in _scores.assistant_texts(completion) if text.strip())


def overlap_reward(completion: Completion, ground_truth: Any, **kwargs: Any) -> float:
    """Score how much of the reference the model was shown, or how much a text holds."""
    if not isinstance(completion, str):
        if any(_scores.count_search_calls([message]) >= _CALLS_IN_ONE_TURN for message in completion):
            return 0.0
        completion = " ".join(m.get("content", "") for m in completion if m.get("role") != "assistant")
    return _scores.overlap_with_reference(completion, ground_truth, kwargs.get("reference_chunks", ()), 0.25)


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
    correctness_raw: float = 1.0,
    reference_chunk_count: int = 0,
    max_calls: int = 10,
    decay_rate: float = 0.2,
    ranges: _scores.Ranges | None = None,
) -> float:
    calls = _scores.count_search_calls(completion)
    if ranges is not None:
        return _scores.score_of_range(calls, ranges)
    return _scores.decayed(calls, correctness_raw, reference_chunk_count, max_calls, decay_rate)
