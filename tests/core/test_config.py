"""`--config`, and what runs record of mixtures and of training."""

import collections
import json
import tomllib

import pytest

import benchmax
import benchmax.cli
from support import run_cli
from support.envs import write

CONFIG = """
    env = "mix"
    group_size = 2
    examples = 3
    out = "result"
    plugin = ["length-penalty"]

    [options]
    max_turns = 4
    length-penalty.penalty = 0

    [[options.parts]]
    env = "qa"
    data = "mine.csv"
    weight = 3

    [[options.parts]]
    env = "qa"
"""


def test_a_config_is_overridden_by_flags_and_the_stored_one_repeats_the_run(tmp_path):
    write(tmp_path / "job/mine.csv", "question,answer\na,1\nb,2\nc,3\n")
    write(tmp_path / "job/run.toml", CONFIG)
    done = run_cli(
        "run", "--config", "job/run.toml", "-n", 4, "-o", "idle_seconds=50", "--json", cwd=tmp_path
    )
    summary = json.loads(done.stdout)
    assert summary["rollouts"] == 8
    assert {name: part["examples"] for name, part in summary["parts"].items()} == {"qa": 3, "qa-2": 1}
    stored = tmp_path / "job/result/config.toml"
    options = tomllib.loads(stored.read_text())["options"]
    assert (options["max_turns"], options["idle_seconds"]) == (4, 50)
    assert options["parts"][0]["data"] == str(tmp_path / "job/mine.csv")
    run_cli("run", "--config", stored, "--out", "again", cwd=tmp_path)
    first, again = (benchmax.Run(tmp_path / name) for name in ("job/result", "again"))
    assert first.meta["digest"] == again.meta["digest"]
    assert {e.id for e in first.examples()} == {e.id for e in again.examples()}


def test_how_the_data_is_read_is_part_of_the_stored_config(tmp_path):
    (tmp_path / "rows.csv").write_bytes("body,gold\ncafé,1\n".encode("cp1252"))
    flags = [
        "--data",
        "rows.csv",
        "--column",
        "answer=gold",
        "--prompt-template",
        "{body}?",
        "--encoding",
        "cp1252",
    ]
    run_cli("run", "qa", *flags, "--out", "first", cwd=tmp_path)
    run_cli("run", "--config", "config.toml", "--out", "../again", cwd=tmp_path / "first")
    (example,) = benchmax.Run(tmp_path / "again").examples()
    assert (example.messages[0]["content"], example.ground_truth) == ("café?", "1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grup-size = 2", "Did you mean 'group-size'?"),
        ("data = [", "not valid TOML"),
        ("json = 'yes'", "true or false"),
    ],
)
def test_a_mistake_in_a_config_is_named(tmp_path, capsys, text, message):
    with pytest.raises(SystemExit, match="2"):
        benchmax.cli.main(["run", "qa", "--config", str(write(tmp_path / "run.toml", text))])
    assert message in capsys.readouterr().err


def qa(name, count):
    return benchmax.make("qa", data=[{"prompt": f"{name} {n}", "answer": "x"} for n in range(count)])


def test_in_shares_a_small_part_repeats_until_every_example_has_been_seen():
    env = benchmax.Mixture([(qa("small", 2), 9), (benchmax.Mixture([qa("a", 5), qa("b", 1)]), 1)])
    assert env.shares == pytest.approx({"qa": 0.9, "qa-2": 0.05, "qa-3": 0.05})
    examples = list(env.examples_in_shares())
    counts = collections.Counter(benchmax.part_name(env, example) for example in examples)
    assert {e.id for e in examples} == {e.id for e in env.examples()}
    assert {name: count / len(examples) for name, count in counts.items()} == pytest.approx(
        env.shares, abs=0.01
    )


async def test_training_may_repeat_an_example_and_a_resume_sets_later_steps_aside(tmp_path):
    env = qa("only", 1)
    for last_step, steps in [(0, (1, 1, 2, 3)), (2, (3, 4))]:
        async with benchmax.record_training(env, tmp_path / "run", facts={}, last_step=last_step) as store:
            for step in steps:
                store(step, await env.run_group(next(env.examples()), benchmax.ReferencePlayer(), size=2))
    await benchmax.rescore(tmp_path / "run", out=tmp_path / "again", env=env)
    for name in ("run", "again"):
        groups = list(benchmax.Run(tmp_path / name).groups())
        assert sorted(group[0].step for group in groups) == [1, 1, 2, 3, 4]
        assert all(group[0].example.messages for group in groups)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('env =\xa0"qa"', "no-break"),
        ("env = “qa”", "curly quotes"),
        ('```toml\nenv = "qa"\n```', "code fence"),
    ],
)
def test_what_copying_left_in_a_config_file_is_named(tmp_path, capsys, text, cause):
    (tmp_path / "run.toml").write_text(text, encoding="utf-8")
    with pytest.raises(SystemExit, match="2"):
        benchmax.cli.main(["run", "--config", str(tmp_path / "run.toml")])
    assert cause in capsys.readouterr().err
