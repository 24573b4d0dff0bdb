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


def part_name(env: Env, example: Example) -> str | None:
    """Name the part that plays an example: `math`, or `math-2` for the second of that name. None with no parts."""
    return names_of_parts(env)[id(part_for(env, example))] if hasattr(env, "part_of") else None


def names_of_parts(env: Env) -> dict[int, str]:
    """Return the name of each of `leaf_parts(env)`, by its `id`."""
    names, taken = {}, []
    for key, part in {id(part): part for part in leaf_parts(env)}.items():
        taken.append(part.name)
        names[key] = part.name if (count := taken.count(part.name)) == 1 else f"{part.name}-{count}"
    return names
