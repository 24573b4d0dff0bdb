"""What holds in a real database, so that its copies can keep to it: keys, links and values."""

import contextlib
import sqlite3
from typing import Any, NamedTuple

from .database import definitions, quote

_SAMPLE_ROWS = 5000


class Link(NamedTuple):
    columns: tuple[str, ...]
    parent: str
    targets: tuple[str, ...]


class Table:
    """One table, judged by its first rows. Names are in lower case.

    Attributes:
        values: Each column's values, row by row.
        key: The primary key's columns.
        unique: The columns that hardly ever repeat a value, whether or not the schema says so.
    """

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        columns = connection.execute("SELECT name, pk FROM pragma_table_info(?)", [name]).fetchall()
        self.name = name
        self.key = tuple(column.lower() for column, place in sorted(columns, key=lambda c: c[1]) if place)
        listed = ", ".join(quote(column) for column, _ in columns)
        rows = connection.execute(f"SELECT {listed} FROM {quote(name)} LIMIT {_SAMPLE_ROWS}").fetchall()
        self.values = {column.lower(): [row[at] for row in rows] for at, (column, _) in enumerate(columns)}
        self.distinct: dict[str, list[Any]] = {}
        self.unique = set(self.key) if len(self.key) == 1 else set()
        for column, values in self.values.items():
            self.distinct[column] = [value for value in dict.fromkeys(values) if value is not None]
            if len(self.distinct[column]) >= max(2, 0.9 * (len(values) - values.count(None))):
                self.unique.add(column)
        self.repeats_rows = len(set(rows)) < len(rows)
        self.links: list[Link] = []


class Schema:
    """The tables of a database, and `empty`, an image of it with no rows and no triggers."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.tables: dict[str, Table] = {}
        with contextlib.closing(sqlite3.connect(":memory:")) as blank:
            blank.executescript("PRAGMA page_size = 1024; PRAGMA user_version = 1")
            for name, statement in definitions(connection, "table"):
                with contextlib.suppress(sqlite3.Error):  # A full-text index makes its own inner tables.
                    blank.execute(statement)
                    self.tables[name.lower()] = Table(connection, name)
            for _, statement in definitions(connection, "view", "index"):
                with contextlib.suppress(sqlite3.Error):
                    blank.execute(statement)
            blank.commit()
            self.empty = blank.serialize()
        for table in self.tables.values():
            table.links = self._declared_links(table)
            table.links += self._links_by_name(table)

    def _declared_links(self, table: Table) -> list[Link]:
        found: dict[tuple[int, str], list[tuple[str, str | None]]] = {}
        query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?)'
        for number, parent, column, target in self.connection.execute(query, [table.name]):
            found.setdefault((number, parent.lower()), []).append((column.lower(), target))
        links = []
        for (_, name), pairs in found.items():
            if parent := self.tables.get(name):
                targets = tuple(target.lower() for _, target in pairs if target) or parent.key
                if len(targets) == len(pairs) and parent.values.keys() >= set(targets):
                    links.append(Link(tuple(column for column, _ in pairs), name, targets))
        return links

    def _links_by_name(self, table: Table) -> list[Link]:
        """Undeclared links, from a column `owner_id` to the key `owner_id`, or to the key `id` of `owners`."""
        taken = {column for link in table.links for column in link.columns}
        links = []
        for name, parent in self.tables.items():
            if len(parent.key) == 1 and parent is not table:
                stems = (name, name.removesuffix("s"))
                names = {*parent.key, *(f"{stem}{gap}{parent.key[0]}" for stem in stems for gap in ("", "_"))}
                for column in sorted(names & table.values.keys() - taken):
                    shared = set(table.distinct[column]) & set(parent.distinct[parent.key[0]])
                    if table.key != (column,) and 2 * len(shared) > len(table.distinct[column]):
                        links.append(Link((column,), name, parent.key))
        return links
