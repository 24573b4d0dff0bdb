"""The `sandbox` plugin."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Literal, Self

import benchmax
from benchmax.utils import in_thread
from benchmax_sandbox import _cheats, _doctor, _startup, _visibility
from benchmax_sandbox._errors import SandboxError
from benchmax_sandbox._inside import wire
from benchmax_sandbox._link import Link
from benchmax_sandbox._slots import Slots
from benchmax_sandbox._tools import run_python, run_shell
from benchmax_sandbox._watchdog import Limits, Watchdog
from benchmax_sandbox._workspace import Terms, Workspace


class Sandbox:
    """Gives each rollout a private `Workspace` in which model code runs confined.

    As a plugin it opens and closes with the environment: `env.plugin(Sandbox)`, `rollout.resource(Workspace)`.
    On its own, use `async with Sandbox(...) as sandbox`.

    Each call is a fork of a warm interpreter that has never held an answer, a secret or another call's code. Of the
    runner's variables it gets only `TZ` and the library folders in `LD_LIBRARY_PATH`. A seccomp filter closes
    io_uring, bpf, keyrings, vsock and uncounted shared memory. The kernel is called through `ctypes`, because
    bubblewrap and libseccomp are system packages, and bubblewrap cannot confine a fork. `run.json` records the
    isolation as `sandbox_isolation`.

    With `namespaces`, code has a private loopback, and is process 1, so it ignores signals that it sends itself.
    The limits on processes, on the workspace and on one process's memory are exact. Total memory is watched.

    With `landlock`, the workspace is a watched folder under `TMPDIR`, and the limit on processes is exact only for
    root. `chmod`, `chown`, `utime` and `setsid` report success and do nothing. Before Linux 6.12, code cannot signal
    its own children one by one. If the runner is killed, a warden process cleans up, or else the next run does.

    With `none`, only the limits and the clean variables remain, and a process in a new session survives its call.

    Args:
        isolation: `auto` takes `namespaces` where they work, then `landlock`, and refuses with neither.
            `none` runs model code with all of your own access.
        preload: Modules that the warm interpreter imports once. Model code can read all that they hold. They
            are imported before confinement, from the runner's `sys.path`, so they need not be `readable`.
        readable: More host paths that confined code may read, each at its own path.
        hidden: Host paths to hide although they lie among the system's or the interpreter's files. The data,
            benchmax's cache and the packages of environments are always hidden, unless named in `readable`.
        tools: Ready-made tools to offer the model: `run_python`, `run_shell` or both.
        timeout_seconds: Wall time of one call.
        memory_mb: Memory of one call, preloaded modules included.
        max_processes: Processes and threads of one call.
        disk_mb: Size of one workspace.
        max_output_bytes: How much of each output stream is kept. Code is stopped after 32 MiB more.
        max_parallel: Calls that run at once; the rest queue, off the clock. By default twice the CPUs.
    """

    def __init__(
        self,
        *,
        isolation: Literal["auto", "namespaces", "landlock", "none"] = "auto",
        preload: Sequence[str] = (),
        readable: Sequence[str] = (),
        hidden: Sequence[str] = (),
        tools: Sequence[Literal["run_python", "run_shell"]] = (),
        timeout_seconds: float = 30,
        memory_mb: int = 2048,
        max_processes: int = 64,
        disk_mb: int = 256,
        max_output_bytes: int = 65536,
        max_parallel: int | None = None,
    ) -> None:
        if isolation not in ("auto", "namespaces", "landlock", "none"):
            raise benchmax.UsageError(
                f"isolation must be auto, namespaces, landlock or none, not {isolation!r}."
            )
        _require_positive(
            timeout_seconds=timeout_seconds,
            memory_mb=memory_mb,
            max_processes=max_processes,
            disk_mb=disk_mb,
            max_output_bytes=max_output_bytes,
            max_parallel=max_parallel,
        )
        self._requested = isolation
        self._preload = _names("preload", preload)
        self._readable = _names("readable", readable)
        self._hidden = _names("hidden", hidden)
        self._tools = _names("tools", tools)
        if unknown := set(self._tools) - {"run_python", "run_shell"}:
            raise benchmax.UsageError(
                f"The sandbox's tools are run_python and run_shell, not {min(unknown)!r}."
            )
        self._timeout_seconds = timeout_seconds
        self._memory_mb, self._max_processes, self._disk_mb = memory_mb, max_processes, disk_mb
        self._max_output_bytes = max_output_bytes
        self._max_parallel = max_parallel
        self._session: _Session | None = None
        self._isolation: str | None = None
        self._passed_over: list[str] = []

    @property
    def isolation(self) -> str:
        """The isolation in force, or the one asked for until the sandbox has opened."""
        return self._isolation or self._requested

    async def __aenter__(self) -> Self:
        await self._open([])
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._session is not None
        self._session.users -= 1
        if not self._session.users:
            session, self._session = self._session, None
            await session.link.close()

    async def _open(self, secrets: list[str]) -> None:
        if self._session is not None:
            if set(secrets) - set(self._session.secrets):
                raise benchmax.UsageError("This Sandbox is already open. Give each environment its own.")
            self._session.users += 1
            return
        readable = _existing(self._readable)
        settings = await in_thread(_startup.settings, self._preload, readable, self._hidden + secrets)
        self._isolation, link, self._passed_over = await _startup.start(self._requested, settings)
        self._session = _Session(link, settings, secrets, self._max_parallel)
        try:  # Whatever is wrong with the limits or the interpreter's files shows now, not as a reward of 0.
            async with self.workspace() as workspace:
                result = await workspace.run_python("bytearray(1 << 22)", timeout_seconds=120)
            if not result.ok:
                raise benchmax.UsageError(
                    f"No code can run within the sandbox's limits; raise memory_mb. {result.text[-300:]}"
                )
        except BaseException:
            await self.__aexit__()
            raise

    def workspace(
        self,
        *,
        readable: Sequence[str] = (),
        memory_mb: int | None = None,
        max_processes: int | None = None,
        disk_mb: int | None = None,
    ) -> AbstractAsyncContextManager[Workspace]:
        """Open a workspace that belongs to no rollout, with more readable host paths or other limits."""
        _require_positive(memory_mb=memory_mb, max_processes=max_processes, disk_mb=disk_mb)
        limits = self._limits(memory_mb, max_processes, disk_mb)
        return self._workspace(limits, _existing(_names("readable", readable)), contextlib.nullcontext)

    def _limits(
        self, memory_mb: int | None = None, processes: int | None = None, disk_mb: int | None = None
    ) -> Limits:
        return Limits(
            memory_bytes=int((memory_mb or self._memory_mb) * 2**20),
            max_processes=processes or self._max_processes,
            disk_bytes=int((disk_mb or self._disk_mb) * 2**20),
        )

    @contextlib.asynccontextmanager
    async def _workspace(
        self, limits: Limits, readable: list[str], waiting: Callable[[], AbstractContextManager[object]]
    ) -> AsyncIterator[Workspace]:
        if (session := self._session) is None:
            raise SandboxError("The sandbox is not open. Use it in an open environment, or in `async with`.")
        await session.revive(self.isolation)
        terms = Terms(
            link=session.link,
            isolation=self.isolation,
            limits=limits,
            timeout_seconds=self._timeout_seconds,
            max_output_bytes=self._max_output_bytes,
            slots=session.slots,
            watchdog=session.watchdog,
            waiting=waiting,
        )
        with waiting():
            await session.openings.acquire()
        try:
            workspace = Workspace(terms, *await _startup.open_workspace(terms.link, limits, readable))
        finally:
            session.openings.release()
        try:
            yield workspace
        finally:
            await workspace._close()

    @benchmax.hookimpl
    async def lifespan(self, env: benchmax.Env) -> AsyncIterator[Self]:
        await self._open(_visibility.secrets_of(env))
        try:
            yield self
        finally:
            await self.__aexit__()

    @benchmax.hookimpl
    async def provision(self, rollout: benchmax.Rollout) -> AsyncIterator[Workspace]:
        async with self._workspace(self._limits(), [], rollout.waiting) as workspace:
            yield workspace

    @benchmax.hookimpl
    def tools(self) -> list[Callable[..., Any]]:
        return [tool for tool in (run_python, run_shell) if tool.__name__ in self._tools]

    def report(self) -> dict[str, Any]:
        """The isolation that the run had."""
        return {"sandbox_isolation": self.isolation}

    def cheats(self) -> list[benchmax.Cheat]:
        """Players for `benchmax check` that go after the workspace's files instead of the task."""
        return _cheats.cheats()

    def diagnose(self) -> list[benchmax.Diagnosis]:
        """Which protections hold on this host, found by trying each on canaries."""
        return _doctor.diagnose(lambda **limits: Sandbox(isolation=self._requested, **limits))


class _Session:
    """The state of an open sandbox."""

    def __init__(
        self, link: Link, settings: wire.Message, secrets: list[str], max_parallel: int | None
    ) -> None:
        cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        self.link = link
        self.secrets = secrets
        self.users = 1
        self.slots = Slots(max_parallel or 2 * cpus)
        self.openings = Slots(32)  # The kernel bounds the descriptors that may be in transit.
        self.watchdog = Watchdog()
        self._settings = settings
        self._reviving = Slots(1)

    async def revive(self, isolation: str) -> None:
        """Replace a warm interpreter that was killed. The workspaces that it had opened are lost."""
        if self.link.alive:
            return
        await self._reviving.acquire()
        try:
            if not self.link.alive:
                await self.link.close()
                self.link = (await _startup.start(isolation, self._settings))[1]
        finally:
            self._reviving.release()


def _require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < 2**40:
            raise benchmax.UsageError(f"The sandbox's {name} must be a positive number, not {value!r}.")


def _names(option: str, values: Sequence[str]) -> list[str]:
    if isinstance(values, str | os.PathLike):
        raise benchmax.UsageError(f"The sandbox's {option} must be a list, such as [{os.fspath(values)!r}].")
    return [os.fspath(value) for value in values]


def _existing(paths: list[str]) -> list[str]:
    paths = [os.path.abspath(os.path.expanduser(path)) for path in paths]
    for path in paths:
        if not os.path.exists(path):
            raise benchmax.UsageError(f"The sandbox cannot make {path} readable: it does not exist.")
        if os.path.realpath(path) in ("/", "/tmp", "/proc", "/dev", "/run", "/workspace"):
            raise benchmax.UsageError(f"The sandbox has a {path} of its own. Name the folders in it instead.")
    return paths
