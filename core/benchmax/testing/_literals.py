"""The strings, patterns and numbers that an environment's own code holds. A learner stumbles on them in time."""

from __future__ import annotations

import collections
import inspect
import re
import sys
import types
import warnings
from collections.abc import Iterable, Iterator
from re import _parser  # type: ignore[attr-defined, unused-ignore]
from typing import Any

import attrs

from .._kernel._env import Env
from .._plumbing._secrets import is_secret, scrub

GAP = "\ue000"  # Stands for free text in the sample of a pattern.
_MOST_OBJECTS, _MOST_ITEMS, _LONGEST = 3000, 40, 120
_SCORING = ("reward", "compute_reward", "group_reward", "respond")
_PATTERN_SIGN = re.compile(r"\\[dswbSW]|\.[*+]|\(\?|\[[^]]+\][*+]|\(.*\|.*\)|\w\|\w")


@attrs.frozen
class Literals:
    """Those nearest to the reward come first. `samples` are texts that its patterns match."""

    texts: list[str]
    samples: list[str]
    numbers: list[float]


def scoring_functions(env: Env) -> list[Any]:
    owners = [env._benchmax.authored, env, *env.active_plugins.values()]
    return [found for owner in owners for name in _SCORING if callable(found := getattr(owner, name, None))]


def literals_of(functions: Iterable[Any]) -> Literals:
    texts: dict[str, None] = {}
    samples: dict[str, None] = {}
    numbers: dict[float, None] = {}
    for value in _reachable(functions):
        if isinstance(value, int | float):
            numbers[value] = None
        elif isinstance(value, re.Pattern) or _PATTERN_SIGN.search(value):
            samples |= dict.fromkeys(_samples(getattr(value, "pattern", value)))
        elif value.strip() and len(value) <= _LONGEST and scrub(value) == value:
            texts[value] = None
    return Literals(list(texts), list(samples), list(numbers))


def _is_foreign(module: object) -> bool:
    top = str(module).partition(".")[0]
    return top == "benchmax" or (top in sys.stdlib_module_names and top != "__main__")


def _reachable(functions: Iterable[Any]) -> Iterator[Any]:
    """Follow the names that functions use, breadth first, through the author's code. None of it is run."""
    waiting = collections.deque(functions)
    seen: dict[int, Any] = {}  # It holds each value, so that no id is used again.
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.popleft()
        if id(value) in seen or isinstance(value, bool):
            continue
        seen[id(value)] = value
        if isinstance(value, str | int | float) or (
            isinstance(value, re.Pattern) and isinstance(value.pattern, str)
        ):
            yield value
        elif isinstance(value, set | frozenset):
            waiting += sorted(value, key=repr)[:_MOST_ITEMS]
        elif isinstance(value, list | tuple):
            waiting += value[:_MOST_ITEMS]
        elif isinstance(value, dict):
            pairs = zip(range(_MOST_ITEMS), value.items(), strict=False)
            waiting += [part for _, pair in pairs if not is_secret(str(pair[0]), pair[1]) for part in pair]
        elif isinstance(value, types.MethodType | types.FunctionType):
            waiting += _used_by(value)


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _used_by(callable_: Any) -> Iterator[Any]:
    owner, function = getattr(callable_, "__self__", None), inspect.unwrap(callable_)
    function = getattr(function, "__func__", function)
    if not isinstance(function, types.FunctionType) or _is_foreign(function.__module__):
        return
    codes = list(_codes(function.__code__))
    yield from (constant for code in codes for constant in code.co_consts if constant != function.__doc__)
    yield from function.__defaults__ or ()
    names = list(dict.fromkeys(name for code in codes for name in code.co_names))
    named = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    named += inspect.getclosurevars(function).nonlocals.items() if function.__closure__ else []
    named += [("self", owner)]
    for name, holder in named[:]:
        named += _members(holder, names, depth=2 if name == "self" else 1)
    yield from (value for name, value in named if not is_secret(name, value))


def _members(holder: Any, names: list[str], depth: int) -> Iterator[tuple[str, Any]]:
    """Those attributes of a module, class or object that have one of the names."""
    is_module = inspect.ismodule(holder)
    home = holder.__name__ if is_module else (holder if inspect.isclass(holder) else type(holder)).__module__
    if not depth or _is_foreign(home):
        return
    bases = inspect.getmro(holder if inspect.isclass(holder) else type(holder))
    spaces = [vars(it) for it in (holder, *bases) if type(it).__dictoffset__]
    for name in names:
        if (value := next((space[name] for space in spaces if name in space), None)) is None:
            continue
        value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        is_method = isinstance(value, types.FunctionType) and not is_module
        yield name, types.MethodType(value, holder) if is_method else value
        yield from _members(value, names, depth - 1)


def _samples(pattern: str) -> list[str]:
    """A short match for each of a pattern's first few alternatives."""
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _parser.parse(pattern)
    except (re.error, RecursionError, OverflowError):
        return []
    found = (_sample(parsed, choice) for choice in range(4))
    return [text for text in dict.fromkeys(found) if text.strip(f" {GAP}") and len(text) <= 4 * _LONGEST]


def _sample(parsed: Any, choice: int) -> str:
    pieces = []
    for operation, argument in parsed:
        kind = str(operation)
        if kind == "LITERAL":
            pieces.append(chr(argument))
        elif kind == "RANGE":
            pieces.append(chr(argument[1]))
        elif kind == "CATEGORY":
            pieces.append({"CATEGORY_DIGIT": "19"[choice % 2], "CATEGORY_SPACE": " "}.get(str(argument), "a"))
        elif kind in ("ANY", "NOT_LITERAL", "NEGATE"):
            pieces.append(GAP)
        elif kind == "IN":
            pieces.append(GAP if "CATEGORY_NOT_SPACE" in str(argument) else _sample(argument[:1], choice))
        elif kind == "BRANCH":
            pieces.append(_sample(argument[1][choice % len(argument[1])], choice))
        elif kind == "SUBPATTERN":
            pieces.append(_sample(argument[3], choice))
        elif kind.endswith("_REPEAT"):
            once = _sample(argument[2], choice)
            # Digits are repeated to give larger numbers too, as for a score that the model states.
            least = choice if once.isdigit() else 0
            pieces.append(GAP if once == GAP else once * min(max(argument[0], least), argument[1], _LONGEST))
    return "".join(pieces)
