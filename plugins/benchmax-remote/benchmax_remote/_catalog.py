"""The host's own examples, read as far as anyone has asked."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator

from benchmax import Env, Example, UsageError
from benchmax.utils import in_thread

from ._wire import Refusal

MAX_EXAMPLES = 1_000_000
MAX_PICKED = 100_000


class _Split:
    def __init__(self, source: Iterator[Example]) -> None:
        self.source = source
        self.listed: list[Example] = []
        self.by_id: dict[str, Example] = {}

    def read_until(self, enough: Callable[[_Split], bool]) -> None:
        while not enough(self) and (example := next(self.source, None)) is not None:
            self.listed.append(example)
            self.by_id[example.id] = example
            if len(self.listed) > MAX_EXAMPLES:
                raise UsageError(f"A host looks through {MAX_EXAMPLES:,} examples of a split at most.")


class Catalog:
    def __init__(self, env: Env) -> None:
        self._env = env
        self._splits: dict[str | None, _Split] = {}
        self._reading = asyncio.Lock()

    async def _read(self, split: str | None, enough: Callable[[_Split], bool]) -> _Split:
        if split not in self._splits or not enough(self._splits[split]):
            async with self._reading:
                try:
                    if split not in self._splits:
                        self._splits[split] = _Split(await in_thread(self._env.examples, split))
                    await in_thread(self._splits[split].read_until, enough)
                except UsageError as error:
                    self._splits.pop(split, None)
                    raise Refusal(400, "bad_request", str(error)) from None
        return self._splits[split]

    async def page(self, split: str | None, offset: int, limit: int) -> list[Example]:
        known = await self._read(split, lambda known: len(known.listed) >= offset + limit)
        return known.listed[offset : offset + limit]

    async def pick(self, split: str | None, number: int) -> Example:
        """Return the example at a position, which goes round the split's first `MAX_PICKED`."""
        number %= MAX_PICKED
        listed = (await self._read(split, lambda known: len(known.listed) > number)).listed
        if not listed:
            raise Refusal(404, "no_example", f"This host has no examples in {split or 'eval'}.")
        return listed[number % len(listed)]

    async def find(self, example_id: str, split: str | None) -> Example:
        known = await self._read(split, lambda known: example_id in known.by_id)
        if example_id not in known.by_id:
            raise Refusal(404, "no_example", f"This host has no example {example_id!r} in {split or 'eval'}.")
        return known.by_id[example_id]
