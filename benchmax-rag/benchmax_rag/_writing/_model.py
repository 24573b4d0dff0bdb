"""The model, behind a journal of its replies. A resumed command replays the journal, and so pays for nothing twice."""

from __future__ import annotations

import asyncio
import hashlib
import json
import sqlite3
from pathlib import Path
from typing import Any

import msgspec

import benchmax

from .._search import well_formed
from ._prompts import Messages


class Said(msgspec.Struct):
    """A reply without its thinking. ``trouble`` says why it was cut short or refused."""

    text: str = ""
    trouble: str = ""
    usage: dict[str, Any] = {}


class Model:
    def __init__(
        self,
        endpoint: benchmax.Endpoint,
        journal: Path,
        *,
        in_flight: int,
        price: tuple[float, float] | None,
        max_cost: float | None,
    ) -> None:
        self._endpoint, self._max_cost = endpoint, max_cost
        self._slots = asyncio.Semaphore(in_flight)
        self._spent = benchmax.Summary(price=price)
        self.replayed = 0
        self._journal = sqlite3.connect(journal, isolation_level=None)
        self._journal.execute("PRAGMA synchronous = OFF")  # A killed process still loses nothing.
        self._journal.execute("CREATE TABLE IF NOT EXISTS replies (request BLOB PRIMARY KEY, said BLOB)")

    def close(self) -> None:
        self._journal.close()

    def forget(self) -> None:
        """Drop this model's replies, so that the next command asks again."""
        self._journal.execute("DELETE FROM replies WHERE substr(request, 1, 8) = ?", [self._prefix])

    @property
    def _prefix(self) -> bytes:
        return hashlib.sha256(self._endpoint.model.encode()).digest()[:8]

    def spending(self) -> dict[str, Any]:
        """Requests, tokens and dollars, those of replayed replies included."""
        usage = self._spent.to_json()["usage"]
        tokens = {name: usage.get(name, 0) for name in ("prompt_tokens", "completion_tokens")}
        counts = {"requests": self._spent.groups, "replayed": self.replayed}
        return {**counts, "usage": tokens | usage, "cost": self._spent.cost}

    async def ask(self, messages: Messages, occasion: object) -> Said:
        """``occasion`` tells apart requests that have the same messages."""
        key = self._prefix + hashlib.sha256(json.dumps([occasion, messages]).encode()).digest()
        if row := self._journal.execute("SELECT said FROM replies WHERE request = ?", [key]).fetchone():
            said = msgspec.json.decode(row[0], type=Said)
            self.replayed += 1
        else:
            async with self._slots:
                self._check_budget()
                said = await self._send(messages)
            self._journal.execute("INSERT INTO replies VALUES (?, ?)", [key, msgspec.json.encode(said)])
        self._spent.add([benchmax.Outcome(rollout_id="", usage=said.usage)])
        return said

    def _check_budget(self) -> None:
        cost = self._spent.cost
        if self._max_cost is None:
            return
        if cost is None and self._spent.to_json()["usage"]:
            advice = "The server reports no tokens." if self._spent.price else "Give it with --price IN,OUT."
            raise benchmax.UsageError(f"--max-cost cannot be kept, since the price is unknown. {advice}")
        if (cost or 0) >= self._max_cost:
            raise benchmax.FatalError(
                f"The cost has reached --max-cost, ${self._max_cost:g}. Raise it to go on."
            )

    async def _send(self, messages: Messages) -> Said:
        try:
            reply = await self._endpoint(benchmax.Request(messages=messages))
            ending = reply.cut_short_by()
        except (benchmax.ContextExceeded, benchmax.EndpointError) as error:
            if getattr(error, "outage", None):
                raise benchmax.FatalError(f"The server failed: {error}") from error
            return Said(trouble=well_formed(str(error)[:300]))
        text = well_formed(benchmax.visible_text(reply.message.get("content")).strip())
        hint = " (see --max-tokens)" * (ending is benchmax.StopReason.OUTPUT_EXCEEDED)
        return Said(text, f"cut short by {ending}{hint}" if ending else "", reply.usage)
