"""Counting keys without keeping them in memory."""

from __future__ import annotations

import sqlite3


class DiskCounter:
    """A counter in SQLite's private temporary file, so that memory stays flat over millions of rows."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE counts (key BLOB PRIMARY KEY, n INTEGER) WITHOUT ROWID"
        )

    def add(self, key: bytes) -> int:
        """Count the key, and return how many times it had been counted before."""
        if self._database.execute("INSERT OR IGNORE INTO counts VALUES (?, 0)", (key,)).rowcount:
            return 0
        self._database.execute("UPDATE counts SET n = n + 1 WHERE key = ?", (key,))
        return int(self._database.execute("SELECT n FROM counts WHERE key = ?", (key,)).fetchone()[0])

    def close(self) -> None:
        self._database.close()
