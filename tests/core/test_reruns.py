"""What a run stores, and what a resume or a rescore makes of it."""

import enum
import json

import pytest

import benchmax
from benchmax._loading._options import describe_options
from support.envs import RIGHT, Shop


@pytest.mark.parametrize(
    ("values", "floored", "capped"),
    [((0.1, 0.9), True, True), ((0, 3), True, False), ((-0.5, 0.5), False, False)],
)
def test_an_interval_stays_within_the_range_of_its_kind_of_reward(values, floored, capped):
    summary = benchmax.Summary()
    for value in values:
        summary.add([benchmax.Outcome(rollout_id="r", rewards={"score": value}, reward=value)])
    estimate = summary.to_json()["reward"]
    assert estimate["low"] == 0 if floored else estimate["low"] < -1
    assert estimate["high"] == 1 if capped else estimate["high"] > 3


class Connected(Shop):
    def __init__(self, headers: dict[str, str] | None = None, url: str = "", api_key: str = "CANARY-1"):
        self.headers = headers


@pytest.mark.parametrize(
    "options",
    [
        {"headers": '{"X-Api-Key": "CANARY-2"}'},
        {"headers": {"accessToken": "CANARY-2"}},
        {"url": "postgresql+psycopg://me:CANARY-2@db.invalid/shop"},
        {"url": "https://search.invalid/v1?q=a&api_key=CANARY-2"},
    ],
)
async def test_a_secret_inside_an_option_reaches_no_run_and_no_bundle(tmp_path, options):
    env = benchmax.make(Connected, options=options)
    await benchmax.run(env, benchmax.ScriptedPolicy(RIGHT), out=tmp_path / "run", limit=1)
    assert "CANARY" not in (tmp_path / "run/run.json").read_text() + repr(env.spec)
    with pytest.raises(benchmax.BundlingError, match="holds a secret"):
        benchmax.dump_bundle(env, tmp_path / "env.bmx")


def test_a_secret_reaches_neither_the_list_of_options_nor_a_complaint():
    assert "CANARY" not in repr(describe_options(Connected))
    with pytest.raises(benchmax.UsageError, match="Bad value") as caught:
        benchmax.make(Connected, options={"headers": {"token": "CANARY-2", "retries": [1]}})
    assert "CANARY" not in str(caught.value)


class Game(Shop):
    def respond(self, rollout):
        rollout.state["won"] = rollout.reply == "seven"
        return None if rollout.state["won"] else "Guess again."

    def reward(self, rollout):
        return {"correct": rollout.state.get("won", False)}


async def test_a_game_that_lives_in_respond_keeps_its_reward_in_a_rescore(tmp_path):
    await benchmax.run(Game(), benchmax.ScriptedPolicy(["six", "seven"]), out=tmp_path / "old", limit=1)
    summary = await benchmax.rescore(tmp_path / "old", out=tmp_path / "new", env=Game())
    assert (summary["reward"]["mean"], summary["changes"]["rollouts_changed"]) == (1, 0)
    prepared = tmp_path / "prepared.jsonl"
    prepared.write_text(json.dumps({"prompt": "Guess.", "answer": "7", "completion": "seven"}))
    assert (await benchmax.rescore(prepared, out=tmp_path / "third", env=Game()))["reward"]["mean"] == 1


async def test_an_id_that_now_names_another_question_keeps_its_stored_gold(tmp_path, caplog):
    def asking(prompt, answer):
        return benchmax.make("qa", data=[{"id": 0, "prompt": prompt, "answer": answer}])

    await benchmax.run(asking("1 + 2?", "3"), benchmax.ScriptedPolicy(RIGHT), out=tmp_path / "old")
    summary = await benchmax.rescore(tmp_path / "old", out=tmp_path / "new", env=asking("4 + 4?", "8"))
    assert summary["reward"]["mean"] == 1 and "1 of 1 examples" in caplog.text


async def test_an_option_called_name_survives_a_rescore(tmp_path):
    file = tmp_path / "greeter.py"
    file.write_text(
        "from support.envs import Shop\n"
        "class Greeter(Shop):\n    def __init__(self, name: str = ''):\n        self.greeted = name\n"
    )
    env = benchmax.make(file, options={"name": "Ada"})
    await benchmax.run(env, benchmax.ScriptedPolicy(RIGHT), out=tmp_path / "old", limit=1)
    assert (await benchmax.rescore(tmp_path / "old", out=tmp_path / "new"))["reward"]["mean"] == 1


async def test_rows_that_can_be_read_only_once_all_run(tmp_path):
    class Streamed(Shop):
        def __init__(self):
            self.stream = ({"prompt": f"Question {n}", "answer": "3"} for n in range(5))

        def rows(self, split):
            return self.stream

    summary = await benchmax.run(Streamed(), benchmax.ScriptedPolicy(RIGHT), out=tmp_path / "run")
    assert summary["groups"] == 5


class Level(enum.Enum):
    EASY, HARD = "easy", "hard"


class Tuned(Shop):
    def __init__(self, level: Level = Level.EASY, banned: frozenset[str] = frozenset()):
        self.level = level


async def test_a_resume_notices_a_changed_enum_set_or_weight(tmp_path):
    async def run(level=Level.EASY, banned=frozenset("a"), weight=1):
        env = Tuned(level, banned)
        env.reward_weights = {"correct": weight}
        return await benchmax.run(env, benchmax.ScriptedPolicy(RIGHT), out=tmp_path / "run", limit=1)

    assert (await run())["groups"] == (await run())["groups"] == 1
    for change in ({"level": Level.HARD}, {"banned": frozenset("b")}, {"weight": 2}):
        with pytest.raises(benchmax.UsageError, match="Cannot resume"):
            await run(**change)


def test_attributes_called_classic_and_parts_do_not_hide_a_changed_reward(tmp_path):
    def digest(reward):
        file = tmp_path / "garage.py"
        file.write_text(
            "import benchmax\nclass Garage(benchmax.Env):\n    classic, _parts = True, ['wheel']\n"
            f"    def reward(self):\n        return {reward}\n"
        )
        return benchmax.make(file).digest

    assert digest(1) == digest(1) != digest(0)


async def test_a_mistyped_weight_is_pointed_out(tmp_path, caplog):
    env = benchmax.make("qa", options={"reward_weights": '{"corect": 2, "f1": 1}'})
    await benchmax.run(env, benchmax.ScriptedPolicy(RIGHT), out=tmp_path / "run", limit=1)
    assert caplog.messages == [
        "No reward is named 'corect', so its weight did nothing. Did you mean 'correct'?"
    ]
