"""Opening a database so that queries can only read it."""

import os
import sqlite3
from pathlib import Path
from typing import Any

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_PRAGMAS = (
    "table_info",
    "table_xinfo",
    "table_list",
    "foreign_key_list",
    "index_list",
    "index_info",
    "data_version",
)


def lenient_text(raw: bytes) -> str:
    """Some of Spider's text is not UTF-8."""
    return raw.decode(errors="replace")


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def version_of(path: str) -> str:
    """Text that changes when the database does."""
    facts = [os.stat(name) for name in (path, f"{path}-wal") if name == path or os.path.exists(name)]
    return repr([(each.st_size, each.st_mtime_ns) for each in facts if each.st_size])


def open_file(path: str) -> sqlite3.Connection:
    """Open a file without writing in it or beside it. Only one that a writer has open needs SQLite's locks."""
    is_open = os.path.exists(f"{path}-wal") or os.path.exists(f"{path}-journal")
    address = f"{Path(path).absolute().as_uri()}?mode=ro&immutable={int(not is_open)}"
    connection = sqlite3.connect(address, uri=True, isolation_level=None)
    connection.text_factory = lenient_text
    return connection


def open_image(image: bytes) -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.deserialize(image)
    return connection


def guarded(connection: sqlite3.Connection) -> sqlite3.Connection:
    """Refuse every statement but a query from now on. Text comes back as bytes, which is quickest."""
    connection.executescript("PRAGMA query_only = ON; PRAGMA temp_store = MEMORY")
    connection.set_authorizer(_authorize)
    connection.text_factory = bytes
    return connection


def _authorize(action: int, subject: str | None, *_: Any) -> int:
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_PRAGMA and str(subject).lower() in _PRAGMAS)
        # SQLite asks this when a query first uses a table-valued function, such as json_each.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def definitions(connection: sqlite3.Connection, *kinds: str) -> list[tuple[str, str]]:
    """The name and the CREATE statement of the user's tables, views or indexes."""
    found = connection.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid")
    return [(name, sql) for kind, name, sql in found if kind in kinds and not name.startswith("sqlite_")]


def columns_read(connection: sqlite3.Connection, query: str) -> set[tuple[str, str]]:
    """Compile a query, and return the tables and columns that it reads, in lower case."""
    read = set()

    def note(action: int, table: str | None, column: str | None, *_: Any) -> int:
        if action == sqlite3.SQLITE_READ:
            read.add((str(table).lower(), str(column).lower()))
        return _authorize(action, table)

    connection.set_authorizer(note)
    try:
        connection.execute(f"EXPLAIN {query}").close()
    finally:
        connection.set_authorizer(None)
    return read
