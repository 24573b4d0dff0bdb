"""What authors of environments, runners and trainers build on: `play`, `Delegator`, `--runner` and `utils`."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import benchmax
from benchmax import utils
from support import run_cli
from support.envs import write


class Plain(benchmax.Env):
    def __init__(self, points: float = 1):
        self.points = points

    def rows(self, split):
        return [{"prompt": "short"}, {"prompt": "a long prompt"}]

    def reward(self):
        return self.points


class ByLength(benchmax.Env):
    rows = Plain.rows

    def __init__(self, long_points: float = 2):
        self.parts = [benchmax.make(Plain, options={"points": points}) for points in (1, long_points)]

    def part_of(self, example):
        return self.parts[len(example.messages[0]["content"]) > 5]

    async def lifespan(self):
        async with self.parts[0], self.parts[1]:
            yield

    async def start(self, example, *, rollout_id=None):
        return await self.part_of(example).start(example, rollout_id=rollout_id)


async def test_a_slow_model_does_not_make_a_played_rollout_idle():
    async def slow(request):
        await asyncio.sleep(0.3)
        return benchmax.Reply(message={"content": "done"})

    async with benchmax.make(Plain, options={"idle_seconds": 0.05}) as env:
        example = next(env.examples())
        alone, (grouped,) = await asyncio.gather(
            benchmax.play(env, example, slow), env.run_group(example, slow)
        )
    assert (alone.reward, grouped.reward) == (1, 1)


async def test_play_returns_a_failed_set_up_as_an_unscored_outcome():
    class Broken(Plain):
        def provision(self):
            raise OSError("full")
            yield

    async with Broken() as env:
        outcome = await benchmax.play(env, next(env.examples()), benchmax.ScriptedPolicy("hi"))
    assert (outcome.reward, outcome.error["stage"]) == (None, "provision")


async def test_any_delegator_is_run_by_its_parts(tmp_path):
    env = benchmax.make(ByLength)
    await benchmax.run(env, benchmax.ScriptedPolicy("hi"), out=tmp_path)
    assert sorted(outcome.reward for outcome in benchmax.Run(tmp_path).outcomes()) == [1, 2]
    assert [benchmax.part_for(env, example) for example in env.examples()] == env.parts


def test_a_delegators_digest_follows_its_parts():
    env = benchmax.make(ByLength)
    before, env.parts[1] = env.digest, Plain(3)
    assert env.digest != before


def test_the_options_of_a_built_part_count_in_a_mixtures_digest():
    assert benchmax.Mixture([Plain(1)]).digest != benchmax.Mixture([Plain(2)]).digest


@pytest.mark.parametrize("file", ["_kernel/_answer.py", "_answers/_fences.py", "_data/_golds.py"])
def test_the_digest_covers_the_cores_own_scoring_code(tmp_path, file):
    shutil.copytree(Path(benchmax.__file__).parent, tmp_path / "benchmax")
    with (tmp_path / "benchmax" / file).open("a") as source:
        source.write("normalize_answer = str\n")
    code = "import benchmax; print(benchmax.make('qa').digest)"
    changed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip()
    assert len(changed) == 64 and changed != benchmax.make("qa").digest


@pytest.mark.parametrize("name", ["spec", "emit", "digest", "reports", "start", "tool_definitions", "_loop"])
def test_an_attribute_that_hides_a_member_of_env_is_named(name):
    class Clashing(Plain):
        def __init__(self):
            setattr(self, name, "mine")

    with pytest.raises(benchmax.DefinitionError, match=rf"Clashing\.{name}\b"):
        benchmax.make(Clashing)


def test_a_clash_that_only_plugins_would_meet_is_a_warning(caplog):
    benchmax.make(type("Mine", (Plain,), {"resource": "ore", "origin": "Chile"}))
    assert "Mine.resource clashes" in caplog.text and "Mine.origin clashes" in caplog.text


RUNNER = '''
    class Noted:
        """Plays here, and notes its setting."""
        def __new__(cls, env, setting):
            env.report = lambda: {"setting": setting}
            return env
'''


def test_a_third_partys_runner_is_listed_with_its_own_line_and_can_be_chosen(tmp_path):
    write(tmp_path / "noted.py", RUNNER)
    write(tmp_path / "noted-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: noted\nVersion: 1\n")
    write(tmp_path / "noted-1.dist-info/entry_points.txt", "[benchmax.runners]\nnoted = noted:Noted\n")
    where = {"cwd": tmp_path, "env": {"PYTHONPATH": tmp_path}}
    summary = json.loads(run_cli("run", "qa", "--runner", "noted:a:b", "--json", **where).stdout)
    assert summary["reports"]["setting"] == "a:b"
    lines = [
        e["summary"]
        for group in json.loads(run_cli("list", "--json", **where).stdout).values()
        for e in group
    ]
    assert "Plays here, and notes its setting." in lines and len(set(lines)) == len(lines)


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    path = write(tmp_path / "file", "old")
    with pytest.raises(KeyError), utils.replacing(path) as draft:
        draft.write_text("half")
        raise KeyError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_of_two_builders_of_one_folder_the_first_to_finish_is_kept(tmp_path):
    with utils.replacing(tmp_path / "index") as slow, utils.replacing(tmp_path / "index") as fast:
        write(slow / "by", "slow"), write(fast / "by", "fast")
    assert [(folder / "by").read_text() for folder in tmp_path.iterdir()] == ["fast"]
