"""One TextArena game in progress."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import benchmax

from ._bridge import did_you_mean
from ._own_random import OwnRandom, StandIn, modules_of, redirect_random

_MOST_PLAYERS = 15
_MOST_PASSES = 1000


class RunningGame:
    """A game with its own random generator. Its methods block."""

    def __init__(self, game: str, config: dict[str, Any], players: int, seed: int) -> None:
        import textarena

        self._random, self._players = OwnRandom(seed), players
        self._shown: dict[int, str] = {}
        self.rewards: dict[int, float] | None = None  # Set when the game is over.
        self.reason = ""
        self.moves = 0
        with self._random.in_use():
            self._game = textarena.make(game, **config)
            self._game.reset(num_players=players, seed=seed)
            # Some games take no notice of how many players they are given.
            if (seated := self._game.state.num_players) != players:
                raise ValueError(f"It has {seated} players, not {players}.")
            self._look()

    def _look(self) -> None:
        """Set `player`, and `news` to what that player has not been shown yet."""
        self.player, view = self._game.get_observation()
        if not isinstance(view, str):  # A game with no wrappers gives the new messages alone.
            self.news = "\n".join(str(message[1]) for message in view) or "It is your turn."
            return
        # Most wrappers repeat the whole game each time. The model has that in its conversation already.
        news, self._shown[self.player] = view.removeprefix(self._shown.get(self.player, "")), view
        self.news = news.strip() or view.strip()

    def move(self, text: str) -> None:
        """Play a move. One that crashes the game loses it, or else a model could crash a game that it is losing."""
        mover, self.moves = self.player, self.moves + 1
        try:
            with self._random.in_use():
                done, _ = self._game.step(text)
                if not done:
                    return self._look()
                rewards, details = self._game.close()
                self.rewards = {player: float(rewards[player]) for player in range(self._players)}
                self.reason = str(details.get(mover, {}).get("reason", ""))
        except Exception as error:
            self._lose(mover, f"The game crashed on the move: {error!r}")
        return None

    def give_up(self) -> None:
        """End an unfinished game by its own rules: whoever is to move says nothing, until it is over."""
        quitter = self.player
        for _ in range(_MOST_PASSES):
            if self.rewards is not None or self.player != quitter:
                break
            self.move("")
        if self.rewards is None:
            self._lose(quitter, "The player stopped before the game was over.")

    def _lose(self, loser: int, reason: str) -> None:
        others = 1.0 if self._players == 2 else 0.0
        self.rewards = {player: -1.0 if player == loser else others for player in range(self._players)}
        self.reason = reason


def prepare(game: str, config: dict[str, Any], players: int | None) -> int:
    """Import a game and try it, and return how many play it: `players`, or else the fewest that it takes."""
    from textarena.envs.registration import ENV_REGISTRY

    if game not in ENV_REGISTRY:
        raise benchmax.UsageError(f"TextArena has no game {game!r}. {did_you_mean(game, ENV_REGISTRY)}")
    entry = ENV_REGISTRY[game].entry_point
    refusals: list[Exception] = []
    with contextlib.redirect_stdout(sys.stderr):  # Some print as they are imported.
        try:
            _isolate(entry.partition(":")[0] if isinstance(entry, str) else entry.__module__, game)
            for count in [players] if players else range(1, _MOST_PLAYERS + 1):
                try:
                    RunningGame(game, config, count, seed=0)
                except (AssertionError, ValueError) as error:
                    refusals.append(error)
                else:
                    return count
        except (ImportError, LookupError, OSError, SyntaxError, TypeError) as error:
            refusals.insert(0, error)
    raise benchmax.UsageError(f"The game {game} cannot start: {' '.join(str(refusals[0]).split())[:500]}")


def _isolate(name: str, game: str) -> None:
    own = importlib.import_module(name)
    if "OpenRouter" in inspect.getsource(own):
        raise benchmax.UsageError(
            f"The game {game} asks a hosted model to judge it. An outage there would be scored as a lost game."
        )
    for module in [own, *modules_of("textarena")]:
        redirect_random(module)
        if module is own or module.__name__.startswith("textarena.envs."):
            vars(module).setdefault("print", _print_to_stderr)
        if inspect.ismodule(nltk := vars(module).get("nltk")):
            vars(module)["nltk"] = StandIn(nltk, download=functools.partial(_download_once, nltk.download))


def _print_to_stderr(*values: Any, **settings: Any) -> None:
    """Some games print as they are played, and standard output is for results."""
    print(*values, **{"file": sys.stderr, **settings})


_asked_for: set[str] = set()


def _download_once(download: Callable[..., Any], wanted: Any, **_: Any) -> None:
    """Word games ask NLTK's server for their word lists each time that one is made."""
    if str(wanted) not in _asked_for:
        download(wanted, quiet=True)
        _asked_for.add(str(wanted))
