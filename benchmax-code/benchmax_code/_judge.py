"""Runs tests against a function. This file is sent into the sandbox, so it imports nothing of ours.

The judge forks first and reads the tests afterwards, so the child that runs the program has never held them.
The two talk in lines of JSON. The child can only answer calls: it has no way to the judge's memory or report.

Only plain data crosses: numbers, text, bytes, the built-in containers, fractions, decimals and dates. A subclass
arrives as its base, a NumPy array as a list, and an exception as its nearest built-in class.
"""

import builtins
import collections
import ctypes
import datetime
import decimal
import fractions
import json
import marshal
import math
import operator
import os
import signal
import sys
import textwrap
import traceback
import types
from collections.abc import Callable
from typing import Any, NoReturn

_PR_SET_DUMPABLE = 4
# Plain data that JSON lacks: each type, and how to take a value apart into its constructor's arguments.
_PLAIN: dict[type, Callable[[Any], Any]] = {
    dict: lambda value: [[[key, item] for key, item in value.items()]],
    **dict.fromkeys((tuple, set, frozenset, bytes, bytearray, collections.deque), lambda value: [[*value]]),
    complex: lambda value: [value.real, value.imag],
    range: lambda value: [value.start, value.stop, value.step],
    fractions.Fraction: lambda value: [value.numerator, value.denominator],
    decimal.Decimal: lambda value: [str(value)],
    datetime.datetime: lambda value: [*value.timetuple()[:6], value.microsecond],
    datetime.date: lambda value: [value.year, value.month, value.day],
    datetime.timedelta: lambda value: [value.days, value.seconds, value.microseconds],
}
_CONSTRUCTORS = {kind.__name__: kind for kind in _PLAIN}


def pack(value: Any, refer: Callable[[Any], Any]) -> Any:
    """Turn a value into JSON data. A subclass becomes its base, and `refer` names whatever is not plain."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list):
        return [pack(item, refer) for item in value]
    for kind, parts in _PLAIN.items():
        if isinstance(value, kind):
            return {kind.__name__: pack(parts(value), refer)}
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return pack(value.tolist(), refer)
    return {"object": [refer(value)]}


def unpack(line: bytes, find: Callable[[Any], Any]) -> Any:
    def build(tagged: dict[str, Any]) -> Any:
        ((name, arguments),) = tagged.items()
        return (find if name == "object" else _CONSTRUCTORS[name])(*arguments)

    return json.loads(line, object_hook=build)


def load(program: str, starter: str, name: str) -> dict[str, Any]:
    """Run a program that stands alone, or else continues the starter's last function."""
    module = sys.modules["solution"] = types.ModuleType("solution")
    head = starter.removesuffix(" ...").rstrip() + "\n"
    sources = [program, textwrap.dedent(program).lstrip()]
    if starter:  # An <answer> is stripped, so a body may have lost the indent of its first line.
        margin = "        " if "\n    def " in starter and name == "Solution" else "    "
        sources += [head + program, head + margin + program, head + textwrap.indent(program, margin)]
    errors = []
    for source in sources:
        try:
            code = compile(source, "<program>", "exec")
        except SyntaxError as error:
            errors.append(error)
            continue
        if name in code.co_names or not name:
            exec(starter, vars(module))
            exec(code, vars(module))
            return vars(module)
    raise errors[0] if errors else NameError(f"the program does not define {name}")


def serve(requests: int, replies: int, *task: str) -> NoReturn:
    """The child: load the program when asked, then answer calls."""
    names: dict[str, Any] = {}
    objects: dict[int, Any] = {}

    def refer(value: Any) -> int:
        objects[id(value)] = value
        return id(value)

    def find(key: Any) -> Any:
        return eval(key, names) if isinstance(key, str) else objects[key]

    def as_sent(line: bytes, request: list[Any]) -> bool:
        try:
            return bool(unpack(line, find) == request)
        except Exception:  # An argument now holds something that cannot be compared, such as an array.
            return False

    with open(requests, "rb") as lines, open(replies, "w", buffering=1) as out:
        for line in lines:
            try:
                action, args, kwargs = unpack(line, find)
                if action == "load":
                    names, result = load(*task), None
                else:
                    result = (getattr(builtins, action, None) or getattr(operator, action))(*args, **kwargs)
                may_have_changed = result is None or not as_sent(line, [action, args, kwargs])
                reply = pack(["returned", result, [*args, *kwargs.values()] * may_have_changed], refer)
            except Exception as error:
                kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
                reply = ["raised", kind.__name__, str(error)[:1000]]
            sys.stdout.flush()
            out.write(json.dumps(reply) + "\n")
    os._exit(0)


class Remote:
    """Stands for an object of the program's. It can be called, read and iterated, and equals only itself."""

    def __init__(self, judge: "Judge", key: int | str) -> None:
        vars(self).update(_judge=judge, _key=key)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._judge.ask("call", self, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return self._judge.ask("getattr", self, name)


def _forward(action: str) -> Callable[..., Any]:
    return lambda self, *args: self._judge.ask(action, self, *args)


for _action in ("setattr", "getitem", "setitem", "iter", "next", "len", "bool", "str"):
    setattr(Remote, f"__{_action}__", _forward(_action))


class ProgramEnded(BaseException):
    """The child has exited or sent nonsense. Tests that expect an Exception do not catch this."""


class Judge:
    """Makes the calls and keeps the score. Each test runs in a `with` block of this object."""

    def __init__(self, requests: int, replies: int, *, show_changes: bool) -> None:
        self._show_changes, self.hid_changes = show_changes, False
        self._requests = open(requests, "w", buffering=1)  # noqa: SIM115 - lives as long as the process
        self._replies = open(replies, "rb")  # noqa: SIM115
        self._remotes: dict[int | str, Remote] = {}
        self.passed = self.calls = 0
        self.failure = self.fault = self._last = self._test = ""
        self._ended = False

    def remote(self, key: int | str) -> Remote:
        return self._remotes.setdefault(key, Remote(self, key))

    def _refer(self, value: Any) -> Any:
        if not isinstance(value, Remote):
            why = f"the tests pass a {type(value).__name__}, and only plain data can reach the program"
            if not self.calls:  # Later the program may have caused it, to escape its zero.
                self.fault = why
            raise TypeError(why)
        return value._key

    def ask(self, action: str, /, *args: Any, **kwargs: Any) -> Any:
        request = json.dumps(pack([action, [*args], kwargs], self._refer))
        self.calls += action != "load"
        try:
            self._requests.write(request + "\n")
            line = self._replies.readline()
            ending, result, detail = unpack(line, self.remote)
        except Exception:
            self._ended = True
            raise ProgramEnded("the program exited before it had answered") from None
        if ending == "raised":
            kind = getattr(builtins, result)
            # Out of place, StopIteration would quietly end a loop of tests.
            if not issubclass(kind, Exception) or (kind is StopIteration and action != "next"):
                raise TypeError(result)
            raise kind.__new__(kind, detail)
        if detail and result is not None and not self._show_changes:
            self.hid_changes, detail = True, ()
        for ours, theirs in zip([*args, *kwargs.values()], detail, strict=False):
            if isinstance(ours, list):
                ours[:] = theirs
            elif isinstance(ours, dict | set):
                ours.clear()
                ours.update(theirs)
        self._last = f" The last call returned {result!r:.300}." if len(line) < 10_000 else ""
        return result

    def __call__(self, test: str) -> "Judge":
        self._test, self._last = test, ""
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        if error or self._ended:
            cause = traceback.format_exception_only(error or ProgramEnded())[-1].strip()
            self.failure = self.failure or f"{self._test}\n{cause:.500}.{self._last}".strip()
        else:
            self.passed += 1
        return True


def same_value(actual: Any, expected: Any, tolerance: float) -> bool:
    """Compare a result with one that was stored as JSON, which has no tuples and only text for keys."""
    if isinstance(expected, list):
        same_length = isinstance(actual, list | tuple) and len(actual) == len(expected)
        return same_length and all(same_value(a, b, tolerance) for a, b in zip(actual, expected, strict=True))
    if isinstance(expected, dict) and isinstance(actual, dict):
        ours, theirs = (sorted((str(key), item) for key, item in each.items()) for each in (actual, expected))
        return same_value(ours, [[*pair] for pair in theirs], tolerance)
    if isinstance(expected, float) and isinstance(actual, int | float):
        return math.isclose(actual, expected, rel_tol=tolerance, abs_tol=tolerance)
    return bool(actual == expected)


def main(*task: str, show_changes: bool) -> NoReturn:
    """Print `ready` before the program runs, and a report in JSON after the tests. All else goes to stderr."""
    sys.set_int_max_str_digits(0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # This closes the judge's memory and descriptors to other processes of its user.
    if sys.platform == "linux" and ctypes.pythonapi.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0)):
        raise OSError("the judge could not protect itself")
    report = os.dup(1)
    os.dup2(2, 1)
    (child_reads, requests), (replies, child_writes) = os.pipe(), os.pipe()
    if os.fork() == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            for descriptor in (report, requests, replies):
                os.close(descriptor)
            serve(child_reads, child_writes, *task)
        finally:
            os._exit(0)
    os.close(child_reads)
    os.close(child_writes)
    setup, tests, wanted = marshal.loads(sys.stdin.buffer.read())
    judge = Judge(requests, replies, show_changes=show_changes)
    names = {"__name__": "__main__", "__test__": judge, "__same__": same_value}
    exec(setup, names)
    names.update({name: judge.remote(name) for name in wanted})
    os.write(report, b"ready\n")
    try:
        judge.ask("load")
        exec(tests, names)
    except BaseException as error:
        judge("").__exit__(None, error, None)
    if not judge.calls and not judge.failure:
        judge.fault = "the tests never call the program"
    os.write(report, json.dumps([judge.passed, judge.failure, judge.fault, judge.hid_changes]).encode())
    os._exit(0)
