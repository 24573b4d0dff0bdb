"""A run's statistics, kept in constant memory."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import Any

from .._kernel._records import Outcome

_Z = 1.959964
_T = (12.706, 4.303, 3.182, 2.776)
_MEANS_BY_NAME = ("_rewards", "_parts", "_roles")


class Mean:
    """A running mean with its 95% confidence interval: Student's, or Wilson's when every value is 0 or 1."""

    def __init__(self) -> None:
        self.count, self.value = 0, 0.0
        self._squares, self._binary = 0.0, True
        self._floor, self._ceiling = 0.0, 1.0

    def add(self, value: float) -> None:
        self.count += 1
        change = value - self.value
        self.value += change / self.count
        self._squares += change * (value - self.value)
        self._binary &= value in (0, 1)
        if value < 0:
            self._floor = -math.inf
        if not 0 <= value <= 1:
            self._ceiling = math.inf

    def _state(self) -> tuple[Any, ...]:
        return self.count, self.value, self._squares, self._binary, self._floor == 0, self._ceiling == 1

    def _merge(self, state: Sequence[Any]) -> None:
        count, value, squares, binary, has_floor, has_ceiling = state
        if count:
            share, change = count / (self.count + count), value - self.value
            self._squares += squares + self.count * share * change * change
            self.count, self.value = self.count + count, self.value + share * change
            self._binary &= binary
            self._floor = self._floor if has_floor else -math.inf
            self._ceiling = self._ceiling if has_ceiling else math.inf

    @property
    def interval(self) -> tuple[float, float] | None:
        n, mean = self.count, self.value
        if n < 2:
            return None
        if self._binary:
            centre = (mean + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
            half = _Z * math.sqrt(max(mean * (1 - mean), 0) / n + _Z**2 / (4 * n * n)) / (1 + _Z**2 / n)
            return max(0.0, min(centre - half, mean)), min(1.0, max(centre + half, mean))
        df = n - 1
        # Past the table, the Cornish-Fisher expansion of Student's quantile is good to three digits.
        t = _T[df - 1] if df <= len(_T) else _Z + 2.3723 / df + 2.8225 / df**2 + 2.5558 / df**3
        half = t * math.sqrt(self._squares / df / n)
        return max(mean - half, self._floor), min(mean + half, self._ceiling)


class Summary:
    """Feed it groups with `add`, and read it with `to_json`.

    Means are over examples, each counting once however many of its rollouts were scored. `price` is the model's,
    in dollars for a million tokens in and out.
    """

    def __init__(self, *, price: Sequence[float] | None = None) -> None:
        self.price = price
        self.groups = self.rollouts = self.scored = 0
        self._total = Mean()
        self._rewards: dict[str, Mean] = collections.defaultdict(Mean)
        self._counts: collections.Counter[str] = collections.Counter()
        self._sizes: set[int] = set()
        self._passes: collections.Counter[tuple[int, int]] = collections.Counter()  # By scored and passed.
        self._parts: dict[str, Mean] = collections.defaultdict(Mean)
        self._part_counts: collections.Counter[str] = collections.Counter()
        self._roles: dict[str, Mean] = collections.defaultdict(Mean)
        self._role_counts: collections.Counter[str] = collections.Counter()
        self._conversations = 0
        self._stops: collections.Counter[str] = collections.Counter()
        self._causes: collections.Counter[str] = collections.Counter()
        self._messages: dict[str, str] = {}
        self._usage: dict[str, float] = collections.defaultdict(int)
        self._timing: dict[str, float] = collections.defaultdict(float)
        self._comparable = self._flat = self._prompts_too_long = self._outages = 0

    @property
    def mean_reward(self) -> float | None:
        return self._total.value if self._total.count else None

    @property
    def cost(self) -> float | None:
        """Dollars so far: the model's tokens at `price` or else what its server charged, and what judges' did."""
        tokens = [self._usage.get(name, 0) for name in ("prompt_tokens", "completion_tokens")]
        model = self._usage.get("cost")
        if self.price and any(tokens):
            model = (tokens[0] * self.price[0] + tokens[1] * self.price[1]) / 1e6
        return None if model is None else round(model + self._usage.get("judge_cost", 0), 10)

    def add(self, group: Sequence[Outcome]) -> None:
        totals, passed, named = [], 0, collections.defaultdict(list)
        usage, timing = self._usage, self._timing
        by_role: dict[str, list[float]] = {}
        learning = set()
        for outcome in group:
            self._conversations += 1 + len(outcome.conversations or ())
            for name, count in outcome.usage.items():
                usage[name] += count
            for name, seconds in outcome.timing.items():
                timing[name] += seconds
            if outcome.reward is None or outcome.rewards is None:
                error = outcome.error or {}
                cause = f"{error.get('stage')}: {error.get('type')}"
                self._causes[cause] += 1
                self._outages += "outage" in error
                self._messages.setdefault(cause, error.get("message", ""))
                continue
            self._stops[str(outcome.stop_reason)] += 1
            self._prompts_too_long += outcome.stop_reason == "context_exceeded" and not outcome.completion
            totals.append(outcome.reward)
            if outcome.role:
                by_role.setdefault(outcome.role, []).append(outcome.reward)
                for other in outcome.conversations or ():
                    if other.role and other.reward is not None:
                        by_role.setdefault(other.role, []).append(other.reward)
                        learning |= set() if other.fixed else {other.role}
            passed += outcome.passed
            for name, value in outcome.rewards.items():
                named[name].append(value)
        size, scored = len(group), len(totals)
        self.groups, self.rollouts, self.scored = self.groups + 1, self.rollouts + size, self.scored + scored
        if not scored:
            return
        self._total.add(mean := math.fsum(totals) / scored)
        if part := group[0].part:
            self._parts[part].add(mean)
            self._part_counts[part] += scored
        for name, values in named.items():
            self._rewards[name].add(math.fsum(values) / len(values))
            self._counts[name] += len(values)
        for role, values in by_role.items():
            self._roles[role].add(math.fsum(values) / len(values))
            self._role_counts[role] += len(values)
        self._sizes.add(size)
        self._passes[scored, passed] += 1
        if size > 1:
            self._comparable += 1
            spreads = (max(values) - min(values) for values in (totals, *map(by_role.__getitem__, learning)))
            self._flat += max(spreads) < 1e-12

    def _pass_at(self, k: int) -> float:
        """An example with fewer than `k` scored rollouts counts with all that it has, so every k has the same ones."""
        chances = (
            examples * (1 - math.comb(scored - passed, min(k, scored)) / math.comb(scored, min(k, scored)))
            for (scored, passed), examples in self._passes.items()
        )
        return math.fsum(chances) / self._passes.total()

    def to_json(self) -> dict[str, Any]:
        largest = max(self._sizes, default=0)
        ks = sorted({*self._sizes, *(2**power for power in range(largest.bit_length()))})
        parts = {name: _estimate(mean, self._part_counts[name]) for name, mean in self._parts.items()}
        roles = {name: _estimate(mean, self._role_counts[name]) for name, mean in self._roles.items()}
        return {
            "groups": self.groups,
            "rollouts": self.rollouts,
            "scored": self.scored,
            "unscored": self.rollouts - self.scored,
            "reward": _estimate(self._total, self.scored),
            "rewards": {name: _estimate(mean, self._counts[name]) for name, mean in self._rewards.items()},
            **({"parts": parts} if parts else {}),
            **({"roles": roles} if roles else {}),
            **({"conversations": self._conversations} if self._conversations > self.rollouts else {}),
            "pass_at_k": {str(k): self._pass_at(k) for k in ks},
            "pass_at_k_examples": self._passes.total(),
            "pass_at_k_short": sum(count for (scored, _), count in self._passes.items() if scored < largest),
            "no_signal_share": self._flat / self._comparable if self._comparable else None,
            "stop_reasons": dict(self._stops.most_common()),
            "prompts_too_long": self._prompts_too_long,
            "unscored_by_cause": dict(self._causes.most_common()),
            "unscored_by_outage": self._outages,
            "first_errors": self._messages,
            "usage": dict(self._usage),
            "cost": self.cost,
            "timing": {name: round(seconds, 3) for name, seconds in self._timing.items()},
        }


def state_of(summary: Summary) -> dict[str, Any]:
    """Return all that a summary has counted, as JSON data for `merge_state`."""
    state = dict(vars(summary))
    state["_total"], state["_sizes"] = summary._total._state(), sorted(summary._sizes)
    state["_passes"] = list(summary._passes.items())
    for field in _MEANS_BY_NAME:
        state[field] = {name: mean._state() for name, mean in getattr(summary, field).items()}
    del state["price"]
    return state


def merge_state(summary: Summary, state: dict[str, Any]) -> None:
    """Count another summary's groups in this one, as if each had been added."""
    for field, theirs in state.items():
        ours = getattr(summary, field)
        if field == "_total":
            ours._merge(theirs)
        elif field == "_sizes":
            ours.update(theirs)
        elif field == "_passes":
            ours.update({tuple(key): count for key, count in theirs})
        elif field == "_messages":
            ours.update(theirs | ours)
        elif field in _MEANS_BY_NAME:
            for name, mean in theirs.items():
                ours[name]._merge(mean)
        elif isinstance(ours, dict):
            for name, amount in theirs.items():
                ours[name] += amount
        else:
            setattr(summary, field, ours + theirs)


def _estimate(mean: Mean, rollouts: int) -> dict[str, Any]:
    low, high = mean.interval or (None, None)
    value = round(mean.value, 12) if mean.count else None
    return {"mean": value, "low": low, "high": high, "examples": mean.count, "rollouts": rollouts}
