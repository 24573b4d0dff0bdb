"""The answers to the page's questions."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence

from benchmax_view._compare import compare_runs
from benchmax_view._detail import details, list_rows
from benchmax_view._index import RunIndex
from benchmax_view._messages import Json
from benchmax_view._overview import overview
from benchmax_view._query import Selection
from benchmax_view._shelf import Shelf
from benchmax_view._signs import signs_of
from benchmax_view._training import curves, visits

PAGE_SIZE = 100
MOST_SIDE_BY_SIDE = 64
MOST_FLIPS = 200


class Site:
    """Any thread may ask. A question that makes no sense raises ValueError."""

    def __init__(self, shelf: Shelf, *, reward: str | None = None, threshold: float = 0.5) -> None:
        self.shelf, self._reward, self._threshold = shelf, reward, threshold
        self._lock = threading.Lock()
        self._cache: dict[tuple[str, object], tuple[object, Json]] = {}

    def answer(self, question: str, query: Mapping[str, str]) -> Json:
        with self._lock:
            shelf = self.shelf
            shelf.refresh()
            run, every = shelf.runs.get(query.get("run", ""), shelf.main), list(shelf.runs.values())
            if question == "status":
                return self._status()
            if question == "overview":
                return self._cached(question, [run], lambda: overview(run))
            if question == "signs":
                return self._cached(question, every if run is shelf.main else [run], lambda: signs_of(run))
            if question == "curves":
                return self._cached(question, every, lambda: curves(shelf))
            if question == "rows":
                return _page_of(run, query)
            if question == "rollouts":
                found = Selection(run, query) if "id" not in query else None
                numbers = found.numbers(0, MOST_SIDE_BY_SIDE) if found else _numbers_of(run, query["id"])
                return {"total": found.total if found else len(numbers), "rollouts": details(run, numbers)}
            if question == "visits":
                return self._visits(query.get("example", ""))
            if question == "comparison" and shelf.compared:
                return self._cached(question, every, self._comparison)
            raise ValueError(f"There is no {question!r} here.")

    def _cached(self, question: str, runs: Sequence[RunIndex], compute: Callable[[], Json]) -> Json:
        key, versions = (question, runs[0].folder), [(run, run.version) for run in runs]
        if key not in self._cache or self._cache[key][0] != versions:
            self._cache[key] = (versions, compute())
        return self._cache[key][1]

    def _comparison(self) -> Json:
        a, b = (self.shelf.runs[key] for key in self.shelf.compared or ())
        comparison, gains, losses = compare_runs(
            a, b, reward=self._reward, threshold=self._threshold, most_flips=MOST_FLIPS
        )
        return {**comparison.to_json(), "gained_count": gains, "lost_count": losses}

    def _visits(self, example: str) -> Json:
        found = visits(self.shelf, example)
        for visit in found:
            (visit["rollout"],) = details(self.shelf.runs[visit["run"]], [visit.pop("best")])
        return {"visits": found}

    def _status(self) -> Json:
        shelf = self.shelf
        return {
            "training": shelf.training and shelf.training.resolve().name.encode(errors="replace").decode(),
            "steps": bool(shelf.training) or shelf.main.tallies.last_step is not None,
            "compared": shelf.compared,
            "runs": [
                {
                    "key": key,
                    "label": shelf.label(key),
                    "step": shelf.step_of(key),
                    "name": run.about.name,
                    "env": run.about.env,
                    "model": run.about.model,
                    "rollouts": run.tallies.rollouts,
                    "version": run.version,
                    "live": run.about.status == "running",
                    "unfinished": run.about.status in ("killed", "interrupted") and run.about.status,
                }
                for key, run in shelf.runs.items()
            ],
        }


def _numbers_of(run: RunIndex, rollout_id: str) -> list[int]:
    return [n for (n,) in run.sql("SELECT n FROM rollouts WHERE id = ? LIMIT 1", rollout_id)]


def _page_of(run: RunIndex, query: Mapping[str, str]) -> Json:
    """Return the page of the list that holds the rollout `id`, or else the one at `offset`."""
    found = Selection(run, query)
    wanted = max(min(int(query.get("offset", 0)), found.total - 1), 0)
    for number in _numbers_of(run, query["id"]) if "id" in query else ():
        wanted = wanted if (position := found.position(number)) is None else position
    offset = wanted - wanted % PAGE_SIZE
    return {"total": found.total, "offset": offset, "rows": list_rows(run, found.numbers(offset, PAGE_SIZE))}
