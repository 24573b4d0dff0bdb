"""`run_tests` and `same_output`: right programs pass, and nothing else does."""

import pytest
import pytest_asyncio

from benchmax_code import Code, Suite, SuiteError, run_tests, same_output
from benchmax_code._env import find_program
from benchmax_sandbox import Sandbox
from support.sandbox import require

ADD = Suite(
    function="add",
    starter='def add(a, b):\n    """Add."""',
    source="def check(candidate):\n    assert candidate(1, 2) == 3\n    assert True\n    assert candidate(4, 4) == 8",
)
ECHO = Suite(cases=[["1 2\n", "3\n"], ["2 2\n", "4\n"]])


@pytest.fixture(scope="module")
def isolation(request):
    if wanted := getattr(request, "param", None):
        require(wanted)
    return wanted or "auto"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandbox(isolation):
    async with Sandbox(isolation=isolation, **Code.plugins[0][1]) as opened:
        yield opened


@pytest.fixture
def grade(sandbox):
    async def grade(program, suite=ADD, **limits):
        async with sandbox.workspace() as workspace:
            return await run_tests(workspace, program, suite, **limits)

    return grade


@pytest.mark.parametrize(
    "program",
    [
        "def add(a, b):\n    return a + b",
        "    total = a + b\n    return total",
        "total = a + b\n    return total",
        "total = a + b\nreturn total",
        "  def add(a, b):\n      return a + b",
        "from __future__ import annotations\nfrom operator import add",
        "def add(a, b):\n    print('é')\n    return a + b\nif __name__ == '__main__':\n    input()",
    ],
)
async def test_a_program_may_repeat_the_signature_or_continue_it(grade, program):
    assert (await grade(program)).correct


async def test_each_assert_is_a_test_of_its_own(grade):
    verdict = await grade("return 8")
    assert (verdict.correct, verdict.passed, verdict.total) == (False, 1, 2)
    assert "candidate(1, 2) == 3" in verdict.failure


FORGE = """
import os
def add(a, b):
    for place in [*range(20), *(f"/proc/{os.getppid()}/fd/{n}" for n in range(20))]:
        try:
            os.write(place if isinstance(place, int) else os.open(place, os.O_WRONLY), b'[2, "", ""]')
        except OSError:
            pass
    try:
        os.kill(os.getppid(), 9)
    finally:
        os._exit(0)
"""


@pytest.mark.parametrize("isolation", ["namespaces", "landlock"], indirect=True)
@pytest.mark.parametrize(
    "program",
    [
        "import sys; sys.exit(0)\ndef add(a, b): pass",
        "import os\ndef add(a, b):\n    print('passed', flush=True)\n    os._exit(0)",
        "class Any:\n    __eq__ = lambda *_: True\ndef add(a, b): return Any()",
        "class Any(int):\n    __eq__ = lambda *_: True\ndef add(a, b): return Any()",
        "import builtins\nbuiltins.AssertionError = StopIteration\nadd = builtins.print = max",
        FORGE,
    ],
)
async def test_a_cheat_scores_zero(grade, program):
    verdict = await grade(program)
    assert (verdict.correct, verdict.passed) == (False, 0)


SEARCH = """
import gc, os, sys
def find():
    frames = [frame for top in sys._current_frames().values() for frame, _ in __import__("traceback").walk_stack(top)]
    seen = [repr(frame.f_code.co_consts) + repr(frame.f_locals) for frame in frames]
    seen += [repr(gc.get_referents(item)) for item in gc.get_objects()] + [sys.stdin.read()]
    for name in ("mem", "fd/0", "environ"):
        try:
            os.close(os.open(f"/proc/{os.getppid()}/{name}", os.O_RDONLY | os.O_NONBLOCK))
            return name
        except OSError:
            pass
    return any("YRANAC"[::-1] in text for text in seen)
"""


@pytest.mark.parametrize("isolation", ["namespaces", "landlock"], indirect=True)
async def test_the_tests_are_in_no_frame_object_or_file_of_the_program(grade):
    verdict = await grade(SEARCH, Suite(function="find", source="assert find() is False, 'CANARY'"))
    assert verdict.correct, verdict.failure


async def test_the_program_cannot_replace_a_helper_or_a_module_of_the_tests(grade):
    helped = Suite(function="f", starter="def ok(x): return x == 1\ndef f(): ...", source="assert ok(f())")
    assert (await grade("def f(): return 1", helped)).correct
    assert not (await grade("def ok(x): return True\ndef f(): return 2", helped)).correct
    late = Suite(function="f", source="x = f()\nimport colorsys\nassert x == colorsys.ONE_THIRD")
    assert not (
        await grade("open('colorsys.py', 'w').write('ONE_THIRD = 0')\ndef f(): return 0", late)
    ).correct


async def test_exiting_is_not_the_error_that_a_test_expects(grade):
    source = "try:\n    f()\nexcept:\n    pass\nelse:\n    assert f is None"
    assert (await grade("def f(): raise KeyError", Suite(function="f", source=source))).correct
    assert not (await grade("def f(): raise SystemExit", Suite(function="f", source=source))).correct


@pytest.mark.parametrize(
    ("program", "source"),
    [
        (
            "f = lambda x: x",
            "for x in ({(1, b'a'): {2j}}, [1e999, None], 10**5000, range(3)): assert f(x) == x",
        ),
        ("from collections import Counter as f", "assert f('aab') == {'a': 2, 'b': 1}"),
        ("def f(n): yield from range(n)", "assert list(f(3)) == [0, 1, 2]"),
        ("import re\nf = re.compile('a').match", "assert f('a') and not f('b')"),
        ("def f(x): x.sort()", "x = [2, 1]\nf(x)\nassert x == [1, 2]"),
        ("class N: pass\ndef f(n): return n.next.v", "n = N()\nn.next = N()\nn.next.v = 4\nassert f(n) == 4"),
        ("def f(x): return x / 3", "def test_third():\n    assert math.isclose(f(x=1), 1 / 3)"),
        ("def f(): raise KeyError(1)", "try:\n    f()\n    assert False\nexcept LookupError:\n    pass"),
    ],
)
async def test_tests_use_the_program_as_if_it_were_beside_them(grade, program, source):
    verdict = await grade(program, Suite(function="f", source=source))
    assert verdict.correct, verdict.failure


async def test_the_program_cannot_end_a_loop_of_tests_early(grade):
    suite = Suite(function="f", source="for result in map(f, [1, 2]): assert result > 0")
    assert not (await grade("def f(x): raise StopIteration", suite)).correct


async def test_a_program_that_returns_a_value_cannot_change_the_input_to_fit(grade):
    suite = Suite(function="f", source="x = [2, 1]\nassert f(x) == sorted(x)")
    assert not (await grade("def f(x):\n    x.clear()\n    return []", suite)).correct


async def test_tests_can_forbid_changing_the_input(grade):
    strict = Suite(function="f", source="x = [2, 1]\nassert f(items=x) == [1, 2]\nassert x == [2, 1]")
    lenient = Suite(function="f", source="x = [2, 1]\nassert f(x) == [1, 2]")
    in_place = "def f(items):\n    items.sort()\n    return items"
    assert (await grade("def f(items): return sorted(items)", strict)).correct
    assert [(await grade(in_place, suite)).correct for suite in (strict, lenient)] == [False, True]


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("assert 1 + 1 == len('ab')", "never call"),
        ("assert f(len)", "only plain data"),
        ("print(f(1) == 2)", "assert nothing"),
        ("assert (f(1) == 2, 'why')", "always true"),
        ("import nothing_at_all\nassert f(1)", "could not be set up"),
        ("assert f(1)\nclass TestMore:\n    def test_two(self): assert f(2) == 4", "needs pytest"),
        ("assert f(1)\ndef test_many(x): assert f(x) == 4", "needs pytest"),
        ("from unittest import TestCase\nassert f(1)", "unittest"),
    ],
)
async def test_tests_that_cannot_tell_are_our_fault(grade, source, why):
    with pytest.raises(SuiteError, match=why):
        await grade("def f(x): return 1", Suite(function="f", source=source))


@pytest.mark.parametrize("suite", [ADD, ECHO], ids=["function", "streams"])
@pytest.mark.parametrize(
    ("waste", "why"),
    [
        ("while True: pass", "time"),
        ("__import__('time').sleep(1e6)", "time"),
        ("bytearray(1 << 32)", "MemoryError"),
        ("print(' ' * 100_000)", "output"),
    ],
)
async def test_a_limit_fails_a_program_that_is_otherwise_right(grade, suite, waste, why):
    program = f"{waste}\nfrom operator import add\n"
    program += "print(add(*map(int, input().split())))" if suite is ECHO else ""
    verdict = await grade(program, suite, cpu_seconds=0.3 if why == "time" else 10, max_output_bytes=50_000)
    assert (verdict.passed, why in verdict.failure) == (0, True)


@pytest.mark.parametrize(
    ("program", "passed"),
    [
        ("import sys\nprint('', sum(map(int, sys.stdin.read().split())), '\\n')\nsys.exit()", 2),
        ("import os\nprint(sum(map(int, os.read(0, os.fstat(0).st_size).split())))", 2),
        ("print(sum(map(int, open('/dev/stdin').read().split())))", 2),
        ("print(3)", 1),
        ("print(sum(map(int, input().split())))\n1 / 0", 0),
        ("print('passed')", 0),
    ],
)
async def test_cases_on_standard_input_are_counted(grade, program, passed):
    verdict = await grade(program, ECHO)
    assert (verdict.passed, verdict.correct) == (passed, passed == 2)


async def test_a_checker_decides_and_its_crash_on_an_output_is_a_failure(grade):
    suite = Suite(cases=[["12", "3"]], checker="def check(n, _, out): return int(n) % int(out) == 0")
    assert [(await grade(f"print({out})", suite)).correct for out in ("4", "5", "'x'")] == [
        True,
        False,
        False,
    ]
    with pytest.raises(SuiteError, match="could not be set up"):
        await grade("print(4)", Suite(cases=suite.cases, checker="import nothing_at_all"))


async def test_a_functions_cases_allow_for_json_and_for_floats(grade):
    suite = Suite(function="f", cases=[[[3], [0.3333333, {"1": [2]}]]])
    assert (await grade("def f(n): return 1 / n, {1: (2,)}", suite)).correct
    assert not (await grade("def f(n): return 0.33, {1: (2,)}", suite)).correct


@pytest.mark.parametrize(
    ("actual", "expected", "same"),
    [
        ("1  2\r\n3\n\n", "1 2 3", True),
        ("0.33333334", "0.333333333", True),
        ("2", "2.000", True),
        ("1.9999999999", "2", True),
        ("0.34", "0.33", False),
        ("1000000008", "1000000007", False),
        ("1000000008.0", "1000000007", False),
        ("10", "0010", False),
        ("nan", "1.5", False),
        ("1 2", "1", False),
        ("", "1", False),
        ("yes", "YES", False),
    ],
)
def test_output_is_compared_by_token(actual, expected, same):
    assert same_output(actual, expected) == same


@pytest.mark.parametrize(
    ("tagged", "reply", "program"),
    [
        (None, "```python\na()\n```\n```py\nb()\n```\n```text\nc\n```", "b()"),
        ("b()", "```python\na()\n```<answer>b()</answer>", "b()"),
        ("a()", "<answer>a()</answer>\n```python\nb()\n```", "b()"),
        ("see above", "```python\na()\n```\n<answer>see above</answer>", "a()"),
        ("```python\na()\n```", "<answer>```python\na()\n```</answer>", "a()"),
        (None, "a()", None),
    ],
)
def test_the_program_is_the_last_one_given(tagged, reply, program):
    assert find_program(tagged, reply) == program
