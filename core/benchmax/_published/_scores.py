"""The arithmetic of the reward helpers that 0.1.x and 0.2.x share."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Completion = str | Sequence[Mapping[str, Any]]
Ranges = Sequence[tuple[int, int | None, float]]

ANSWER_BLOCK = re.compile("<answer>(.*?)</answer>", re.I | re.S)
_CITATION = re.compile(r"\[source:\s*([^]]+)]", re.I)


def assistant_texts(completion: Completion) -> list[str]:
    if isinstance(completion, str):
        return [completion]
    said = (message.get("content") for message in completion or () if message.get("role") == "assistant")
    return [text for text in said if isinstance(text, str)]


def extract_answer_block(text: str) -> str:
    """Return the first answer block, or with none the whole text."""
    block = ANSWER_BLOCK.search(text or "")
    return (block[1] if block else text or "").strip()


def clip01(value: Any) -> float:
    """Return a number from 0 to 1. Anything that is not a finite number is 0."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return 0.0
    return min(max(number, 0.0), 1.0) if math.isfinite(number) else 0.0


def percent_of_text_a_in_text_b(text_a: str, text_b: str) -> float:
    blocks = difflib.SequenceMatcher(a=text_a, b=text_b).get_matching_blocks()
    return sum(block.size for block in blocks) / len(text_a) if text_a else 0.0


def count_search_calls(completion: Completion) -> int:
    """Count the calls that are written as text. As in the published releases, native calls do not count."""
    return sum(text.count("<tool_call>") for text in assistant_texts(completion))


def search_within_budget(calls: int, max_calls: int) -> bool:
    return calls <= max_calls


def overlap_with_reference(text: str, ground_truth: Any, chunks: Sequence[Any], least: float) -> float:
    passages = [str(c.get("content", "") if isinstance(c, Mapping) else c) for c in chunks or ()]
    share = percent_of_text_a_in_text_b(" ".join(passages) if passages else str(ground_truth or ""), text)
    return share if share >= least else 0.0


def citations_against(
    text: str,
    chunks: Sequence[Mapping[str, Any]],
    fields: str | Sequence[str],
    canonicalize: Callable[[str], str] | None,
) -> dict[str, float]:
    """Score the sources that a text cites. A chunk's source is the first of `fields` that its metadata fills."""
    spell, fields = canonicalize or str.strip, [fields] if isinstance(fields, str) else fields
    wanted = set()
    for metadata in (chunk.get("metadata") for chunk in chunks):
        values = [metadata.get(field) for field in fields] if isinstance(metadata, Mapping) else []
        filled = [str(value) for value in values if value is not None and str(value).strip()]
        wanted |= set(map(spell, filled[:1])) - {""}
    cited = set(map(spell, _CITATION.findall(text))) - {""}
    right = len(cited & wanted)
    return {"precision": right / max(len(cited), 1), "recall": right / max(len(wanted), 1)}


def score_of_range(calls: int, ranges: Ranges) -> float:
    return next(
        (score for low, high, score in ranges if low <= calls and (high is None or calls <= high)), 0.0
    )


def decayed(calls: int, correctness: float, chunk_count: int, max_calls: int, rate: float) -> float:
    """Two calls more than there are reference chunks cost nothing. Each further one shrinks the score."""
    if correctness <= 0 or calls > max_calls:
        return 0.0
    return correctness * math.exp(-rate * max(calls - chunk_count - 2, 0))
