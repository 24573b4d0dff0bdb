"""Searching, filtering and sorting a run. static/data.js does the same inside a shared file."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from benchmax_view._index import RunIndex
from benchmax_view._messages import readable_arguments
from benchmax_view._rows import Line, Row, decode_line, row_of

_ONLY = {
    "scored": "reward NOTNULL",
    "unscored": "reward ISNULL",
    "flat": "flat",
    "tool_errors": "tool_errors",
    "advantaged": "advantage > 0",
    "disadvantaged": "advantage < 0",
}
_UNSEARCHED = frozenset(["role", "type", "id", "tool_call_id", "image_url"])
_KEPT_SEARCHES = 8


class Selection:
    """The rollouts that match a query, in the order asked for. A query that makes no sense raises ValueError."""

    def __init__(self, run: RunIndex, query: Mapping[str, str]) -> None:
        conditions = _conditions(run, query) or [("1",)]
        sort = query.get("sort", "n")
        key = run.column(sort.removeprefix("-"))
        self._run, self._values = run, [value for _, *values in conditions for value in values]
        self._rows = f"FROM rollouts WHERE {' AND '.join(condition[0] for condition in conditions)}"
        self._order = f"ORDER BY {key} {'DESC' if sort.startswith('-') else 'ASC'} NULLS LAST, n"
        (self.total,) = run.sql(f"SELECT count(*) {self._rows}", *self._values).fetchone()

    def numbers(self, offset: int, limit: int) -> list[int]:
        query = f"SELECT n {self._rows} {self._order} LIMIT ? OFFSET ?"
        return [n for (n,) in self._run.sql(query, *self._values, limit, offset)]

    def position(self, number: int) -> int | None:
        ordered = self._run.sql(f"SELECT n {self._rows} {self._order}", *self._values)
        return next((position for position, (n,) in enumerate(ordered) if n == number), None)


def _conditions(run: RunIndex, query: Mapping[str, str]) -> list[tuple[Any, ...]]:
    """Return each condition as SQL, followed by the values that it takes."""
    found: list[tuple[Any, ...]] = [
        (f"{field} = ?", query[field]) for field in ("stop", "cause", "example", "part") if field in query
    ]
    if "group" in query:
        siblings = run.siblings(query["group"]) or [0]
        found.append(("n BETWEEN ? AND ?", siblings[0], siblings[-1]))
    if "step" in query:
        found.append(("step = ?", float(query["step"])))
    if "ids" in query:
        ids = query["ids"].split(" ")[:1000]
        found.append((f"id IN ({', '.join('?' * len(ids))})", *ids))
    if only := query.get("only"):
        if only not in _ONLY:
            raise ValueError(f"There is no filter {only!r}.")
        found.append((_ONLY[only],))
    if tool := query.get("tool"):
        found.append(
            (f"? IN (SELECT value FROM json_each({'failed_' * (only == 'tool_errors')}tools))", tool)
        )
    if "min" in query or "max" in query:
        low, high = float(query.get("min", -math.inf)), float(query.get("max", math.inf))
        found.append((f"{run.column(query.get('metric', 'reward'))} BETWEEN ? AND ?", low, high))
    if phrase := query.get("q", "").lower():
        _search(run, phrase)
        found.append(("n IN (SELECT n FROM found WHERE phrase = ?)", phrase))
    return found


def _search(run: RunIndex, phrase: str) -> None:
    """Put the rollouts that hold a phrase in the table `found`. A repeated search reads only what is new."""
    done = run.searched.pop(phrase, 0)
    # These characters are the same in JSON as in text, so most lines can be ruled out undecoded. A cause is
    # put together from several fields, so an unscored rollout cannot.
    plain = max(re.findall(r"[a-z0-9 _.,:-]*", phrase), key=len).encode()
    if done < run.tallies.rollouts:
        raws = run.file.read_many(run.sql("SELECT start, size FROM rollouts WHERE n > ?", done))
        for (n, cause), raw in zip(
            run.sql("SELECT n, cause FROM rollouts WHERE n > ?", done), raws, strict=True
        ):
            if (cause or plain in raw.lower()) and phrase in searchable(
                row_of(line := decode_line(raw)), line
            ):
                run.sql("INSERT OR IGNORE INTO found VALUES (?, ?)", phrase, n)
    run.searched[phrase] = run.tallies.rollouts
    if len(run.searched) > _KEPT_SEARCHES:
        del run.searched[oldest := next(iter(run.searched))]
        run.sql("DELETE FROM found WHERE phrase = ?", oldest)


def searchable(row: Row, line: Line) -> str:
    """Return all that a search looks through, in lower case. A shared file holds this same text."""
    error = row.cause and f"{row.cause}: {(line.error or {}).get('message')}"
    others = [thread.messages for thread in (*(line.conversations or ()), line.episode) if thread]
    values: list[Any] = [row.id, row.example, row.source, error, line.logs, line.messages, others]
    texts = []
    while values:
        value = values.pop()
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, list):
            values.extend(value)
        elif isinstance(value, dict):
            values.extend(item for key, item in value.items() if key not in _UNSEARCHED)
            # Arguments are JSON inside JSON, where a quote or a newline is still escaped.
            if isinstance(arguments := value.get("arguments"), str) and "\\" in arguments:
                values.append(readable_arguments(arguments))
    return "\n".join(texts).lower()
