"""Reading a run's folder, finished or not."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._kernel._errors import DataError
from .._kernel._json import loads
from .._kernel._records import Example, Outcome
from ._summary import Summary

FORMAT = 1
META, EXAMPLES, ROLLOUTS = "run.json", "examples.jsonl", "rollouts.jsonl"
Damage = Callable[[bytes], object]


def _ignore(line: bytes) -> None:
    pass


def _records(path: Path, keys: dict[str, type], damaged: Damage) -> Iterator[tuple[bytes, dict[str, Any]]]:
    if not path.exists():
        return
    with path.open("rb") as lines:
        for line in lines:
            try:
                record = loads(line)
            except ValueError:
                record = None
            if isinstance(record, dict) and all(
                isinstance(record.get(key), kind) for key, kind in keys.items()
            ):
                yield line.rstrip(b"\n") + b"\n", record
            else:
                damaged(line)


def group_key(outcome: Outcome) -> str:
    """What no two groups of a run share. Only training plays an example more than once."""
    return outcome.example_id if outcome.step is None else str(outcome.group_id)


def stored_examples(folder: Path, damaged: Damage = _ignore) -> Iterator[tuple[bytes, Example]]:
    seen = set()
    for line, record in _records(folder / EXAMPLES, {"id": str}, damaged):
        if record["id"] not in seen:
            seen.add(record["id"])
            yield line, Example.from_json(record)


def stored_groups(folder: Path, damaged: Damage = _ignore) -> Iterator[tuple[bytes, list[Outcome]]]:
    """Yield each whole group once, with its lines. Half lines, repeats and unfinished groups go to `damaged`."""
    partial: dict[str, dict[int, tuple[bytes, Outcome]]] = {}
    seen = set()
    keys = {"group_id": str, "example_id": str, "index": int, "group_size": int, "rollout_id": str}
    for line, record in _records(folder / ROLLOUTS, keys, damaged):
        try:
            outcome = Outcome.from_json(record)
        except (ValueError, TypeError):
            damaged(line)
            continue
        members = partial.get(record["group_id"], {})
        if (
            group_key(outcome) in seen
            or outcome.index in members
            or not 0 <= outcome.index < outcome.group_size
        ):
            damaged(line)
            continue
        members[outcome.index] = line, outcome
        partial[record["group_id"]] = members
        if len(members) == outcome.group_size:
            del partial[record["group_id"]]
            seen.add(group_key(outcome))
            lines, group = zip(*(members[index] for index in sorted(members)), strict=True)
            yield b"".join(lines), list(group)
    for members in partial.values():
        for line, _ in members.values():
            damaged(line)


class Run:
    """A run's folder, for reading. It may still be being written; only whole groups are seen.

    `meta` is `run.json` as it was when this object was made.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        path = Path(folder).expanduser()
        self.folder = path.parent if path.name in (META, ROLLOUTS) and path.is_file() else path
        try:
            self.meta: dict[str, Any] = loads((self.folder / META).read_bytes())
            version = int(self.meta["format"])
        except (FileNotFoundError, NotADirectoryError):
            raise DataError(f"{folder} is not a run: it has no {META}.") from None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"{self.folder / META} is not readable: {error!r}") from error
        if version > FORMAT:
            raise DataError(
                f"{folder} has format {version}, and this benchmax reads up to {FORMAT}. Upgrade it."
            )

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def examples(self) -> Iterator[Example]:
        return (example for _, example in stored_examples(self.folder))

    def groups(self) -> Iterator[list[Outcome]]:
        """Stream the groups in the order written. Each outcome has its `example`."""
        examples, waiting = self.examples(), {}
        for _, group in stored_groups(self.folder):
            # The two files are written in step, so this reads ahead very little.
            while group[0].example_id not in waiting and (example := next(examples, None)):
                waiting[example.id] = example
            found = (waiting.pop if group[0].step is None else waiting.get)(group[0].example_id, None)
            yield [outcome.replace(example=found) for outcome in group] if found else group

    def outcomes(self) -> Iterator[Outcome]:
        return (outcome for group in self.groups() for outcome in group)

    def summary(self) -> dict[str, Any]:
        """Compute the summary of the groups stored so far."""
        summary = Summary(price=self.meta.get("price"))
        for _, group in stored_groups(self.folder):
            summary.add(group)
        return summary.to_json()
