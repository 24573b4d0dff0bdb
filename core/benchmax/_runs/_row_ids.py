"""The example that each row of the data gave, so that resuming a long run need not make them all again.

The file `.rows` starts with a hash of all that decides the examples: the data file's size and times, the settings
and the code. Ten bytes of id follow for each row, zero where none is known. With any other hash the file is not used,
and every stored example is compared with the data. Deleting it costs only time.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from .. import _data
from .._data._reading import read_examples
from .._kernel._env import Env
from .._kernel._records import Example
from .._plumbing._json import dumps

_FILE = ".rows"
_ID_BYTES = 10
_READERS = ("read", "examples")
_ROWS_IN_A_WRITE = 4096
LONG_RUN = 50_000  # Fewer examples than this are made again within seconds.
_CHECK_EVERY = 256  # A `preprocess` may depend on something else, so some rows are always compared.


class RowIds:
    """Reads a run's examples. One that is stored may come as a stand-in, with an id and no messages."""

    def __init__(self, env: Env, split: str | None, meta: dict[str, Any]) -> None:
        self._env, self._split = env, split
        self._header = _header(env, meta)
        self._stored: Collection[str] = ()
        self._known = b""
        self._new, self._written = bytearray(), 0  # The ids that the file lacks, and where they go in it.
        self._path: Path | None = None

    def examples(self) -> Iterator[Example]:
        if self._header is None:
            return self._env.examples(self._split)
        self._env._benchmax.skipped.clear()
        return read_examples(self._env, self._split, self._env._benchmax.skipped, self)

    def recall(self, folder: Path, stored: Collection[str]) -> None:
        """From here on, pass over the rows that are known to give one of the `stored` examples."""
        with contextlib.suppress(OSError), (folder / _FILE).open("rb") as file:
            if self._header and len(stored) > LONG_RUN and file.read(len(self._header)) == self._header:
                self._known, self._stored = file.read(), stored
                self._new, self._written = bytearray(), len(self._known) // _ID_BYTES * _ID_BYTES

    def keep_in(self, folder: Path) -> None:
        """Call this once the stored examples are known to agree with the data, and before any is added."""
        if not self._known:
            (folder / _FILE).unlink(missing_ok=True)
        self._known, self._stored, self._path = b"", (), folder / _FILE
        self._write()

    def stored_id(self, number: int) -> str | None:
        end = number * _ID_BYTES
        own_id = self._known[end - _ID_BYTES : end].hex()
        return own_id if own_id in self._stored and number % _CHECK_EVERY else None

    def note(self, number: int, example_id: str) -> None:
        if (gap := (number - 1) * _ID_BYTES - self._written - len(self._new)) >= 0:
            self._new += bytes(gap) + bytes.fromhex(example_id)
            self._write()

    def _write(self) -> None:
        if len(self._new) < _ROWS_IN_A_WRITE * _ID_BYTES or not self._path or not self._header:
            return
        with contextlib.suppress(OSError), self._path.open("r+b" if self._written else "wb") as file:
            file.write(self._header)
            file.seek(self._written, os.SEEK_CUR)
            file.write(self._new)
        self._new, self._written = bytearray(), self._written + len(self._new)


def _header(env: Env, meta: dict[str, Any]) -> bytes | None:
    """Return None unless the examples come from one local file, read in the standard way."""
    data = env.spec.data
    is_standard = all(getattr(getattr(env, name), "__func__", None) is vars(Env)[name] for name in _READERS)
    if not is_standard or not isinstance(data, str | os.PathLike) or not os.path.isfile(data):
        return None
    file = os.stat(data)
    settings = [meta[key] for key in ("benchmax", "digest", "env", "split")]
    digest = hashlib.sha256(dumps([settings, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns]))
    for source in sorted(Path(_data.__path__[0]).glob("*.py")):
        digest.update(source.read_bytes())
    return digest.digest()
