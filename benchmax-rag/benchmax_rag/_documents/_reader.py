"""Having each document parsed once, within limits, and keeping the result in the cache."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path
from typing import Self

import msgspec

import benchmax
from benchmax.utils import replacing

from .._files import file_digest
from .._store import cached_path, lock_for
from ._blocks import Block, Verdict

KINDS = (".pdf", ".docx", ".pptx")
MAX_FILE_BYTES = 256 * 2**20
MAX_CPU_SECONDS = 60
FORMAT = 1
_PARSERS = ("liteparse", "pypdfium2", "firecrawl-anydoc", "python-pptx")
# A file this new could change again within one tick of its file system's clock.
_SETTLED_SECONDS = 2


@functools.cache
def parser_versions() -> list[str] | None:
    """None when the ``documents`` extra is not installed."""
    try:
        return [metadata.version(name) for name in _PARSERS]
    except metadata.PackageNotFoundError:
        return None


def _content_digest(path: Path) -> str:
    """A file's digest, which is remembered for as long as the system says that the file is untouched."""
    stat = path.stat()
    identity = (str(path), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    try:
        memo = cached_path("digests/file", *identity)
    except benchmax.UsageError:  # A read-only cache can still hold the text.
        return file_digest(path)
    if memo.exists():
        return memo.read_text()
    digest = file_digest(path)
    if time.time() - stat.st_ctime > _SETTLED_SECONDS:
        with replacing(memo) as draft:
            draft.write_text(digest)
    return digest


def stored_blocks(stored: Path) -> list[Block]:
    return msgspec.json.decode(stored.read_bytes().partition(b"\n")[2], type=list[Block])


class Reader(contextlib.AbstractContextManager["Reader"]):
    """Starts its worker when a file is not in the cache, and again after a file has ended one."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._worker is not None:
            self._worker.kill()
            self._worker.communicate()
            self._worker = None

    def read(self, path: Path) -> tuple[Verdict, Path | None]:
        """What became of a file and, unless it is left out, where ``stored_blocks`` finds it."""
        if path.stat().st_size > MAX_FILE_BYTES:
            return Verdict(f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"), None
        try:
            digest = _content_digest(path)
        except benchmax.DataError as error:
            return Verdict(f"cannot be opened ({error.__cause__})"), None
        identity = (FORMAT, parser_versions(), MAX_CPU_SECONDS, path.suffix.lower(), digest)
        stored = cached_path("documents/text", *identity)
        if not stored.exists():
            with lock_for(stored.parent):  # Processes that start together share the work.
                if not stored.exists():
                    with replacing(stored, locked=True) as draft:
                        draft.write_bytes(self._parse(path))
        with stored.open("rb") as file:
            verdict = msgspec.json.decode(file.readline(), type=Verdict)
        return verdict, None if verdict.problem else stored

    def _parse(self, path: Path) -> bytes:
        worker = self._worker = self._worker or _start_worker()
        assert worker.stdin and worker.stdout
        worker.stdin.write(f"{json.dumps([str(path), MAX_CPU_SECONDS])}\n".encode())
        worker.stdin.flush()
        verdict, blocks = worker.stdout.readline(), worker.stdout.readline()
        if blocks.endswith(b"\n"):
            return verdict + blocks
        status = worker.wait()
        self.__exit__()
        match signal.Signals(-status).name if status < 0 else "":
            case "SIGPROF":
                problem = f"takes more than the limit of {MAX_CPU_SECONDS} CPU-seconds to read"
            case "SIGSEGV" | "SIGABRT" | "SIGBUS" | "SIGILL" | "SIGTRAP" | "SIGFPE":
                problem = "is damaged or too complex, and crashed its reader"
            case _:  # The file may be sound, so nothing is remembered of it.
                raise benchmax.DataError(f"Reading {path} was cut off (exit status {status}). Try again.")
        return msgspec.json.Encoder().encode_lines([Verdict(problem), []])


def _start_worker() -> subprocess.Popen[bytes]:
    command, pipe = [sys.executable, "-P", "-m", f"{__package__}._worker"], subprocess.PIPE
    # On a machine with many cores, a thread for each would use up the worker's memory before any file did.
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TOKIO_WORKER_THREADS"], "1")
    with tempfile.TemporaryFile() as errors:
        # In a session of its own, Ctrl-C does not reach it. It ends when its input does.
        worker = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=errors,
            env=os.environ | one_thread,
            start_new_session=True,
        )
        assert worker.stdout
        if not worker.stdout.readline():
            worker.communicate()
            errors.seek(0)
            said = errors.read().decode(errors="replace")[-500:]
            raise benchmax.UsageError(f"The reader of PDF and Office files does not start: {said}")
    return worker
