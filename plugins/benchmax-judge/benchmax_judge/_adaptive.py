"""The `adaptive-rubrics` plugin: criteria that a judge writes from the differences within a group."""

import json
import os
import statistics
import uuid
from collections.abc import MutableMapping, Sequence
from pathlib import Path
from typing import Any

import attrs

import benchmax
from benchmax.utils import in_thread
from benchmax_judge._episode import View, reference_of, response_of, task_of
from benchmax_judge._errors import require_range
from benchmax_judge._plugin import JudgePlugin, read_json
from benchmax_judge._ranking import digest
from benchmax_judge._rubric import Rubric, combine, to_rubrics
from benchmax_judge._tasks import gather


class RubricCache:
    """The rubrics learned for each example. Whoever creates it owns it: nothing is shared unasked.

    Args:
        store: A mapping to keep them in, as JSON data, or a folder with a file for each example that
            several processes may share. The default is a new dictionary.
    """

    def __init__(self, store: MutableMapping[str, Any] | str | os.PathLike[str] | None = None) -> None:
        self._store = Path(store) if isinstance(store, str | os.PathLike) else {} if store is None else store
        if isinstance(self._store, Path) and self._store.is_file():
            raise benchmax.UsageError(f"{self._store} is a file. A rubric cache needs a folder.")

    def get(self, example_id: str) -> list[Rubric]:
        """Return the example's rubrics, or none."""
        if not isinstance(self._store, Path):
            return to_rubrics(self._store.get(example_id, []))
        path = self._store / f"{digest(example_id)}.json"
        return to_rubrics(read_json(path)["rubrics"]) if path.exists() else []

    def put(self, example_id: str, rubrics: Sequence[Rubric]) -> None:
        """Replace the example's rubrics."""
        data = [rubric.to_json() for rubric in rubrics]
        if not isinstance(self._store, Path):
            self._store[example_id] = data
            return
        self._store.mkdir(parents=True, exist_ok=True)
        draft = self._store / f"{uuid.uuid4().hex}.tmp"
        draft.write_text(json.dumps({"example_id": example_id, "rubrics": data}, indent=2))
        draft.replace(self._store / f"{digest(example_id)}.json")


@attrs.define(kw_only=True, eq=False, slots=False)
class AdaptiveRubricReward(JudgePlugin):
    """A model writes rubrics that tell a group's siblings apart, and scores each sibling on them.

    The rubrics that separated the siblings best are kept for the example's next group.

    Args:
        new_rubrics: The most rubrics written for one group.
        max_rubrics: The most rubrics kept for one example.
        cache_dir: A folder that keeps rubrics between runs. Without one they last as long as the plugin.
        cache: From Python, a `RubricCache` in place of cache_dir.
        view: What the judge sees: the transcript with tool calls, the last reply, or the answer alone.
        weight: The reward's weight in the total.
        name: The reward's name.
    """

    new_rubrics: int = 3
    max_rubrics: int = 5
    cache_dir: Path | None = None
    cache: RubricCache | None = None
    view: View = "transcript"
    weight: float = 1.0
    name: str = "adaptive_rubrics"

    def __attrs_post_init__(self) -> None:
        require_range("new_rubrics", self.new_rubrics, 1)
        require_range("max_rubrics", self.max_rubrics, 1)
        if self.cache is not None and self.cache_dir is not None:
            raise benchmax.UsageError("Give the adaptive-rubrics plugin a cache or a cache_dir, not both.")
        self._connect("adaptive-rubrics")
        self._cache = self.cache or RubricCache(self.cache_dir)
        self.reward_weights = {self.name: self.weight}

    @benchmax.hookimpl
    async def group_reward(self, outcomes: Sequence[benchmax.Outcome]) -> list[dict[str, float]]:
        first = outcomes[0]
        # A rescore starts from the rubrics that this group started from, and leaves the cache alone.
        stored = next((old for o in outcomes if (old := o.previous_info.get(self.name))), None)
        if stored is None:
            known = await in_thread(self._cache.get, first.example_id)
        else:
            known = to_rubrics(stored["known"])
        new = await self._judge.propose_rubrics(
            task=task_of(first),
            responses=[response_of(outcome, self.view) for outcome in outcomes],
            reference=reference_of(first),
            existing=known,
            limit=self.new_rubrics,
            keep=outcomes,
        )
        rubrics = [*known, *new]
        table = await gather(self._rewards(rubric, outcomes) for rubric in rubrics)
        spread = [statistics.pvariance(rewards) for rewards in table]
        best = sorted(range(len(rubrics)), key=lambda n: -spread[n])
        # A known rubric outlives a group on which it was silent, until a telling one needs its place.
        kept = [n for n in best if spread[n] or n < len(known)][: self.max_rubrics]
        if stored is None:
            await in_thread(self._cache.put, first.example_id, [rubrics[n] for n in kept])
        results = []
        for position, outcome in enumerate(outcomes):
            rewards = [table[n][position] for n in kept]
            outcome.info[self.name] = {
                "known": [rubric.to_json() for rubric in known],
                "rewards": {rubrics[n].description: table[n][position] for n in kept},
            }
            results.append({self.name: combine([rubrics[n] for n in kept], rewards)})
        return results

    async def _rewards(self, rubric: Rubric, outcomes: Sequence[benchmax.Outcome]) -> list[float]:
        verdicts = await gather(self._judge.score_rollout(o, rubric, view=self.view) for o in outcomes)
        return [verdict.reward for verdict in verdicts]
