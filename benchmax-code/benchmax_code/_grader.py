"""Running a program against a suite, in the sandbox."""

import functools
import json
import marshal
import math
import re
import textwrap
from pathlib import Path
from typing import Any

import attrs

from benchmax.utils import in_thread
from benchmax_code._suite import Suite, SuiteError, compile_tests, root_name, source_for_cases
from benchmax_sandbox import Result, Workspace

# What the judge and most programs import. A sandbox that preloads these grades several times faster.
PRELOAD = ["datetime", "decimal", "fractions", "json", "math", "textwrap", "typing"]
_WALL_SECONDS = 3600  # `cpu_seconds` is the limit that counts. This one only has to end a call at last.
_QUICK_CHARS = 20_000  # Longer texts are worked on in a thread.
_INTEGER = re.compile(r"[-+]?[0-9]+")
_DECIMAL = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# Contests give the input as a file, and programs written for them ask `os.fstat(0)` for its size.
_AS_A_SCRIPT = """\
import os, sys
with open(0, "rb", closefd=False) as pipe, open(".stdin", "w+b") as file:
    file.write(pipe.read())
    file.seek(0)
    os.dup2(file.fileno(), 0)
sys.stdout.reconfigure(line_buffering=False)
sys.set_int_max_str_digits(0)
del os, sys, pipe, file
exec(compile({program!a}, "<program>", "exec"))"""
# Takes the workspace off the import path, since a program could leave a module there.
_OWN_CODE = "import sys; del sys.path[0]\n"
_CHECK = f"""{_OWN_CODE}import json
report, sys.stdout, names = sys.stdout, sys.stderr, dict()
checker, *case = json.load(sys.stdin)
exec(checker, names)
check = names["check"]
print("ready", file=report, flush=True)
print(bool(check(*case)), file=report)"""


@attrs.frozen(kw_only=True)
class Verdict:
    """How a program did. `failure` describes the first thing that went wrong, and may quote a test."""

    passed: int
    total: int
    failure: str = ""

    @property
    def correct(self) -> bool:
        return not self.failure


def same_output(actual: str, expected: str, *, tolerance: float = 1e-6) -> bool:
    """Compare two outputs token by token. Decimals may differ by `tolerance`, absolutely or relatively."""
    theirs = expected.split()
    ours = actual.split(maxsplit=len(theirs))
    return len(ours) == len(theirs) and all(
        a == b or _close(a, b, tolerance) for a, b in zip(ours, theirs, strict=True)
    )


def _close(actual: str, expected: str, tolerance: float) -> bool:
    if not (_DECIMAL.fullmatch(actual) and _DECIMAL.fullmatch(expected)) or math.isinf(float(expected)):
        return False
    if _INTEGER.fullmatch(expected):  # A count that is off by one is wrong, however large it is.
        is_exact = len(expected) < 16 and str(int(expected)) == expected
        return is_exact and not _INTEGER.fullmatch(actual) and abs(float(actual) - int(expected)) <= tolerance
    return math.isclose(float(actual), float(expected), rel_tol=tolerance, abs_tol=tolerance)


async def run_tests(
    workspace: Workspace,
    program: str,
    suite: Suite,
    *,
    cpu_seconds: float = 10,
    max_output_bytes: int = 8 << 20,
    tolerance: float = 1e-6,
) -> Verdict:
    """Run a program against tests that it can neither read nor report on, or raise `SuiteError`.

    The limits hold for each case on standard input, and for all of a function's tests together.
    """
    limits: dict[str, Any] = {
        "cpu_seconds": cpu_seconds,
        "timeout_seconds": _WALL_SECONDS,
        "max_output_bytes": max_output_bytes,
    }
    if suite.source or suite.function:
        return await _test_function(workspace, program, suite, limits, tolerance)
    passed, failure = 0, ""
    script = _AS_A_SCRIPT.format(program=textwrap.dedent(program).lstrip() if program[:1] == " " else program)
    for given, expected in suite.cases:
        result = await workspace.run_python(script, stdin=given, **limits)
        if result.limit or result.truncated:  # Going on could take the limit again for every case.
            return Verdict(passed=passed, total=len(suite.cases), failure=failure or _over_limit(result))
        if not result.ok:
            right = False
        elif suite.checker:
            case = json.dumps([suite.checker, given, expected, result.stdout])
            right = _report(await workspace.run_python(_CHECK, stdin=case, **limits)) == "True\n"
        else:
            compare = functools.partial(same_output, result.stdout, expected, tolerance=tolerance)
            right = compare() if len(result.stdout) < _QUICK_CHARS else await in_thread(compare)
        passed += right
        if not right and not failure:
            shown = result.stdout[:500] if result.ok else result.text[-500:]
            failure = f"Input:\n{given:.500}\nExpected:\n{expected:.500}\nGot:\n{shown}"
    return Verdict(passed=passed, total=len(suite.cases), failure=failure)


async def _test_function(
    workspace: Workspace,
    program: str,
    suite: Suite,
    limits: dict[str, Any],
    tolerance: float,
    *,
    show_changes: bool = False,
) -> Verdict:
    """Run the tests, at first hiding what a call that returns a value did to its arguments.

    Otherwise emptying `x` would pass `f(x) == sorted(x)`. If anything was hidden they run again with it shown, since
    they may check that the arguments are left alone.
    """
    source = suite.source or source_for_cases(suite, tolerance)
    build = functools.partial(compile_tests, source, suite.function, suite.starter)
    tests, total = build() if len(source) < _QUICK_CHARS else await in_thread(build)
    task = (program, suite.starter, root_name(suite.function))
    script = f"{_judge()}\nmain(*{task!a}, show_changes={show_changes})"
    result = await workspace.run_python(script, stdin=tests, **limits)
    report = _report(result)
    if result.limit or result.truncated:
        return Verdict(passed=0, total=total, failure=_over_limit(result))
    if not result.ok or not report:
        return Verdict(passed=0, total=total, failure="The program brought down the tests.")
    passed, failure, fault, hid_changes = json.loads(report)
    failure = failure.encode(errors="replace").decode()  # It quotes the program, and must be fit to store.
    if fault:
        raise SuiteError(fault)
    if hid_changes and not failure and suite.source:
        return await _test_function(workspace, program, suite, limits, tolerance, show_changes=True)
    return Verdict(passed=min(passed, total - 1) if failure else total, total=total, failure=failure)


@functools.cache
def _judge() -> str:
    """Code that defines the judge from its bytecode, which spares each call the compiling."""
    code = compile(Path(__file__).with_name("_judge.py").read_text("utf-8"), "<judge>", "exec", optimize=2)
    return f"{_OWN_CODE}exec(__import__('marshal').loads({marshal.dumps(code)!r}))"


def _report(result: Result) -> str:
    """What our own code printed after `ready`. A failure before that word cannot be the program's."""
    if not result.stdout.startswith("ready\n") and not result.limit:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise SuiteError(f"its tests could not be set up: {cause:.300}")
    return result.stdout.removeprefix("ready\n")


def _over_limit(result: Result) -> str:
    return f"The program went over its limit on {result.limit or 'output'}."
