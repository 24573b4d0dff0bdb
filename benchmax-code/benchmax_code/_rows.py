"""From a published row to a prompt, a suite, and the tests that the prompt gives away."""

import ast
import builtins
import contextlib
import doctest
import json
import re
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

import benchmax
from benchmax.utils import read_text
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


def first(row: Mapping[str, Any], *columns: str) -> Any:
    """The first of these columns that holds something. Lists and objects may be JSON in a string."""
    value = next((row[name] for name in columns if row.get(name) not in (None, "", [])), "")
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


def solutions_of(row: Mapping[str, Any]) -> list[str]:
    found = first(row, *SOLUTIONS)
    return [
        text for text in (found if isinstance(found, list) else [found]) if text and isinstance(text, str)
    ]


def read_task(row: Mapping[str, Any], text: str) -> tuple[str, Suite]:
    """Return the prompt and the suite for a row whose task is described by `text`."""
    if not any(name in row for name in (*TESTS, "inputs")):
        raise benchmax.DataError(
            f"no tests. Name a column {', '.join(TESTS[:5])}; this row has {', '.join(map(repr, row))}"
        )
    tests = first(row, *TESTS) or {name: first(row, name) for name in ("inputs", "outputs")}
    function = str(first(row, "entry_point", "function", "fn_name", "function_name")).strip()
    starter = _runnable(first(row, "starter_code", "starter"))
    if isinstance(tests, list) and all(isinstance(test, str) for test in tests):
        tests = "\n".join(tests)
    if not starter and re.search(r"^(def|class) \w", text, re.MULTILINE) and (starter := _runnable(text)):
        text = ""  # As in HumanEval, the prompt is the start of the program.
    if isinstance(tests, str):
        suite = _from_source(row, tests, function, starter)
    else:
        suite = _from_cases(tests, function, starter, first(row, "checker"))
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
    source = "\n".join(filter(None, [*first(row, "test_imports"), first(row, "test_setup_code"), source]))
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
            cases = [(case["input"], case["output"]) if isinstance(case, dict) else case for case in tests]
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


def visible_tests(prompt: str, suite: Suite) -> Suite | None:
    """The tests that the prompt spells out, with the examples of a docstring."""
    if suite.cases:
        said = _squeeze(prompt, " " * (not suite.function))
        cases = [case for case in suite.cases if _spells(said, *_case_texts(suite.function, *case))]
        return attrs.evolve(suite, cases=cases) if cases else None
    said, tree, lines = _squeeze(prompt), parse(suite.source), []
    setup = [ast.unparse(node) for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and used_names(node.test):
            test = re.sub(r"\bcandidate\(", f"{suite.function}(", ast.unparse(node.test))
            if _spells(said, *map(_squeeze, test.partition(" == ")[::2])):
                lines.append(f"assert {test}")
    for node in ast.walk(parse(suite.starter)):
        with contextlib.suppress(ValueError):
            text = ast.get_docstring(node) if isinstance(node, ast.FunctionDef) else None
            lines += filter(None, map(_as_assert, doctest.DocTestParser().get_examples(text or "")))
    lines = [line for line in dict.fromkeys(lines) if f"{suite.function}(" in line]
    return attrs.evolve(suite, source="\n".join(setup + lines)) if lines else None


def _squeeze(text: str, gap: str = "") -> str:
    return gap + gap.join(text.replace('"', "'").split()) + gap


def _case_texts(function: str, given: Any, expected: Any) -> list[str]:
    if function:
        return [_squeeze(f"({repr(given)[1:-1]})"), _squeeze(repr(expected))]
    return [_squeeze(given, " "), _squeeze(expected, " ")]


def _spells(said: str, question: str, answer: str) -> bool:
    """Whether the text has the question, and its answer soon after."""
    _, found, rest = said.partition(question)
    return bool(found) and answer in rest[: len(answer) + 40]


def _as_assert(example: doctest.Example) -> str | None:
    claim = f"({example.source}) == ({example.want})" if example.want else example.source
    with contextlib.suppress(SuiteError):
        line = ast.unparse(parse(f"assert {claim}"))
        return line if " == " in line else None
    return None
