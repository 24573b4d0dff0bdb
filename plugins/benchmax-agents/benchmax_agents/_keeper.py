"""A script that runs one shell command, and leaves none of its processes behind: `_keeper.py PIPE COMMAND`.

It ends the command as soon as the pipe has a byte or closes. It exits with the command's status. It imports
little, since one is started for every rollout.
"""

import _thread
import contextlib
import os
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36


def _kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def _kill_group_when_told(pipe: int, leader: int) -> None:
    os.read(pipe, 1)
    _kill_group(leader)


def _kill_orphans() -> None:
    """Those that left the command's process group become this process's children as their parents die."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for name in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as facts:
                    if int(facts.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(name), signal.SIGKILL)
            time.sleep(0.005)


def main(pipe: int, command: str) -> int:
    os.set_inheritable(pipe, False)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A job scheduler signals every process, and this one must stay to clean up. The command would inherit SIG_IGN.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    shell = os.posix_spawn(
        "/bin/sh", ["sh", "-c", command], os.environ, setpgroup=0, setsigdef=ignored_by_python
    )
    _thread.start_new_thread(_kill_group_when_told, (pipe, shell))
    status = os.waitstatus_to_exitcode(os.waitpid(shell, 0)[1])
    _kill_group(shell)
    _kill_orphans()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2]))
