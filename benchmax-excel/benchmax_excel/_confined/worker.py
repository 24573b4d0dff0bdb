"""A worker's main loop: a line of JSON and a workbook come in, and a counted block of JSON goes out."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, BinaryIO

from . import engines, intact, jobs
from .book import Book
from .package import BadWorkbook

_JOBS: dict[str, Callable[..., dict[str, Any]]] = {
    job.__name__: job
    for job in (jobs.locate, jobs.outline, jobs.gold, jobs.read, intact.to_keep, intact.damage)
}
TIRED_KB = 700_000


def _send(pipe: BinaryIO, reply: dict[str, Any]) -> None:
    data = json.dumps(reply).encode()
    pipe.write(b"%d\n%b" % (len(data), data))
    pipe.flush()


def _limit_cpu(seconds: float) -> None:
    """End this process after that much CPU time. Unlike wall time, a busy machine does not use it up."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def _is_tired() -> bool:
    """Whether to be replaced: allocators keep what one large workbook made them take."""
    try:
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE") > TIRED_KB * 1024
    except OSError:
        return False


def _answer(request: dict[str, Any], data: bytes, engine: engines.Engine) -> dict[str, Any]:
    try:
        return _JOBS[request["job"]](
            Book(data, request["max_unpacked_bytes"]), engine, **request["arguments"]
        )
    except jobs.BadRange as error:
        return {"bad_range": str(error)[:1000]}
    except BadWorkbook as error:
        return {"bad_workbook": str(error)[:300]}
    except MemoryError:
        return {"bad_workbook": "it needs too much memory"}
    except Exception as error:
        return {"bad_workbook": f"it is damaged ({type(error).__name__}: {error})"[:300]}


def main() -> None:
    # Engines may print, so the pipe is moved out of their way.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    engine = engines.start(*sys.argv[1:3])
    # Standard error is read only after a failed start. From here on it would fill up and block.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    _send(replies, {})
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        data = sys.stdin.buffer.read(request["bytes"])
        _limit_cpu(request["seconds"])
        reply = _answer(request, data, engine)
        _limit_cpu(0)
        _send(replies, reply | {"tired": _is_tired()})
    os._exit(0)  # LibreOffice's exit handlers hang without its main loop.
