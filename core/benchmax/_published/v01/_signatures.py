"""Telling what a reward of 0.1.x expects. One base class served several contracts, which differ only in signature."""

from __future__ import annotations

import ast
import functools
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..._kernel._errors import DefinitionError

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_TEXT_METHODS = set(dir(str)) - set(dir(list))
_READ_TEXT = {"search", "match", "fullmatch", "findall", "finditer", "sub", "split", "loads", "float", "int"}
_READ_MESSAGES = {"isinstance", "reversed", "enumerate"}
_KNOWN = {
    "compute_reward": ("rollout_id, messages, task", "rollout_id, completion, ground_truth"),
    "compute_group_reward": ("rollout_ids, messages_list, tasks", "rollout_ids, completions, ground_truths"),
}


@functools.cache
def takes_task(cls: type) -> bool | None:
    """Say whether a class is scored on a transcript and a task, or on a completion and a ground truth.

    None means that nothing in it tells, as when it inherits one of our rewards, which take either.
    """
    methods = [(base, name) for base in cls.__mro__ for name in _KNOWN if name in vars(base)]
    verdicts = {_method_takes_task(base, name) for base, name in methods} - {None}
    if len(verdicts) > 1:
        raise DefinitionError(f"The rewards of {cls.__name__} mix two releases. {_advice('compute_reward')}")
    return next(iter(verdicts), None)


def _method_takes_task(cls: type, method: str) -> bool | None:
    function = vars(cls)[method]
    signature = inspect.signature(getattr(function, "__func__", function))
    parameters = list(signature.parameters.values())[0 if isinstance(function, staticmethod) else 1 :]
    names = [p.name.lstrip("_") for p in parameters if p.kind not in _VARIADIC][:3]
    (_, messages, task), (_, completion, gold) = (text.split(", ") for text in _KNOWN[method])
    if gold in names or (completion in names and task not in names):
        return False
    if task in names or (messages in names and not any(names[2:])):
        return True
    if len(names) < 2 and "rollout" not in names and any(p.kind in _VARIADIC for p in parameters):
        return None
    raise DefinitionError(
        f"{cls.__name__}.{method}({', '.join(names)}) is not a signature that benchmax knows. {_advice(method)}"
    )


def _advice(method: str) -> str:
    newer, older = _KNOWN[method]
    return (
        f"Write {method}(self, {newer}, **kwargs), or {method}(self, {older}, **kwargs). "
        "A reward that takes one `rollout` needs the BaseEnv of benchmax.envs."
    )


def imports_older_names(cls: type) -> bool:
    """Say whether a class's own files use names that went away when tasks came."""
    files = [sys.modules.get(base.__module__) for base in cls.__mro__]
    authors = [vars(file) for file in files if file and not file.__name__.startswith("benchmax")]
    return any(name in names for names in authors for name in ("StandardizedExample", "log_env"))


def bind(
    method: Callable[..., Any], main: Mapping[str, Any], extras: Mapping[str, Any]
) -> tuple[list[Any], Any]:
    """Return the arguments for a call. One of `main` goes to the parameter of its name, or else of its place."""
    parameters = inspect.signature(method).parameters
    positional = [p.name for p in parameters.values() if p.kind < p.VAR_POSITIONAL]
    places = dict(zip(main, positional, strict=False))
    renamed = {key: name for key, name in places.items() if key not in parameters and name not in main}
    offered = {key: value for key, value in extras.items() if key not in (*main, "self")}
    offered |= {renamed.get(key, key): value for key, value in main.items()}
    arguments = []
    while positional and positional[0] in offered:
        arguments.append(offered.pop(positional.pop(0)))
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return arguments, {key: value for key, value in offered.items() if takes_all or key in parameters}


@functools.cache
def reads_text(function: Callable[..., Any]) -> bool:
    """Say whether a reward wants its `completion` as text, as up to 0.1.2.dev16, or as messages.

    What its code does with the parameter counts first, since annotations were often left out or out of date.
    """
    parameters = inspect.signature(function).parameters
    if "completion" not in parameters:
        return False
    uses = set(_uses(function, "completion", depth=2))
    return "messages" not in uses and (bool(uses) or parameters["completion"].annotation in (str, "str"))


def _uses(function: Callable[..., Any], name: str, depth: int) -> Iterator[str]:
    """Yield "text" or "messages" for each use of a parameter that only one of them allows."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return
    # After `completion = text_of(completion)`, the name means something else.
    assignments = [
        n for n in ast.walk(tree) if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == name
    ]
    end = min((node.end_lineno or 0 for node in assignments), default=sys.maxsize)

    def is_it(node: ast.AST) -> bool:
        if isinstance(node, ast.BoolOp):  # As in `completion or ""`.
            return is_it(node.values[0])
        return isinstance(node, ast.Name) and node.id == name and node.lineno <= end

    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value, attribute) if is_it(value) and attribute in _TEXT_METHODS:
                yield "text"
            case ast.Compare(left, [ast.In() | ast.NotIn()], [right]) if is_it(right) or is_it(left):
                yield "text"
            case ast.Subscript(value, index) if is_it(value) and not isinstance(index, ast.Slice):
                yield "messages"
            case ast.For(iter=source) | ast.comprehension(iter=source) if is_it(source):
                yield "messages"
            case ast.Call(callee, arguments) if places := [n for n, a in enumerate(arguments) if is_it(a)]:
                called = ast.unparse(callee).rpartition(".")[2]
                helper = getattr(inspect.unwrap(function), "__globals__", {}).get(ast.unparse(callee))
                if called in _READ_MESSAGES or called in _READ_TEXT:
                    yield "text" if called in _READ_TEXT else "messages"
                elif depth and inspect.isfunction(helper):
                    for inner in list(inspect.signature(helper).parameters)[places[0] :][:1]:
                        yield from _uses(helper, inner, depth - 1)
