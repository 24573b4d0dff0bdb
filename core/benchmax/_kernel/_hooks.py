"""pluggy registers and validates hooks. This module orders them and makes them awaitable."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import pluggy

from .._plumbing._threads import as_async
from . import _hookspec
from ._errors import DefinitionError, suggest
from ._hookspec import HOOKS

_NESTING = ("provision", "lifespan")


class Implementation:
    """One plugin's version of one hook."""

    def __init__(self, impl: pluggy.HookImpl, hook: str, arguments: Sequence[str]) -> None:
        self.label = f"{impl.plugin_name}.{hook}"
        self.plugin: object = impl.plugin
        self.function: Callable[..., Any] = impl.function
        self._names = [name for name in inspect.signature(impl.function).parameters if name in arguments]
        self._async = as_async(impl.function)

    def call(self, arguments: dict[str, Any]) -> Any:
        return self.function(**{name: arguments[name] for name in self._names})

    async def run(self, arguments: dict[str, Any]) -> Any:
        return await self._async(**{name: arguments[name] for name in self._names})


class _Manager(pluggy.PluginManager):
    env: object

    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        # Only marked functions and the environment's hook names are touched: reading a property runs it.
        static = inspect.getattr_static(plugin, name, None)
        static = getattr(static, "__func__", static)
        if inspect.isroutine(static) and hasattr(static, "benchmax_impl"):
            return super().parse_hookimpl_opts(plugin, name)
        if plugin is not self.env or name not in HOOKS or static is None:
            return None
        if not inspect.isroutine(getattr(plugin, name)):
            raise DefinitionError(f"{type(plugin).__name__}.{name} is a hook, so it must be a method.")
        return {}


def collect_hooks(
    env: object, name: str, needed: dict[str, object], added: dict[str, object]
) -> dict[str, list[Implementation]]:
    """Return each hook's implementations in calling order, or raise DefinitionError."""
    manager = _Manager("benchmax")
    manager.env = env
    manager.add_hookspecs(_hookspec)
    plugins = [*needed.items(), *added.items()]
    label = f"environment {name}" if name in needed or name in added else name
    for plugin_name, plugin in [(label, env), *plugins]:
        try:
            manager.register(plugin, plugin_name)
        except (pluggy.PluginValidationError, ValueError) as error:
            raise DefinitionError(" ".join(str(error).split())) from error
        callers = manager.get_hookcallers(plugin) or []
        for caller in callers:
            if caller.name not in HOOKS:
                raise DefinitionError(
                    f"{plugin_name} implements an unknown hook {caller.name!r}. {suggest(caller.name, HOOKS)}"
                )
        if not callers and (unmarked := [hook for hook in HOOKS if callable(getattr(plugin, hook, None))]):
            raise DefinitionError(f"Mark {plugin_name}.{unmarked[0]} with @benchmax.hookimpl.")
    hooks = {}
    for hook in HOOKS:
        caller = getattr(manager.hook, hook)
        order = [*needed, label, *added] if hook in _NESTING else [label, *needed, *added]
        ranks = {plugin_name: rank for rank, plugin_name in enumerate(order)}
        impls = sorted(caller.get_hookimpls(), key=lambda i: (i.trylast - i.tryfirst, ranks[i.plugin_name]))
        for impl in impls:
            _validate(impl, hook, caller.spec.argnames)
        hooks[hook] = [Implementation(impl, hook, caller.spec.argnames) for impl in impls]
    return hooks


def _validate(impl: pluggy.HookImpl, hook: str, arguments: Sequence[str]) -> None:
    label = f"{impl.plugin_name}.{hook}"
    function = inspect.unwrap(impl.function)
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if impl.wrapper or impl.hookwrapper:
        raise DefinitionError(f"{label} is a hook wrapper. Those cannot await; use provision or lifespan.")
    if hook in _NESTING and not yields:
        raise DefinitionError(f"{label} must yield once: set up, yield the resource, then clean up.")
    if yields and hook not in _NESTING and (hook != "tools" or inspect.isasyncgenfunction(function)):
        raise DefinitionError(f"{label} must return its result, not yield it.")
    if hook == "preprocess" and inspect.iscoroutinefunction(function):
        raise DefinitionError(f"{label} must be a plain def: data is read outside the event loop.")
    for name, parameter in inspect.signature(impl.function).parameters.items():
        if (
            parameter.kind is parameter.KEYWORD_ONLY
            and name not in arguments
            and parameter.default is parameter.empty
        ):
            raise DefinitionError(f"{label} takes {name!r}, but the hook offers {', '.join(arguments)}.")
