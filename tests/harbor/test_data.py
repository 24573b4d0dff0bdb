"""Where tasks come from, their ids and their splits."""

import json
import shutil
import subprocess

import pytest

import benchmax
from support.harbor import play, require_harbor, write_task

require_harbor()


def ids(data, split=None, **options):
    options["screen"] = False  # Running each task's solution has no bearing on its id.
    return {
        example.id for example in benchmax.make("harbor", data=str(data), options=options).examples(split)
    }


def write_tasks(folder, numbers, name="task-{}"):
    for number in numbers:
        write_task(folder / name.format(number), files={"instruction.md": f"Task {number}"})
    return folder


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def test_ids_follow_content_and_not_names(tmp_path):
    original = ids(write_tasks(tmp_path / "a", [1]))
    assert ids(write_tasks(tmp_path / "b", [1], "deep/other-{}")) == original
    (tmp_path / "a/task-1/tests/expected.txt").write_text("corrected")
    assert ids(tmp_path / "a") != original


def test_the_ratio_split_ignores_order_paths_and_neighbours(tmp_path):
    some = write_tasks(tmp_path / "a", range(12))
    more = write_tasks(write_tasks(tmp_path / "b", range(20), "{}-renamed"), range(20), "copy-{}")
    train, held = (ids(more, split, eval_ratio=0.4) for split in ("train", "eval"))
    assert train and held and len(train) + len(held) == 20 == len(train | held)
    assert ids(some, "eval", eval_ratio=0.4) == held & ids(some)


def test_an_explicit_eval_set_is_kept_out_of_training(tmp_path):
    data, held = write_tasks(tmp_path / "all", range(3)), write_tasks(tmp_path / "held", [2, 3])
    assert ids(data, "eval", eval_data=str(held)) == ids(held)
    assert ids(data, "train", eval_data=str(held)) == ids(data) - ids(held)
    with pytest.raises(benchmax.DataError, match="no folder of tasks named 'dev'"):
        ids(data, "dev")


async def test_a_run_keeps_its_snapshot_and_another_host_makes_its_own(tmp_path, monkeypatch):
    task = write_task(tmp_path / "task")
    async with benchmax.make("harbor", data=str(task)) as env:
        example = next(env.examples())
        shutil.move(task, tmp_path / "moved")
        assert (await env.run_group(example, benchmax.ReferencePlayer()))[0].reward == 1
    monkeypatch.setenv("BENCHMAX_CACHE", str(tmp_path / "cache"))
    async with benchmax.make("harbor", data=str(tmp_path / "moved")) as env:
        assert (await env.run_group(example, benchmax.ReferencePlayer()))[0].reward == 1


def test_git_and_a_registry_give_the_same_tasks_as_a_folder(tmp_path):
    repository = tmp_path / "repository"
    first = ids(write_tasks(repository / "tasks", [1]))
    git(repository, "init"), git(repository, "add", "."), git(repository, "commit", "-m", "One")
    commit = git(repository, "rev-parse", "HEAD").strip()
    both = ids(write_tasks(repository / "tasks", [2]))
    git(repository, "add", "."), git(repository, "commit", "-m", "Two")
    assert ids(f"git+file://{repository}") == both
    assert ids(f"git+file://{repository}@{commit}#tasks") == first
    with pytest.raises(benchmax.DataError, match="Cannot fetch nowhere"):
        ids(f"git+file://{repository}@nowhere")

    listed = {
        "name": "one",
        "path": "tasks/task-1",
        "git_url": f"file://{repository}",
        "git_commit_id": commit,
    }
    registry = tmp_path / "registry.json"
    registry.write_text(
        json.dumps([{"name": "demo", "version": "1.0", "description": "", "tasks": [listed]}])
    )
    assert ids("registry:demo@1.0", registry=str(registry)) == first
    with pytest.raises(benchmax.DataError, match="Cannot get absent"):
        ids("registry:absent", registry=str(registry))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"task.toml": None}, "task.toml"),
        ({"task.toml": "[agent"}, "malformed"),
        ({"task.toml": '[agent]\ntimeout_sec = "soon"'}, "timeout_sec"),
        ({"instruction.md": None}, "instruction.md"),
        ({"instruction.md": "\n"}, "empty"),
        ({"tests/test.sh": None}, "test.sh"),
        ({"tests/test.sh": "#!/bin/bash\r\ntrue\r\n"}, "Windows line ends"),
        ({"solution/solve.sh": "#!/bin/bash\r\ntrue\r\n"}, "solve.sh has Windows line ends"),
        ({"task.toml": "\ufeff[agent]"}, "task.toml has a byte-order mark"),
        ({"environment/Dockerfile": None}, "no environment definition"),
        ({"environment/Dockerfile": "# benchmax: any-base\nFROM a\nCOPY absent /"}, "copies absent"),
        ({"environment/Dockerfile": "FROM ubuntu:24.04"}, "needs the image ubuntu:24.04"),
        ({"environment/docker-compose.yaml": "services: {}"}, "Docker Compose"),
        ({"task.toml": "[environment]\ngpus = 1"}, "GPU"),
        ({"task.toml": '[agent]\nuser = "guest"'}, "user guest"),
        ({"task.toml": '[verifier]\nnetwork_mode = "public"'}, "differs by phase"),
        (
            {"task.toml": '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["a.invalid"]'},
            "allowlist",
        ),
        ({"task.toml": '[environment.env]\nA = "${HOME}"'}, "host's variable HOME"),
        ({"tests/test.sh": "#!/bin/bash\napt-get install -y curl"}, "download something"),
    ],
)
def test_a_bad_task_is_named_at_load(tmp_path, files, cause):
    write_task(tmp_path / "fine")
    write_task(tmp_path / "odd-one", files=files)
    with pytest.raises(benchmax.DataError, match="The task odd-one") as caught:
        ids(tmp_path)
    assert cause in str(caught.value)


def test_a_link_out_of_a_task_is_refused(tmp_path):
    (tmp_path / "canary").write_text("CANARY-7731")
    task = write_task(tmp_path / "task", files={"instruction.md": None})
    (task / "instruction.md").symlink_to(tmp_path / "canary")
    with pytest.raises(benchmax.DataError, match="outside the task"):
        ids(task)


async def test_unsupported_tasks_can_be_left_out_and_are_counted(tmp_path):
    write_task(tmp_path / "a-gpu", toml="[environment]\ngpus = 1")
    write_task(tmp_path / "b-fine")
    env = benchmax.make("harbor", data=str(tmp_path), options={"skip_unsupported": True})
    assert [example.info["task"] for example in env.examples()] == ["b-fine"]
    assert list(env.reports()["skipped_rows"].values()) == [1]
    assert (await play(tmp_path, skip_unsupported=True)).reward == 1
