"""The tests of one task, and how they are made ready for the judge."""

import ast
import builtins
import functools
import marshal
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import attrs

import benchmax

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class SuiteError(benchmax.BenchmaxError):
    """The tests cannot be run, through no fault of the program."""


@attrs.frozen(kw_only=True)
class Suite:
    """The tests of one task: `source`, or else `cases`.

    Attributes:
        function: What the tests call, such as `add` or `Solution().add`. Without it, cases use standard streams.
        source: Python: asserts, `test_` functions, or a `check` function that takes the function.
        cases: Pairs of input and output: two texts, or a function's list of arguments and its result.
        starter: Code that runs first, and that the program may continue. The tests may use its functions.
        checker: Python that defines `check(input, expected, output)`, to judge cases with several right outputs.
    """

    function: str = ""
    source: str = ""
    cases: Sequence[Sequence[Any]] = ()
    starter: str = ""
    checker: str = ""

    def __attrs_post_init__(self) -> None:
        if bool(self.source.strip()) == bool(self.cases):
            raise SuiteError("a suite needs either source or cases")


def parse(source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # Published tests are full of strings such as "\d".
            return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise SuiteError(f"its code is not valid Python: {error}") from error


def bound_names(tree: ast.AST) -> set[str]:
    """Every name that the code defines, assigns or imports, in any scope."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*_DEFINITIONS, ast.ExceptHandler)):
            names.add(node.name or "")
        elif isinstance(node, ast.arg):
            names.add(node.arg)
    return names


def used_names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def called_names(tree: ast.AST) -> list[str]:
    """The names that the code calls without defining them, outermost first. Built-in ones are among them."""
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    bound = bound_names(tree)
    return list(
        dict.fromkeys(call.id for call in calls if isinstance(call, ast.Name) and call.id not in bound)
    )


def root_name(function: str) -> str:
    """`Solution`, for `Solution().add`."""
    return function.partition("(")[0].partition(".")[0]


def program_names(tree: ast.Module, function: str, starter: ast.Module) -> list[str]:
    """The names that the tests take from the program. The starter's helpers are not among them."""
    helpers = bound_names(starter) - {node.name for node in starter.body if isinstance(node, ast.ClassDef)}
    starred = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
    others = [name for name in called_names(tree) if name not in helpers and not hasattr(builtins, name)]
    return list(dict.fromkeys(filter(None, [root_name(function), *([] if starred and function else others)])))


def source_for_cases(suite: Suite, tolerance: float) -> str:
    """Write a function's cases as asserts."""
    lines = [suite.checker, "inf, nan = float('inf'), float('nan')"]
    for arguments, expected in suite.cases:
        call = f"{suite.function}({', '.join(map(repr, arguments))})"
        if suite.checker:
            lines.append(f"assert check({arguments!r}, {expected!r}, {call})")
        else:
            lines.append(f"assert __same__({call}, {expected!r}, {tolerance!r})")
    return "\n".join(lines)


@functools.lru_cache(maxsize=1024)
def compile_tests(source: str, function: str, starter: str) -> tuple[bytes, int]:
    """Return what the judge reads, and the number of tests."""
    tree, setup = parse(source), parse(starter)
    used, bound = used_names(tree), bound_names(tree)
    _refuse_what_needs_a_runner(tree, used)
    _refuse_what_cannot_fail(tree, f"{source} {starter}")
    wanted = [name for name in program_names(tree, function, setup) if name != "__same__"]
    if not (used - set(wanted)) & bound_names(setup) - bound:
        setup.body = []
    modules = sorted((used - bound - set(wanted)) & sys.stdlib_module_names)
    setup.body[:0] = parse("".join(f"import {name}\n" for name in modules)).body
    # A module that is missing here is no fault of the program, so it has to fail before that runs.
    setup.body += [node for node in tree.body if _is_import(node)]
    if "random" in source:
        setup.body += parse("__import__('random').seed(0)").body

    count = _mark_tests(tree.body)
    for node in [node for node in tree.body if isinstance(node, ast.FunctionDef)]:
        if node.name == "check" and _required_arguments(node) == 1:
            count += _mark_tests(node.body)
            if node.name not in used:
                tree.body += parse(f"check({function})").body
        elif node.name.startswith("test") and node.name not in used:
            tree.body += parse(f"{node.name}()").body
            if _asserts(node):
                tree.body[-1], count = _as_test(tree.body[-1]), count + 1
    try:
        with warnings.catch_warnings(action="ignore"):
            code = [
                compile(ast.fix_missing_locations(t), "<tests>", "exec", optimize=0) for t in (setup, tree)
            ]
    except SyntaxError as error:
        raise SuiteError(f"its code is not valid Python: {error}") from error
    return marshal.dumps((*code, wanted)), max(count, 1)


def _is_import(node: ast.AST) -> bool:
    return isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.module != "__future__")


def _refuse_what_needs_a_runner(tree: ast.Module, used: set[str]) -> None:
    """Refuse tests that only unittest or pytest would run. Leaving them out would pay for wrong programs."""
    if any(re.search(r"\bunittest\b", ast.unparse(node)) for node in ast.walk(tree) if _is_import(node)):
        raise SuiteError("its tests use unittest, and only plain asserts are supported")
    for node in (node for node in tree.body if isinstance(node, _DEFINITIONS)):
        is_plain = isinstance(node, ast.FunctionDef) and not _required_arguments(node)
        if node.name.lower().startswith("test") and node.name not in used and not is_plain:
            raise SuiteError(f"{node.name} needs pytest to run it, and only plain asserts are supported")


def _refuse_what_cannot_fail(tree: ast.Module, text: str) -> None:
    if not re.search("assert|raise|exit|fail", text):
        raise SuiteError("its tests assert nothing, so any program would pass")
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and isinstance(node.test, ast.Tuple):
            raise SuiteError(f"`{ast.unparse(node):.100}` is always true. Take away its outer brackets")


def _required_arguments(function: ast.FunctionDef) -> int:
    return len(function.args.args) - len(function.args.defaults)


def _asserts(statement: ast.stmt) -> bool:
    """Whether a statement asserts something. HumanEval's `assert True` is only a marker."""
    return any(isinstance(node, ast.Assert) and used_names(node.test) for node in ast.walk(statement))


def _mark_tests(body: list[ast.stmt]) -> int:
    """Make each statement that asserts a test of its own, which may fail without ending the rest."""
    places = [at for at, node in enumerate(body) if not isinstance(node, _DEFINITIONS) and _asserts(node)]
    for at in places:
        body[at] = _as_test(body[at])
    return len(places)


def _as_test(statement: ast.stmt) -> ast.stmt:
    label = ast.Constant(ast.unparse(statement)[:500])
    return ast.With([ast.withitem(ast.Call(ast.Name("__test__", ast.Load()), [label], []))], [statement])
