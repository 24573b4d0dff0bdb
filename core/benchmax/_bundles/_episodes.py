"""The reference episodes in a bundle: recording them, and replaying them."""

from __future__ import annotations

import asyncio
import itertools
import math
import sys
from pathlib import Path
from typing import Any

from .._kernel._delegation import part_for
from .._kernel._env import Env
from .._kernel._errors import BundlingError
from .._kernel._play import play
from .._kernel._players import Player, ReferencePlayer
from .._kernel._records import Example, Outcome
from .._kernel._replay import replay
from .._kernel._rollout import STATEFUL_RESPOND, Rollout
from .._plumbing._json import dumps, loads
from ._load import load_bundle, unpack

EPISODES = "episodes.jsonl"


async def _say_the_gold(rollout: Rollout) -> str:
    return f"<answer>{rollout.example.ground_truth}</answer>"


async def record(env: Env, count: int) -> list[dict[str, Any]]:
    """Play the first examples. Only the player's own messages are kept: tool results may vary between runs."""
    examples = list(itertools.islice(env.examples(), count))
    episodes = []
    async with env:
        for example in examples:
            has_reference = hasattr(part_for(env, example), "reference")
            outcome = await play(env, example, ReferencePlayer() if has_reference else Player(_say_the_gold))
            if outcome.error:
                raise BundlingError(f"A reference episode failed: {outcome.error}")
            if not outcome.info.get("privileged"):
                said = [message for message in outcome.completion if message["role"] != "tool"]
                episodes.append(
                    {"example": example.to_json(), "completion": said, "rewards": outcome.rewards}
                    | ({"info": {STATEFUL_RESPOND: True}} if outcome.info.get(STATEFUL_RESPOND) else {})
                    | ({"game": _moves(outcome)} if outcome.role else {})
                )
    return episodes


def _moves(outcome: Outcome) -> dict[str, Any]:
    return {key: outcome.to_json().get(key) for key in ("role", "messages", "prompt_length", "conversations")}


async def _replay_all(env: Env, episodes: list[dict[str, Any]]) -> list[str]:
    faults = []
    # The bundle's own data is read again, so that a missing file shows, and so that paths in examples are local.
    ours = (
        {example.id: example for example in itertools.islice(env.examples(), 4 * len(episodes) + 16)}
        if episodes
        else {}
    )
    async with env:
        for episode in episodes:
            example, expected = Example.from_json(episode["example"]), episode["rewards"]
            label = f"example {example.source_id or example.id}"
            stored = {"rollout_id": "", "messages": episode["completion"], "info": episode.get("info", {})}
            stored |= episode.get("game", {})
            outcome = await replay(env, Outcome.from_json(stored, ours.get(example.id, example)))
            if outcome.rewards is None:
                faults.append(f"{label} is unscored: {outcome.error}")
            elif set(expected) != set(outcome.rewards) or not all(
                math.isclose(value, outcome.rewards[name], abs_tol=1e-6) for name, value in expected.items()
            ):
                faults.append(f"{label} scored {outcome.rewards}, not {expected}")
    return faults


def main() -> None:
    """Replay the bundle named first on the command line, and write the verdict to the file named second."""
    path = unpack(sys.argv[1])[0] / EPISODES
    episodes = [loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
    faults = asyncio.run(_replay_all(load_bundle(sys.argv[1]), episodes))
    Path(sys.argv[2]).write_bytes(dumps({"episodes": len(episodes), "faults": faults}))
