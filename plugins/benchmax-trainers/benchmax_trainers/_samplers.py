"""Samplers: which example to train on next."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any, Protocol

import attrs

from benchmax import Example, Outcome, UsageError

from ._signals import by_role


@attrs.frozen(kw_only=True)
class Part:
    """The training examples of one part of a mixture, or of a whole environment. The shares add up to 1."""

    name: str
    share: float
    examples: Sequence[Example] = attrs.field(repr=False)


class Sampler(Protocol):
    """A class in the entry-point group `benchmax.samplers`. Its constructor's arguments are `-o sampler.KEY`."""

    def begin(self, parts: Sequence[Part], seed: int) -> None:
        """Called once, before anything else."""

    def next(self) -> Example:
        """Return the example for a place that is free."""

    def tell(self, group: Sequence[Outcome]) -> None:
        """Take note of a scored group. Some of its outcomes may be unscored."""

    def state(self) -> Any:
        """Return JSON data for a checkpoint."""

    def restore(self, state: Any) -> None:
        """Go on from what `state` returned."""


class Uniform:
    """Goes through each part in shuffled passes, giving each its share. A small part repeats."""

    def begin(self, parts: Sequence[Part], seed: int) -> None:
        self._parts, self._seed = [part for part in parts if part.share and part.examples], seed
        self._state: dict[str, Any] = {"credit": [0.0] * len(self._parts), "passed": [0] * len(self._parts)}
        self._orders: dict[int, tuple[int, list[Example]]] = {}

    def _shares(self) -> list[float]:
        return [part.share for part in self._parts]

    def next(self) -> Example:
        # Each part earns its share at every draw and the richest pays for it, so shares hold over a few draws too.
        shares, credit = self._shares(), self._state["credit"]
        credit[:] = [own + share / sum(shares) for own, share in zip(credit, shares, strict=True)]
        chosen = max((index for index, share in enumerate(shares) if share), key=credit.__getitem__)
        credit[chosen] -= 1
        return self._next_of(chosen)

    def _next_of(self, index: int) -> Example:
        examples = self._parts[index].examples
        lap, place = divmod(self._state["passed"][index], len(examples))
        self._state["passed"][index] += 1
        if self._orders.get(index, (None,))[0] != lap:
            self._orders[index] = (
                lap,
                random.Random(f"{self._seed} {index} {lap}").sample(examples, len(examples)),
            )
        return self._orders[index][1][int(place)]

    def tell(self, group: Sequence[Outcome]) -> None:
        pass

    def state(self) -> Any:
        return self._state

    def restore(self, state: Any) -> None:
        self._state = state


def has_signal(group: Sequence[Outcome]) -> bool:
    """Say whether a group teaches anything: GRPO learns only from differences between siblings."""
    return any(
        len({round(o.reward, 12) for o in side if o.reward is not None}) > 1 for side in by_role(group)
    )


class Resting(Uniform):
    """Rests examples whose groups have equal rewards, and soon returns to those that taught something.

    Args:
        revisit: The share of draws that go back to an example whose last group had unequal rewards.
        max_rest: An example sits out 1 pass after a group of equal rewards, then 2, 4 and so on, up to this.
    """

    _GAP = 8  # The fewest examples waiting before one is revisited, so that a handful cannot fill every step.

    def __init__(self, *, revisit: float = 0.5, max_rest: int = 8) -> None:
        if not 0 <= revisit < 1 or max_rest < 0:
            raise UsageError("sampler.revisit is at least 0 and below 1, and sampler.max_rest is at least 0.")
        self._revisit, self._max_rest = revisit, max_rest

    def begin(self, parts: Sequence[Part], seed: int) -> None:
        super().begin(parts, seed)
        self._by_id = {e.id: (index, e) for index, part in enumerate(self._parts) for e in part.examples}
        # `rests` maps an example's id to the length of its last rest and the passes that are left of it.
        self._state |= {
            "rests": {},
            "lively": [[] for _ in self._parts],
            "revisits_due": [0.0] * len(self._parts),
        }

    def _next_of(self, index: int) -> Example:
        lively, due = self._state["lively"][index], self._state["revisits_due"]
        due[index] = min(due[index] + self._revisit, 2)
        if due[index] >= 1 and len(lively) >= self._GAP:
            due[index] -= 1
            return self._by_id[lively.pop(0)][1]
        while (rest := self._state["rests"].get((example := super()._next_of(index)).id)) and rest[1]:
            rest[1] -= 1
        return example

    def tell(self, group: Sequence[Outcome]) -> None:
        name, rests = group[0].example_id, self._state["rests"]
        if sum(outcome.scored for outcome in group) < 2:
            return  # A failure of ours says nothing about the example.
        lively = self._state["lively"][self._by_id[name][0]]
        if name in lively:
            lively.remove(name)
        if has_signal(group):
            rests.pop(name, None)
            lively.append(name)
        else:
            rests[name] = [min(2 * rests[name][0] if name in rests else 1, self._max_rest)] * 2


class Stages(Resting):
    """Takes a mixture's parts in order, and adds the next once the latest earns enough.

    Args:
        advance_at: The mean reward at which the next part begins.
        window: The latest groups of the current part, over which that mean is taken.
        review: The share of draws that the earlier parts keep.
    """

    def __init__(
        self, *, advance_at: float = 0.7, window: int = 16, review: float = 0.2, **resting: Any
    ) -> None:
        super().__init__(**resting)
        if window < 1 or not 0 <= review < 1:
            raise UsageError("sampler.window is at least 1, and sampler.review is at least 0 and below 1.")
        self._advance_at, self._window, self._review = advance_at, window, review

    def begin(self, parts: Sequence[Part], seed: int) -> None:
        super().begin(parts, seed)
        if len(self._parts) < 2:
            raise UsageError(
                "The stages are the parts of a mixture, easiest first. Train `mix` with two or more."
            )
        self._state |= {"stage": 0, "recent": []}

    def _shares(self) -> list[float]:
        stage = self._state["stage"]
        earlier = [self._review / stage] * stage if stage else []
        return [*earlier, 1 - sum(earlier), *[0.0] * (len(self._parts) - stage - 1)]

    def tell(self, group: Sequence[Outcome]) -> None:
        super().tell(group)
        rewards, state = [outcome.reward for outcome in group if outcome.reward is not None], self._state
        if rewards and self._by_id[group[0].example_id][0] == state["stage"] < len(self._parts) - 1:
            recent = state["recent"] = [*state["recent"], sum(rewards) / len(rewards)][-self._window :]
            if len(recent) == self._window and sum(recent) / self._window >= self._advance_at:
                state.update(stage=state["stage"] + 1, recent=[])
