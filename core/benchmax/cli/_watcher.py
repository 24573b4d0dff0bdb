"""Running `benchmax run` in a child process, so that somebody is left to explain a crash or a freeze.

Nothing inside a process survives a segmentation fault or `os._exit`, and no thread runs while a regular
expression holds the interpreter. The parent only waits, passes signals on, and reads the run's journal.
"""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import faulthandler
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click

from .._plumbing._processes import die_with_parent
from .._runs._journal import name_suspects, suspects_in
from ._output import printable

T = TypeVar("T")
_CRASHED = ".crashed"  # The parent leaves this file when it has seen its child crash or freeze.
_BEAT_SECONDS = 0.5
# Seconds without a heartbeat: before a warning, before Ctrl-C kills, and the least and most before giving up.
_WARN_AFTER, _INTERRUPT_AFTER, _LEAST_PATIENCE, _MOST_PATIENCE = 10, 3, 15, 900


class _Shared(ctypes.Structure):
    """What the child tells its parent. `folder` is empty until that folder's journal is the child's own."""

    _fields_ = (
        ("beats", ctypes.c_uint64),
        ("patience", ctypes.c_double),
        ("done", ctypes.c_bool),
        ("folder", ctypes.c_char * 4096),
    )


class Watched:
    """The side that does the work. `resumed` is the run's folder when an earlier child crashed in it."""

    def __init__(self, resumed: Path | None = None) -> None:
        self.resumed = resumed
        self.has_parent = False
        self.shared = _Shared.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Shared)))

    def may_blame(self, folder: Path) -> bool:
        """Say whether the last run here may have crashed. A job killed from outside has only bystanders."""
        return not self.has_parent or (folder.expanduser() / _CRASHED).exists()

    def began(self, folder: Path, reward_timeout_seconds: float) -> None:
        (folder.expanduser() / _CRASHED).unlink(missing_ok=True)
        self.shared.patience = min(max(reward_timeout_seconds, _LEAST_PATIENCE), _MOST_PATIENCE)
        self.shared.folder = os.fsencode(folder.expanduser().absolute())

    def ended(self) -> None:
        self.shared.done = True

    async def beating(self, work: Coroutine[Any, Any, T]) -> T:
        """Await the run, and show all along that its event loop turns."""

        async def beat() -> None:
            while True:
                self.shared.beats += 1
                await asyncio.sleep(_BEAT_SECONDS)

        if threading.current_thread() is threading.main_thread():
            _hear_ctrl_c_once()
        task = asyncio.create_task(beat())
        try:
            return await work
        finally:
            task.cancel()


def _hear_ctrl_c_once() -> None:
    """It comes from the terminal and again from the parent, and asyncio takes a second one as "skip clean-up"."""
    handler, last = signal.getsignal(signal.SIGINT), -1.0
    loop = asyncio.get_running_loop()

    def once(number: int, frame: Any) -> None:
        nonlocal last
        if loop.is_closed():
            raise KeyboardInterrupt
        if time.monotonic() - last > 1 and callable(handler):
            last = time.monotonic()
            handler(number, frame)

    if callable(handler):
        signal.signal(signal.SIGINT, once)


def watch(*, skip_crashed: bool) -> Watched:
    """Fork, and return in the child alone. Where forking is not safe, return with nobody watching."""
    watched = Watched()
    if sys.platform != "linux" or threading.active_count() > 1:
        return watched
    usual = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
    passed_on = {number for number in usual if signal.getsignal(number) != signal.SIG_IGN}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask, parent = signal.pthread_sigmask(signal.SIG_BLOCK, {*passed_on, signal.SIGCHLD}), os.getpid()
    while True:
        sys.stdout.flush()
        if not (child := os.fork()):
            die_with_parent(parent)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            with contextlib.suppress(OSError, ValueError, RuntimeError):  # There is no standard error.
                faulthandler.enable(all_threads=False)
            watched.has_parent = True
            return watched
        status, folder = _Parent(child, watched.shared, passed_on).see_out(skip_crashed)
        if folder is None:
            os._exit(status)  # Whatever follows the command has already run, in the child.
        watched = Watched(folder)


class _Parent:
    def __init__(self, child: int, shared: _Shared, passed_on: set[signal.Signals]) -> None:
        self._child, self._shared, self._passed_on = child, shared, passed_on
        self._interrupted_by = 0
        self._froze_for = 0

    @property
    def _folder(self) -> Path:
        return Path(os.fsdecode(self._shared.folder))

    def _suspects(self) -> dict[bytes, str]:
        return suspects_in(self._folder) if self._shared.folder else {}

    def see_out(self, skip_crashed: bool) -> tuple[int, Path | None]:
        """Return the exit status, and the folder to resume if the run should go on."""
        code = self._wait()
        status = 128 - code if code < 0 else code
        if self._shared.done or (self._interrupted_by and not self._froze_for):
            return status, None
        if self._froze_for:
            how, status = f"stood still for {self._froze_for} seconds", 2
        else:
            how = (
                f"was killed ({signal.strsignal(-code)})"
                if code < 0
                else f"was ended with exit status {code}"
            )
        if suspects := self._suspects():
            try:
                (self._folder / _CRASHED).touch()
            except OSError:
                skip_crashed = False  # The next child would meet the same crash, for ever.
        where = (
            f" in a reward or tool of {name_suspects(suspects)}"
            if suspects
            else ", outside any reward or tool"
        )
        if suspects and skip_crashed and not self._interrupted_by:
            _say(f"The run {how}{where}. It goes on.")
            return status, self._folder
        _say(f"Error: The run {how}{where}.")
        if self._shared.folder:
            offer = " Add --skip-crashed to go on without whichever example does this." * bool(suspects)
            _say(f"Finished groups are in {self._folder}. To resume, run again with that as --out.{offer}")
        return 128 + self._interrupted_by if self._interrupted_by else status or 2, None

    def _wait(self) -> int:
        # Silence is counted in our own wake-ups, so that a pause of the whole job adds nothing to it.
        beats, silence, paused = 0, 0, False
        while True:
            heard = signal.sigtimedwait({*self._passed_on, signal.SIGCHLD}, 1)
            if heard and heard.si_signo != signal.SIGCHLD:
                os.kill(self._child, heard.si_signo)
                if heard.si_signo not in (signal.SIGUSR1, signal.SIGUSR2):
                    self._interrupted_by = heard.si_signo
            changed, state = os.waitpid(self._child, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            if changed and (os.WIFEXITED(state) or os.WIFSIGNALED(state)):
                return os.waitstatus_to_exitcode(state)
            paused = os.WIFSTOPPED(state) if changed else paused
            if paused or beats != self._shared.beats:
                beats, silence = self._shared.beats, 0
            elif not heard:
                silence += 1
                self._warn_or_kill(silence)

    def _warn_or_kill(self, silence: int) -> None:
        patience = _INTERRUPT_AFTER if self._interrupted_by else self._shared.patience
        if (silence < patience and silence != _WARN_AFTER) or not (suspects := self._suspects()):
            return
        if silence >= patience:
            self._froze_for = silence
            os.kill(self._child, signal.SIGKILL)
        else:
            _say(
                f"The run has stood still for {silence} seconds in a reward or tool of {name_suspects(suspects)}. "
                f"It is ended after {patience:g}, or by Ctrl-C. To go on without the cause, use --skip-crashed."
            )


def _say(text: str) -> None:
    click.echo(f"\n{printable(text)}" if sys.stderr.isatty() else printable(text), err=True)
