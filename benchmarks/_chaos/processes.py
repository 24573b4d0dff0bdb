"""Starting a command, killing it, and finding what it left behind. Linux only."""

import contextlib
import ctypes
import dataclasses
import os
import signal
import subprocess
import sys
import time

import psutil

PR_SET_CHILD_SUBREAPER = 36
PATIENCE_SECONDS = 600
SECONDS_TO_END = 30
# Each way names a signal, and who gets it. A job scheduler signals every process, and a lack of memory the worker.
WAYS = {
    "SIGKILL to the command": (signal.SIGKILL, "command"),
    "SIGKILL to its worker": (signal.SIGKILL, "worker"),
    "SIGKILL to every process": (signal.SIGKILL, "all"),
    "SIGTERM to every process": (signal.SIGTERM, "all"),
    "Ctrl-C": (signal.SIGINT, "group"),
}


@dataclasses.dataclass
class Life:
    """One start of a command. `status` is None if it hung.

    `kill` is the way in which it was killed. With `stops_saying`, it should stop by itself, in those words.
    """

    status: int | None
    output: str
    processes_left: list[str]
    kill: str | None = None
    stops_saying: str | None = None


def adopt_orphans():
    """From now on, whatever a killed command leaves becomes a child of this process."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # A background job ignores it, and so would its own.


def end_strays(seconds=SECONDS_TO_END):
    """Give this process's descendants time to go. Then end the rest, and return their command lines."""
    deadline, strays = time.monotonic() + seconds, {}
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            for stray in psutil.Process().children(recursive=True) if time.monotonic() > deadline else ():
                with contextlib.suppress(psutil.NoSuchProcess):
                    strays.setdefault(stray.pid, " ".join(stray.cmdline())[-200:])
                    stray.kill()
            time.sleep(0.02)
    return list(strays.values())


def files_left(folder):
    """Return what is in a trial's temporary folder, and any draft or journal in its cache and results."""
    temporary = [path for path in folder.glob("tmp/*") if not path.name.startswith("torchinductor_")]
    drafts = [path for pattern in ("*.partial", ".running", ".crashed") for path in folder.rglob(pattern)]
    return [str(path.relative_to(folder)) for path in (*temporary, *drafts)]


def own_folders(folder):
    """Return the variables that give a command a temporary folder and an empty cache inside `folder`."""
    (folder / "tmp").mkdir(parents=True, exist_ok=True)
    return {"TMPDIR": str(folder / "tmp"), "BENCHMAX_CACHE": str(folder / "cache")}


class Command:
    """`benchmax ARGUMENTS`, running in a session of its own, with its output added to `log`."""

    def __init__(self, arguments, log, variables, python=sys.executable):
        self._python, self._log, self._log_size = python, log, log.stat().st_size if log.exists() else 0
        with log.open("a") as output:
            self._process = self._start([str(item) for item in arguments], output, os.environ | variables)

    def _start(self, arguments, output, variables):
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        command = [self._python, "-m", "benchmax", *arguments]
        return subprocess.Popen(command, **streams, env=variables, start_new_session=True)

    @property
    def status(self):
        return self._process.poll()

    @property
    def output(self):
        return self._log.read_bytes()[self._log_size :].decode(errors="replace")

    def wait_until(self, condition=lambda: False, seconds=PATIENCE_SECONDS, interval=0.02):
        """Return once the condition holds, the time is up or the command has ended."""
        deadline = time.monotonic() + seconds
        while self.status is None and not condition() and time.monotonic() < deadline:
            time.sleep(interval)

    def _send(self, number, whom):
        """Say whether the command was still running."""
        if self.status is not None:
            return False
        command = psutil.Process(self._process.pid)
        if whom == "group":
            os.killpg(command.pid, number)
            return True
        targets = {
            "command": [command],
            "worker": command.children()[:1] or [command],  # `benchmax run` only watches its child.
            "all": [command, *command.children(recursive=True)],
        }
        for target in targets[whom]:
            with contextlib.suppress(psutil.NoSuchProcess):
                target.send_signal(number)
        return True

    def pause(self, seconds):
        self._send(signal.SIGSTOP, "worker")
        time.sleep(seconds)
        self._send(signal.SIGCONT, "worker")

    def kill(self, way):
        was_running = self._send(*WAYS[way])
        if way == "SIGKILL to every process":  # A scheduler also gets those that began meanwhile.
            self.wait_until()
            end_strays(seconds=0)
        return self.see_out(SECONDS_TO_END, kill=way if was_running else None)

    def see_out(self, seconds=PATIENCE_SECONDS, **facts):
        """Wait for the command's end, and return its Life."""
        self.wait_until(seconds=seconds)
        status = self.status
        if self._send(signal.SIGKILL, "all"):
            self.wait_until()
        return Life(status, self.output, end_strays(), **facts)
