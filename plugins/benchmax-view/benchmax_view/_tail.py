"""Reading a file of lines that someone else is still writing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

_BUFFER_BYTES = 1 << 20


class Tail:
    """Remembers how far it has read. Half a line at the end waits for its other half."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._end = 0
        self._last = b""

    def rewritten(self) -> bool:
        """Say whether what was read is no longer there, as after a resumed run's repair."""
        try:
            return bool(self._end) and self.read(self._end - len(self._last), len(self._last)) != self._last
        except FileNotFoundError:
            return True

    def new_lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and bytes of each whole line that has not been yielded before."""
        if not self.path.exists():
            return
        with self.path.open("rb", _BUFFER_BYTES) as file:
            file.seek(self._end)
            for line in file:
                # An editor may have dropped the last newline of a finished file.
                if not line.endswith(b"\n") and not _whole(line):
                    return
                offset, self._last = self._end, line
                self._end += len(line)
                if offset == 0 and line.startswith(b"\xef\xbb\xbf"):
                    offset, line = 3, line[3:]
                if not line.isspace():
                    yield offset, line

    def read(self, offset: int, size: int) -> bytes:
        return next(self.read_many([(offset, size)]))

    def read_many(self, places: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        """With no places, the file need not exist."""
        with contextlib.ExitStack() as stack:
            file = None
            for offset, size in places:
                file = file or stack.enter_context(self.path.open("rb"))
                file.seek(offset)
                yield file.read(size)


def _whole(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True
