"""One process tree in the sandbox, from its start to the report that all of it has ended."""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Sequence

from benchmax.utils import TimeLimit
from benchmax_sandbox._errors import SandboxError
from benchmax_sandbox._inside import wire
from benchmax_sandbox._link import Channel, Link
from benchmax_sandbox._result import Limit, Result
from benchmax_sandbox._streams import Capture, Drain, Feed


class Call:
    """`close` it exactly once, whatever happened. `stop` may be called from any thread."""

    def __init__(self) -> None:
        self.leash = Channel()
        self.pid = 0
        self.limit: Limit | None = None
        self.exit_code: int | None = None
        self._submitted = False

    async def start(
        self, link: Link, request: wire.Message, streams: Sequence[int], handle: int, *, confirm: bool = True
    ) -> None:
        """Hand over the standard streams, which are closed here, and wait until the process is confined."""
        with contextlib.closing(Channel()) as channel:
            try:
                await link.submit(wire.RUN, [self.leash.far.fileno(), channel.far.fileno(), *streams, handle])
                self._submitted = True
            finally:
                self.leash.far.close()
                channel.far.close()
                for descriptor in streams:
                    os.close(descriptor)
            await channel.send(request)
            if confirm:
                self.pid = (await channel.answer())["pid"]

    def stop(self, limit: Limit | None = None) -> None:
        self.limit = self.limit or limit
        self.leash.hang_up()

    async def _stop_after(self, seconds: float) -> None:
        """While the event loop stands still nobody feeds or drains the process, so that time is not counted."""
        with contextlib.suppress(TimeoutError):
            async with TimeLimit(seconds):
                await asyncio.Event().wait()
        self.stop("time")

    async def wait(self) -> int:
        if self.exit_code is None:
            self.exit_code = int((await self.leash.receive())["exit_code"])
        return self.exit_code

    async def close(self) -> None:
        """Kill what is left and wait for it, so that nothing writes once a cancelled call has returned."""
        try:
            if self._submitted and self.exit_code is None:
                self.stop()
                with contextlib.suppress(SandboxError):
                    await self.leash.answer()
        finally:
            self.leash.close()

    async def run(
        self,
        start: Callable[[Sequence[int]], Awaitable[None]],
        *,
        stdin: bytes,
        timeout_seconds: float | None,
        max_output_bytes: int,
        drain: Drain | None = None,
    ) -> Result:
        """Start the process with `start(streams)` and see it to its end."""
        with contextlib.ExitStack() as stack:
            feed = stack.enter_context(contextlib.closing(Feed(stdin)))
            stdout, stderr = (
                stack.enter_context(
                    contextlib.closing(Capture(max_output_bytes, lambda: self.stop("output"), drain))
                )
                for _ in range(2)
            )
            await start([feed.far, stdout.far, stderr.far])
            began = time.monotonic()
            if timeout_seconds is not None:
                stack.callback(asyncio.create_task(self._stop_after(timeout_seconds)).cancel)
            exit_code = await self.wait()
            return Result(
                stdout=stdout.finish(),
                stderr=stderr.finish(),
                exit_code=exit_code,
                # Code that ended by itself was not stopped, though a busy event loop may have tried late.
                limit=self.limit if exit_code == -9 else None,
                truncated=stdout.truncated or stderr.truncated,
                seconds=time.monotonic() - began,
            )
