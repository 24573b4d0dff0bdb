"""Making small databases with the real one's schema and other rows, fitted to one gold query.

A copy keeps the keys, the links (declared, named alike or joined by the gold), and which columns are unique or never
NULL. A table of ids and labels keeps its pairs, so that a query may use either.
"""

import collections
import contextlib
import random
import sqlite3
from typing import Any

from .clues import Comparison, Gold, planted
from .database import columns_read, open_image, quote
from .schema import Link, Schema

Column = tuple[str, str]
_MAX_ROWS = 2000


class Copier:
    """Each copy mixes real values with those that the gold looks for. Keys stay unique and links stay whole."""

    def __init__(self, schema: Schema, gold: Gold) -> None:
        self._schema, self._tables = schema, schema.tables
        read = columns_read(schema.connection, gold.query)
        self._sort_keys = gold.sort_keys()
        self._tables_read = {table for table, _ in read}
        named = collections.defaultdict(list)
        for table, column in sorted(read):
            if table in self._tables and column in self._tables[table].values:
                named[column].append(table)
        self._links = {
            (name, c): link for name, t in self._tables.items() for link in t.links for c in link.columns
        }
        for left, right in gold.joins(set(named)):
            self._link_undeclared([(t, left) for t in named[left]], [(t, right) for t in named[right]])
        self._wanted: dict[Column, list[Any]] = collections.defaultdict(list)
        self._counts = []
        for comparison in gold.comparisons(set(named)):
            if comparison.column == "count" and isinstance(comparison.value, int):
                self._counts.append(comparison.value)
            for table in named.get(comparison.column, ()):
                for place in self._chain((table, comparison.column)):
                    self._wanted[place] += self._values_for(table, comparison)
        self._kept = {name for name in self._tables if self._pin_real_rows(name)}

    def _pin_real_rows(self, name: str) -> bool:
        """Say whether a table must keep its real rows, because right queries may name them by id or by label.

        That is so where the gold filters on the id and never reads the table, or on the label of a code table.
        """
        table = self._tables[name]
        if len(table.key) != 1 or not any(link.parent == name for link in self._links.values()):
            return False
        key = table.key[0]
        if name not in self._tables_read:
            return (name, key) in self._wanted
        label, *others = [column for column in table.values if column != key] or [key]
        ids = dict(zip(table.values[label], table.values[key], strict=True))
        labels = self._wanted.get((name, label))
        if others or len(self._tables_read) == 1 or not labels or not ids.keys() >= set(labels):
            return False
        self._wanted[name, key] += [ids[each] for each in self._wanted.pop((name, label))]
        return True

    def _chain(self, column: Column) -> list[Column]:
        """The column, the one that it refers to, and so on."""
        chain = []
        while column not in chain:
            chain.append(column)
            if link := self._links.get(column):
                column = (link.parent, link.targets[link.columns.index(column[1])])
        return chain

    def _link_undeclared(self, lefts: list[Column], rights: list[Column]) -> None:
        """Where the gold joins columns that nothing links, let one take its values from the other."""
        pairs = [(a, b) for a in lefts for b in rights if a[0] != b[0]]
        if pairs and not any(self._chain(a)[-1] == self._chain(b)[-1] for a, b in pairs):
            ends = [self._chain(column)[-1] for column in pairs[0]]
            child, parent = sorted(ends, key=lambda end: end[1] in self._tables[end[0]].unique)
            self._links[child] = Link(child[1:], parent[0], parent[1:])

    def _values_for(self, table: str, comparison: Comparison) -> list[Any]:
        real_values = self._tables[table].distinct[comparison.column]
        if comparison.direct and comparison.operator != "like":
            return planted(comparison, real_values)
        # A pattern, or a function such as strftime: real values show the form that the column needs.
        pattern = comparison.value if comparison.operator == "like" else f"%{comparison.value}%"
        column = quote(comparison.column)
        query = f"SELECT DISTINCT {column} FROM {quote(table)} WHERE {column} LIKE ? LIMIT 3"
        real = [value for (value,) in self._schema.connection.execute(query, [pattern])]
        return real or planted(comparison, real_values)

    def make(self, seed: int, *, loose: bool = False) -> sqlite3.Connection:
        """Make a copy. A `loose` one may repeat values wherever the schema allows it.

        Every other copy has no ties in the columns that the gold sorts by.
        """
        self._random, self._loose = random.Random(seed), loose
        self._untied = self._sort_keys if seed % 2 else set()
        self._made: dict[Column, list[Any]] = {}
        self._parent_rows: dict[tuple[str, Link], list[int]] = {}
        self._sizes = {name: self._size(name) for name in self._tables}
        copy = open_image(self._schema.empty)
        copy.execute("BEGIN")
        for name, table in self._tables.items():
            rows = list(zip(*(self._column((name, column)) for column in table.values), strict=False))
            if name in self._kept:
                rows = self._as_in_the_original(name, rows)
            names, marks = ", ".join(map(quote, table.values)), ", ".join("?" * len(table.values))
            for row in rows if table.repeats_rows else dict.fromkeys(rows):
                with contextlib.suppress(sqlite3.Error, OverflowError):  # The row breaks a constraint.
                    copy.execute(f"INSERT INTO {quote(name)} ({names}) VALUES ({marks})", row)
        while sum(
            [self._drop_orphans(copy, name, link) for name, t in self._tables.items() for link in t.links]
        ):
            pass
        copy.execute("COMMIT")
        return copy

    def _size(self, table: str) -> int:
        if self._counts and table in self._tables_read and self._random.random() < 0.6:
            return min(max(self._counts) * self._random.choice([2, 3, 5]) + 3, _MAX_ROWS)
        is_child = any(name == table for name, _ in self._links)
        return self._random.choice([8, 15, 30, 50] if is_child else [4, 7, 12, 20])

    def _column(self, column: Column) -> list[Any]:
        if column not in self._made:
            table, name = self._tables[column[0]], column[1]
            unique = table.key == (name,) or (name in table.unique and not self._loose)
            # Links that form a circle end at these values.
            self._made[column] = self._own_values(column, unique or name in self._untied)
            if link := self._links.get(column):
                self._made[column] = self._linked_values(column, link, unique)
            # NULL is as common as it really is.
            if column not in self._wanted or self._random.random() < 0.5:
                samples = self._random.choices(table.values[name] or [0], k=len(self._made[column]))
                pairs = zip(self._made[column], samples, strict=True)
                self._made[column] = [None if real is None else value for value, real in pairs]
        return self._made[column]

    def _own_values(self, column: Column, unique: bool) -> list[Any]:
        rng, size = self._random, self._sizes[column[0]]
        real = self._tables[column[0]].distinct[column[1]]
        wanted = [value for value in self._wanted.get(column, ()) if rng.random() < 0.85]
        pool = rng.sample(real, min(len(real), size if unique else rng.choice([2, 4, size]))) or [1, 2, 3]
        if not unique:
            if len(set(real)) > 3 and isinstance(pool[0], int | float):
                pool.append(pool[0] + rng.randint(1, 9))  # So that no least or greatest value is fixed.
            return rng.choices(pool + wanted * max(1, len(pool) // max(len(wanted), 1)), k=size)
        values = {str(value): value for value in [*wanted, *pool]}  # SQLite may store 1 and '1' alike.
        while len(values) < size:
            base, step = rng.choice(pool), rng.randint(1, 3 * size)
            values.setdefault(str(fresh := _beside(base, step)), fresh)
        return rng.sample(list(values.values())[:size], size)

    def _linked_values(self, column: Column, link: Link, unique: bool) -> list[Any]:
        rng, size = self._random, self._sizes[column[0]]
        parents = self._column((link.parent, link.targets[link.columns.index(column[1])]))
        if (column[0], link) not in self._parent_rows:  # The columns of one link take the same parent rows.
            places = rng.sample(range(len(parents)), len(parents))
            if not unique:
                # Most rows go to a few parents, and first to those that the gold looks for.
                wanted = self._sought_rows(link.parent) if rng.random() < 0.7 else set()
                places.sort(key=lambda place: place not in wanted)
                skew = rng.choice([0.5, 1, 2])
                places = rng.choices(places, [1 / rank**skew for rank in range(1, len(places) + 1)], k=size)
            self._parent_rows[column[0], link] = places[:size]
        return [parents[place % len(parents)] for place in self._parent_rows[column[0], link]]

    def _sought_rows(self, table: str) -> set[int]:
        sought = [
            (self._column(column), values) for column, values in self._wanted.items() if column[0] == table
        ]
        return {place for made, values in sought for place, value in enumerate(made) if value in values}

    def _as_in_the_original(self, name: str, rows: list[Any]) -> list[Any]:
        """The real rows that have these rows' keys. Only their links change."""
        table = self._tables[name]
        at = list(table.values).index(table.key[0])
        real = {str(row[at]): row for row in zip(*table.values.values(), strict=True)}
        linked = [(name, column) in self._links for column in table.values]
        return [
            tuple(
                ours if keep else theirs
                for keep, ours, theirs in zip(linked, row, real[str(row[at])], strict=True)
            )
            for row in rows
            if str(row[at]) in real
        ]

    @staticmethod
    def _drop_orphans(copy: sqlite3.Connection, table: str, link: Link) -> int:
        columns, targets = (", ".join(map(quote, names)) for names in (link.columns, link.targets))
        parents = f"SELECT {targets} FROM {quote(link.parent)}"
        return copy.execute(f"DELETE FROM {quote(table)} WHERE ({columns}) NOT IN ({parents})").rowcount


def _beside(value: Any, step: int) -> Any:
    """A new value of the same form. Text keeps its shape by changing its last digits, if it has any."""
    if isinstance(value, int | float):
        return value + step
    if isinstance(value, bytes):
        return value + b"%d" % step
    stem = value.rstrip("0123456789")
    digits = value[len(stem) :][:18]
    return f"{stem}{int(digits) + step:0{len(digits)}}" if digits else f"{value}{step}"
