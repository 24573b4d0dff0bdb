"""What users stored with a release opens whole in every later one. Never regenerate these files."""

import json
import pickle
import shutil
from pathlib import Path

import benchmax
from support.envs import read_lines

FORMATS = Path(__file__).parent / "formats"


def test_a_run_of_format_1_opens_whole():
    run = benchmax.Run(FORMATS / "run-1")
    outcomes = list(run.outcomes())
    for outcome, line in zip(outcomes, read_lines(FORMATS / "run-1/rollouts.jsonl"), strict=True):
        assert json.loads(json.dumps(outcome.to_json())).items() >= line.items()
    assert [outcome.reward for outcome in outcomes] == [1.5, 0.5, None] * 2
    assert outcomes[0].tokens[0].mask == [1, 0, 1] and outcomes[0].example.ground_truth == "3"
    assert run.summary()["reward"] == run.meta["summary"]["reward"]


async def test_a_bundle_of_format_1_gives_the_rewards_of_the_stored_run(tmp_path):
    env = benchmax.load_bundle(FORMATS / "bundle-1.bmx")
    shutil.copytree(FORMATS / "run-1", tmp_path / "old")
    summary = await benchmax.rescore(tmp_path / "old", out=tmp_path / "new", env=env)
    assert (summary["scored"], summary["changes"]["rollouts_changed"]) == (4, 0)
    assert [e.id for e in env.examples()] == [e.id for e in benchmax.Run(tmp_path / "old").examples()]


async def test_a_bundle_that_names_the_cores_own_classes_by_their_old_modules_loads():
    env = benchmax.load_bundle(FORMATS / "bundle-1-mix.bmx")
    async with env:
        assert (await benchmax.play(env, next(env.examples()), benchmax.ReferencePlayer())).reward == 1


def test_pickles_of_the_first_release_load():
    stored = pickle.loads((FORMATS / "objects-0.1.pickle").read_bytes())
    assert (stored["env"].parts[0].max_turns, stored["auth"]) == (3, benchmax.EnvAuth("KEY"))
    assert stored["outcome"].passed and stored["outcome"].stop_reason is benchmax.StopReason.FINISHED
    assert [name for name, value in stored["names"].items() if value is not getattr(benchmax, name)] == [
        "hookimpl"
    ]


def test_what_a_later_version_adds_to_a_record_does_not_stop_a_reader():
    line = read_lines(FORMATS / "run-1/rollouts.jsonl")[0]
    line |= {"novel": 1, "stop_reason": "novel", "tokens": [line["tokens"][0] | {"novel": 1}]}
    outcome = benchmax.Outcome.from_json(line)
    assert (outcome.tokens[0].mask, outcome.stop_reason, outcome.reward) == ([1, 0, 1], "novel", 1.5)
