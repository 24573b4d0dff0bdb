"""A private, writable root file system with processes of its own: a container without an engine."""

import asyncio
import contextlib
import os
import sys
import tarfile
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Self

import attrs

import benchmax
from benchmax.utils import in_thread
from benchmax_sandbox import _visibility
from benchmax_sandbox._call import Call
from benchmax_sandbox._errors import MissingFileError, SandboxError, WorkspaceError
from benchmax_sandbox._host_layer import FOLDER_LIST, host_layer
from benchmax_sandbox._inside import seccomp, wire
from benchmax_sandbox._link import Channel, Link
from benchmax_sandbox._result import Limit, Result
from benchmax_sandbox._startup import allow_many_descriptors, open_workspace
from benchmax_sandbox._streams import Drain
from benchmax_sandbox._watchdog import Limits, Watch, Watchdog

_MAX_COMMAND_BYTES = 130_000
_TRANSFER_SECONDS = 600
_WATCHDOG = Watchdog()

_UNPACK = """
import os, shutil, tarfile
os.makedirs(TARGET, exist_ok=True)
with tarfile.open(fileobj=open(0, "rb"), mode="r:") as archive:
    for member in archive:
        path = os.path.join(TARGET, member.name.lstrip("/"))
        if member.isdev() or TARGET == "/" and os.path.normpath(path).split("/")[1] in ("dev", "proc"):
            continue
        if member.isdir():
            os.makedirs(path, exist_ok=True)
            if os.path.normpath(member.name) != ".":
                os.chmod(path, member.mode | 0o700)
            continue
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if os.path.lexists(path):
            os.unlink(path)
        if member.issym():
            os.symlink(member.linkname, path)
            continue
        with open(path, "wb") as file:
            shutil.copyfileobj(archive.extractfile(member), file)
        os.chmod(path, member.mode | 0o400)
        os.utime(path, (member.mtime, member.mtime))
"""
_PACK = """
import os, sys, tarfile
source = os.path.realpath(SOURCE)
if not (os.path.isdir(source) or os.path.isfile(source)):
    sys.exit(2)
with open(1, "wb") as output, tarfile.open(fileobj=output, mode="w") as archive:
    archive.add(source, "." if os.path.isdir(source) else NAME, filter=lambda entry: None if entry.isdev() else entry)
"""
_CHANGED_LINKS = """
import os
os.fchdir(0)
found = []
for number, place in enumerate(PLACES):
    for folder, folders, files in os.walk(str(number)):
        folders[:] = folders if folder.count("/") < 64 else []
        links = [name for name in folders + files if os.path.islink(f"{folder}/{name}")]
        found += [os.path.join(place, folder.partition("/")[2], name) for name in links]
with open(1, "wb") as output:
    output.write(b"\\0".join(map(os.fsencode, found)))
"""


class Machine:
    """Open it with `async with`. Inside, commands run as root, and their processes live from call to call.

    It needs user namespaces and overlayfs (Linux 5.11), but no root. Changes are kept in memory and are gone
    when it closes, unless saved as a layer.

    Over the host's layer, a host's file can be removed or replaced but not edited in place, and only the upper
    folders of `/usr` and `site-packages` take new files. Where the host has mounted something inside `/usr`, as GPU
    containers do, only `/usr/local` is writable. Before Linux 6.6, removing a lower layer's folder may fail.

    Args:
        layers: From `Machine.host_layer` or `save`, the lowest first. With none, the root starts empty.
        readable: Host paths to show read-only, each at its own path.
        hidden: Host paths to hide, should they lie among those shown.
        network: Share the host's network, its loopback included. Otherwise there is a private loopback.
        memory_mb: Memory of all its processes. Past it they are all ended, and the machine stays usable.
        max_processes: Processes and threads.
        disk_mb: Size of all changes.
    """

    def __init__(
        self,
        *,
        layers: Sequence[str | os.PathLike[str]] = (),
        readable: Sequence[str] = (),
        hidden: Sequence[str] = (),
        network: bool = False,
        memory_mb: int = 4096,
        max_processes: int = 512,
        disk_mb: int = 4096,
    ) -> None:
        self._layers = [os.path.abspath(layer) for layer in layers]
        self._readable = [os.path.abspath(path) for path in readable]
        self._hidden = ["/usr/src", "/usr/local/src", "/usr/local/etc", *hidden]
        self._network = network
        self._limits = Limits(
            memory_bytes=memory_mb << 20, max_processes=max_processes, disk_bytes=disk_mb << 20
        )
        self._calls: set[Call] = set()
        self._clearing: asyncio.Task[None] | None = None
        self._exit = contextlib.AsyncExitStack()
        self._open = False

    @staticmethod
    def host_layer() -> Path:
        """Return a base layer of the host's `/usr` and Python, with a plain `/etc`. It may block to build it."""
        return host_layer(benchmax.cache_dir("sandbox"))

    def _settings(self) -> wire.Message:
        listing = Path(self._layers[0], FOLDER_LIST) if self._layers else None
        resolver = Path("/etc/resolv.conf")
        return {
            "layers": self._layers,
            "host_folders": listing.read_text().splitlines() if listing and listing.exists() else [],
            "visible": self._readable,
            "hidden": _visibility.hidden_paths([*self._hidden, str(benchmax.cache_dir(""))]),
            "network": self._network,
            "resolver": resolver.read_text() if self._network and resolver.exists() else "",
            "disk_bytes": self._limits.disk_bytes,
            "max_files": self._limits.max_files,
        }

    async def __aenter__(self) -> Self:
        if sys.platform != "linux" or not seccomp.supported():
            raise SandboxError("A machine needs Linux on x86-64 or 64-bit Arm.")
        allow_many_descriptors()
        settings = await in_thread(self._settings)
        self._places = ["/", *settings["host_folders"]]
        variables = {name: value for name, value in _visibility.environment().items() if name.startswith("L")}
        async with contextlib.AsyncExitStack() as stack:
            self._drain = stack.enter_context(contextlib.closing(Drain()))
            self._link = await Link.start("machine", "", settings, variables)
            stack.push_async_callback(self._link.close)
            (self._changes,) = (await open_workspace(self._link, self._limits, []))[1]
            stack.push_async_callback(in_thread, os.close, self._changes)
            loop = asyncio.get_running_loop()
            watch = Watch(
                pid=self._link.pid,
                limits=attrs.evolve(self._limits, max_processes=self._limits.max_processes + 16),
                stop=lambda limit: None if loop.is_closed() else loop.call_soon_threadsafe(self._over, limit),
            )
            _WATCHDOG.add(watch)
            stack.callback(_WATCHDOG.discard, watch)
            self._exit, self._open = stack.pop_all(), True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._open = False
        await self._exit.aclose()

    def _over(self, limit: Limit) -> None:
        for call in self._calls:
            call.stop(limit)
        if self._open and (self._clearing is None or self._clearing.done()):
            self._clearing = asyncio.create_task(self.end_processes())
            self._clearing.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def end_processes(self) -> None:
        """End every process, and wait until they have gone. Files stay."""
        with contextlib.closing(Channel()) as channel:
            await self._link.submit(wire.CLEAR, [channel.far.fileno()])
            channel.far.close()
            await channel.answer()

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str = "/",
        env: Mapping[str, str] | None = None,
        timeout_seconds: float | None = None,
        max_output_bytes: int = 1 << 20,
    ) -> Result:
        """Run a program until it exits. At the timeout, its process group is ended."""
        variables = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}
        task = {"argv": list(argv), "directory": cwd, "env": variables | dict(env or {})}
        if len(wire.pack(task)) > _MAX_COMMAND_BYTES:
            return Result(
                stdout="", stderr=f"The command is over {_MAX_COMMAND_BYTES:,} bytes.", exit_code=126
            )
        return await self._run(task, timeout_seconds, max_output_bytes)

    async def run_python(self, code: str, *, timeout_seconds: float = _TRANSFER_SECONDS) -> Result:
        """Run your own code on an interpreter that the machine cannot alter. It can import `os` and `shutil`."""
        return await self._run({"code": code}, timeout_seconds)

    async def _run(
        self,
        task: wire.Message,
        timeout_seconds: float | None,
        max_output_bytes: int = 1 << 20,
        replaced: Mapping[int, int] | None = None,
    ) -> Result:
        if not self._open:
            raise SandboxError("The machine is not open.")
        # The watchdog keeps the memory limit: this one is for each process, and would count reserved stacks.
        request = {"directory": "/", "env": {}, **attrs.asdict(self._limits), **task}
        request["memory_bytes"] *= 4
        call = Call()

        async def start(streams: Sequence[int]) -> None:
            streams = list(streams)
            for number, descriptor in (replaced or {}).items():
                os.close(streams[number])
                streams[number] = os.dup(descriptor)
            # Another process of the machine can stop this one as it starts, so no sign of life is awaited.
            await call.start(self._link, request, streams, streams[0], confirm=False)

        self._calls.add(call)
        try:
            return await call.run(
                start,
                stdin=b"",
                timeout_seconds=timeout_seconds,
                max_output_bytes=max_output_bytes,
                drain=self._drain,
            )
        finally:
            self._calls.discard(call)
            await call.close()

    async def _transfer(self, code: str, what: str, replaced: Mapping[int, int], **names: object) -> None:
        code = "".join(f"{name} = {value!r}\n" for name, value in names.items()) + code
        result = await self._run({"code": code}, _TRANSFER_SECONDS, replaced=replaced)
        if result.exit_code == 2:
            raise MissingFileError(f"Cannot {what}: there is no such file or folder.")
        if not result.ok:
            raise WorkspaceError(f"Cannot {what}: {(result.stderr.strip() or result.text).splitlines()[-1]}")

    async def unpack(self, archive: IO[bytes], folder: str) -> None:
        """Unpack an uncompressed tar file into a folder of the machine. Owners and devices are dropped."""
        archive.flush()
        os.lseek(archive.fileno(), 0, os.SEEK_SET)
        await self._transfer(
            _UNPACK, f"copy into {folder}", {0: archive.fileno()}, TARGET=os.path.join("/", folder)
        )

    async def copy_in(
        self, src_path: str | os.PathLike[str], path: str, *, keep: Callable[[Path], bool] | None = None
    ) -> None:
        """Copy a host file to `path`, or a folder's content into it. `keep` picks among a folder's entries."""
        source = Path(src_path).resolve(strict=True)
        folder, name = (path, ".") if source.is_dir() else os.path.split(path)

        def chosen(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
            return member if keep is None or member.name == name or keep(source / member.name) else None

        def pack() -> None:
            with tarfile.open(fileobj=archive, mode="w") as writer:
                writer.add(source, name, filter=chosen)

        with tempfile.TemporaryFile() as archive:
            await in_thread(pack)
            await self.unpack(archive, folder)

    async def copy_out(self, path: str, dst_path: str | os.PathLike[str]) -> None:
        """Copy a file, or a folder's content, to the host. Special files and links that lead out are dropped."""
        if not hasattr(tarfile, "data_filter"):
            raise benchmax.UsageError("Copying out of a machine safely needs Python 3.11.4 or later.")
        target = Path(dst_path)

        def extract() -> None:
            archive.seek(0)
            with tarfile.open(fileobj=archive, mode="r:") as reader:
                first = reader.next()
                folder = target if first and first.isdir() else target.parent
                folder.mkdir(parents=True, exist_ok=True)
                reader.extractall(folder, filter=_harmless)

        with tempfile.TemporaryFile() as archive:
            await self._transfer(
                _PACK, f"copy {path} out", {1: archive.fileno()}, SOURCE=path, NAME=target.name
            )
            await in_thread(extract)

    async def changed_links(self) -> list[str]:
        """Return the symbolic links made since the machine opened."""
        with tempfile.TemporaryFile() as listing:
            replaced = {0: self._changes, 1: listing.fileno()}
            await self._transfer(_CHANGED_LINKS, "list links", replaced, PLACES=self._places)
            listing.seek(0)
            return [os.fsdecode(path) for path in listing.read().split(b"\0") if path]

    async def save(self, layer: str | os.PathLike[str]) -> None:
        """End every process, and store the changes in a new folder as a layer to go on top of this machine's."""
        await self.end_processes()
        # cp keeps what marks a deletion in overlayfs: special files and extended attributes.
        copier = await asyncio.create_subprocess_exec(
            *(
                "cp",
                "-R",
                "--preserve=mode,ownership,timestamps,links,xattr",
                f"/proc/self/fd/{self._changes}/.",
            ),
            os.path.abspath(layer),
            pass_fds=[self._changes],
            stderr=asyncio.subprocess.PIPE,
        )
        errors = (await copier.communicate())[1].decode(errors="replace")
        if copier.returncode:
            raise SandboxError(f"Cannot save the machine's changes in {layer}: {errors[:500]}")


def _harmless(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    # Links that climb are refused outright, and names kept short: the filter's own checks have been outwitted so.
    if (
        len(member.name) > 1024
        or member.name.count("/") > 64
        or (member.issym() and ".." in member.linkname.split("/"))
    ):
        return None
    try:
        return tarfile.data_filter(member, folder)
    except tarfile.FilterError:
        return None
