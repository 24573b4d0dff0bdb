"""Keeping an environment's trackers in this process while its rollouts are played in others."""

from __future__ import annotations

from typing import Any

import attrs

from .._kernel._delegation import leaf_parts
from .._kernel._env import Env
from .._kernel._hooks import collect_hooks
from .._loading._make import assigned_settings, rebuild
from .._loading._plugins import listed, note_wish


class _StandIn(Env):
    def __init__(self, env: Env, trackers: dict[str, object]) -> None:
        self._env, self.name, self.system_prompt = env, env.name, env.system_prompt
        self.reward_weights = env.effective_weights
        state = self._benchmax
        state.spec, state.skipped, state.plugins = env.spec, env._benchmax.skipped, trackers
        state.hooks = collect_hooks(self, env.name, {}, trackers)

    def implements(self, hook: str) -> bool:
        return self._env.implements(hook)


def split_trackers(env: Env) -> tuple[Env, Env]:
    """Return a copy of `env` to send elsewhere, without the caller's trackers, and a stand-in with only those.

    A tracker is a plugin whose hooks are `track` and perhaps `lifespan`. Opening the stand-in starts nothing
    else. Its `emit` reaches the trackers, and its `score_group` adds advantages but no rewards.
    """
    spec = env._benchmax.origin or env.spec
    holder = leaf_parts(env)[0]  # Every part has the caller's plugins, so the first stands for all.
    hooked = [(hook, impl.plugin) for hook, impls in holder._hooks.items() for impl in impls]
    wanted: dict[str, tuple[Any, dict[str, Any]]] = {}
    own = {note_wish(wanted, item) for item in listed(holder.plugins)}
    trackers: dict[str, object] = {}
    kept = []
    for item in spec.plugins:
        plugin = holder.active_plugins.get(name := note_wish(wanted, item))
        hooks = {hook for hook, owner in hooked if owner is plugin}
        if name not in own and hooks - {"lifespan"} == {"track"}:
            trackers[name] = plugin
        else:
            kept.append(item)
    options = {key: value for key, value in spec.options.items() if key.rpartition(".")[0] not in trackers}
    fresh = rebuild(attrs.evolve(spec, plugins=tuple(kept), options=options), env.name)
    if assigned := assigned_settings(env, fresh):
        fresh = rebuild(attrs.evolve(spec, plugins=tuple(kept), options=options | assigned), env.name)
    return fresh, _StandIn(env, trackers)
