"""From rows to examples: the `preprocess` chain, rows with no gold, and stable ids."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from .._kernel._errors import DataError, FatalError, SkipExample, UsageError
from .._kernel._records import Example, Row
from .._kernel._transcript import as_messages
from ._counts import DiskCounter
from ._golds import MissingGold
from ._mapping import SAMPLE_ROWS
from ._standard import standard_example, why_no_prompt
from ._user_rows import RowReader

if TYPE_CHECKING:
    from .._kernel._env import Env

FEW_ROWS = 10


def read_ahead(items: Iterator[Any], wanted: Callable[[list[Any]], bool]) -> tuple[list[Any], Iterator[Any]]:
    """Take items while more are `wanted`. Also return all the items, with any error raised only in its turn."""
    head: list[Any] = []
    failures = []
    try:
        for item in items:
            head.append(item)
            if not wanted(head):
                break
    except Exception as error:
        failures.append(error)

    def whole() -> Iterator[Any]:
        yield from head
        if failures:
            raise failures[0]
        yield from items

    return head, whole()


class RowMemory(Protocol):
    """What a run knows of the rows from an earlier reading. They are numbered from 1."""

    def stored_id(self, number: int) -> str | None:
        """Return the id of the row's example, if the example itself is not needed."""

    def note(self, number: int, example_id: str) -> None: ...


class ExampleMaker:
    """One pass over some rows.

    Args:
        skipped: Counts the rows that are left out, by reason.
        users_data: Read published layouts, with columns chosen from the first rows. An environment's own rows
            have only the standard columns.
        reader: Columns that were chosen already.
    """

    def __init__(
        self,
        env: Env,
        skipped: collections.Counter[str],
        *,
        users_data: bool,
        reader: RowReader | None = None,
    ) -> None:
        self.skipped, self.reader = skipped, reader
        self.memory: RowMemory | None = None
        self.first: list[tuple[Row | Example, Example]] = []  # The first rows, each with its example.
        self.without_gold: list[str] = []  # Where the first such rows are.
        self._env, self._hooks, self._users_data = env, env._hooks["preprocess"], users_data
        self._made = self._missing = self._lacking_column = 0
        self._missing_reason = self._first_missing = ""

    def examples(self, rows: Iterable[Row]) -> Iterator[Example]:
        name = self._env.name
        if self._users_data and self.reader is None:
            rows = self._choose_columns(iter(rows))
        passed_over: set[str] = set()
        with contextlib.closing(DiskCounter()) as seen:
            for number, row in enumerate(rows, 1):
                if self.memory and (known_id := self.memory.stored_id(number)):
                    self._made += 1
                    passed_over.add(known_id)
                    yield Example(id=known_id)
                    continue
                try:
                    example, identity = self._preprocess(row)
                except SkipExample as reason:
                    text, skipped = str(reason) or "no reason given", self.skipped
                    skipped[text if text in skipped or len(skipped) < 100 else "other reasons"] += 1
                    continue
                except Exception as error:
                    where = getattr(row, "origin", f"row {number} of {name}")
                    if isinstance(error, MissingGold):
                        self._skip_for_no_gold(row, where, error)
                        continue
                    if isinstance(error, FatalError) and (
                        not isinstance(error, DataError) or where in str(error)
                    ):
                        raise
                    cause = error if isinstance(error, ValueError | DataError) else repr(error)
                    raise DataError(f"{where}: {cause}") from error
                example = _with_id(example, _new_id(f"{name}\0{identity}", seen, passed_over))
                self._made += 1
                # An image is in another file, which may change while the row stays the same.
                if self.memory and not (self.reader and self.reader.columns.images):
                    self.memory.note(number, example.id)
                if self._users_data and self._made <= SAMPLE_ROWS:
                    self.first.append((row, example))
                yield example
        self._refuse_if_golds_are_rare()

    def _choose_columns(self, rows: Iterator[Row]) -> Iterator[Row]:
        spec = self._env.spec
        head, rows = read_ahead(rows, lambda head: len(head) < SAMPLE_ROWS and isinstance(head[-1], Mapping))
        if sample := [row for row in head if isinstance(row, Mapping)]:
            self.reader = RowReader(sample, spec)
        elif head and (spec.columns or spec.prompt_template):
            raise UsageError(f"{self._env.name} makes its own examples, so it takes no columns or template.")
        return rows

    def _preprocess(self, row: Row | Example) -> tuple[Example, str]:
        """Return the example, and the text that identifies it."""
        reader, unchecked = self.reader, isinstance(row, Example)
        if isinstance(row, Example):
            begun, row, reader = row, row.to_json(), None
        elif isinstance(row, Mapping):
            begun = reader.begin(row) if reader else standard_example(row)
        else:
            raise ValueError(f"a row is an object with named columns, not {type(row).__name__}")
        example, given = begun, reader.for_hooks(row) if reader else row
        for hook in self._hooks:
            result = hook.call({"env": self._env, "row": given, "example": example})
            if result is None:
                continue
            if isinstance(result, Mapping):
                made = standard_example(result)
                result = made if made.source_id else made.replace(source_id=example.source_id)
            if not isinstance(result, Example):
                raise TypeError(
                    f"{hook.label} returned {type(result).__name__}, not an Example, a row or None"
                )
            example = result
        if not example.messages:
            raise ValueError(reader.why_no_prompt(row) if reader else why_no_prompt(row))
        prompt = begun.messages
        if unchecked or example.messages is not prompt:
            example = example.replace(messages=as_messages(example.messages, "user"))
            if reader and example.source_id is None and example.messages != prompt:
                # An environment that writes its own prompts keeps its ids when we learn another layout.
                prompt = standard_example(given).messages
        identity = _identity(example.source_id, prompt or example.messages)
        return reader.finish(row, begun, example) if reader else example, identity

    def _skip_for_no_gold(self, row: Row, where: str, error: MissingGold) -> None:
        self._first_missing = self._first_missing or f"{where}: {error}"
        self._missing += 1
        if isinstance(row, Mapping) and not (self.reader and self.reader.columns_of(row).gold):
            self._lacking_column += 1
        if len(self.without_gold) <= FEW_ROWS:
            self.without_gold.append(where)
            self.skipped.pop(self._missing_reason, None)
            self._missing_reason = f"no gold ({name_rows(self.without_gold)})"
        self.skipped[self._missing_reason] = self._missing
        if self._missing % 1000 == 0:  # Data may be endless.
            self._refuse_if_golds_are_rare()

    def _refuse_if_golds_are_rare(self) -> None:
        missing, made = self._missing, self._made
        if missing >= max(made, 1) and (missing > FEW_ROWS or self._lacking_column >= made):
            count = f"{missing:,} of {missing + made:,} rows have no gold" if made else "No row has a gold"
            raise DataError(
                f"{self._first_missing.rstrip('.')}. {count}. "
                "If it is in another column, name that with --column answer=NAME."
            )


def name_rows(places: list[str]) -> str:
    """Join places such as `file, line 3`, with each file named once."""
    by_file = itertools.groupby((place.rpartition(", ") for place in places[:FEW_ROWS]), lambda part: part[0])
    named = "; ".join(
        ", ".join(filter(None, [file, *(part[2] for part in parts)])) for file, parts in by_file
    )
    return named + " and more" * (len(places) > FEW_ROWS)


def _with_id(example: Example, own_id: str) -> Example:
    """Build the example directly: `replace` is slow for something done to every row."""
    if type(example) is not Example:
        return example.replace(id=own_id)
    return Example(
        id=own_id,
        source_id=example.source_id,
        messages=example.messages,
        ground_truth=example.ground_truth,
        info=example.info,
    )


def _new_id(identity: str, seen: DiskCounter, passed_over: set[str]) -> str:
    """Examples with the same identity are numbered in order. `seen` has not counted those that were passed over."""
    while True:
        digest = hashlib.sha256(identity.encode(errors="replace"))
        digest.update(b"\0%d" % seen.add(digest.digest()[:12]))
        if (own_id := digest.hexdigest()[:20]) not in passed_over:
            return own_id


def _identity(source_id: str | None, prompt: list[dict[str, Any]]) -> str:
    if source_id is not None:
        return f"id:{source_id}"
    if len(prompt) == 1 and isinstance(text := prompt[0].get("content"), str):
        return f"text:{text}"
    return f"messages:{json.dumps(prompt, sort_keys=True, default=str)}"
