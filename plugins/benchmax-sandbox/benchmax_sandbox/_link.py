"""The runner's end of the warm interpreter. Nothing here is tied to one event loop."""

import asyncio
import contextlib
import marshal
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import benchmax
from benchmax.utils import in_thread
from benchmax_sandbox._errors import SandboxError
from benchmax_sandbox._inside import wire

PATIENCE_SECONDS = 120

_BOOTSTRAP = f"""\
import importlib, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
module = importlib.import_module("_inside." + sys.argv[1])
del sys.path[0]
module.main(*sys.argv[2:])"""


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready: asyncio.Future[None] = loop.create_future()
    loop.add_reader(descriptor, lambda: None if ready.done() else ready.set_result(None))
    try:
        await ready
    finally:
        loop.remove_reader(descriptor)


class Channel:
    """A socket whose other end, `far`, is to be handed to one of the sandbox's processes."""

    def __init__(self) -> None:
        self.near, self.far = socket.socketpair()
        self.near.setblocking(False)
        self.descriptors: list[int] = []
        self._buffer = b""

    async def send(self, message: wire.Message) -> None:
        with contextlib.suppress(ConnectionError):  # The next `receive` reports it.
            await asyncio.get_running_loop().sock_sendall(self.near, wire.pack(message))

    async def receive(self) -> wire.Message:
        start = wire.HEADER.size
        while (
            len(self._buffer) < start or len(self._buffer) < start + wire.HEADER.unpack_from(self._buffer)[0]
        ):
            try:
                data, descriptors, _, _ = socket.recv_fds(self.near, 65536, 4)
            except BlockingIOError:
                await readable(self.near.fileno())
                continue
            except ConnectionError:
                data, descriptors = b"", []
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            self.descriptors += descriptors
            if not data:
                raise SandboxError("The sandbox's own process has ended.")
            self._buffer += data
        end = start + wire.HEADER.unpack_from(self._buffer)[0]
        message: wire.Message = marshal.loads(self._buffer[start:end])
        self._buffer = self._buffer[end:]
        if "error" in message:
            raise SandboxError(f"The sandbox failed: {message['error']}")
        return message

    async def answer(self) -> wire.Message:
        """Receive a message that is due at once."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                return await self.receive()
        except TimeoutError:
            raise SandboxError(f"The sandbox did not answer in {PATIENCE_SECONDS} seconds.") from None

    def hang_up(self) -> None:
        """Tell the other end to stop, even if a fork of this process holds the socket too."""
        with contextlib.suppress(OSError):
            self.near.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.hang_up()
        self.near.close()
        self.far.close()
        while self.descriptors:
            os.close(self.descriptors.pop())


class Link:
    """One of the sandbox's own processes, and the socket that commands it."""

    def __init__(self, control: Channel, process: subprocess.Popen[bytes]) -> None:
        self._control = control
        self._process = process

    @classmethod
    async def start(cls, module: str, mode: str, settings: wire.Message, env: Mapping[str, str]) -> Self:
        """Start `_inside.<module>` and wait until it is ready."""
        control = Channel()
        far = control.far.fileno()
        arguments = [_BOOTSTRAP, str(far), mode, tempfile.gettempdir(), str(os.getpid())]
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[far],
            env=env,
            cwd="/",
            start_new_session=True,
        )
        control.far.close()
        link = cls(control, process)
        try:
            await control.send(settings)
            if mistake := (await control.answer()).get("usage"):
                raise benchmax.UsageError(mistake)
        except BaseException as error:
            output = await link.close()
            if isinstance(error, SandboxError) and output:
                raise SandboxError(output.splitlines()[-1]) from SandboxError(output)
            raise
        return link

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def alive(self) -> bool:
        try:
            return bool(self._control.near.recv(1, socket.MSG_PEEK))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    async def submit(self, kind: bytes, descriptors: Sequence[int]) -> None:
        while True:
            try:
                socket.send_fds(self._control.near, [kind], descriptors)
                return
            except BlockingIOError:
                await asyncio.sleep(0.005)
            except OSError as error:
                raise SandboxError(f"The sandbox's own process cannot be reached: {error}") from error

    async def close(self) -> str:
        """End the process and everything under it. Returns what it printed."""
        self._control.close()
        return await in_thread(self._wait)

    def _wait(self) -> str:
        if self._process.returncode is not None:
            return ""
        try:
            output = self._process.communicate(timeout=30)[0]
        except subprocess.TimeoutExpired:
            self._process.kill()
            output = self._process.communicate()[0]
        return output.decode(errors="replace").strip()
