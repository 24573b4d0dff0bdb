"""Finding a column by name: in any letter case, and with dots for one inside another."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._kernel._errors import DataError
from .._kernel._records import Row
from ._cells import is_blank, plain_value, unpack_cell


@functools.lru_cache(maxsize=4096, typed=True)
def column_key(name: object) -> str:
    return str(name).strip().lower().replace(" ", "_").replace("-", "_")


def spellings(keys: Iterable[Any]) -> dict[Any, Any]:
    """Map each key, as it is written and as `column_key` has it, to the key."""
    keys = list(keys)
    return {column_key(key): key for key in keys} | {key: key for key in keys}


class Column(NamedTuple):
    """A key of a row, and the steps from there to a nested value."""

    key: Any
    inner: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((str(self.key), *self.inner))

    def value(self, row: Row) -> Any:
        value = row.get(self.key)
        for step in self.inner:
            value = _step_into(value, step)
        return value if type(value) is str else plain_value(value)

    def values(self, rows: Iterable[Row]) -> list[Any]:
        """Return the values that are not blank."""
        return [value for value in map(self.value, rows) if not is_blank(value)]


def _step_into(value: Any, step: str) -> Any:
    try:
        value = unpack_cell(plain_value(value))
    except DataError:
        return None
    if isinstance(value, Mapping):
        return value[step] if step in value else value.get(spellings(value).get(column_key(step)))
    if isinstance(value, list) and step.removeprefix("-").isdecimal():
        return value[int(step)] if -len(value) <= int(step) < len(value) else None
    return None


def locate(names: Mapping[Any, Any], path: str) -> Column | None:
    """Find a path among the `spellings` of a row's keys. A key may itself have dots, as in a flattened table."""
    steps = path.split(".")
    for length in range(len(steps), 0, -1):
        name = ".".join(steps[:length])
        for spelling in (name, column_key(name)):
            if spelling in names:
                return Column(names[spelling], tuple(steps[length:]))
    return None


def require_column(path: str, sample: list[Row], asked_by: str) -> Column:
    """Find a column that the user named, or say which there are."""
    keys = dict.fromkeys(key for row in sample for key in row)
    column = locate(spellings(keys), path)
    if column and (not column.inner or column.values(sample)):
        return column
    known = [str(key) for key in keys]
    if column and isinstance(nested := unpack_cell(sample[0].get(column.key)), Mapping):
        known = [f"{column.key}.{key}" for key in nested]
    where = getattr(sample[0], "origin", "The data")
    raise DataError(
        f"{where}: {asked_by} names the column {path!r}, which is not there. "
        f"The columns are {', '.join(map(repr, known[:30]))}."
    )
