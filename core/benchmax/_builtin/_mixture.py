"""Weighted mixtures of environments."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import heapq
import itertools
import math
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any

from .._kernel._answer import Message
from .._kernel._delegation import leaf_parts, names_of_parts
from .._kernel._env import SETTINGS, Env
from .._kernel._errors import UsageError, suggest
from .._kernel._players import Player, ReferencePlayer
from .._kernel._records import Example, Outcome, Policy
from .._kernel._rollout import Rollout
from .._kernel._spec import READING
from .._loading._make import make

_PATH = "mixture"
_KEYS = ("env", "weight", "data", "options", "plugins", "split", *READING)


class Mixture(Env):
    """Several environments as one, each scoring the examples that came from it.

    Examples are interleaved in proportion to the weights; when a part runs out, the others go on. In
    training the weights are shares, and a small part repeats. Plugins and settings given to the mixture go to
    each part that it builds.

    Args:
        parts: `{"math": 3, "qa": 1}`, or a list whose items are names, environments, `(environment, weight)`
            pairs, or objects with `env` and optionally `weight`, `split` and the arguments of `make`.
    """

    name = "mix"

    def __init__(self, parts: Mapping[Any, float] | Sequence[Any] | str) -> None:
        if self.spec.data is not None or self.spec.reading:
            raise UsageError(
                "A mixture has no data of its own. Give `data`, and how to read it, in each part."
            )
        if isinstance(parts, str):
            parts = [name.strip() for name in parts.split(",")]
        entries = [_entry(item) for item in (parts.items() if isinstance(parts, Mapping) else parts)]
        if not entries:
            raise UsageError("A mixture needs at least one part.")
        self._parts = [self._build(entry) for entry in entries]
        self._shares = [float(entry.get("weight", 1)) for entry in entries]
        self._splits = [entry.get("split") for entry in entries]
        self.max_turns = max(part.max_turns for part in self._parts)

    def _build(self, entry: dict[str, Any]) -> Env:
        if isinstance(entry["env"], Env):
            if self.spec.plugins or set(entry) & {"data", "options", "plugins", *READING}:
                raise UsageError(
                    "A part that is already built takes no data, options or plugins. Name it instead."
                )
            return entry["env"]
        shared = {key: value for key, value in self.spec.options.items() if key in SETTINGS or "." in key}
        return make(
            entry["env"],
            data=entry.get("data"),
            plugins=[*entry.get("plugins", ()), *self.spec.plugins],
            options=shared | entry.get("options", {}),
            **{key: entry.get(key) for key in READING},
        )

    def bundled_options(self) -> dict[str, Any]:
        """The options that give this mixture from environments, where the user's may have named files."""
        rows = zip(self._parts, self._shares, self._splits, strict=True)
        return {"parts": [{"env": part, "weight": share, "split": split} for part, share, split in rows]}

    @property
    def parts(self) -> list[Env]:
        return list(self._parts)

    @property
    def effective_weights(self) -> dict[str, float]:
        """The weights that the parts agree on. Each rollout's total uses those of its own part."""
        tables = [part.effective_weights for part in self._parts]
        merged = {name: weight for table in tables for name, weight in table.items()}
        return {name: w for name, w in merged.items() if all(table.get(name, w) == w for table in tables)}

    def implements(self, hook: str) -> bool:
        return any(part.implements(hook) for part in self._parts)

    def part_of(self, example: Example) -> Env:
        """Return the environment, at any depth, that plays an example. Its tools are the ones to offer."""
        part: Env = self
        for index in example.info.get(_PATH, ()):
            part = part._parts[index] if isinstance(part, Mixture) else part
        if isinstance(part, Mixture):
            raise UsageError(f"The example {example.id} did not come from this mixture.")
        return part

    def _read_examples(self, split: str | None, skipped: collections.Counter[str]) -> Iterator[Example]:
        if self.spec.selection:
            yield from super()._read_examples(split, skipped)
            return
        yield from self._interleave(
            lambda index: self._parts[index]._read_examples(self._splits[index] or split, skipped)
        )

    def _interleave(self, examples_of: Callable[[int], Iterator[Example]]) -> Iterator[Example]:
        def due(index: int) -> Iterator[tuple[float, int, Example]]:
            for number, example in enumerate(examples_of(index)):
                yield (number + 0.5) / self._shares[index], index, example

        for _, index, example in heapq.merge(*(due(i) for i, share in enumerate(self._shares) if share)):
            path = [index, *(example.info[_PATH] if isinstance(self._parts[index], Mixture) else ())]
            own_id = hashlib.sha256(f"{index}\0{example.id}".encode()).hexdigest()[:20]
            yield example.replace(id=own_id, info=example.info | {_PATH: path})

    @property
    def shares(self) -> dict[str, float]:
        """The share of training that each part, at any depth, is due. The keys are those of `part_name`."""
        names, shares = names_of_parts(self), collections.defaultdict[str, float](float)
        for part, weight in zip(self._parts, self._shares, strict=True):
            inner = part.shares if isinstance(part, Mixture) else {}
            inner_names, leaves = names_of_parts(part), {id(leaf) for leaf in leaf_parts(part)}
            for leaf in leaves:
                within = inner.get(inner_names[leaf], 1 / len(leaves))
                shares[names[leaf]] += within * weight / (sum(self._shares) or 1)
        return {name: shares[name] for name in names.values()}

    def examples_in_shares(self, split: str | None = None) -> Iterator[Example]:
        """Stream examples in proportion to the weights. A part repeats until every part has been through once."""
        if self.spec.selection:
            return self.examples(split)
        unfinished = {index for index, share in enumerate(self._shares) if share}

        def repeated(index: int) -> Iterator[Example]:
            part, seen = self._parts[index], []
            for example in getattr(part, "examples_in_shares", part.examples)(self._splits[index] or split):
                seen.append(example)
                yield example
            unfinished.discard(index)
            yield from itertools.cycle(seen)

        return itertools.takewhile(lambda _: unfinished, self._interleave(repeated))

    def initial_messages(self, example: Example) -> list[Message]:
        return self.part_of(example).initial_messages(example)

    async def lifespan(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            for part in self._parts:
                await stack.enter_async_context(part)
            yield

    @property
    def tool_definitions(self) -> list[dict[str, Any]]:
        """Every part's tools, once each. A rollout has only those of `rollout.env`."""
        tools = [tool for part in self._parts for tool in part.tool_definitions]
        return [tool for position, tool in enumerate(tools) if tool not in tools[:position]]

    def emit(self, kind: str, rollout_id: str | None = None, /, **data: Any) -> None:
        for part in self._parts:
            part.emit(kind, rollout_id, **data)

    def report(self) -> dict[str, Any]:
        return {f"{part.name}.{key}": value for part in self._parts for key, value in part.reports().items()}

    async def start(self, example: Example, *, rollout_id: str | None = None) -> Rollout:
        return await self.part_of(example).start(example, rollout_id=rollout_id)

    async def drive(self, rollout: Rollout, policy: Policy) -> None:
        await rollout.env.drive(rollout, policy)

    async def reference(self, rollout: Rollout) -> Any:
        return await ReferencePlayer().play(rollout)

    async def run_group(self, example: Example, policy: Policy | Player, *, size: int = 1) -> list[Outcome]:
        return await self.part_of(example).run_group(example, policy, size=size)

    async def score_group(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        return await self.part_of(outcomes[0].example).score_group(outcomes) if outcomes else []


def _entry(item: Any) -> dict[str, Any]:
    if isinstance(item, tuple | list):
        item = dict(zip(_KEYS, item, strict=False))
    entry = dict(item) if isinstance(item, Mapping) else {"env": item}
    for key in entry:
        if key not in _KEYS:
            raise UsageError(f"A mixture's part has no key {key!r}. {suggest(key, _KEYS)}")
    weight = entry.get("weight", 1)
    if "env" not in entry or not isinstance(weight, int | float) or not 0 <= weight < math.inf:
        raise UsageError("A mixture's part needs `env`, and its weight is a number from 0 up.")
    return entry
