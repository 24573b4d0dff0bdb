"""Environments that hand each example to another environment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from ._env import Env
from ._records import Example


@runtime_checkable
class Delegator(Protocol):
    """An environment that hands each example to one of its parts, as `Mixture` does.

    Its `lifespan` opens the parts, and its `start` and `score_group` call theirs. It may also have
    `bundled_options()`: options that hold the built parts, where the user's own may name files that stay behind.
    """

    @property
    def parts(self) -> Sequence[Env]: ...

    def part_of(self, example: Example) -> Env: ...


def leaf_parts(env: Env) -> list[Env]:
    """Return the environments that really play: `env` itself, or its parts at any depth."""
    return [leaf for part in env.parts for leaf in leaf_parts(part)] if isinstance(env, Delegator) else [env]


def part_for(env: Env, example: Example) -> Env:
    """Return the one of `leaf_parts(env)` that plays an example."""
    return part_for(env.part_of(example), example) if isinstance(env, Delegator) else env
