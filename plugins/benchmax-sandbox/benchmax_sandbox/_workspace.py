"""A private folder, and the code that runs in it."""

import asyncio
import contextlib
import math
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

import attrs

from benchmax.utils import in_thread
from benchmax_sandbox import _streams
from benchmax_sandbox._call import Call
from benchmax_sandbox._errors import SandboxError, WorkspaceError
from benchmax_sandbox._files import Folder
from benchmax_sandbox._inside import folders, wire
from benchmax_sandbox._link import Link
from benchmax_sandbox._meter import Meter
from benchmax_sandbox._process import Process
from benchmax_sandbox._result import Result
from benchmax_sandbox._slots import Slots
from benchmax_sandbox._watchdog import Limits, Watch, Watchdog, disk_use

T = TypeVar("T")
_SHELL = "bash" if shutil.which("bash", path="/usr/bin:/bin") else "sh"


@attrs.frozen(kw_only=True)
class Terms:
    """What a workspace takes from the sandbox that opened it."""

    link: Link
    isolation: str
    limits: Limits
    timeout_seconds: float
    max_output_bytes: int
    slots: Slots
    watchdog: Watchdog
    waiting: Callable[[], AbstractContextManager[object]]


class Workspace:
    """A private folder that confined code runs in. Files last from call to call; processes do not.

    Names are relative to the workspace. No method follows a link or leaves the workspace. The folder may have
    no path on the host, so files go in and out through these methods alone.

    Attributes:
        directory: The workspace's path as confined code sees it. It is the working directory and `HOME`.
        isolation: `namespaces`, `landlock` or `none`.
    """

    def __init__(self, terms: Terms, place: wire.Message, descriptors: list[int]) -> None:
        self.directory: str = place["directory"]
        self.isolation = terms.isolation
        self._terms = terms
        self._place = place
        self._descriptors = descriptors
        self._calls: dict[Call, Watch | None] = {}
        self._transports: list[asyncio.BaseTransport] = []
        self._closed = False

    async def run_python(
        self,
        code: str,
        *,
        timeout_seconds: float | None = None,
        stdin: str | bytes = b"",
        env: Mapping[str, str] | None = None,
        max_output_bytes: int | None = None,
        cpu_seconds: float | None = None,
    ) -> Result:
        """Run `code` as `__main__` in a fork of the warm interpreter. Its processes have ended on return.

        With `cpu_seconds` it also times out after computing, or sleeping, for that long, however busy the machine.
        """
        return await self._run(
            {"code": str(code)}, timeout_seconds, stdin, env, max_output_bytes, cpu_seconds
        )

    async def run_shell(
        self,
        command: str,
        *,
        timeout_seconds: float | None = None,
        stdin: str | bytes = b"",
        env: Mapping[str, str] | None = None,
        max_output_bytes: int | None = None,
    ) -> Result:
        """Run `command` with bash, or sh where there is none. Its processes have ended on return."""
        task = {"argv": [_SHELL, "-c", "--", str(command)]}
        return await self._run(task, timeout_seconds, stdin, env, max_output_bytes)

    async def spawn(
        self, argv: Sequence[str], *, env: Mapping[str, str] | None = None, stderr: bool = False
    ) -> Process:
        """Start a long-lived program with pipes and no time limit. `stderr` keeps its standard error."""
        if isinstance(argv, str) or not argv:
            raise ValueError("argv must be a list that starts with the program.")
        task = {"argv": [os.fspath(part) for part in argv]}
        call = self._admit()
        (child_in, to_child), (from_child, child_out), (errors, child_errors) = (
            _streams.pipe() for _ in "ioe"
        )
        if not stderr:
            os.close(child_errors)
            child_errors = os.open(os.devnull, os.O_WRONLY)
        stdin = await _streams.writer(to_child)
        out, out_transport = await _streams.reader(from_child)
        err, err_transport = await _streams.reader(errors)
        self._transports = [t for t in self._transports if not t.is_closing()] + [
            out_transport,
            err_transport,
        ]
        try:
            await self._start(
                call, task, env, [child_in, child_out, child_errors], self._terms.limits.disk_bytes
            )
        except BaseException:
            stdin.close()
            await self._release(call)
            raise
        return Process(call, (stdin, out, err), lambda: self._release(call))

    async def write(self, name: str, content: str | bytes) -> None:
        """Create or replace a file, and the folders above it. Text is written as UTF-8."""
        await self._with_folder(lambda folder: folder.write(name, _encode(content)))

    async def read(self, name: str, *, max_bytes: int | None = None) -> bytes:
        """Return a plain file's content, or raise `WorkspaceError`. By default `disk_mb` bounds its size."""
        limit = self._terms.limits.disk_bytes if max_bytes is None else max_bytes
        return await self._with_folder(lambda folder: folder.read(name, limit))

    async def get(self, name: str, *, max_bytes: int | None = None) -> bytes | None:
        """Return a plain file's content, or None where `read` would raise. Rewards should use this."""
        try:
            return await self.read(name, max_bytes=max_bytes)
        except WorkspaceError:
            return None

    async def remove(self, name: str) -> None:
        """Remove a file, link or folder, if there is one."""
        await self._with_folder(lambda folder: folder.remove(name))

    async def files(self) -> list[str]:
        """Return the names of all plain files, sorted."""
        return await self._with_folder(Folder.names)

    async def copy_in(self, src_path: str | os.PathLike[str], name: str | None = None) -> None:
        """Copy a host file or folder in, by default under its own name. A folder named `.` gives its content."""
        source = Path(os.path.abspath(src_path))
        await self._with_folder(lambda folder: folder.copy_in(source, name or source.name))

    async def copy_out(self, name: str, dst_path: str | os.PathLike[str]) -> None:
        """Copy a plain file out to the host."""
        limit = self._terms.limits.disk_bytes
        await self._with_folder(lambda folder: folder.copy_out(name, Path(dst_path), limit))

    async def _with_folder(self, action: Callable[[Folder], T]) -> T:
        self._check_open()
        # A thread outlives a cancelled await, so it holds a descriptor that closing the workspace cannot reuse.
        root = os.dup(self._descriptors[0])
        owner, confined = self._place.get("owner"), self.isolation != "none"

        def act() -> T:
            try:
                return action(Folder(root=root, directory=self.directory, owner=owner, hard_links=confined))
            finally:
                os.close(root)

        return await asyncio.shield(in_thread(act))

    def _check_open(self) -> None:
        if self._closed:
            raise SandboxError("The workspace is closed.")

    def _admit(self) -> Call:
        self._check_open()
        self._calls[call := Call()] = None
        return call

    async def _start(
        self,
        call: Call,
        task: wire.Message,
        env: Mapping[str, str] | None,
        streams: Sequence[int],
        disk: int,
        cpu_seconds: float | None = None,
    ) -> None:
        terms = self._terms
        variables = {"HOME": self.directory, "TMPDIR": self._place["temporary"]}
        variables |= {str(key): str(value) for key, value in (env or {}).items()}
        request = {"directory": self.directory, "env": variables, **task}
        await call.start(terms.link, request | attrs.asdict(terms.limits), streams, self._descriptors[-1])
        home = self._place.get("home")
        meter = None if cpu_seconds is None else Meter(cpu_seconds, lambda: call.stop("time"))
        watch = Watch(
            pid=call.pid, limits=terms.limits, stop=call.stop, folder=home, disk_allowance=disk, meter=meter
        )
        self._calls[call] = watch
        terms.watchdog.add(watch)

    async def _release(self, call: Call) -> None:
        if watch := self._calls[call]:
            self._terms.watchdog.discard(watch)
            if watch.meter:
                watch.meter.close()
        try:
            await call.close()
        finally:
            del self._calls[call]

    async def _run(
        self,
        task: wire.Message,
        timeout_seconds: float | None,
        stdin: str | bytes,
        env: Mapping[str, str] | None,
        max_output_bytes: int | None,
        cpu_seconds: float | None = None,
    ) -> Result:
        terms = self._terms
        if timeout_seconds is not None and math.isnan(timeout_seconds):
            raise ValueError("timeout_seconds must be a number.")
        with terms.waiting():
            await terms.slots.acquire()
        try:
            disk = terms.limits.disk_bytes
            if home := self._place.get("home"):  # Code in an overfull workspace may still tidy it up.
                disk = min(max(disk, await in_thread(disk_use, home, 4 * disk)), 4 * disk)
            call = self._admit()
            try:
                return await call.run(
                    lambda streams: self._start(call, task, env, streams, disk, cpu_seconds),
                    stdin=_encode(stdin),
                    timeout_seconds=terms.timeout_seconds if timeout_seconds is None else timeout_seconds,
                    max_output_bytes=max_output_bytes or terms.max_output_bytes,
                )
            finally:
                await self._release(call)
        finally:
            terms.slots.release()

    async def _close(self) -> None:
        """End every process, then free the files."""
        self._closed = True
        try:
            for call in list(self._calls):
                call.stop()
            while self._calls:
                await asyncio.sleep(0.002)
        finally:
            for transport in self._transports:
                transport.close()
            await asyncio.shield(in_thread(self._free))

    def _free(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)
        if home := self._place.get("home"):
            # A cancelled write may still add a file. The warden removes what is left when the sandbox closes.
            for _ in range(2):
                with contextlib.suppress(OSError):
                    folders.remove(home)


def _encode(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content
