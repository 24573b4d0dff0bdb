"""From a published row to a prompt and a suite."""

import ast
import builtins
import contextlib
import json
import re
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import benchmax
from benchmax.utils import read_text, unpack_cell
from benchmax_code._suite import (
    Suite,
    SuiteError,
    bound_names,
    called_names,
    parse,
    program_names,
    root_name,
    used_names,
)

PROMPTS = ("prompt", "question", "problem", "task", "text", "description")
TESTS = ("test_list", "test", "tests", "test_cases", "input_output", "asserts", "check", "ground_truth")
SOLUTIONS = ("canonical_solution", "code", "solution", "solutions")
_APPS_FILES = ("question.txt", "input_output.json", "solutions.json", "starter_code.py")


def apps_folder(folder: Path) -> Iterator[dict[str, str]]:
    """The rows of APPS in its first form, with a folder for each problem."""
    for question in sorted(folder.glob("*/question.txt")):
        files = [question.with_name(name) for name in _APPS_FILES]
        row = {file.stem: read_text(file) if file.exists() else "" for file in files}
        yield {"problem_id": question.parent.name, **row}


def _first_filled(row: Mapping[str, Any], *columns: str) -> Any:
    """The first of these columns that holds something. Lists and objects may be printed into a cell."""
    value = next((row[name] for name in columns if row.get(name) not in (None, "", [])), "")
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):  # `unpack_cell` would leave a list of bare numbers as text.
            return json.loads(value)
    return unpack_cell(value)


def solutions_of(row: Mapping[str, Any]) -> list[str]:
    found = _first_filled(row, *SOLUTIONS)
    return [
        text for text in (found if isinstance(found, list) else [found]) if text and isinstance(text, str)
    ]


def read_task(row: Mapping[str, Any], text: str) -> tuple[str, Suite]:
    """Return the prompt and the suite for a row whose task is described by `text`."""
    if not any(name in row for name in (*TESTS, "inputs")):
        raise benchmax.DataError(
            "no tests. Name their column tests, or give it with --column answer=NAME; "
            f"this row has {', '.join(map(repr, row))}"
        )
    tests = _first_filled(row, *TESTS) or {name: _first_filled(row, name) for name in ("inputs", "outputs")}
    function = str(_first_filled(row, "entry_point", "function", "fn_name", "function_name")).strip()
    starter = _runnable(_first_filled(row, "starter_code", "starter"))
    if isinstance(tests, list) and all(isinstance(test, str) for test in tests):
        tests = "\n".join(tests)
    if not starter and re.search(r"^(def|class) \w", text, re.MULTILINE) and (starter := _runnable(text)):
        text = ""  # As in HumanEval, the prompt is the start of the program.
    if isinstance(tests, str):
        suite = _from_source(row, tests, function, starter)
    else:
        suite = _from_cases(tests, function, starter, _first_filled(row, "checker"))
    return _prompt(text, suite), suite


def _runnable(starter: str) -> str:
    """Starter code with a body for its last function and imports for its annotations. Empty if it is not code."""
    for source in (starter.rstrip(), starter.rstrip() + " ..."):
        with contextlib.suppress(SuiteError):
            tree = parse(source)
            missing = sorted((used_names(tree) - bound_names(tree)) & set(typing.__all__))
            return (f"from typing import {', '.join(missing)}\n\n" if missing else "") + source.lstrip("\n")
    return ""


def _from_source(row: Mapping[str, Any], source: str, function: str, starter: str) -> Suite:
    if not source.strip():
        raise SuiteError("it has no tests")
    setup = [_lines(_first_filled(row, name)).strip() for name in ("test_imports", "test_setup_code")]
    source = _without_program_imports("\n".join(filter(None, [*setup, source])))
    tree, solution = parse(source), ast.Module([], [])
    with contextlib.suppress(SuiteError):
        solution = parse("".join(solutions_of(row)[:1]))
    # MBPP's tests lean on what its solutions import.
    free = used_names(tree) - bound_names(tree)
    imports = [
        n for n in solution.body if isinstance(n, ast.Import | ast.ImportFrom) and bound_names(n) & free
    ]
    source = "\n".join([*map(ast.unparse, imports), source])
    function = function or _function_under_test(parse(source), parse(starter), solution)
    return Suite(function=function, source=source, starter=starter)


def _without_program_imports(source: str) -> str:
    """Drop `from solution import add`. The tests get the program's names without it."""
    tree = parse(source)
    kept = [n for n in tree.body if not (isinstance(n, ast.ImportFrom) and n.module == "solution")]
    return source if kept == tree.body else ast.unparse(ast.Module(kept, []))


def _function_under_test(tests: ast.Module, starter: ast.Module, solution: ast.Module) -> str:
    stated, solved = ([n.name for n in t.body if isinstance(n, ast.FunctionDef)] for t in (starter, solution))
    asserts = ast.Module([node for node in ast.walk(tests) if isinstance(node, ast.Assert)], [])
    called = [name for name in called_names(asserts) + called_names(tests) if name not in bound_names(tests)]
    own = [name for name in called if name in solved or not hasattr(builtins, name)]
    if not (found := stated[-1:] or own or solved[-1:] or called):
        raise benchmax.DataError("the tests do not show the function's name. Add a column entry_point")
    return found[0]


def _from_cases(tests: Any, function: str, starter: str, checker: str) -> Suite:
    try:
        if isinstance(tests, dict):
            function = tests.get("fn_name") or function
            if len(tests.get("inputs", ())) != len(tests.get("outputs", ())):
                raise SuiteError("its inputs and outputs differ in number")
            cases = list(zip(tests["inputs"], tests["outputs"], strict=True))
        else:
            cases = [_pair(case) if isinstance(case, dict) else case for case in tests]
        cases = [(given, expected) for given, expected in cases]
    except (KeyError, TypeError, ValueError):
        raise benchmax.DataError("tests must be Python, or pairs with an 'input' and an 'output'") from None
    if not cases:
        raise SuiteError("it has no tests")
    if not function:
        return Suite(cases=[[_lines(part) for part in case] for case in cases], checker=checker)
    if "class Solution" in starter and "." not in function:
        function = f"Solution().{function}"
    elif isinstance(tests, dict) and "fn_name" in tests and all(_is_wrapped(out) for _, out in cases):
        cases = [(given, expected[0]) for given, expected in cases]  # APPS's Codewars results are in lists.
    listed = [[given if isinstance(given, list) else [given], expected] for given, expected in cases]
    return Suite(function=function, cases=listed, starter=starter, checker=checker)


def _pair(case: dict[str, Any]) -> tuple[Any, Any]:
    output = next((name for name in ("output", "expected_output") if name in case), "expected")
    return case["input"], case[output]


def _is_wrapped(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1


def _lines(value: Any) -> str:
    return "\n".join(map(str, value)) + "\n" if isinstance(value, list) else str(value)


def _prompt(text: str, suite: Suite) -> str:
    if not suite.function:
        return f"{text.strip()}\n\nWrite a program that reads standard input and writes standard output."
    tree = parse(suite.source)
    names = program_names(tree, suite.function, parse(suite.starter))
    parts = [text.strip(), f"Write `{suite.function}`."]
    if others := [f"`{name}`" for name in names if name != root_name(suite.function)]:
        parts[-1] += f" The tests also use your {', '.join(others)}."
    asserts = [node for node in tree.body if isinstance(node, ast.Assert)]
    if suite.starter:
        parts[-1] += f" Complete this code:\n\n```python\n{suite.starter}\n```"
    elif len(asserts) > 1 and f"{suite.function}(" not in text:  # Nothing else shows the arguments.
        parts[-1] += f" For example:\n\n```python\n{ast.unparse(asserts[0])}\n```"
    return "\n\n".join(filter(None, parts))
