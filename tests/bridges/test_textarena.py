"""TextArena's own games, natively and through the bridge."""

import asyncio
import collections
import itertools
import random
import re

import pytest

import benchmax
from benchmax.classic import Stepper
from benchmax.testing import check_env_async
from support.bridges import play, require_peer, rewards_of_run_and_rescore
from support.envs import write

require_peer("textarena")

GUESSES = [f"[{number}]" for number in (10, 5, 13, 1, 2, 3, 4, 6, 7, 8, 9, 11)]
SCRIPTS = {
    "GuessTheNumber-v0": [GUESSES, ["[10]", "[10]", "no move"]],
    "2048-v0-ultra-easy-train": [["[up]", "[left]", "[down]", "[right]"] * 40],
    "TowerOfHanoi-v0-raw": [["[A C]", "[A B]", "[C B]", "[A C]", "[B A]", "[B C]", "[A C]"], ["[B A]"]],
    "Blackjack-v0": [["[Hit]", "[Stand]"] * 20],
}


def natively(game, seed, moves, players=1):
    import textarena

    random.seed(seed)
    env = textarena.make(game)
    env.reset(num_players=players, seed=seed)
    for move in itertools.chain(moves, itertools.repeat(moves[-1])):
        env.get_observation()
        if env.step(move)[0]:
            return env.close()[0]
    return None


@pytest.mark.parametrize("game", SCRIPTS)
async def test_parity_with_every_episode_in_play_at_once(game):
    async with benchmax.make("textarena", options={"game": game, "eval_size": 6}) as env:
        cases = list(itertools.product(env.examples(), SCRIPTS[game]))
        before = random.getstate()
        outcomes = await asyncio.gather(*(play(env, moves, example) for example, moves in cases))
        assert random.getstate() == before
    expected = [natively(game, example.info["seed"], moves)[0] for example, moves in cases]
    assert [outcome.reward for outcome in outcomes] == expected
    assert any(expected)


async def test_the_model_is_shown_each_message_once_and_its_thinking_is_no_move():
    async with benchmax.make("textarena", options={"game": "GuessTheNumber-v0"}) as env:
        outcome = await play(env, [f"<think>[20]</think>{move}" for move in GUESSES])
    told = [message["content"] for message in outcome.messages if message["role"] == "user"]
    assert outcome.reward == 1 and len(told) > 2
    assert [text.count("between 1 and 20") for text in told] == [1] + [0] * (len(told) - 1)


@pytest.mark.parametrize(
    ("game", "moves"),
    [
        ("TicTacToe-v0", ["[0]", "[3]", "[1]", "[4]", "[2]"]),
        ("TicTacToe-v0", ["[0]", "[0]", "[3]", "[9]", "[9]"]),
        ("PigDice-v0", ["[roll]", "[roll]", "[hold]"] * 60),
    ],
)
async def test_parity_for_two_players(game, moves, tmp_path):
    async def take_turns(request):
        return benchmax.Reply(message={"content": next(left[request.rollout_id])})

    left = collections.defaultdict(lambda: iter(moves))
    await benchmax.run(
        benchmax.make("textarena", options={"game": game}), take_turns, out=tmp_path / "a", limit=3
    )
    await benchmax.rescore(tmp_path / "a", out=tmp_path / "b")
    for outcome in [*benchmax.Run(tmp_path / "a").outcomes(), *benchmax.Run(tmp_path / "b").outcomes()]:
        expected = natively(game, outcome.example.info["seed"], moves, players=2)
        [other] = outcome.conversations
        assert (outcome.role, outcome.reward, other.reward) == ("player0", expected[0], expected[1])
        assert other.messages[1]["content"].startswith("[GAME] You are Player 1")


async def test_a_player_that_runs_out_of_context_loses_and_our_limit_on_turns_is_a_draw():
    async with benchmax.make("textarena", options={"game": "TicTacToe-v0", "max_turns": 3}) as env:
        free = lambda request: re.findall(r"\[\d\]", request.messages[-1]["content"])[-1]  # noqa: E731
        outcomes = [await play(env, turns) for turns in (free, [free, benchmax.ContextExceeded("full")])]
    assert [(o.reward, o.conversations[0].reward) for o in outcomes] == [(0, 0), (-1, 1)]


OWN_GAME = """
from random import randint

import textarena


class Dice(textarena.Env):
    def reset(self, num_players, seed=None):
        self.state = textarena.SinglePlayerState(num_players=num_players)
        self.state.reset(player_prompt_function=lambda **_: f"Say {randint(1, 10**9)}, divided by a number.")

    def step(self, action):
        if not action:
            self.state.set_invalid_move("Say something.", reward=-0.5)
        elif action != "wait":
            self.state.set_outcome(reward=1 / int(action))
        return self.state.step()


textarena.register("Dice-v0", Dice)
"""


async def test_stalling_or_crashing_a_game_does_not_escape_a_loss(tmp_path):
    write(tmp_path / "dice.py", OWN_GAME)
    async with benchmax.make(
        "textarena", options={"game": f"{tmp_path}/dice.py:Dice-v0", "max_turns": 3}
    ) as env:
        outcomes = [await play(env, [move]) for move in ("2", "0", "wait")]
    assert [outcome.reward for outcome in outcomes] == [0.5, -1, -0.5]
    assert len({str(outcome.messages[1]) for outcome in outcomes}) == 1


async def test_check_a_rescore_a_bundle_and_a_trainer_that_keeps_the_transcript(tmp_path):
    env = benchmax.make("textarena", options={"game": "GuessTheNumber-v0", "train_size": 20})
    await check_env_async(env, examples=2)
    assert await rewards_of_run_and_rescore(env, GUESSES, tmp_path) == [1, 1]
    bundle = await asyncio.to_thread(benchmax.dump_bundle, env, tmp_path / "game.bmx")
    assert "TextArena>=0.7.4" in benchmax.inspect_bundle(bundle)["pip_dependencies"]
    async with Stepper(benchmax.make(bundle)) as stepper:
        await stepper.init_rollout("r", example=next(env.examples()))
        said = [{"role": "assistant", "content": move} for move in GUESSES]
        assert await stepper.compute_reward("r", said) == {"game": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"game": "Sudoku"}, "Did you mean 'Sudoku-v0'"),
        ({"game": "TwentyQuestions-v0"}, "asks a hosted model"),
        ({"game": "QuantumTicTacToe-v0", "players": 1}, "has 2 players, not 1"),
        ({"game": "GuessTheNumber-v0", "players": 2}, "has to be 1"),
        ({"game": "GuessTheNumber-v0", "config": {"size": 3}}, "unexpected keyword argument 'size'"),
    ],
)
def test_what_cannot_be_played_is_refused_at_the_start(options, message):
    with pytest.raises(benchmax.UsageError, match=message):
        benchmax.make("textarena", options=options)
