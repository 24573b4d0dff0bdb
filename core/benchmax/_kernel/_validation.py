"""The author's mistakes that show without running anything."""

from __future__ import annotations

import functools
import inspect
import math
from typing import TYPE_CHECKING

from ._errors import DefinitionError
from ._tracking import logger

if TYPE_CHECKING:
    from ._env import Env

_POSITIVE = ("max_turns", "max_result_chars", "timeout_seconds", "reward_timeout_seconds", "idle_seconds")
# The methods that benchmax calls: their arguments, and whether they are async (None when either will do).
_METHODS: dict[str, tuple[tuple[str, ...], bool | None]] = {
    "rows": (("split",), False),
    "read": (("data", "split"), False),
    "examples": (("split",), False),
    "start": (("example",), True),
    "drive": (("rollout", "policy"), True),
    "score_group": (("outcomes",), True),
    "reference": (("rollout",), None),
    "initial_messages": (("example",), False),
    "implements": (("hook",), False),
    "run_group": (("example", "policy"), True),
    "reports": ((), False),
    "emit": (("kind", "rollout_id"), False),
}
# Only plugins, hosts and trainers use these members, so an environment that hides one may well run.
_SELDOM_USED = {"plugin": ("wanted",), "resource": ("kind",), "digest": None, "origin": None}


def name_clash(env: Env, name: str) -> DefinitionError:
    return DefinitionError(
        f"{type(env).__name__}.{name} clashes with benchmax.Env's own {name!r}. Give yours another name."
    )


def validate(env: Env, base: type) -> None:
    """Raise DefinitionError for the first mistake. `base` is `Env`, which imports this module."""
    _check_names(env, base)
    if not hasattr(env, "part_of") and not env.implements("reward") and not env.implements("group_reward"):
        raise DefinitionError(f"{env.name} has no reward. Give it a method `reward(self, rollout)`.")
    for name in _POSITIVE:
        value = getattr(env, name)
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise DefinitionError(f"{name} must be a finite number above 0, not {value!r}.")
    if (budget := env.max_tool_calls) is not None and not (isinstance(budget, int | float) and budget >= 0):
        raise DefinitionError(f"max_tool_calls must be None or a number from 0 up, not {budget!r}.")
    for pair in env.thinking_marks:
        if isinstance(pair, str) or len(pair) != 2 or not all(isinstance(m, str) and m.strip() for m in pair):
            raise DefinitionError(
                f"thinking_marks holds pairs of an opening and a closing mark, not {pair!r}."
            )
    # A property may be costly, such as one that describes a database, so it is left until it is needed.
    lazy = isinstance(inspect.getattr_static(env, "system_prompt"), property | functools.cached_property)
    if not lazy and not isinstance(env.system_prompt, str | None):
        raise DefinitionError(f"system_prompt must be text, not {type(env.system_prompt).__name__}.")
    for name, weight in env.effective_weights.items():
        if not isinstance(weight, int | float) or not math.isfinite(weight):
            raise DefinitionError(
                f"The weight of the reward {name!r} must be a finite number, not {weight!r}."
            )


def _check_names(env: Env, base: type) -> None:
    """Find a member of the base class that an author's attribute or method hides by accident."""
    for name, ours in vars(base).items():
        theirs, takes = inspect.getattr_static(env, name, ours), _SELDOM_USED.get(name)
        if isinstance(ours, property) and not isinstance(theirs, property | functools.cached_property):
            # A plain value of the right type, such as a list of tool definitions, is an override.
            if name in _SELDOM_USED:
                logger.warning("%s", name_clash(env, name))
            elif name == "spec" or name.startswith("_") or not isinstance(theirs, list | dict):
                raise name_clash(env, name)
        elif takes and not _fits(getattr(env, name), takes, False):
            logger.warning("%s", name_clash(env, name))
    for name, (arguments, is_async) in _METHODS.items():
        # With no data to read, a method called `read` is free to be a tool.
        if (name == "read" and env.spec.data is None) or (method := getattr(env, name, None)) is None:
            continue
        if not _fits(method, arguments, is_async):
            raise DefinitionError(
                f"benchmax calls {env.name}.{name} as `{'async ' * bool(is_async)}def {name}(self, "
                f"{', '.join(arguments)})`. Write it so, or give yours another name."
            )


def _fits(method: object, arguments: tuple[str, ...], is_async: bool | None) -> bool:
    if not callable(method):
        return False
    try:
        inspect.signature(method, follow_wrapped=False).bind(*arguments)
    except TypeError:
        return False
    layers = (method, inspect.unwrap(method))
    if is_async:
        return any(map(inspect.iscoroutinefunction, layers))
    return is_async is None or not (inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method))
