"""Who is running, read from /proc."""

import os
from typing import NamedTuple


class Entry(NamedTuple):
    parent: int
    threads: int
    resident_pages: int
    cpu_seconds: float  # With that of the children that it has collected.


def pids() -> list[int]:
    try:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    except OSError:
        return []


def _stat(folder: str) -> list[bytes]:
    with open(f"{folder}/stat", "rb", buffering=0) as file:
        return file.read(2048).rpartition(b")")[2].split()


def entry(pid: int) -> Entry | None:
    try:
        fields = _stat(f"/proc/{pid}")
        cpu_seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        return Entry(int(fields[1]), int(fields[17]), int(fields[21]), cpu_seconds)
    except (OSError, IndexError):
        return None


def can_run(pid: int) -> bool:
    """Whether any of a process's threads is on a processor or waits for one."""
    try:
        return any(_stat(f"/proc/{pid}/task/{task}")[0] == b"R" for task in os.listdir(f"/proc/{pid}/task"))
    except (OSError, IndexError):
        return True  # A thread has just ended, so it was running.


def own_tasks() -> int:
    """Count this user's threads, as RLIMIT_NPROC does."""
    total, user = 0, os.getuid()
    for pid in pids():
        try:
            tasks = os.stat(f"/proc/{pid}/task")
        except OSError:
            continue
        total += tasks.st_nlink - 2 if tasks.st_uid == user else 0
    return total
