"""What a gold query returns on a database, and choosing the copies on which that is telling."""

import contextlib
import itertools
import random
import sqlite3
from collections import Counter
from typing import Any

from .clues import Gold
from .compare import Rows, same_groups, same_rows
from .copies import Copier
from .database import guarded, open_image

_TRIES, _PATIENT_TRIES = 24, 120
_MIN_COPIES = 2


class Expected:
    """The gold's result on one database, with the freedom that ties in its ORDER BY leave.

    Attributes:
        groups: A number for each row. Rows with the same number may come in any order.
        arbitrary: Whether ties decide which rows are returned at all, as under a LIMIT.
    """

    def __init__(self, connection: sqlite3.Connection, gold: Gold) -> None:
        self.connection, self._gold = connection, gold
        cursor = connection.execute(gold.query)
        self.rows: Rows = cursor.fetchall()
        self._width = len(cursor.description)
        self._freedom: tuple[list[int], bool] | None = None

    def result_of(self, query: str) -> Rows | None:
        """The query's rows, as far as they can matter. None if it has another number of columns."""
        with contextlib.closing(self.connection.execute(query)) as cursor:
            return (
                cursor.fetchmany(len(self.rows) + 1) if len(cursor.description or ()) == self._width else None
            )

    def equals(self, rows: Rows | None) -> bool:
        return rows is not None and same_rows(rows, self.rows, ordered=self._gold.ordered)

    def allows(self, rows: Rows | None) -> bool:
        """`equals`, with tied rows in any order."""
        if self.equals(rows):
            return True
        return rows is not None and self._gold.ordered and same_groups(rows, self.rows, self.freedom()[0])

    def freedom(self) -> tuple[list[int], bool]:
        """Break the ties in several ways, and see what changes. Return `groups` and `arbitrary`."""
        if self._freedom is None:
            results = [self.rows]
            if query := self._gold.with_tiebreak():
                for keys in (itertools.count(), itertools.count(0, -1), iter(random.Random(0).random, None)):
                    self.connection.create_function("tiebreak", 0, keys.__next__)
                    with contextlib.suppress(sqlite3.OperationalError):  # A UNION takes no further key.
                        results.append(self.connection.execute(query).fetchall())
            arbitrary = not all(same_rows(rows, self.rows) for rows in results[1:])
            self._freedom = _groups(results), arbitrary
        return self._freedom

    @property
    def blank(self) -> bool:
        return not any(value for row in self.rows for value in row)


def _groups(results: list[Rows]) -> list[int]:
    """Number the rows. A new group starts wherever all the results have had the same rows so far."""
    groups, number = [], 0
    balances: list[Counter[Any]] = [Counter() for _ in results[1:]]
    for place, row in enumerate(results[0]):
        groups.append(number)
        for balance, other in zip(balances, results[1:], strict=True):
            for key, step in ((row, 1), (other[place] if place < len(other) else row, -1)):
                balance[key] += step
                if not balance[key]:
                    del balance[key]
        number += not any(balances)
    return groups


def choose_copies(copier: Copier, gold: Gold, original: Expected, most: int) -> list[bytes]:
    """Return images of up to `most` copies that between them expose a fixed result and the gold's likely mistakes.

    Right queries may differ where nothing matches or a tie is cut, so such a copy is only a last resort.
    """
    chosen: list[bytes] = []
    mistakes, last_resorts, varies = list(gold.mistakes()), [], False
    for seed in range(_PATIENT_TRIES):
        if len(chosen) >= most or (
            varies and (seed >= _TRIES or (len(chosen) >= _MIN_COPIES and not mistakes))
        ):
            break
        with (
            contextlib.closing(copier.make(seed, loose=seed >= _TRIES)) as copy,
            contextlib.suppress(sqlite3.Error),
        ):
            copy.text_factory = bytes
            expected = Expected(copy, gold)
            differs = not original.equals(expected.rows)
            if expected.blank or _is_a_matter_of_chance(expected, gold):
                last_resorts += [(expected.blank, copy.serialize())] if differs else []
                continue
            if not (differs or varies):
                continue
            left = [query for query in mistakes if _passes(expected, query)]
            if len(left) < len(mistakes) or len(chosen) < _MIN_COPIES:
                chosen.append(copy.serialize())
                mistakes, varies = left, True
    return chosen or [image for _, image in sorted(last_resorts, key=lambda pair: not pair[0])[:1]]


def _is_a_matter_of_chance(expected: Expected, gold: Gold) -> bool:
    """Whether the result hangs on a tie, or on the order in which SQLite happens to read rows."""
    expected.connection.execute("PRAGMA reverse_unordered_selects = ON")
    backwards = expected.connection.execute(gold.query).fetchall()
    expected.connection.execute("PRAGMA reverse_unordered_selects = OFF")
    return not same_rows(backwards, expected.rows) or expected.freedom()[1]


def _passes(expected: Expected, query: str) -> bool:
    """Whether a mistake goes unnoticed. One that never ends, as in a recursion, is cut short."""
    steps = itertools.count()
    expected.connection.set_progress_handler(lambda: next(steps) > 100, 10_000)
    try:
        return expected.allows(expected.result_of(query))
    except sqlite3.Error:
        return False
    finally:
        expected.connection.set_progress_handler(None, 0)


def on_image(image: bytes, gold: Gold) -> Expected:
    return Expected(guarded(open_image(image)), gold)
