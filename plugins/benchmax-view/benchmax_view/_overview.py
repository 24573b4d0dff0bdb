"""The figures of the first page."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from benchmax_view._index import RunIndex
from benchmax_view._messages import Json
from benchmax_view._statistics import SHUFFLED, correlation, estimate, histogram, mean

_POINTS = 600
_SAMPLE = 50_000  # Length is measured against reward on about this many rollouts at most.
_MOST_REWARDS = 40
_MOST_TOOLS = 30
_STAGES = {"model": "model", "tools": "tools", "reward": "rewards", "setup": "set-up"}
# Length is pointed out when it explains a sixth of the differences among siblings, in enough groups.
_SUSPECT_CORRELATION = 0.4
_SUSPECT_GROUPS = 10
_UNFINISHED = {
    "interrupted": "This run was interrupted. The same command resumes it.",
    "killed": "This run was killed before it finished. The same command resumes it.",
}


def overview(run: RunIndex) -> Json:
    tallies = run.tallies
    notices = [_UNFINISHED[run.about.status]] if run.about.status in _UNFINISHED else []
    if run.damaged:
        notices.append(f"Damaged lines of rollouts.jsonl, left out: {run.damaged:,}.")
    if len(run.reward_names) > _MOST_REWARDS:
        notices.append(f"The first {_MOST_REWARDS} of {len(run.reward_names):,} rewards are shown.")
    if run.about.model == "reference":
        notices.append("No model took part: the environment's reference player made these rollouts.")
    share = min(_SAMPLE / max(tallies.rollouts, 1), 1)
    sample = run.sql(
        "SELECT n, length, reward, extra_length, extra_reward FROM rollouts "
        f"WHERE reward NOTNULL AND {SHUFFLED.format('n')} <= ?",
        share,
    ).fetchall()
    return {
        "rollouts": tallies.rollouts,
        "scored": tallies.scored,
        "groups": tallies.groups,
        "examples": run.sql("SELECT count(DISTINCT example) FROM rollouts WHERE n = first").fetchone()[0],
        "notices": notices,
        "rewards": [_reward(run, key) for key in reward_keys(run)],
        "pass_at_k": tallies.pass_at_k(),
        "stops": tallies.stops.most_common(),
        "parts": tallies.parts.most_common(),
        "causes": [
            (cause, count, tallies.latest_failures[cause][1][:300])
            for cause, count in tallies.causes.most_common()
        ],
        "time": _time(run),
        "tools": _tools(run),
        "signal": {
            "compared": tallies.compared,
            "flat": tallies.flat_rewards.total(),
            "alone": tallies.groups - tallies.compared,
            "levels": tallies.flat_rewards.most_common(4),
        },
        "length": _length(run, sample),
        "trend": _means(((n, reward) for n, _, reward, *_ in sample), 40) if tallies.groups >= 20 else [],
        "about": run.about.facts,
        "report": run.about.report,
    }


def reward_keys(run: RunIndex) -> list[str]:
    """Return the columns of the total and of each reward, the weightiest first."""
    names = sorted(run.reward_names, key=lambda name: -abs(run.about.weight(name)))
    return ["reward", *(f"rewards.{name}" for name in names[:_MOST_REWARDS])] if run.tallies.scored else []


def _reward(run: RunIndex, key: str) -> Json:
    centre, low, high = estimate(value for _, value in run.means_by_example(key))
    name = key.removeprefix("rewards.")
    return {
        "key": key,
        "name": name,
        "weight": None if key == "reward" else run.about.weight(name),
        "mean": centre,
        "low": low,
        "high": high,
        "histogram": histogram(run, key),
    }


def _time(run: RunIndex) -> list[tuple[str, float]]:
    tallies = run.tallies
    if not tallies.rollouts:
        return []
    spent = {_STAGES.get(stage, stage): seconds for stage, seconds in tallies.timing.items()}
    spent["other"] = max(tallies.seconds - sum(spent.values()), 0.0)
    return sorted(
        ((stage, seconds / tallies.rollouts) for stage, seconds in spent.items()), key=lambda p: -p[1]
    )


def _tools(run: RunIndex) -> list[Json]:
    calls, users, errors = run.tallies.tool_calls, run.tallies.tool_users, run.tallies.tool_errors
    # A tool that the model never found is worth seeing too.
    names = dict.fromkeys([*(name for name, _ in calls.most_common(_MOST_TOOLS)), *run.about.tools])
    return [{"name": n, "calls": calls[n], "rollouts": users[n], "errors": errors[n]} for n in names]


def _length(run: RunIndex, sample: list[Any]) -> Json:
    # Training compares siblings, so that is where a taste for length matters. Across examples it mostly
    # shows that hard ones take longer.
    within = correlation([(length, reward) for *_, length, reward in sample if reward is not None])
    telling = run.tallies.compared - run.tallies.flat_rewards.total()
    pairs = [(length, reward) for _, length, reward, *_ in sample]
    dots = f"SELECT id, length, reward FROM rollouts WHERE reward NOTNULL ORDER BY {SHUFFLED.format('n')} LIMIT ?"
    return {
        "within": within,
        "overall": correlation(pairs),
        "suspect": telling >= _SUSPECT_GROUPS and abs(within or 0) >= _SUSPECT_CORRELATION,
        "points": [{"id": name, "length": x, "reward": y} for name, x, y in run.sql(dots, _POINTS)],
        "means": _means(pairs, 12),
    }


def _means(points: Iterable[tuple[float, float]], most: int) -> list[tuple[float, float]]:
    """Cut points into equal slices of 30 or more along x, and return the centre of each."""
    ordered = sorted(points, key=lambda point: point[0])
    count = min(most, len(ordered) // 30)
    slices = [ordered[n * len(ordered) // count : (n + 1) * len(ordered) // count] for n in range(count)]
    return [(mean([x for x, _ in part]), mean([y for _, y in part])) for part in slices]
