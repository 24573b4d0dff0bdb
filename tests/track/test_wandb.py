import json
import os

import pytest

import benchmax
from support.track import Chatty, play_all

wandb = pytest.importorskip("wandb")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    for name in ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("NETRC", raising=False)
    yield
    wandb.teardown()


def history(folder):
    """Read the rows that `wandb sync` would upload. The file is a LevelDB log of protocol buffers."""
    from wandb.proto.wandb_internal_pb2 import Record

    [path] = folder.glob("*.wandb")
    data, position, pending, rows = path.read_bytes(), 7, b"", []
    while position + 7 <= len(data):
        size, kind = int.from_bytes(data[position + 4 : position + 6], "little"), data[position + 6]
        pending += data[position + 7 : position + 7 + size]
        position += 7 + size
        position += -position % 32768 if -position % 32768 < 7 else 0
        if kind in (1, 4):
            items, pending = Record.FromString(pending).history.item, b""
            rows.append(
                {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
            )
    return [row for row in rows if row]


async def test_metrics_and_a_table_reach_an_offline_run_beside_the_trainers(service, tmp_path):
    trainer = wandb.init(mode="offline", settings=wandb.Settings(silent=True, console="off"))
    env = benchmax.make(
        Chatty, plugins=[("wandb", {"mode": "offline", "flush_seconds": 600, "close_seconds": 200})]
    )
    outcomes = await play_all(env)
    assert wandb.run is trainer
    trainer.log({"loss": 1})
    trainer.finish()

    report = env.reports()["wandb"]
    assert (report["sent"], report["dropped"], report.get("last_error")) == (28, 0, None)
    folder = tmp_path / "wandb" / os.path.basename(report["url"])
    row = history(folder)[0]
    assert (row["rollouts"], row["reward"], row["rewards/correct"], row["unscored"]) == (6, 1.5, 1, 1 / 3)
    [stored] = folder.glob("files/media/table/*.json")
    table = json.loads(stored.read_text())
    rows = {cells[0]: dict(zip(table["columns"], cells, strict=True)) for cells in table["data"]}
    for outcome in outcomes:
        shown = rows[outcome.rollout_id]
        assert (shown["reward"], shown["logs"].splitlines()) == (outcome.reward, outcome.logs)
        assert '<tool_call>{"name": "note"' in shown["completion"]
    assert rows[outcomes[-1].rollout_id]["error"] == "reward: RuntimeError: The grader broke."
    assert service.seen == []


async def test_online_without_a_key_is_refused_instead_of_prompting():
    with pytest.raises(benchmax.UsageError, match=r"wandb\.mode=offline"):
        await play_all(benchmax.make(Chatty, plugins=["wandb"]))


async def test_a_wandb_that_raises_changes_no_reward(monkeypatch):
    monkeypatch.setattr(wandb, "init", lambda **arguments: 1 / 0)
    env = benchmax.make(Chatty, plugins=[("wandb", {"mode": "offline"})])
    assert [outcome.reward for outcome in await play_all(env)] == [1.5] * 4 + [None] * 2
    assert env.reports()["wandb"]["dropped"] == 28


async def test_a_trainings_curves_are_logged_by_step(service, tmp_path):
    async with benchmax.make(Chatty, plugins=[("wandb", {"mode": "offline", "close_seconds": 200})]) as env:
        env.emit("step", step=7, metrics={"eval/reward": 0.5})
    (row,) = history(tmp_path / "wandb" / os.path.basename(env.reports()["wandb"]["url"]))
    assert (row["step"], row["eval/reward"]) == (7, 0.5)
