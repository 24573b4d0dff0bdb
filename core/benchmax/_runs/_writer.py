"""Writing a run's folder so that a kill or a full disk loses no stored group."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from .._kernel._errors import FatalError, UsageError
from .._kernel._records import Example, Outcome
from .._plumbing._files import replacing
from .._plumbing._json import dumps, loads
from ._blocks import BlockWriter
from ._reader import EXAMPLES, META, ROLLOUTS, Run
from ._stored import Stored
from ._summary import Summary

_LOCK, _DAMAGED = ".lock", "damaged.txt"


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
        self._blocks = BlockWriter(self.folder)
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

    def recover(self, stored: Stored) -> None:
        """Cut the files back to the groups that `stored` keeps, and count those. The rest is set aside."""
        self.summary = stored.summary
        with self._explained():
            if stored.removed:
                with (self.folder / _DAMAGED).open("ab") as stream:
                    stream.writelines(stored.removed)
            for name, lines in stored.repairs():
                replace_file(self.folder / name, lines)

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
        self._blocks.add(lines, group)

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
