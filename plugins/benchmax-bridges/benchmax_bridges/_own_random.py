"""A random generator for each rollout, in code that was written to use the process's one.

Games call `random.seed` and `random.choice`. Swapping the global state around each move would not be enough,
since a trainer's threads draw from it too. So the names `random` and `np` in a game's modules are replaced by
stand-ins, which go to the generators of the rollout that is moving, and otherwise to the real modules.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import random
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any


class OwnRandom:
    """One rollout's generators. They give what the global ones give after `random.seed(seed)`."""

    def __init__(self, seed: int) -> None:
        self._seed, self.python = seed, random.Random(seed)

    @functools.cached_property
    def numpy(self) -> Any:
        return sys.modules["numpy"].random.RandomState(self._seed % 2**32)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: contextvars.ContextVar[OwnRandom | None] = contextvars.ContextVar("own_random", default=None)


class StandIn:
    """A module with some of its names replaced."""

    def __init__(self, module: ModuleType, **replaced: Any) -> None:
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


class _RandomStandIn(StandIn):
    """Stands in for `random` or `numpy.random`."""

    def __getattr__(self, name: str) -> Any:
        if (own := _current.get()) is not None:
            generator = own.python if self._module is random else own.numpy
            if not name.startswith("_") and hasattr(generator, name):
                return getattr(generator, name)
        return getattr(self._module, name)


def modules_of(package: str) -> list[ModuleType]:
    return [module for name, module in list(sys.modules.items()) if f"{name}.".startswith(f"{package}.")]


def redirect_random(module: ModuleType) -> None:
    """Make a module draw from the `OwnRandom` in use. Doing it twice is harmless."""
    numpy = sys.modules.get("numpy")
    for name, value in list(vars(module).items()):
        if value is random or (numpy and value is sys.modules.get("numpy.random", random)):
            setattr(module, name, _RandomStandIn(value))
        elif numpy and value is numpy:
            setattr(module, name, StandIn(numpy, random=_RandomStandIn(numpy.random)))
        elif getattr(value, "__self__", None) is random.random.__self__:  # type: ignore[attr-defined]
            setattr(module, name, functools.partial(_draw, value.__name__))  # `from random import choice`


def _draw(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(_RandomStandIn(random), name)(*args, **kwargs)
