"""The environment `qa`: any file of prompts and short answers."""

from __future__ import annotations

import random
from collections.abc import Iterator

from .._answers._grading import grade_answer
from .._answers._match import AnswerMatch, is_too_long, match_plainly
from .._answers._normalizing import token_f1
from .._data._golds import DECIMAL_GOLD, MissingGold, accepted_answers
from .._kernel._env import Env
from .._kernel._errors import DataError
from .._kernel._records import Example, Row
from .._kernel._rollout import Rollout

_SYLLABLES = ("ba", "do", "fi", "gu", "ke", "lo", "mi", "nu", "pa", "ro", "si", "tu", "ve", "zo")


class QA(Env):
    """Questions with short answers, from any file of prompts and answers.

    `correct` is decided by `grade_answer`. A list as the gold means that any item is right. `f1` is a metric.

    Args:
        size: Rows in the generated `train` split.
        exact: Accept only the gold's own words, for tasks about spelling, grammar or the form of a value.
    """

    name = "qa"
    system_prompt = "Answer the question. Put only your final answer between <answer> and </answer>."
    reward_weights = {"f1": 0.0}

    def __init__(self, *, size: int = 200, exact: bool = False) -> None:
        self.size, self.exact = size, exact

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
        if is_too_long(answer, golds):
            return {"correct": 0.0, "f1": 0.0}
        if self.exact:
            match = match_plainly(answer, golds) or AnswerMatch()
        else:
            match = await grade_answer(rollout, golds, answer=answer)
        return {"correct": float(match.correct), "f1": max(token_f1(answer, gold) for gold in golds)}

    async def reference(self, rollout: Rollout) -> str:
        return f"<answer>{accepted_answers(rollout.example)[0]}</answer>"
