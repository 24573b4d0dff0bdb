"""TextArena's games."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import benchmax

from ._seeded import Seeded, note_observation, require_same_episode, seed_of
from ._textarena_game import RunningGame, prepare


class TextArena(Seeded):
    """A TextArena game. Each example is a seed, and the reward is the game's own.

    Args:
        game: A registered id, such as `Sudoku-v0`. For your own, `file.py:ID`, where the file registers that id.
        players: How many play. By default, the fewest that the game takes.
        config: Arguments for the game's constructor, such as `{"max_turns": 20}`.
    """

    name = "textarena"
    system_prompt = (
        "You are playing a text game. End each reply with one move, in the format that the game asks for."
    )
    max_turns = 200

    def __init__(
        self, *, game: str, players: int | None = None, config: dict[str, Any] | None = None, **sizes: int
    ) -> None:
        super().__init__(**sizes)
        self._require("textarena")
        file = self._import_file("game", game)
        self._game, self._config = (file.name or "") if file else game, config or {}
        self._players = prepare(self._game, self._config, players)
        # Only now is it known whether this environment has roles.
        self.__class__ = _OnePlayer if self._players == 1 else _SeveralPlayers

    def rows(self, split: str) -> Iterator[dict[str, Any]]:
        return ({"seed": seed} for seed in self._seeds(split))

    def preprocess(self, example: benchmax.Example) -> benchmax.Example:
        seed = seed_of(example)
        label = [{"role": "user", "content": f"{self._game}, seed {seed}"}]
        return benchmax.Example(source_id=f"{self._game}-{seed}", messages=label, info={"seed": seed})

    def provision(self, rollout: benchmax.Rollout) -> Iterator[RunningGame]:
        game = RunningGame(self._game, self._config, self._players, seed_of(rollout.example))
        # With several players, each is told the rules at its first turn.
        rollout.set_prompt(game.news if self._players == 1 else "")
        yield game


class _OnePlayer(TextArena):
    """A TextArena game for one player."""

    def respond(self, rollout: benchmax.Rollout) -> str | None:
        game = rollout.resource(RunningGame)
        game.move(rollout.reply)
        note_observation(rollout, game.news)
        return game.news if game.rewards is None else None

    def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        require_same_episode(rollout)
        game = rollout.resource(RunningGame)
        if rollout.stop_reason == benchmax.StopReason.FINISHED:
            # A trainer that keeps the transcript itself hands its moves over only now.
            said = [message for message in rollout.completion if message["role"] == "assistant"]
            for message in said[game.moves :]:
                if game.rewards is None and not message.get("tool_calls"):
                    game.move(benchmax.visible_text(message["content"], self.thinking_marks).strip())
        game.give_up()
        rollout.info["ending"] = game.reason
        return {"game": (game.rewards or {})[0]}


class _SeveralPlayers(TextArena, benchmax.Game):
    """A TextArena game for several players, whose roles are player0, player1 and so on."""

    @property
    def roles(self) -> list[str]:  # type: ignore[override]
        return [f"player{number}" for number in range(self._players)]

    def turn(self, rollout: benchmax.Rollout) -> tuple[str, str] | None:
        game = rollout.resource(RunningGame)
        if rollout.role is not None:
            game.move(rollout.reply)
        return (self.roles[game.player], game.news) if game.rewards is None else None

    def reward(self, rollout: benchmax.Rollout) -> dict[str, dict[str, float]]:
        game = rollout.resource(RunningGame)
        # The limit on turns counts every player's, so reaching it is nobody's loss.
        if rollout.stop_reason != benchmax.StopReason.MAX_TURNS_EXCEEDED:
            game.give_up()
        rollout.info["ending"] = game.reason
        return {role: {"game": (game.rewards or {}).get(number, 0)} for number, role in enumerate(self.roles)}
