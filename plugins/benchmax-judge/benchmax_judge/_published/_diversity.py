"""`benchmax.rewards.diversity`, which shares each reward among the responses that are alike."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import benchmax
from benchmax_judge._judge import SAME_APPROACH
from benchmax_judge._published._judge import Judge, JudgeError, numbered
from benchmax_judge._published._rubrics import judge_at

_INSTRUCTIONS = (
    f"Two entries belong together when {SAME_APPROACH} Put empty entries and refusals in one cluster."
)


@dataclasses.dataclass(frozen=True)
class NgramDiversityConfig:
    n: int = 3
    similarity_threshold: float = 0.5


@dataclasses.dataclass(frozen=True)
class LLMDiversityConfig:
    judge: Judge
    instructions: str = _INSTRUCTIONS
    max_tokens: int = 512
    temperature: float = 0.0


@dataclasses.dataclass
class DiversityConfig:
    """The one config of 0.1.x. In 0.2.x this name only annotates the two above."""

    method: Literal["llm", "ngram"] = "llm"
    model: str = ""
    base_url: str = ""
    api_key: str = dataclasses.field(default="", repr=False)
    prompt_template: str = ""
    max_tokens: int = 512
    temperature: float = 0.0
    timeout: float = 60.0
    ngram_n: int = 3
    similarity_threshold: float = 0.5
    max_retries: int = 3
    fallback_on_error: Literal["unique", "uniform"] = "unique"


@dataclasses.dataclass(frozen=True)
class ClusterResult:
    cluster_ids: Sequence[str]
    divisors: Sequence[float]
    labels: Sequence[str] = ()
    raw_response: str | None = None

    @property
    def n_clusters(self) -> int:
        return len(set(self.cluster_ids))


def _result(ids: list[str], labels: Sequence[str] = (), reply: str | None = None) -> ClusterResult:
    return ClusterResult(ids, [float(ids.count(own)) for own in ids], labels, reply)


def _by_letters(texts: Sequence[str], n: int, threshold: float, *, chains: bool) -> ClusterResult:
    """Cluster by shared runs of `n` letters. Without `chains`, a text must be like its cluster's first."""
    lowered = [text.lower().strip() for text in texts]
    runs = [{text[start : start + n] for start in range(max(len(text) - n, 0) + 1)} for text in lowered]
    firsts = list(range(len(texts)))
    for one, other in itertools.combinations(range(len(texts)), 2):
        may_join = chains or (firsts[one], firsts[other]) == (one, other)
        if may_join and len(runs[one] & runs[other]) / len(runs[one] | runs[other]) >= threshold:
            pair = (firsts[one], firsts[other])
            firsts = [min(pair) if first in pair else first for first in firsts]
    return _result([str(sorted(set(firsts)).index(first)) for first in firsts])


async def _by_judge(judge: Judge, prompt: str, count: int, config: Any) -> ClusterResult:
    sampling = {"temperature": config.temperature, "max_tokens": config.max_tokens}
    verdict, reply = await judge.request_json(prompt, request_id="clusters", **sampling)
    try:
        by_index = {int(entry["index"]): entry for entry in verdict["assignments"]}
        entries = [by_index[index] for index in range(count)]
        return _result(
            [str(e["cluster_id"]).strip() for e in entries], [e.get("label", "") for e in entries], reply
        )
    except (KeyError, TypeError, ValueError):
        raise JudgeError(f"The judge did not give each response a cluster: {reply[:200]!r}.") from None


def _prompt(texts: Sequence[str], context: str, instructions: str) -> str:
    form = 'Reply with one JSON object. Its "assignments" hold an "index", a "cluster_id" and a "label" for each.'
    document = json.dumps({"context": context, "responses": numbered(texts)}, ensure_ascii=False)
    return f'Sort the "responses" below into clusters. {instructions}\n\n{form}\n\n{document}'


async def cluster_texts(texts: Sequence[str], config: Any, *, context: str = "") -> ClusterResult:
    texts = list(map(str, texts))
    if len(texts) < 2:
        return _result(["0"] * len(texts))
    if isinstance(config, NgramDiversityConfig):
        return _by_letters(texts, config.n, config.similarity_threshold, chains=True)
    if isinstance(config, LLMDiversityConfig):
        return await _by_judge(config.judge, _prompt(texts, context, config.instructions), len(texts), config)
    if config.method == "ngram":
        return _by_letters(texts, config.ngram_n, config.similarity_threshold, chains=False)
    items = "\n\n".join(f"[{index}]\n{text}" for index, text in enumerate(texts))
    own = config.prompt_template.format(context=context, n=len(texts), max_idx=len(texts) - 1, items=items)
    judge = judge_at(config.model, config.base_url, config.api_key, config.timeout)
    try:
        return await _by_judge(judge, own or _prompt(texts, context, _INSTRUCTIONS), len(texts), config)
    except JudgeError as error:
        benchmax.log_env(error)  # The config asks for a fallback, and the log says why it was taken.
        return _result([str(n) if config.fallback_on_error == "unique" else "0" for n in range(len(texts))])


async def scale_by_diversity(
    rewards: Sequence[Mapping[str, float]], texts: Sequence[str], config: Any, *, context: str = ""
) -> tuple[list[dict[str, float]], ClusterResult]:
    clusters = await cluster_texts(texts, config, context=context)
    pairs = zip(rewards, clusters.divisors, strict=True)
    return [{name: value / size for name, value in own.items()} for own, size in pairs], clusters
