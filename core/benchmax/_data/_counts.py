"""Counting keys without keeping them all in memory."""

from __future__ import annotations

import sqlite3

_IN_MEMORY = 10_000


class DiskCounter:
    """A counter in SQLite's private temporary file, so that memory stays flat over millions of rows.

    The first keys, which are all that most data has, stay in memory.
    """

    def __init__(self) -> None:
        self._first: dict[bytes, int] = {}
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE counts (key BLOB PRIMARY KEY, n INTEGER) WITHOUT ROWID"
        )

    def add(self, key: bytes) -> int:
        """Count the key, and return how many times it had been counted before."""
        if len(self._first) < _IN_MEMORY or key in self._first:
            count = self._first[key] = self._first.get(key, -1) + 1
            return count
        if self._database.execute("INSERT OR IGNORE INTO counts VALUES (?, 0)", (key,)).rowcount:
            return 0
        self._database.execute("UPDATE counts SET n = n + 1 WHERE key = ?", (key,))
        return int(self._database.execute("SELECT n FROM counts WHERE key = ?", (key,)).fetchone()[0])

    def close(self) -> None:
        self._database.close()
