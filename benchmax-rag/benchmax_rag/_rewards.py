"""The scores of one episode, as pure functions of what was retrieved and said."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence

import benchmax

_WORD = re.compile(r"\w+")
_SHINGLE = 4


def share(wanted: Collection[str], got: Collection[str]) -> float:
    return sum(name in got for name in wanted) / len(wanted) if wanted else 0.0


def ndcg(ranking: Sequence[str], grades: Mapping[str, float], depth: int = 10) -> float:
    """trec_eval's ``ndcg_cut``, over the distinct sources of a ranking."""

    def gain(values: Sequence[float]) -> float:
        return sum(value / math.log2(rank + 2) for rank, value in enumerate(values[:depth]))

    best = gain(sorted(grades.values(), reverse=True))
    return gain([grades.get(name, 0) for name in dict.fromkeys(ranking)]) / best if best else 0.0


def word_metrics(answer: str, golds: Sequence[str]) -> dict[str, float]:
    """SQuAD's two metrics, or none for a question with no answer."""
    if not golds:
        return {}
    # An answer far longer than any gold cannot match one, and would be slow to compare.
    answer = answer if len(answer) <= 1_000 + 10 * max(map(len, golds)) else ""
    return {
        "exact_match": float(benchmax.normalize_answer(answer) in map(benchmax.normalize_answer, golds)),
        "f1": max(benchmax.token_f1(answer, gold) for gold in golds),
    }


def straying(count: int) -> float:
    """A third for each citation that names no retrieved gold source, up to 1.

    At its weight, citing two candidates earns what a guess between them does, and three less than citing nothing.
    """
    return min(count, 3) / 3


def correctness(match: benchmax.AnswerMatch) -> float:
    """1 for a right answer, and half its closeness for any other.

    At half, an answer that is only near earns less than a guess between two candidates does on average.
    """
    return 1.0 if match.correct else match.closeness / 2


def brevity(length: int, allowed: int) -> float:
    """1 up to ``allowed`` characters, falling evenly to 0 at four times that."""
    return min(1.0, max(0.0, (4 * allowed - length) / (3 * allowed)))


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _shingles(tokens: Sequence[str], size: int) -> set[tuple[str, ...]]:
    return {tuple(tokens[i : i + size]) for i in range(len(tokens) - size + 1)}


def chunk_overlap(references: Sequence[str], retrieved: Collection[str]) -> float:
    """The mean share of each reference's four-word runs that occur anywhere in what was retrieved.

    Runs are pooled over all passages, so order and repeats change nothing, and a reference that our
    chunking cut in two is still covered.
    """
    passages = [words(text) for text in set(retrieved)]
    pools: dict[int, set[tuple[str, ...]]] = {}
    shares = []
    for tokens in filter(None, map(words, references)):
        size = min(_SHINGLE, len(tokens))
        if size not in pools:
            pools[size] = set().union(*(_shingles(passage, size) for passage in passages))
        wanted = _shingles(tokens, size)
        shares.append(len(wanted & pools[size]) / len(wanted))
    return sum(shares) / len(shares) if shares else 0.0
