"""Reading a run's folder, finished or not."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._kernel._errors import DataError
from .._kernel._records import Example, Outcome
from .._plumbing._json import loads
from ._blocks import Block, BlockReader, group_key
from ._summary import Summary, merge_state

FORMAT = 1
META, EXAMPLES, ROLLOUTS = "run.json", "examples.jsonl", "rollouts.jsonl"
Damage = Callable[[bytes], object]
_PLACE = {"group_id": str, "example_id": str, "index": int, "group_size": int, "rollout_id": str}


def _ignore(line: bytes) -> None:
    pass


def _record(line: bytes) -> dict[str, Any]:
    try:
        record = loads(line)
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}


def _outcome(line: bytes) -> Outcome | None:
    record = _record(line)
    if not all(isinstance(record.get(key), kind) for key, kind in _PLACE.items()):
        return None
    try:
        return Outcome.from_json(record) if 0 <= record["index"] < record["group_size"] else None
    except (ValueError, TypeError):
        return None


def _ended(line: bytes) -> bytes:
    return line if line.endswith(b"\n") else line + b"\n"


def example_records(folder: Path) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Yield each readable line of `examples.jsonl`, with its contents. A training repeats them."""
    if (folder / EXAMPLES).exists():
        with (folder / EXAMPLES).open("rb") as lines:
            for line in lines:
                if isinstance((record := _record(line)).get("id"), str):
                    yield _ended(line), record


def stored_groups(
    folder: Path, damaged: Damage = _ignore, *, accept: Callable[[Block], bool] | None = None
) -> Iterator[tuple[bytes, list[Outcome] | Block]]:
    """Yield each whole group once, with its lines. Half lines, repeats and unfinished groups go to `damaged`.

    A block that the caller would `accept` comes in place of its groups, and is not parsed.
    """
    if not (folder / ROLLOUTS).exists():
        return
    partial: dict[str | None, dict[int, tuple[bytes, Outcome]]] = {}
    seen: set[str] = set()
    blocks = BlockReader(folder) if accept else None
    with (folder / ROLLOUTS).open("rb") as file:
        while line := file.readline():
            if accept and blocks and not partial and (found := blocks.beginning_with(line, file)):
                lines, block = found
                if len(set(block.keys) - seen) == len(block.keys) and accept(block):
                    seen.update(block.keys)
                    file.seek(len(lines) - len(line), os.SEEK_CUR)
                    yield found
                    continue
            line, outcome = _ended(line), _outcome(line)
            if (
                not outcome
                or group_key(outcome) in seen
                or outcome.index in partial.get(outcome.group_id, ())
            ):
                damaged(line)
                continue
            members = partial.setdefault(outcome.group_id, {})
            members[outcome.index] = line, outcome
            if len(members) == outcome.group_size:
                del partial[outcome.group_id]
                seen.add(group_key(outcome))
                own_lines, group = zip(*(members[index] for index in sorted(members)), strict=True)
                yield b"".join(own_lines), list(group)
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
        seen = set()
        for _, record in example_records(self.folder):
            if record["id"] not in seen:
                seen.add(record["id"])
                yield Example.from_json(record)

    def groups(self) -> Iterator[list[Outcome]]:
        """Stream the groups in the order written. Each outcome has its `example`."""
        examples, waiting = self.examples(), {}
        for _, group in stored_groups(self.folder):
            assert isinstance(group, list)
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
        for _, found in stored_groups(self.folder, accept=lambda block: True):
            if isinstance(found, Block):
                merge_state(summary, found.summary)
            else:
                summary.add(found)
        return summary.to_json()
