"""Which of a task's tests its prompt gives away. Only those may be run by the model's tool."""

import ast
import contextlib
import doctest
import re
from typing import Any

import attrs

from benchmax_code._suite import Suite, SuiteError, parse, used_names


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
