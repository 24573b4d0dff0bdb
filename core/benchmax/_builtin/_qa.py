"""The environment `qa`: any file of prompts and short answers."""

from __future__ import annotations

import random
from collections.abc import Iterator

from .._data._golds import DECIMAL_GOLD, MissingGold, accepted_answers
from .._kernel._env import Env
from .._kernel._errors import DataError
from .._kernel._matching import normalize_answer, token_f1
from .._kernel._records import Example, Row
from .._kernel._rollout import Rollout

_SYLLABLES = ("ba", "do", "fi", "gu", "ke", "lo", "mi", "nu", "pa", "ro", "si", "tu", "ve", "zo")


class QA(Env):
    """Questions with short answers, from any file of prompts and answers.

    `correct` is an exact match after `normalize_answer`. A list as the gold means that any item is right.
    `f1` is a metric.

    Args:
        size: Rows in the generated `train` split.
    """

    name = "qa"
    system_prompt = "Answer the question. Put only your final answer between <answer> and </answer>."
    reward_weights = {"f1": 0.0}

    def __init__(self, *, size: int = 200) -> None:
        self.size = size

    def rows(self, split: str) -> Iterator[Row]:
        if split not in ("train", "eval"):
            raise DataError(f"qa generates the splits train and eval, not {split!r}.")
        chance = random.Random(split)
        for number in range(self.size if split == "train" else 12):
            towns = list(dict.fromkeys("".join(chance.choices(_SYLLABLES, k=3)).title() for _ in range(4)))
            years = chance.sample(range(1100, 1900), len(towns))
            facts = " ".join(
                f"{town} was founded in {year}." for town, year in zip(towns, years, strict=True)
            )
            first, last = min(years), max(years)
            question = "How many years passed between the founding of the oldest town and that of the newest?"
            yield {"id": f"{split}-{number}", "prompt": f"{facts} {question}", "answer": str(last - first)}

    def preprocess(self, example: Example) -> Example | None:
        if not example.messages:
            return None
        saved = example.ground_truth if isinstance(example.ground_truth, list) else [example.ground_truth]
        if any(isinstance(value, list) for value in saved):
            raise DataError("the answer must be text, a number or a list of those.")
        if not (golds := accepted_answers(example)):
            raise MissingGold("no answer.")
        if golds == [str(value).strip() for value in saved] or DECIMAL_GOLD in example.info:
            return None
        return example.replace(ground_truth=golds if len(golds) > 1 else golds[0])

    async def reward(self, rollout: Rollout) -> dict[str, float]:
        answer, golds = rollout.answer or "", accepted_answers(rollout.example)
        if not answer or len(answer) > 1000 + 10 * max(map(len, golds)):
            return {"correct": 0.0, "f1": 0.0}
        correct = normalize_answer(answer) in map(normalize_answer, golds)
        return {"correct": float(correct), "f1": max(token_f1(answer, gold) for gold in golds)}

    async def reference(self, rollout: Rollout) -> str:
        return f"<answer>{accepted_answers(rollout.example)[0]}</answer>"
