"""The `math` environment. It is a fair start for one of your own: rows, a tool, a reward and a reference."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import benchmax
from benchmax_math._calculator import evaluate
from benchmax_math._extract import find_answer
from benchmax_math._grader import MAX_SECONDS, MIN_SECONDS, Grader
from benchmax_math._problems import expression_for, final_gold, generate


async def calculate(expression: str) -> str:
    """Work out an arithmetic expression exactly, such as (12 + 3.5) * 2^10 / 7.

    Args:
        expression: Numbers, + - * / // % ^ ! and brackets, and abs, ceil, comb, floor, gcd, lcm, max, min,
            round, sqrt.
    """
    return evaluate(expression)  # Quick whatever the input, so it is async and skips the hop to a thread.


class Math(benchmax.Env):
    """Maths problems with an exact calculator: generated ones, or GSM8K and MATH files given as data.

    Args:
        level: Generated problems: 1 products, 2 longer sums, 3 word problems, 4 fractions and powers.
        train_size: How many problems the generated `train` split has.
        seed: Picks the generated `train` problems. `eval` never changes.
        grade_seconds: Processor time for grading one answer, from 0.1 to 3600. One that needs more scores 0.
    """

    name = "math"
    system_prompt = (
        "Solve the problem. Use the calculate tool for arithmetic. "
        "Put the final answer, worked out and on its own, in <answer></answer>."
    )
    max_turns = 10

    def __init__(
        self,
        *,
        level: Literal[1, 2, 3, 4] = 1,
        train_size: int = 10_000,
        seed: int = 0,
        grade_seconds: float = 5.0,
    ) -> None:
        if train_size < 1 or not MIN_SECONDS <= grade_seconds <= MAX_SECONDS:
            raise benchmax.UsageError(
                f"train_size must be above 0, and grade_seconds from {MIN_SECONDS} to {MAX_SECONDS}."
            )
        self.level, self.train_size, self.seed = level, train_size, seed
        self.grader = Grader(seconds=grade_seconds)

    def rows(self, split: str) -> Iterator[dict[str, Any]]:
        if split not in ("train", "eval"):
            raise benchmax.UsageError(f"math generates the splits 'train' and 'eval', not {split!r}.")
        return generate(split, level=self.level, size=self.train_size, seed=self.seed)

    def preprocess(self, row: dict[str, Any], example: benchmax.Example) -> benchmax.Example | None:
        golds = benchmax.accepted_answers(example, spell=lambda gold: final_gold(gold, row))
        if not golds:
            raise benchmax.MissingGold(
                "This row has no answer, ground_truth, or solution with a \\boxed{} answer."
            )
        if len(golds) > 1 or "answer_aliases" in example.info:
            example = example.replace(info=example.info | {"answer_aliases": golds[1:]})
        return example if golds[0] == example.ground_truth else example.replace(ground_truth=golds[0])

    def tools(self) -> list[Callable[..., Any]]:
        return [calculate]

    def lifespan(self) -> Iterator[None]:
        with self.grader:
            yield

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        tagged = rollout.answer
        answer = find_answer(tagged, rollout.reply if tagged is None else "")
        golds = rollout.example.ground_truth, *rollout.example.info.get("answer_aliases", ())
        verdicts = {await self.grader.averdict(answer, str(gold), question(rollout)) for gold in golds}
        if "right" not in verdicts and (reasons := verdicts - {"wrong"}):
            rollout.info["refused_for"] = max(reasons)  # A second opinion may not overrule these.
        correct = "right" in verdicts or await benchmax.second_opinion(rollout, answer, list(map(str, golds)))
        return {"correct": float(correct)}

    async def reference(self, rollout: benchmax.Rollout) -> str:
        if expression := expression_for(question(rollout)):
            result = await rollout.call("calculate", {"expression": expression})
            return f"<answer>{result.text.split()[0]}</answer>"
        rollout.info["privileged"] = True  # Not a generated problem, so only the gold can answer it.
        return f"<answer>{rollout.example.ground_truth}</answer>"


def question(rollout: benchmax.Rollout) -> str:
    asked = [message["content"] for message in rollout.example.messages if message["role"] == "user"]
    return asked[-1] if asked and isinstance(asked[-1], str) else ""
