"""Which example of one run is which of another. The tables are in a temporary SQLite file, as a run's index is."""

from __future__ import annotations

import hashlib
import sqlite3
from array import array
from collections.abc import Iterator, Sequence

import msgspec

from benchmax_view._index import RunIndex

# `first` is the number of an example's first rollout, and `prompt` and `gold` are hashes.
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE a (id PRIMARY KEY, first, prompt, gold) WITHOUT ROWID;
CREATE TABLE b (id PRIMARY KEY, first, prompt, gold) WITHOUT ROWID;
CREATE TABLE means_a (id PRIMARY KEY, mean) WITHOUT ROWID;
CREATE TABLE means_b (id PRIMARY KEY, mean) WITHOUT ROWID;
CREATE TABLE pairs (id_a PRIMARY KEY, id_b) WITHOUT ROWID;
CREATE VIEW means AS SELECT id_a, id_b, means_a.mean AS x, means_b.mean AS y
    FROM pairs JOIN means_a ON means_a.id = id_a JOIN means_b ON means_b.id = id_b;
"""
# A prompt that several examples share identifies none of them.
_BY_PROMPT = """
INSERT INTO pairs SELECT own.id, other.id
FROM (SELECT id, prompt FROM a GROUP BY prompt HAVING count(*) = 1) AS own
JOIN (SELECT id, prompt FROM b GROUP BY prompt HAVING count(*) = 1) AS other USING (prompt)
"""
_CHANGED = "SELECT count(*) FROM pairs JOIN a ON a.id = id_a JOIN b ON b.id = id_b WHERE a.{0} != b.{0}"


def _hash(value: object) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(value, order="sorted"), digest_size=12).digest()


class Pairs:
    """`count` is the number of pairs, and `warnings` say what differs in the data."""

    def __init__(self, a: RunIndex, b: RunIndex) -> None:
        self._runs = {"a": a, "b": b}
        self._database = database = sqlite3.connect("")
        database.executescript(_SCHEMA)
        sizes = [self._list_examples(side) for side in self._runs]
        self.warnings: list[str] = []
        self.count = database.execute("INSERT INTO pairs SELECT id, id FROM a JOIN b USING (id)").rowcount
        # An id depends on the environment's name, so a renamed environment shares none.
        if not self.count and (found := database.execute(_BY_PROMPT).rowcount):
            self.count = found
            self.warnings.append("The runs share no example ids, so examples were paired by their prompts.")
        if self.count < max(sizes):
            only_a, only_b = (size - self.count for size in sizes)
            self.warnings.append(
                f"The data differ. Examples left out: {only_a:,} only in A, {only_b:,} only in B."
            )
        for column, part in (("prompt", "prompt"), ("gold", "ground truth")):
            if changed := database.execute(_CHANGED.format(column)).fetchone()[0]:
                self.warnings.append(f"The data differ. Paired examples with another {part}: {changed:,}.")

    def close(self) -> None:
        self._database.close()

    def _list_examples(self, side: str) -> int:
        run = self._runs[side]
        played = run.sql("SELECT example, min(n) FROM rollouts GROUP BY example")
        size = self._database.executemany(f"INSERT INTO {side} VALUES (?, ?, NULL, NULL)", played).rowcount
        examples = run.examples(
            name for (name,) in run.sql("SELECT DISTINCT example FROM rollouts ORDER BY 1")
        )
        self._database.executemany(
            f"UPDATE {side} SET prompt = ?, gold = ? WHERE id = ?",
            ((_hash(example.messages), _hash(example.ground_truth), example.id) for example in examples),
        )
        return size

    def measure(self, key: str) -> tuple[Sequence[float], Sequence[float]]:
        """Return each run's means of a column, for the pairs that both scored. `flips` are by the latest column."""
        for side, run in self._runs.items():
            self._database.execute(f"DELETE FROM means_{side}")
            self._database.executemany(f"INSERT INTO means_{side} VALUES (?, ?)", run.means_by_example(key))
        in_a, in_b = array("d"), array("d")
        for x, y in self._database.execute("SELECT x, y FROM means"):
            in_a.append(x)
            in_b.append(y)
        return in_a, in_b

    def flips(self, threshold: float, *, gained: bool) -> Iterator[tuple[int, str, float, float]]:
        """Yield A's first rollout, B's example id and both means, with the largest change first."""
        crossed = "x < ?1 AND y >= ?1" if gained else "x >= ?1 AND y < ?1"
        query = f"SELECT first, id_b, x, y FROM means JOIN a ON id = id_a WHERE {crossed} ORDER BY -abs(y - x), id_a"
        return self._database.execute(query, (threshold,))
