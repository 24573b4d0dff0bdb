"""The limits that the kernel cannot keep without cgroups: totals over all of a call's processes."""

import contextlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable

import attrs

from benchmax_sandbox._files import walk
from benchmax_sandbox._inside import census, folders
from benchmax_sandbox._meter import Meter
from benchmax_sandbox._result import Limit

_INTERVAL_SECONDS = 0.1


@attrs.frozen(kw_only=True)
class Limits:
    memory_bytes: int
    max_processes: int
    disk_bytes: int

    @property
    def max_files(self) -> int:
        return max(1024, self.disk_bytes // 4096)


@attrs.frozen(kw_only=True, eq=False)
class Watch:
    """A process tree to watch. `folder` is a host folder to measure, for lack of a file system's quota."""

    pid: int
    limits: Limits
    stop: Callable[[Limit], object]
    folder: str | None = None
    disk_allowance: int = 0
    meter: Meter | None = None


class Watchdog:
    """One thread, which runs only while there is something to watch."""

    def __init__(self) -> None:
        self._watches: set[Watch] = set()
        self._lock = threading.Lock()
        self._running = False
        self._strangers: set[int] = set()

    def add(self, watch: Watch) -> None:
        with self._lock:
            self._watches.add(watch)
            if not self._running:
                threading.Thread(target=self._run, name="benchmax-sandbox-watchdog", daemon=True).start()
                self._running = True

    def discard(self, watch: Watch) -> None:
        with self._lock:
            self._watches.discard(watch)

    def _run(self) -> None:
        seen: set[Watch] = set()
        while True:
            with self._lock:
                if not self._watches and not seen:
                    self._running = False
                    self._strangers.clear()
                    return
                due, seen = seen & self._watches, set(self._watches)
            began = time.thread_time()
            if due:  # Most calls end before they are seen twice, and cost nothing here.
                self._inspect(due)
            # With very many processes it looks less often, to leave the interpreter to the event loop.
            time.sleep(min(max(_INTERVAL_SECONDS, 25 * (time.thread_time() - began)), 1))

    def _inspect(self, due: set[Watch]) -> None:
        pids = set(census.pids())
        self._strangers &= pids
        entries = {pid: entry for pid in pids - self._strangers if (entry := census.entry(pid))}
        children = defaultdict(list)
        for pid, entry in entries.items():
            children[entry.parent].append(pid)
        # What does not descend from this process never will, so it is read only once.
        for pid in sorted(entries):
            if pid != os.getpid() and (entries[pid].parent == 0 or entries[pid].parent in self._strangers):
                self._strangers.add(pid)
        for watch in due:
            tree = [watch.pid] if watch.pid in entries else []
            for pid in tree:
                tree += children.pop(pid, [])
            members = {pid: entries[pid] for pid in tree}
            if limit := _exceeded(watch, members):
                watch.stop(limit)
            elif watch.meter:
                watch.meter.observe(members)


def _exceeded(watch: Watch, tree: dict[int, census.Entry]) -> Limit | None:
    if sum(entry.threads for entry in tree.values()) > watch.limits.max_processes:
        return "processes"
    resident = {pid: entry.resident_pages * os.sysconf("SC_PAGE_SIZE") for pid, entry in tree.items()}
    allowed = watch.limits.memory_bytes
    if sum(resident.values()) > allowed and sum(_share(*item) for item in resident.items()) > allowed:
        return "memory"
    if watch.folder and disk_use(watch.folder, watch.disk_allowance) > watch.disk_allowance:
        return "disk"
    return None


def _share(pid: int, resident: int) -> int:
    """A process's memory with shared pages divided among their users. It is slow to read."""
    try:
        with open(f"/proc/{pid}/smaps_rollup") as rollup:
            return next((int(line.split()[1]) * 1024 for line in rollup if line.startswith("Pss:")), 0)
    except OSError as error:
        return resident if isinstance(error, PermissionError) else 0


def disk_use(folder: str, enough: int) -> int:
    """Bytes under `folder`, counted no further than `enough`. What cannot be counted is too much."""
    total = 0
    with contextlib.suppress(OSError):
        root = os.open(folder, folders.FOLDER)
        try:
            for _, facts in walk(root):
                total += max(facts.st_blocks * 512, 4096) if facts else enough + 1
                if total > enough:
                    break
        finally:
            os.close(root)
    return total
