"""Start stdio servers through a warm parent process (`_parent_main.py`)."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmax import UsageError
from benchmax.utils import in_thread

from ._config import ServerConfig
from ._parent_main import REQUEST_BYTES

MAX_MESSAGE_BYTES = 64 << 20
_MAIN = str(Path(__file__).with_name("_parent_main.py"))
_PYTHON = re.compile(r"python(3(\.\d+)?)?")
_INHERITED = re.compile(r"HOME|LOGNAME|SHELL|TERM|USER|TMPDIR|TZ|LANG|LC_\w+|SSL_CERT_\w+|\w+_NUM_THREADS")
# Only a program that downloads the server learns how this machine reaches its package index.
_INSTALLERS = ("uv", "uvx", "pipx", "npx", "npm", "bunx")
_INSTALLER_SETTINGS = re.compile(r"(UV|PIP|NPM_CONFIG|NODE|XDG)_\w+|\w+_PROXY|\w+_CA_BUNDLE", re.IGNORECASE)


class ServerDown(Exception):
    """A server could not be started or reached, or stopped answering."""

    outage: str | None = None


def search_path(base: Path | None) -> str:
    """A PATH on which `python` is the folder's own `.venv`, or else the running interpreter."""
    first = [str(base / ".venv" / "bin")] if base else []
    return os.pathsep.join([*first, os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])


def forkable(program: str, args: list[str]) -> tuple[list[str], str, list[str]] | None:
    """If this command runs Python: the interpreter's command, the kind of target, and its `sys.argv`."""
    name = os.path.basename(program)
    if name == "uvx":
        if len(args) >= 3 and args[0] == "--from" and not args[2].startswith("-"):
            return [program, "--from", args[1], "python"], "entry", args[2:]
        if args and (match := re.match(r"\w[\w.-]*", args[0])):
            source = args[0].removesuffix("@latest").replace("@", "==")
            return [program, "--from", source, "python"], "entry", [match[0], *args[1:]]
        return None
    if _PYTHON.fullmatch(name):
        flags: list[str] = []
        while args and args[0] in ("-u", "-B", "-O", "-OO", "-s", "-E"):
            flags, args = [*flags, args[0]], args[1:]
        if len(args) >= 2 and args[0] == "-m":
            return [program, *flags], "module", args[1:]
        return ([program, *flags], "script", args) if args and os.path.isfile(args[0]) else None
    with contextlib.suppress(OSError, ValueError), open(program, "rb") as file:
        lines = file.read(1024).decode(errors="replace").splitlines()
        if lines and lines[0].startswith("#!"):
            # Installers write a second line like this when the interpreter's path is long or has spaces.
            wrapped = len(lines) > 1 and lines[1].startswith("'''exec' ")
            words = shlex.split(lines[1])[1:2] if wrapped else lines[0][2:].split()
            words = words[1:] if words[:1] == ["/usr/bin/env"] else words
            if len(words) == 1 and _PYTHON.fullmatch(os.path.basename(words[0])):
                return words, "script", [program, *args]
    return None


class _Leash(asyncio.Protocol):
    def __init__(self) -> None:
        self.tail = b""
        self.ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.tail = (self.tail + data)[-2000:]

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()


class Process:
    """One running copy of a server: its wire, and the end of what it wrote to standard error."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        transport: asyncio.Transport,
        leash: _Leash,
    ) -> None:
        self.reader, self.writer, self._transport, self._leash = reader, writer, transport, leash
        self.hung_up = asyncio.Event()

    @property
    def last_words(self) -> str:
        return self._leash.tail.decode(errors="replace").strip()

    async def stop(self, grace_seconds: float) -> None:
        """Close its input, give it a moment to leave, then have its process group killed."""
        try:
            with contextlib.suppress(OSError, TimeoutError):
                self.writer.write_eof()
                async with asyncio.timeout(grace_seconds):
                    await self.hung_up.wait()
            with contextlib.suppress(OSError, TimeoutError):
                self._transport.write_eof()
                async with asyncio.timeout(10):
                    await self._leash.ended.wait()
        finally:
            self.writer.transport.abort()
            self._transport.abort()


class Parent:
    """Starts copies of one server: forks when it is Python, ordinary programs when not."""

    def __init__(self, config: ServerConfig, folder: Path, path: str) -> None:
        self._config, self._folder = config, folder
        installer = os.path.basename(config.command) in _INSTALLERS
        self._env = {
            key: value
            for key, value in os.environ.items()
            if _INHERITED.fullmatch(key) or (installer and _INSTALLER_SETTINGS.fullmatch(key))
        }
        self._env |= {"PATH": path, "FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_SHOW_SERVER_BANNER": "false"}
        self._env |= config.env
        program = shutil.which(config.command, path=self._env["PATH"])
        if program is None:
            hint = " Put its arguments under `args`." if " " in config.command else ""
            raise UsageError(f"MCP server {config.name!r}: no program {config.command!r} was found.{hint}")
        self._plain = ([sys.executable, "-S", "-I"], "program", [program, *config.args])
        self._how = (config.fork and forkable(program, list(config.args))) or self._plain
        self._lock = asyncio.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._control: socket.socket | None = None

    @property
    def forks(self) -> bool:
        return self._how is not self._plain

    async def spawn(self, workspace: Path) -> Process:
        loop = asyncio.get_running_loop()
        (wire, their_wire), (leash, their_leash) = socket.socketpair(), socket.socketpair()
        with their_wire, their_leash, contextlib.ExitStack() as undo:
            undo.enter_context(wire), undo.enter_context(leash)
            async with self._lock:
                if self._process is None or self._process.poll() is not None:
                    await self._start()
                assert self._control is not None
                request = os.fsencode(workspace).ljust(REQUEST_BYTES, b"\0")
                socket.send_fds(self._control, [request], [their_wire.fileno(), their_leash.fileno()])
            transport, protocol = await loop.create_unix_connection(_Leash, sock=leash)
            undo.callback(transport.abort)
            reader, writer = await asyncio.open_unix_connection(sock=wire, limit=MAX_MESSAGE_BYTES)
            undo.pop_all()
        return Process(reader, writer, transport, protocol)

    async def _start(self) -> None:
        await self.close()
        interpreter, kind, argv = self._how
        preload = list(self._config.preload)
        plan = {"kind": kind, "argv": argv, "cwd": self._config.cwd, "preload": preload}
        self._control, theirs = socket.socketpair()
        self._control.setblocking(False)
        with theirs, tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [*interpreter, _MAIN],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,  # Children inherit `sys.stdout`, which must not think it can seek.
                stderr=log,
                cwd=self._folder,
                env={**self._env, "BENCHMAX_MCP_PLAN": json.dumps({**plan, "folder": str(self._folder)})},
                start_new_session=True,
            )
            theirs.close()
            try:
                with contextlib.suppress(ConnectionError):
                    if await asyncio.get_running_loop().sock_recv(self._control, 1):
                        return None
            except BaseException:
                self._process.kill()
                await self.close()
                raise
            log.seek(0)
            output = log.read()[-2000:].decode(errors="replace").strip()
        if self.forks and not preload:
            self._how = self._plain
            return await self._start()
        await self.close()
        raise ServerDown(f"could not be prepared: {output}")

    async def close(self) -> None:
        """End the parent and every copy that still runs."""
        process, control, self._process, self._control = self._process, self._control, None, None
        if control is not None:
            with control, contextlib.suppress(OSError):
                control.send(b"\0")
        if process is not None:
            try:
                await in_thread(process.wait, 20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            finally:
                assert process.stdout is not None
                process.stdout.close()
