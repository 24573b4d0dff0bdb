"""Counting what this process holds, to find what grows with every rollout."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import gc
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._bench import Bench
from ._cases import Case, say

_SUSPICIOUS = 8
_CONFIRMING = 6
_watchers: list[list[str]] = []


@functools.cache
def _listen() -> None:
    """Other processes share the temporary folder, so its entries are learnt from audit events."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if _watchers and event in ("tempfile.mkdtemp", "tempfile.mkstemp"):
            for paths in _watchers:
                paths.append(arguments[0])

    sys.addaudithook(hear)


@contextlib.contextmanager
def temporary_paths() -> Iterator[list[str]]:
    """Collect the temporary files and folders that this process makes."""
    _listen()
    paths: list[str] = []
    _watchers.append(paths)
    try:
        yield paths
    finally:
        _watchers[:] = [other for other in _watchers if other is not paths]


def census(paths: list[str]) -> dict[str, int]:
    held = {
        "temporary files or folders": sum(map(os.path.lexists, list(paths))),
        "asyncio tasks": len(asyncio.all_tasks()),
        "threads": sum(thread.name != "benchmax-worker" for thread in threading.enumerate()),
        "child processes": 0,
    }
    for listing in Path("/proc/self/task").glob("*/children"):
        with contextlib.suppress(OSError):
            held["child processes"] += len(listing.read_text().split())
    with contextlib.suppress(OSError):
        held["open files or sockets"] = len(os.listdir("/dev/fd"))
    return held


async def released(bench: Bench, case: Case, paths: list[str], before: dict[str, int]) -> None:
    """A pool stops growing and a leak does not, so whatever has grown is watched over more rollouts."""
    if not bench.findings.wants("resources"):
        return
    bench.findings.add("resources", "passed")
    for line, outcome in bench.unclean:
        bench.findings.add("resources", "fault", line, proof=outcome)
    start = census(paths)
    growing = [kind for kind in start if start[kind] - before.get(kind, 0) >= _SUSPICIOUS]
    for _ in range(2):
        if not growing:
            return
        for _ in range(_CONFIRMING):
            episode = await bench.play(case.example, case.solve or say(""))
        for pause in (0, 0.1, 0.4):  # Clean-up may go on in the background.
            await asyncio.sleep(pause)
            if pause == 0.1:
                gc.collect()
            now = census(paths)
            if not (growing := [kind for kind in growing if now[kind] - start[kind] >= _CONFIRMING]):
                return
        start = now
    message = (
        f"Every rollout leaves {' and '.join(growing)} behind: {now[growing[0]] - before[growing[0]]} so far."
    )
    bench.findings.add("resources", "fault", message, proof=episode.outcome)
