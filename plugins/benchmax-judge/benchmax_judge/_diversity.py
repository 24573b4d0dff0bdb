"""The `diversity` plugin: siblings that do the same thing share one reward."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import attrs

import benchmax
from benchmax.utils import in_thread
from benchmax_judge._episode import View, own_text, response_of, task_of
from benchmax_judge._errors import require_range
from benchmax_judge._judge import SAME_APPROACH
from benchmax_judge._plugin import JudgePlugin

# Chinese, Japanese and Thai put no spaces between words, so each of their characters counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")


def cluster_by_ngrams(texts: Sequence[str], *, n: int = 3, threshold: float = 0.5) -> list[int]:
    """Return a cluster number for each text. The clusters do not depend on the order of the texts.

    Two texts are linked when their word n-grams have at least `threshold` Jaccard similarity, or when
    nine tenths of the shorter one's, ten or more, are in the longer: padding does not make a copy new.
    """
    grams = []
    for text in texts:
        words = _WORD.findall(text.casefold())
        grams.append(set(zip(*(words[start:] for start in range(n)), strict=False)) or {tuple(words)})
    labels = list(range(len(texts)))
    for later, own in enumerate(grams):
        for earlier, other in enumerate(grams[:later]):
            if labels[earlier] == labels[later]:
                continue
            shared, shorter = len(own & other), min(len(own), len(other))
            padded = shorter >= 10 and shared >= max(0.9, threshold) * shorter
            if padded or shared >= threshold * (len(own) + len(other) - shared):
                kept, merged = sorted((labels[earlier], labels[later]))
                labels = [kept if label == merged else label for label in labels]
    return labels


def scale_by_diversity(
    rewards: Sequence[float], clusters: Sequence[int], *, strength: float = 1.0
) -> list[float]:
    """Divide each positive reward by the number of positive rewards in its cluster.

    A `strength` below 1 goes only that part of the way. Other rewards are unchanged, and cost their
    neighbours nothing: repeating a mistake must not soften its penalty.
    """
    pairs = list(zip(rewards, clusters, strict=True))
    sizes = Counter(cluster for reward, cluster in pairs if reward > 0)
    return [r * (1 - strength + strength / sizes[cluster]) if r > 0 else r for r, cluster in pairs]


@attrs.define(kw_only=True, eq=False, slots=False)
class DiversityReward(JudgePlugin):
    """Siblings that take the same approach share their reward, so a rare approach earns more.

    Args:
        method: Find clusters by shared word n-grams, or by asking a judge.
        n: The words in an n-gram.
        threshold: The Jaccard similarity from which two texts are alike.
        criterion: For a judge, the end of the sentence "Two belong together when".
        strength: 1 divides a reward by its cluster's size; less goes part of the way.
        view: What is compared: the transcript with tool calls, the last reply, or the answer alone.
        name: The name of the reward that holds the amount taken off.
    """

    method: Literal["ngram", "judge"] = "ngram"
    n: int = 3
    threshold: float = 0.5
    criterion: str = SAME_APPROACH
    strength: float = 1.0
    view: View = "transcript"
    name: str = "diversity"

    def __attrs_post_init__(self) -> None:
        require_range("n", self.n, 1)
        require_range("threshold", self.threshold, 0, 1)
        require_range("strength", self.strength, 0, 1)
        if self.method == "judge":
            self._connect("diversity")
        elif self.method != "ngram":
            raise benchmax.UsageError(f"method must be 'ngram' or 'judge', not {self.method!r}.")
        elif self.model or self.judge:
            raise benchmax.UsageError("N-grams need no model. To use it, add -o diversity.method=judge.")
        self.reward_weights = {self.name: 1.0, f"{self.name}_cluster_size": 0.0}

    @benchmax.hookimpl
    async def group_reward(self, outcomes: Sequence[benchmax.Outcome]) -> list[dict[str, float]]:
        if self.method == "judge":
            responses = [response_of(outcome, self.view) for outcome in outcomes]
            clusters = await self._judge.cluster(
                task=task_of(outcomes[0]), responses=responses, criterion=self.criterion, keep=outcomes
            )
        else:
            texts = [own_text(outcome, self.view) for outcome in outcomes]
            clusters = await in_thread(cluster_by_ngrams, texts, n=self.n, threshold=self.threshold)
        rewards = [outcome.reward or 0.0 for outcome in outcomes]
        scaled = scale_by_diversity(rewards, clusters, strength=self.strength)
        return [
            {self.name: after - before, f"{self.name}_cluster_size": float(clusters.count(cluster))}
            for before, after, cluster in zip(rewards, scaled, clusters, strict=True)
        ]
