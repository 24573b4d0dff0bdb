"""Writing a run's folder so that a kill or a full disk loses no stored group."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from .._kernel._errors import FatalError, UsageError
from .._kernel._files import replacing
from .._kernel._json import dumps, loads
from .._kernel._records import Example, Outcome
from ._reader import EXAMPLES, META, ROLLOUTS, Run, group_key, stored_examples, stored_groups
from ._summary import Summary

_LOCK, _DAMAGED = ".lock", "damaged.txt"


def fingerprint(example: Example) -> bytes:
    """Hash what the model saw and what it was graded against."""
    content = json.dumps(loads(dumps([example.messages, example.ground_truth])), sort_keys=True)
    return hashlib.sha256(content.encode()).digest()[:8]


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    with replacing(path, locked=True) as draft, draft.open("wb") as stream:
        stream.writelines(chunks)
        stream.flush()
        os.fsync(stream.fileno())


class RunWriter:
    """Holds a folder's lock, and appends to it a whole group at a time."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser()
        self.previous: dict[str, Any] | None = None
        self.summary = Summary()
        self.lost_to_outage: set[str] = set()
        self._stack = contextlib.ExitStack()
        self._files: dict[str, int] = {}

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FatalError(
                f"Cannot write to {self.folder}: {error.strerror or error}. "
                "The groups stored so far are safe; run the same command again to resume."
            ) from error

    def __enter__(self) -> Self:
        import filelock

        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"{self.folder} is a file. A run is a folder.")
        with self._explained(), contextlib.ExitStack() as stack:
            self.folder.mkdir(parents=True, exist_ok=True)
            names = {name for name in os.listdir(self.folder) if not name.startswith(".")}
            if names and META not in names:
                raise UsageError(f"{self.folder} holds other files and is not a run. Choose an empty folder.")
            try:
                # A viewer takes the lock for an instant, to learn whether the run is alive.
                stack.enter_context(filelock.FileLock(self.folder / _LOCK, timeout=0.2, thread_local=False))
            except filelock.Timeout:
                raise UsageError(f"Another run is writing to {self.folder}.") from None
            if (self.folder / META).exists():
                self.previous = Run(self.folder).meta
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for descriptor in self._files.values():
                with contextlib.suppress(OSError):
                    os.fsync(descriptor)
                os.close(descriptor)

    def stored(self) -> dict[str, bytes]:
        """Return the fingerprint of each stored example, by id."""
        return {example.id: fingerprint(example) for _, example in stored_examples(self.folder)}

    def recover(
        self, *, retry_unscored: bool, retry_outages: bool = False, last_step: float = math.inf
    ) -> set[str]:
        """Cut the files back to whole groups, and return their `group_key`s. The rest is set aside.

        `retry_outages` also sets aside the groups that met an outage, and lists their examples in `lost_to_outage`.
        """
        described = {example.id for _, example in stored_examples(self.folder)}
        done: set[str] = set()
        played: set[str] = set()
        removed: list[bytes] = []
        size = 0
        for lines, group in stored_groups(self.folder, removed.append):
            again = (retry_unscored and not all(o.scored for o in group)) or (group[0].step or 0) > last_step
            if retry_outages and any("outage" in (outcome.error or ()) for outcome in group):
                self.lost_to_outage.add(group[0].example_id)
                again = True
            if group[0].example_id in described and not again:
                done.add(group_key(group[0]))
                played.add(group[0].example_id)
                size += len(lines)
                self.summary.add(group)
            else:
                removed.append(lines)
        rollouts = self.folder / ROLLOUTS
        with self._explained():
            if removed:
                with (self.folder / _DAMAGED).open("ab") as stream:
                    stream.writelines(line.rstrip(b"\n") + b"\n" for line in removed)
            if rollouts.exists() and (removed or rollouts.stat().st_size != size):
                replace_file(
                    rollouts, (lines for lines, g in stored_groups(self.folder) if group_key(g[0]) in done)
                )
            kept = sum(len(line) for line, example in stored_examples(self.folder) if example.id in played)
            examples = self.folder / EXAMPLES
            if examples.exists() and examples.stat().st_size != kept:
                replace_file(
                    examples, (line for line, example in stored_examples(self.folder) if example.id in played)
                )
        return done

    def write_meta(self, meta: dict[str, Any]) -> None:
        with self._explained():
            replace_file(self.folder / META, [json.dumps(loads(dumps(meta)), indent=2).encode(), b"\n"])
            for name in (EXAMPLES, ROLLOUTS):
                if name not in self._files:
                    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
                    self._files[name] = os.open(self.folder / name, flags, 0o666)

    def add(self, example: Example, group: Sequence[Outcome]) -> None:
        lines = b"".join([dumps(outcome.to_json()) + b"\n" for outcome in group])
        with self._explained():
            self._append(EXAMPLES, dumps(example.to_json()) + b"\n")
            self._append(ROLLOUTS, lines)
        self.summary.add(group)

    def _append(self, name: str, data: bytes) -> None:
        descriptor, written = self._files[name], 0
        try:
            while written < len(data):
                written += os.write(descriptor, data[written:])
        except OSError:
            with contextlib.suppress(OSError):
                os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
            raise

    def sync(self) -> None:
        """Push what was written to the disk, against a power cut. It blocks."""
        with self._explained():
            for descriptor in self._files.values():
                os.fsync(descriptor)
