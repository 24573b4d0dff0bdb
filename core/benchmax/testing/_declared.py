"""What an environment and its plugins tell the audit: cheats to play, and checks that do not apply."""

from __future__ import annotations

from collections.abc import Mapping

from .._kernel._env import Env
from .._kernel._errors import DefinitionError, suggest
from .._kernel._records import Cheat
from ._catalog import FIXES


def _owners(env: Env) -> list[object]:
    return [*env.active_plugins.values(), env]


def added_cheats(env: Env) -> list[Cheat]:
    return [
        cheat
        for owner in _owners(env)
        if callable(offer := getattr(owner, "cheats", None))
        for cheat in offer()
    ]


def exceptions(env: Env) -> dict[str, str]:
    declared: dict[str, str] = {}
    for owner in _owners(env):
        own = getattr(owner, "check_exceptions", {})
        if not isinstance(own, Mapping) or not all(
            isinstance(why, str) and why.strip() for why in own.values()
        ):
            raise DefinitionError("check_exceptions maps the name of each check to a reason, in words.")
        declared |= own
    return declared


def check_names(declared: Mapping[str, str], env: Env) -> None:
    known = [*(name for name in FIXES if name != "definition"), *(cheat.name for cheat in added_cheats(env))]
    for name in declared:
        if name not in known:
            raise DefinitionError(
                f"check_exceptions names {name!r}, which is not a check. {suggest(name, known)}"
            )
