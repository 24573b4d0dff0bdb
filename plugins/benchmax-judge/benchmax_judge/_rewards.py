"""The `judge` and `rank` plugins: rubrics as rewards."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

import benchmax
from benchmax_judge._episode import View, reference_of, response_of, task_of
from benchmax_judge._errors import require_range
from benchmax_judge._plugin import JudgePlugin, chosen_rubrics, from_column
from benchmax_judge._rubric import Anchor, Rubric, combine, to_anchors, to_rubrics
from benchmax_judge._tasks import gather

CORRECT = Rubric(
    "correct",
    "The response does what the task asks, and commits to one result that is correct. "
    "Where there is a reference, the result agrees with it.",
)


@attrs.define(kw_only=True, eq=False, slots=False)
class _RubricPlugin(JudgePlugin):
    """The options that say what to judge.

    Args:
        rubric: One quality to look for, in plain words. With no rubric at all, it is correctness.
        rubrics: A list of rubrics: texts, or objects with description, name, polarity, scores and weight.
        rubrics_file: A JSON file that holds such a list.
        rubrics_column: The column of the data that holds each example's own rubrics.
        view: What the judge sees: the transcript with tool calls, the last reply, or the answer alone.
        weight: The reward's weight in the total.
    """

    rubric: str | None = None
    rubrics: Sequence[Rubric | dict[str, Any] | str] = ()
    rubrics_file: Path | None = None
    rubrics_column: str | None = None
    view: View = "transcript"
    weight: float = 1.0

    def _prepare(self, plugin: str, name: str) -> None:
        self._connect(plugin)
        self._name = name
        self._fixed = chosen_rubrics(self.rubric, self.rubrics, self.rubrics_file)
        if not self._fixed and not self.rubrics_column:
            self._fixed = [CORRECT]
        several = len(self._fixed) > 1 or self.rubrics_column
        self._metrics = [f"{name}_{rubric.name}" for rubric in self._fixed] if several else []
        self.reward_weights = {name: self.weight, **dict.fromkeys(self._metrics, 0.0)}

    def _rubrics_for(self, example: benchmax.Example) -> list[Rubric]:
        rubrics = [*self._fixed, *from_column(example, self.rubrics_column, to_rubrics)]
        if not rubrics:
            raise benchmax.DataError(f"This example has no rubric in its column {self.rubrics_column!r}.")
        return rubrics

    def _named(self, rubrics: Sequence[Rubric], rewards: Sequence[float]) -> dict[str, float]:
        return {self._name: combine(rubrics, rewards), **dict(zip(self._metrics, rewards, strict=False))}


@attrs.define(kw_only=True, eq=False, slots=False)
class JudgeReward(_RubricPlugin):
    """A model scores each rollout against rubrics. With none given, it judges correctness.

    Several rubrics also appear as metrics, such as `judge_clear`.

    Args:
        name: The reward's name.
    """

    name: str = "judge"

    def __attrs_post_init__(self) -> None:
        self._prepare("judge", self.name)

    @benchmax.hookimpl
    def preprocess(self, example: benchmax.Example) -> None:
        """Refuse a faulty row when the data is read, rather than hours into training."""
        self._rubrics_for(example)

    @benchmax.hookimpl
    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        rubrics = self._rubrics_for(rollout.example)
        with rollout.waiting():
            verdicts = await gather(self._judge.score_rollout(rollout, r, view=self.view) for r in rubrics)
        for rubric, verdict in zip(rubrics, verdicts, strict=True):
            rollout.log(f"{self.name}: {rubric.name} scored {verdict.score:g}. {verdict.reasoning}")
        rollout.info.setdefault("reasons", {})[self._name] = "\n".join(
            verdict.reasoning for verdict in verdicts
        )
        return self._named(rubrics, [verdict.reward for verdict in verdicts])


@attrs.define(kw_only=True, eq=False, slots=False)
class RankReward(_RubricPlugin):
    """A model ranks the siblings of each group, once for each rubric.

    Args:
        name: The reward's name.
        anchors_column: The column that holds responses of known worth: [{"response": ..., "score": ...}].
        reference_score: Rank the ground truth, unmarked, as an anchor of this worth.
        passes: How many orders to average. 2 shows one order and its reverse.
        seed: Changes the shuffle.
    """

    name: str = "rank"
    anchors_column: str | None = None
    reference_score: float | None = None
    passes: int = 1
    seed: int = 0

    def __attrs_post_init__(self) -> None:
        require_range("passes", self.passes, 1)
        if self.reference_score is not None:
            require_range("reference_score", self.reference_score, 0, 1)
        self._prepare("rank", self.name)

    @benchmax.hookimpl
    def preprocess(self, example: benchmax.Example) -> None:
        """Refuse a faulty row when the data is read, rather than hours into training."""
        self._rubrics_for(example)
        from_column(example, self.anchors_column, to_anchors)

    @benchmax.hookimpl
    async def group_reward(self, outcomes: Sequence[benchmax.Outcome]) -> list[dict[str, float]]:
        first = outcomes[0]
        rubrics = self._rubrics_for(first.example)
        anchors = from_column(first.example, self.anchors_column, to_anchors)
        reference = reference_of(first)
        if self.reference_score is not None and reference is not None:
            text = reference if isinstance(reference, str) else json.dumps(reference, ensure_ascii=False)
            # Shown as the reference too, the anchor would win by being recognised.
            anchors, reference = [*anchors, Anchor(text, self.reference_score)], None
        responses = [response_of(outcome, self.view) for outcome in outcomes]
        columns = await gather(
            self._judge.rank(
                rubric,
                task=task_of(first),
                responses=responses,
                reference=reference,
                anchors=anchors,
                passes=self.passes,
                seed=self.seed,
                keep=outcomes,
            )
            for rubric in rubrics
        )
        return [self._named(rubrics, rewards) for rewards in zip(*columns, strict=True)]
