"""Who plays, besides the model: an agent around it, or opponents in some of a game's roles."""

from __future__ import annotations

import contextlib
import copy
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import attrs

from .._kernel._delegation import leaf_parts
from .._kernel._env import Env
from .._kernel._errors import DefinitionError, UsageError, suggest
from .._kernel._players import Player
from .._kernel._records import Policy, Reply, Request
from .._loading._discovery import entries, load_entry
from .._loading._importer import split_file_name
from .._loading._plugins import load_named
from .._models._endpoint import Endpoint
from .._models._policies import describe_policy, opened
from .._plumbing._threads import as_async
from ._cast_digest import cast_digest
from ._game import Game

_AT_URL = re.compile(r"(.+?)@(https?://.+)")


class Cast:
    """What `--agent`, `--agent-command` and `--role` choose. `around(policy)` gives what to play with.

    Args:
        agent: A function, or `file.py:function`.
        agent_command: A shell command.
        roles: For each role that the policy does not play: a policy, a function from a `Request` to text,
            `file.py:NAME` for either, `POLICY:NAME` as in `local:NAME`, or `MODEL@URL`. It may also be
            a list of `ROLE=MODEL` texts.
        sampling: For the opponents that are named as models.
        served: Makes the policy for a bare model name, such as one on the run's own server.
    """

    def __init__(
        self,
        env: Env,
        *,
        agent: str | Callable[..., Any] | None = None,
        agent_command: str | None = None,
        roles: Mapping[str, Any] | Sequence[str] = (),
        sampling: Mapping[str, Any] | None = None,
        served: Callable[[str], Policy] | None = None,
    ) -> None:
        self._agent: Any = None
        if agent is not None or agent_command is not None:
            _require_room_for_agent(env)
            agent = _anchored(agent) if isinstance(agent, str) else agent
            self._agent = load_entry("agents", "gateway")(function=agent, command=agent_command)
        players = roles if isinstance(roles, Mapping) else dict(map(_role_and_player, roles))
        _require_roles(env, players)
        self._opponents = {
            role: _opponent(role, player, sampling or {}, served) for role, player in players.items()
        }
        self._names = {
            role: _anchored(player) if isinstance(player, str) else describe_policy(player)["model"]
            for role, player in players.items()
        }
        self._digest = cast_digest([agent, *players.values()], agent_command)

    def describe(self) -> dict[str, Any]:
        """Return the facts for `run.json`."""
        facts = {"agent": self._agent and self._agent.name, "roles": self._names, "cast_digest": self._digest}
        return {key: value for key, value in facts.items() if value}

    def around(self, policy: Policy) -> Policy | Player:
        """Return the policy inside the agent, or beside the opponents. With neither, it is the policy itself."""
        if self._agent:
            agent = copy.copy(self._agent)
            agent.policy, agent.facts = policy, describe_policy(policy) | self.describe()
            return agent  # type: ignore[no-any-return]
        return _WithOpponents(policy, self._opponents, self.describe()) if self._opponents else policy

    def trained_roles(self, env: Env) -> list[str]:
        """Return the roles of `env` that the policy plays. There are none unless it is a `Game`."""
        return [role for role in env.roles if role not in self._opponents] if isinstance(env, Game) else []


class _WithOpponents:
    def __init__(self, policy: Policy, opponents: Mapping[str, Any], facts: dict[str, Any]) -> None:
        self._policy, self._opponents = policy, opponents
        self._facts, self.fixed_roles = facts, facts["roles"]
        self._open: list[contextlib.AsyncExitStack] = []

    def describe(self) -> dict[str, Any]:
        return describe_policy(self._policy) | self._facts

    async def __call__(self, request: Request) -> Reply:
        if (opponent := self._opponents.get(request.role or "")) is None:
            return await self._policy(request)
        is_async = inspect.iscoroutinefunction(type(opponent).__call__)
        reply = await (opponent if is_async else as_async(opponent))(request)
        if isinstance(reply, str):
            return Reply(message={"role": "assistant", "content": reply})
        if not isinstance(reply, Reply):
            raise DefinitionError(f"The opponent {request.role} gave {reply!r:.80}, not text or a Reply.")
        return attrs.evolve(reply, tokens=None)  # So that no trainer can learn from them.

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            for policy in (self._policy, *self._opponents.values()):
                await stack.enter_async_context(opened(policy))
            self._open.append(stack.pop_all())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._open.pop().aclose()


def _require_room_for_agent(env: Env) -> None:
    if not any(entry.name == "gateway" for entry in entries("agents")):
        raise UsageError("An agent needs the plugin benchmax-agents, which is not installed.")
    for part in leaf_parts(env):
        if isinstance(part, Game):
            raise UsageError(f"{part.name} has roles, which an agent cannot play. Give it a model.")
        if type(part).drive is not Env.drive:
            raise UsageError(f"{part.name} runs a loop of its own, so an agent cannot take that over.")


def _anchored(name: str) -> str:
    """A file is named in full, so that a resume from another folder or from `config.toml` sees the same name."""
    return os.path.abspath(os.path.expanduser(name)) if split_file_name(name) else name


def _role_and_player(pair: str) -> tuple[str, str]:
    role, equals, player = pair.partition("=")
    if not equals:
        raise UsageError(f"Write --role NAME=MODEL, not {pair!r}.")
    return role.strip(), player.strip()


def _require_roles(env: Env, fixed: Mapping[str, Any]) -> None:
    games = [part for part in leaf_parts(env) if isinstance(part, Game)]
    known = {role for game in games for role in game.roles}
    for role in fixed.keys() - known:
        raise UsageError(f"{env.name} has no role {role!r}. {suggest(role, known)}")
    for game in games:
        if game.roles and set(game.roles) <= set(fixed):
            raise UsageError(f"Every role of {game.name} has an opponent. Leave one for the model.")


def _opponent(
    role: str, player: Any, sampling: Mapping[str, Any], served: Callable[[str], Policy] | None
) -> Any:
    if isinstance(player, str):
        scheme, colon, rest = player.partition(":")
        if at_url := _AT_URL.fullmatch(player):
            player = Endpoint(at_url[1], base_url=at_url[2], **sampling)
        elif split_file_name(player):
            player = load_named("policies", player)
        elif colon and scheme in _policies_with_no_server():
            player = load_entry("policies", scheme)(rest, **sampling)
        elif served and player:
            player = served(player)
        else:
            raise UsageError(
                f"Cannot tell where {player!r} is, for the role {role}. "
                "Write MODEL@URL, local:NAME or file.py:function."
            )
    if not callable(player):
        raise UsageError(f"The opponent for {role} is no policy or function. Write file.py:function.")
    return player


def _policies_with_no_server() -> list[str]:
    names = [entry.name for entry in entries("policies")]
    return [
        name for name in names if "base_url" not in inspect.signature(load_entry("policies", name)).parameters
    ]
