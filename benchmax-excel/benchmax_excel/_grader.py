"""Calculates workbooks with the engines at hand, and decides whether an output agrees with its gold."""

from __future__ import annotations

import asyncio
import base64
import collections
import contextlib
import datetime
import hashlib
from collections.abc import Sequence
from typing import Any, Self

import attrs

from benchmax_excel import _engines
from benchmax_excel._compare import Cells, first_difference, in_words
from benchmax_excel._confined.area import Area
from benchmax_excel._pool import BadWorkbook, Limits, Overwhelmed, Pool, Waiting
from benchmax_excel._tasks import Case
from benchmax_sandbox import Sandbox

Reading = dict[str, Any]
"""A worker's reply to the job `read`."""

MAX_CACHED_CELLS = 500_000
MAX_CACHED_GOLDS = 256


class BadGold(Exception):
    """A gold workbook gives no answer to compare with. The message says why."""


@attrs.frozen
class Fault:
    """Why an output is wrong. `values` tells of the gold, so it stays out of logs."""

    summary: str
    values: str = ""


@attrs.frozen(kw_only=True)
class Settings:
    engines: Sequence[_engines.Engine]
    limits: Limits
    view_chars: int


@attrs.define
class Candidate:
    """A workbook, the cells wanted of it, and what each engine has made of them so far."""

    data: bytes
    areas: Sequence[Area] | str
    moment: str
    """What `NOW()` gives, in every engine and on both sides of a comparison."""
    view_chars: int = 0
    styles: bool = False
    waiting: Waiting = contextlib.nullcontext
    readings: dict[str, Reading | BadWorkbook] = attrs.Factory(dict)


def now() -> str:
    return datetime.datetime.now().isoformat(timespec="minutes")


def _troubles(reading: Reading) -> tuple[int, int]:
    return len(reading["unknown"]), len(reading["unsupported"])


class Grader:
    def __init__(self, sandbox: Sandbox, settings: Settings, used: collections.Counter[str]) -> None:
        self._used = used
        self._pools = [Pool(sandbox, engine, settings.limits) for engine in settings.engines]
        # The data set's own files have workers to themselves, which never open a model's.
        self.library = Pool(sandbox, _engines.embedded(), settings.limits)
        plain = [pool for pool in self._pools if pool.engine.name == "embedded"]
        self._gold_pools = [self.library if pool in plain else pool for pool in self._pools]
        self._golds: collections.OrderedDict[object, tuple[Cells, str | None]] = collections.OrderedDict()
        self._kept: dict[object, list[Any]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(pool.close() for pool in (self.library, *self._pools)))

    async def _read(self, book: Candidate, pool: Pool) -> Reading:
        name = pool.engine.name
        if name not in book.readings:
            try:
                reading = await pool.ask(
                    "read",
                    book.data,
                    book.waiting,
                    areas=book.areas,
                    moment=book.moment,
                    max_chars=book.view_chars,
                    styles=book.styles,
                )
            except BadWorkbook as error:
                book.readings[name] = error
            else:
                book.readings[name] = reading
                self._used[pool.engine.label] += reading["formulas"]
        if isinstance(result := book.readings[name], BadWorkbook):
            raise result
        return result

    async def _best(self, book: Candidate, pools: Sequence[Pool], *, thorough: bool = False) -> Reading:
        """The reading most likely to be Excel's, judged by the formulas alone and never by a gold."""
        best: Reading | None = None
        for pool in pools:
            try:
                reading = await self._read(book, pool)
            except Overwhelmed:
                if best is None and pool is pools[-1]:
                    raise
                continue
            if best is None or _troubles(reading) <= _troubles(best):
                best = reading
            if reading["unknown"]:
                continue
            if reading["character"] == "dynamic" and not reading["unsupported"]:
                break
            if reading["character"] == "plain" and not reading["errors"] and not thorough:
                break
        assert best is not None
        return best

    async def view(self, book: Candidate) -> str:
        """The wanted cells as text, freshly calculated. Raises `BadWorkbook` or `BadRange`."""
        reading = await self._best(book, self._pools)
        lines = [reading["view"]]
        if reading["failure"]:
            lines.append(f"The formulas could not be calculated: {reading['failure']}")
        if unknown := ", ".join(name[:40] for name in reading["unknown"][:10]):
            lines.append(
                f"No engine here can calculate {unknown} in this workbook, so cells that use it will be graded as "
                "shown. Check the spelling, use other functions, or write the values."
            )
        return "\n".join(lines)

    async def stored(self, book: Candidate) -> Reading:
        """The wanted cells of one of the data set's files, as they were saved."""
        arguments = {"areas": book.areas, "max_chars": book.view_chars, "styles": book.styles}
        return await self.library.ask("read", book.data, book.waiting, moment=None, **arguments)

    async def expected(self, gold: bytes, areas: Sequence[Area], moment: str) -> Cells:
        """The right answer: what Excel saved, but calculated where that is missing or depends on the date."""
        key = (hashlib.sha256(gold).digest(), tuple(areas))
        if key in self._golds and self._golds[key][1] in (None, moment):
            self._golds.move_to_end(key)
            return self._golds[key][0]
        facts = await self.library.ask("gold", gold, areas=areas)
        if facts["absent"]:
            raise BadGold(f"its gold has no sheet named {facts['absent'][0]!r}")
        if facts["random"]:
            raise BadGold(f"its gold's {facts['random'][0]} depends on random numbers")
        cells: dict[str, Any] = facts["cells"]
        if facts["missing"] or facts["dated"]:
            cells |= await self._calculate_gold(Candidate(gold, areas, moment), facts)
        self._golds[key] = cells, moment if facts["dated"] else None
        while len(self._golds) > MAX_CACHED_GOLDS or (
            len(self._golds) > 1 and sum(len(kept) for kept, _ in self._golds.values()) > MAX_CACHED_CELLS
        ):
            self._golds.popitem(last=False)
        return cells

    async def _calculate_gold(self, gold: Candidate, facts: dict[str, Any]) -> Cells:
        """An engine's own failure must not become the answer, or `=NONSENSE()` would match it."""
        reading = await self._best(gold, self._gold_pools, thorough=True)
        if failed := sorted(set(facts["missing"]) & set(reading["unsupported"])):
            raise BadGold(f"its gold has no saved value in {failed[0]}, and no engine here can calculate it")
        errors = set(reading["errors"])
        calculated = facts["missing"] + [cell for cell in facts["dated"] if cell not in errors]
        return {cell: reading["cells"][cell] for cell in calculated}

    async def fault(self, output: Candidate, gold: bytes) -> Fault | None:
        """Why the output is wrong, or None if it is right. The reason is never for the model."""
        assert not isinstance(output.areas, str)
        try:
            if output.data == gold:  # The one file whose saved values are known to be Excel's own.
                facts = await self.library.ask("gold", gold, areas=output.areas)
                return self._difference(facts["cells"], await self.stored(output))
            expected = await self.expected(gold, output.areas, output.moment)
        except (BadWorkbook, BadGold) as error:
            raise RuntimeError(f"The task cannot be graded: {error}.") from error
        fault: Fault | None = None
        for pool in self._pools:
            try:
                reading = await self._read(output, pool)
            except BadWorkbook as error:
                fault = Fault(f"it cannot be read: {error}")
                if isinstance(error, Overwhelmed):
                    continue
                break
            fault = self._difference(expected, reading)
            guessed = reading["random"] and not reading["errors"]  # A second engine would be a second draw.
            if fault is None or not reading["formulas"] or reading["absent"] or guessed:
                break
        return fault

    async def to_keep(self, case: Case, areas: Sequence[Area]) -> list[Any]:
        """What the task did not ask to change, for `damage`. Empty if that is nothing."""
        key = (hashlib.sha256(case.input).digest(), hashlib.sha256(case.gold).digest(), tuple(areas))
        if key not in self._kept:
            gold = base64.b64encode(case.gold).decode()
            try:
                reply = await self.library.ask("to_keep", case.input, gold=gold, areas=areas)
            except BadWorkbook as error:
                raise RuntimeError(f"The task cannot be graded: {error}.") from error
            self._kept[key] = reply["sheets"]
            if len(self._kept) > MAX_CACHED_GOLDS:
                del self._kept[next(iter(self._kept))]
        return self._kept[key]

    async def damage(self, output: Candidate, kept: list[Any]) -> str | None:
        """What the output changed that it was to keep, or None. The reason is for logs."""
        try:
            found: str | None = (await self._pools[0].ask("damage", output.data, sheets=kept))["damage"]
        except BadWorkbook as error:
            return f"it cannot be read: {error}"
        return found

    @staticmethod
    def _difference(expected: Cells, reading: Reading) -> Fault | None:
        if reading["absent"]:
            return Fault(f"it has no sheet named {reading['absent'][0]!r}")
        if reading["failure"]:
            return Fault(f"its formulas cannot be calculated: {reading['failure']}")
        if not (cell := first_difference(expected, reading["cells"])):
            return None
        found, wanted = (in_words(cells.get(cell, "")) for cells in (reading["cells"], expected))
        return Fault(f"{cell} differs from the gold", f" Found {found}, expected {wanted}.")
