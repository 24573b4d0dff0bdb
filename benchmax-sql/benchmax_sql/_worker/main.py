"""A grading process. It answers each line of JSON on standard input with one on standard output."""

import contextlib
import functools
import hashlib
import json
import marshal
import os
import resource
import signal
import sqlite3
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .clues import Gold
from .copies import Copier
from .database import guarded, lenient_text, open_file, version_of
from .expected import Expected, choose_copies, on_image
from .schema import Schema

_GOLD_SECONDS = 300
_MEMORY_BYTES = 2 << 30
_SHOWN_ROWS, _SHOWN_CHARS = 50, 200
_FAILURES = (sqlite3.Error, ValueError, MemoryError)
_CODE = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))


@contextlib.contextmanager
def _limit(seconds: float) -> Iterator[None]:
    """Have the kernel end this process after so much processor time. SQLite cannot interrupt every function."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _send(**message: Any) -> None:
    os.write(1, json.dumps(message).encode() + b"\n")


@functools.lru_cache(maxsize=32)
def _original(path: str, version: str) -> sqlite3.Connection:
    return guarded(open_file(path))


@functools.lru_cache(maxsize=4)
def _schema(path: str, version: str) -> Schema:
    return Schema(open_file(path))


class Task:
    """A gold with its results, on the original and on the copies."""

    def __init__(self, path: str, version: str, query: str, most: int, cache: str) -> None:
        self.gold, began = Gold(query), time.process_time()
        self.original = Expected(_original(path, version), self.gold)
        self.seconds = time.process_time() - began
        name = hashlib.sha256(_CODE + json.dumps([path, version, query, most]).encode()).hexdigest()[:32]
        stored = Path(cache, name)
        try:
            images = marshal.loads(zlib.decompress(stored.read_bytes()))
        except (OSError, zlib.error):  # Not made yet, or half written. Every process makes the same copies.
            copier = Copier(_schema(path, version), self.gold)
            images = choose_copies(copier, self.gold, self.original, most)
            stored.write_bytes(zlib.compress(marshal.dumps(images), 1))
        self.copies = [on_image(image, self.gold) for image in images]


_task = functools.lru_cache(maxsize=128)(Task)


def grade(path: str, query: str, seconds: float, gold: str, most: int, cache: str) -> dict[str, Any]:
    try:
        with _limit(_GOLD_SECONDS):
            arguments = (path, version_of(path), gold, most, cache)
            task = _task(*arguments)
            if task.gold.reads_clock:
                task = Task(*arguments)
    except (*_FAILURES, OSError, TypeError) as error:
        return {"fault": f"The gold query cannot be run on {path}: {error}"}
    # The timer's signal says that time ran out. This says that it was the model's query that used it up.
    _send(started=True)
    verdict = {"correct": False, "single_database": False, "copies": len(task.copies)}
    try:
        with _limit(seconds + 20 * task.seconds):
            rows = task.original.result_of(query)
            verdict["single_database"] = task.original.equals(rows)
            if not (verdict["single_database"] or _differs_by_ties(task, rows)):
                return verdict | {"failure": "The result differs from the gold's."}
            if not all(copy.allows(copy.result_of(query)) for copy in task.copies):
                return verdict | {"failure": "The result differs from the gold's on a varied copy."}
    except _FAILURES as error:
        return verdict | {"failure": _describe(error)}
    return verdict | {"correct": True}


def _differs_by_ties(task: Task, rows: Any) -> bool:
    """Where the gold's LIMIT cuts through a tie, other rows are as right as its own, and the copies decide."""
    original = task.original
    if rows is None or len(rows) < len(original.rows):
        return False
    return original.allows(rows) or (len(task.copies) > 1 and original.freedom()[1])


def show(path: str, query: str, seconds: float) -> dict[str, Any]:
    connection = _original(path, version_of(path))
    _send(started=True)
    try:
        with _limit(seconds), contextlib.closing(connection.execute(query)) as cursor:
            lines = [" | ".join(_cell(column[0]) for column in cursor.description or ())]
            for row in cursor:
                if len(lines) > _SHOWN_ROWS:
                    return {"text": "\n".join([*lines, f"[Only the first {_SHOWN_ROWS} rows are shown.]"])}
                lines.append(" | ".join(map(_cell, row)))
    except _FAILURES as error:
        return {"failure": _describe(error)}
    return {"text": "\n".join(lines if lines[1:] else [*lines, "[No rows.]"])}


def _cell(value: Any) -> str:
    """Text is quoted, so that padding and numbers stored as text can be seen."""
    text = repr(lenient_text(value[: 4 * _SHOWN_CHARS])) if isinstance(value, bytes) else str(value)
    return "NULL" if value is None else text[:_SHOWN_CHARS] + "..." * (len(text) > _SHOWN_CHARS)


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "The query ran out of memory."
    return "Only queries that read are allowed." if "authoriz" in str(error) else f"{error!s:.500}"


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    for line in sys.stdin.buffer:
        job, *arguments = json.loads(line)
        _send(**(grade if job == "grade" else show)(*arguments))
