"""One call, from the fork to its exit."""

import _io
import atexit
import builtins
import contextlib
import gc
import linecache
import os
import resource
import shutil
import signal
import sys
import threading
import traceback
import types
from typing import NoReturn

from . import kernel, wire
from .plain import Plain

_FILENAME = "<code>"


def main(backend: Plain, descriptors: list[int]) -> NoReturn:
    """Confine this process and run what the runner asks. The server itself never reads a request."""
    status = 1
    try:
        channel, *streams, handle = descriptors
        try:
            # In a machine, /proc and /dev may be of the model's own making.
            pid, highest = (0, 4096) if backend.lets_linger else (_host_pid(), _highest_descriptor())
            request = wire.receive(channel)
            _prepare(backend, request, streams, handle)
        except Exception as error:
            wire.send(channel, {"error": f"{type(error).__name__}: {error}"})
            os.write(streams[2], f"{error}\n".encode(errors="replace"))
            status = 127
            raise
        wire.send(channel, {"pid": pid})
        # The runner trusts the channel, so it closes before any model code runs.
        os.closerange(3, highest + 1)
        status = _run_python(request["code"]) if "code" in request else run_program(request["argv"])
    finally:
        os._exit(status & 0xFF)


def _host_pid() -> int:
    with contextlib.suppress(OSError):
        kernel.write("/proc/self/oom_score_adj", "1000")  # Out of memory, the kernel takes us first.
    try:
        return int(os.readlink("/proc/self"))
    except OSError:
        return os.getpid()


def _highest_descriptor() -> int:
    try:
        return max(map(int, os.listdir("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")))
    except OSError:
        return 65536


def _prepare(backend: Plain, request: wire.Message, streams: list[int], handle: int) -> None:
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.setsid()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    backend.confine(request, handle)
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_NOFILE, 1024)
    _limit(resource.RLIMIT_FSIZE, request["disk_bytes"])
    _limit(resource.RLIMIT_NPROC, backend.task_limit(request["max_processes"]))
    if sys.platform == "linux":
        # RLIMIT_AS would count the address space that Java, Node.js and Go reserve and never use.
        _limit(resource.RLIMIT_DATA, request["memory_bytes"])
    os.environ.update(request["env"])
    if "argv" in request and not shutil.which(request["argv"][0]):
        raise FileNotFoundError(f"no program {request['argv'][0]!r} is readable in the sandbox")


def _limit(kind: int, value: int | None) -> None:
    if value is not None:
        ceiling = resource.getrlimit(kind)[1]
        value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        resource.setrlimit(kind, (value, value))


def run_program(argv: list[str]) -> int:
    """Run a program as a child, since process 1 ignores signals and has to collect orphans."""
    try:
        pid = os.posix_spawnp(argv[0], argv, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except (OSError, ValueError) as error:
        print(f"The command could not start: {error}", file=sys.stderr)
        return 126
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.closerange(0, 3)
    while (ended := os.wait())[0] != pid:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _run_python(code: str) -> int:
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__dict__["__builtins__"] = builtins
    module.__file__ = os.path.join(os.getcwd(), "main.py")
    sys.argv = ["main.py"]
    sys.path.insert(0, os.getcwd())
    linecache.cache[_FILENAME] = (len(code), None, code.splitlines(keepends=True), _FILENAME)
    if "tempfile" in sys.modules:
        sys.modules["tempfile"].__dict__["tempdir"] = None
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    gc.enable()
    status = 0
    try:
        exec(compile(code, _FILENAME, "exec", dont_inherit=True), module.__dict__)
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
    except BaseException as error:
        status = 1
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
    _shut_down(module)
    return status


def _shut_down(module: types.ModuleType) -> None:
    """Do what an exiting interpreter does for the code's own objects. The server's are frozen and skipped."""
    threading._shutdown()  # type: ignore[attr-defined]
    # Some programs speed up their exit by freezing the collector, which would hide the open files.
    atexit.unregister(gc.freeze)
    atexit._run_exitfuncs()
    _flush([item for item in gc.get_objects() if issubclass(type(item), _io._IOBase)])
    for name in reversed(list(module.__dict__)):  # Imports come first, and a __del__ may need them.
        module.__dict__.pop(name, None)
    gc.collect()
    _flush([sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__])


def _flush(files: list[object]) -> None:
    for file in files:
        with contextlib.suppress(Exception):
            file.flush()  # type: ignore[attr-defined]
