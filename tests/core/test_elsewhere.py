"""What runners and provisioners need from the core."""

import pickle
import shutil
import zipfile

import pytest

import benchmax

FOLDER_ENV = """
from pathlib import Path
import benchmax

class Folder(benchmax.Env):
    def __init__(self, folder: Path):
        self.folder = folder
    def source_paths(self):
        return [self.folder]
    def reward(self):
        return 1
"""


class Tracker:
    def __init__(self, label: str = ""):
        self.label, self.kinds = label, []

    @benchmax.hookimpl
    def track(self, env, event):
        self.kinds.append((env.name, event.kind))


class Bonus(Tracker):
    @benchmax.hookimpl
    def reward(self):
        return {"bonus": 1}


async def test_split_trackers_keeps_trackers_here_and_everything_else_in_the_copy():
    env = benchmax.make("qa", plugins=[Tracker, Bonus], options={"Tracker.label": "a", "Bonus.label": "b"})
    env.max_turns = 3
    copy, stand_in = benchmax.split_trackers(env)
    assert (list(copy.active_plugins), copy.plugin(Bonus).label, copy.max_turns) == (["Bonus"], "b", 3)
    async with stand_in:
        outcomes = [benchmax.Outcome(rollout_id=str(n), rewards={"x": n}, reward=n) for n in (0, 2)]
        assert [outcome.advantage for outcome in await stand_in.score_group(outcomes)] == [-1, 1]
    assert (env.plugin("Tracker").kinds, env.plugin(Bonus).kinds) == ([("qa", "group")], [])


def test_a_mixtures_trackers_are_split_too():
    env = benchmax.make("mix", plugins=[Tracker], options={"parts": "qa"})
    copy, stand_in = benchmax.split_trackers(env)
    assert list(stand_in.active_plugins) == ["Tracker"]
    assert pickle.loads(pickle.dumps(copy)).parts[0].active_plugins == {}


def test_source_paths_count_in_the_digest_by_content_and_travel_in_a_bundle(tmp_path):
    for name in ("code", "rules"):
        (tmp_path / name).mkdir()
    (tmp_path / "code/env.py").write_text(FOLDER_ENV)
    (tmp_path / "rules/rule.py").write_text("LIMIT = 1")
    env = benchmax.make(tmp_path / "code/env.py", options={"folder": str(tmp_path / "rules")})
    first, bundle = env.digest, benchmax.dump_bundle(env, tmp_path / "env.bmx")
    (tmp_path / "rules/rollouts.jsonl").write_text("{}")
    assert env.digest == first
    (tmp_path / "rules/rule.py").write_text("LIMIT = 2")
    assert env.digest != first
    shutil.rmtree(tmp_path / "rules")
    assert benchmax.make(bundle).digest == first


@pytest.mark.slow
def test_local_wheels_builds_our_packages_and_leaves_the_rest_to_an_index(tmp_path):
    wheel, other = benchmax.local_wheels(["attrs>=24"], tmp_path)
    assert wheel.startswith("./benchmax_core-") and other == "attrs>=24"
    with zipfile.ZipFile(tmp_path / wheel) as archive:
        assert "benchmax/__init__.py" in archive.namelist()
