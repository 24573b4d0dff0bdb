"""Which of a data set's splits a name means."""

from __future__ import annotations

from collections.abc import Collection

from .._kernel._errors import DataError, suggest

_EVAL = ("eval", "test", "validation", "valid", "val", "dev")


def names_a_split(name: str) -> bool:
    return name.lower() in (*_EVAL, "train")


def meanings(split: str | None) -> tuple[str, ...]:
    return _EVAL if split in (None, "eval") else (str(split).lower(),)


def choose_splits(split: str | None, available: Collection[str], where: str) -> list[str]:
    """`all` means every split, unless one has that name."""
    if split == "all" and split not in available:
        return list(available)
    return [choose_split(split, available, where)]


def choose_split(split: str | None, available: Collection[str], where: str) -> str:
    """`eval` is the first of the usual held-out names. With none asked for, a lone split will do."""
    by_key = {name.lower(): name for name in available}
    for name in meanings(split):
        if name in by_key:
            return by_key[name]
    if split is None and len(available) == 1:
        return next(iter(available))
    raise DataError(f"{where} has no split {split or 'eval'!r}. {suggest(split or 'eval', available)}")
