"""Which examples are inside an environment's own code right now, kept where it outlives a crash.

The journal is a mapped file, so marking an example costs no system call. A process that ends in good order
removes it. Each group in flight has a slot: a count of its running hooks and tools, and then its names.
"""

from __future__ import annotations

import contextlib
import itertools
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from .._kernel._records import Example, Outcome
from .._kernel._rewards import with_advantages
from .._kernel._supervision import count_running

_FILE = ".running"
_SLOT = struct.Struct("I64s60s")
_MAX_SLOTS = 8192
_LOOK_AHEAD = 100_000
_NAMED = 10


def journal_key(example: Example) -> bytes:
    return example.id.encode(errors="replace")[:64]


def suspects_in(folder: Path) -> dict[bytes, str]:
    """Return the name of each example that is in a hook or tool, or was when the run died, by `journal_key`."""
    try:
        slots = list(_SLOT.iter_unpack((folder / _FILE).read_bytes()))
    except (OSError, struct.error):
        return {}
    return {
        key.rstrip(b"\0"): name.rstrip(b"\0").decode(errors="ignore") for count, key, name in slots if count
    }


def name_suspects(suspects: dict[bytes, str]) -> str:
    names = ", ".join(map(repr, list(suspects.values())[:_NAMED]))
    more = f" and {len(suspects) - _NAMED} more" if len(suspects) > _NAMED else ""
    return f"the example{'s' * (len(suspects) > 1)} {names}{more}"


def pick_suspects(
    suspects: dict[bytes, str], owed: Iterator[Example]
) -> tuple[list[Example], Iterator[Example]]:
    """Take the suspects out of the examples still to play. They were in flight, so they are near the front."""
    picked: list[Example] = []
    passed: list[Example] = []
    while len(picked) < len(suspects) and len(passed) < _LOOK_AHEAD and (example := next(owed, None)):
        (picked if journal_key(example) in suspects else passed).append(example)
    return picked, itertools.chain(passed, owed)


def crashed_group(example: Example, size: int) -> list[Outcome]:
    """Return the unscored records of an example that is not played again."""
    error = {"stage": "crash", "type": "Crash", "message": "A reward or tool killed or froze the process."}
    lost = Outcome(
        rollout_id="", example_id=example.id, source_id=example.source_id, example=example, error=error
    )
    return with_advantages(
        [lost.replace(rollout_id=os.urandom(12).hex()) for _ in range(size)], os.urandom(12).hex()
    )


class Journal:
    def __init__(self, folder: Path, groups_at_once: int) -> None:
        self._path = folder / _FILE
        self._free = list(range(min(groups_at_once, _MAX_SLOTS)))

    def __enter__(self) -> Self:
        size = len(self._free) * _SLOT.size
        try:
            with self._path.open("w+b") as file:
                file.write(bytes(size))  # In a sparse file, a full disk would kill us at the first mark.
                file.flush()
                self._map = mmap.mmap(file.fileno(), size)
        except OSError:  # Some network file systems map no files, and a run matters more than its journal.
            self._map = mmap.mmap(-1, size)
        self._counts = memoryview(self._map).cast("I")
        return self

    def __exit__(self, *_: object) -> None:
        self._counts.release()
        self._map.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    @contextlib.contextmanager
    def playing(self, example: Example) -> Iterator[None]:
        if not self._free:
            yield
            return
        slot, held = self._free.pop(), True
        counts, place = self._counts, slot * _SLOT.size // self._counts.itemsize
        name = example.source_id or example.id
        _SLOT.pack_into(self._map, slot * _SLOT.size, 0, journal_key(example), name.encode(errors="replace"))

        def count(change: int) -> None:
            if held:  # A task that a hook started may outlive its group.
                counts[place] += change

        token = count_running.set(count)
        try:
            yield
        finally:
            count_running.reset(token)
            counts[place], held = 0, False
            self._free.append(slot)
