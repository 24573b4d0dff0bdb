"""A judge that is asked only about the answers that an environment's rules refused."""

from __future__ import annotations

import asyncio
import json
import weakref
from collections import Counter, OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

import benchmax
from benchmax.utils import in_thread, replacing
from benchmax_judge._episode import task_of
from benchmax_judge._errors import require_range
from benchmax_judge._plugin import JudgePlugin
from benchmax_judge._ranking import digest
from benchmax_judge._reply import Json
from benchmax_judge._rubric import Rubric

NAME = "second_opinion"
_SAME_ANSWER = Rubric(
    "same_answer",
    "The response commits to one finished answer that means the same as the reference, or as one item of it if it"
    " is a list. Wording, notation, spelling and true extra detail do not matter. It does not qualify if it offers"
    " several answers, denies the reference, gives another value or a vaguer one, restates the task, or leaves work"
    " to be done. Compare it with the reference; do not solve the task.",
)


@attrs.define(kw_only=True, eq=False, slots=False)
class SecondOpinion(JudgePlugin):
    """A model looks again at answers that the rules refused, but never at a hedge or undone work.

    An answer that it accepts is rewarded as any right one. The metric `second_opinion` is 1 for those.

    Args:
        cache_size: How many verdicts are kept in memory.
        cache_dir: A folder that keeps verdicts between runs. Several processes may share it.
    """

    cache_size: int = 100_000
    cache_dir: Path | None = None

    reward_weights = {NAME: 0.0}

    def __attrs_post_init__(self) -> None:
        require_range("cache_size", self.cache_size, 1)
        if self.cache_dir is not None and Path(self.cache_dir).expanduser().is_file():
            raise benchmax.UsageError(f"{self.cache_dir} is a file. The cache of verdicts needs a folder.")
        self._connect("second-opinion")
        self._verdicts: OrderedDict[str, bool] = OrderedDict()
        self._asking: weakref.WeakValueDictionary[tuple[int, str], asyncio.Lock] = (
            weakref.WeakValueDictionary()
        )
        self._counts = Counter(reconsidered=0, asked=0, accepted=0)

    async def reconsider(self, rollout: benchmax.Rollout, answer: str, golds: Sequence[str]) -> bool:
        """Say whether the judge accepts the answer. `benchmax.second_opinion` calls this."""
        case = {
            "task": task_of(rollout),
            "response": answer.strip(),
            "reference": golds[0] if len(golds) == 1 else list(golds),
        }
        key = digest(self._judge._asker.body, _SAME_ANSWER.description, case)
        stored = rollout.previous_info.get(NAME, {})
        accepted = stored["accepted"] if stored.get("key") == key else await self._verdict(key, case, rollout)
        rollout.info[NAME] = {"key": key, "accepted": accepted}
        self._counts.update(reconsidered=1, accepted=accepted)
        return accepted

    async def _verdict(self, key: str, case: Json, rollout: benchmax.Rollout) -> bool:
        # Siblings often give one answer at the same moment. They must cost one request and get one verdict.
        lock = self._asking.setdefault((id(asyncio.get_running_loop()), key), asyncio.Lock())
        with rollout.waiting():
            async with lock:
                accepted = self._verdicts.pop(key, None)
                if accepted is None:
                    accepted = await self._load_or_ask(key, case, rollout)
                self._verdicts[key] = accepted
                if len(self._verdicts) > self.cache_size:
                    self._verdicts.popitem(last=False)
                return accepted

    async def _load_or_ask(self, key: str, case: Json, rollout: benchmax.Rollout) -> bool:
        path = None if self.cache_dir is None else Path(self.cache_dir).expanduser() / key[:2] / f"{key}.json"
        if path and (accepted := await in_thread(_load, path)) is not None:
            return accepted
        self._counts["asked"] += 1
        verdict = await self._judge.score(_SAME_ANSWER, **case, keep=rollout)
        rollout.log(f"Second opinion: {verdict.reasoning}")
        if path:
            await in_thread(
                _save, path, {**case, "reasoning": verdict.reasoning, "accepted": verdict.reward == 1}
            )
        return verdict.reward == 1

    @benchmax.hookimpl
    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        return {NAME: float(rollout.info.get(NAME, {}).get("accepted", False))}

    def report(self) -> dict[str, Any]:
        return {NAME: dict(self._counts)}


def _load(path: Path) -> bool | None:
    """A file that is missing or damaged only costs a request."""
    try:
        return json.loads(path.read_bytes())["accepted"] is True
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _save(path: Path, record: Json) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(record, indent=2))
