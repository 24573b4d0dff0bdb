"""Resuming a long run passes over the rows that are stored, and ends as if it had read them all."""

import asyncio
import json
import os

import pytest

import benchmax
from benchmax._data import _counts
from benchmax._runs import _row_ids

ROWS = 90


class Counted(benchmax.Env):
    """Prompts repeat with other golds, and some rows are skipped."""

    made = []
    raised_from = ROWS  # Stands for something outside the file that decides golds.

    def preprocess(self, row, example):
        self.made.append(row["n"])
        if row["n"] % 11 == 4:
            raise benchmax.SkipExample("not wanted")
        return example.replace(ground_truth=example.ground_truth + (row["n"] >= self.raised_from))

    async def reward(self, rollout):
        return float(rollout.example.ground_truth)


@pytest.fixture(autouse=True)
def short_is_long(monkeypatch):
    for name, value in {"LONG_RUN": 5, "_ROWS_IN_A_WRITE": 4, "_CHECK_EVERY": 25}.items():
        monkeypatch.setattr(_row_ids, name, value)


@pytest.fixture
def data(tmp_path):
    rows = [{"n": n, "prompt": f"Task {n % 7}", "answer": n} for n in range(ROWS)]
    (tmp_path / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return tmp_path / "rows.jsonl"


def play(data, *, kind=Counted, options=None, **settings):
    Counted.made.clear()
    env = benchmax.make(kind, data=data, options=options or {})
    work = benchmax.run(env, benchmax.ScriptedPolicy("Done."), out=data.with_name("run"), **settings)
    return asyncio.run(work)


def assert_is_whole(data, split=None, **options):
    stored = [(o.example_id, o.reward) for o in benchmax.Run(data.with_name("run")).outcomes()]
    wanted = benchmax.make(Counted, data=data, options=options).examples(split)
    assert sorted(stored) == sorted((example.id, example.ground_truth) for example in wanted)


@pytest.mark.parametrize(("split", "options"), [(None, {}), ("train", {"eval_ratio": 0.2})])
def test_stored_rows_are_not_made_again_and_the_rest_keep_their_ids(data, split, options):
    play(data, limit=50, split=split, options=options)
    summary = play(data, split=split, options=options)
    assert len([n for n in Counted.made if n < 50]) < 25
    assert summary["reports"]["skipped_rows"] == {"not wanted": 8}
    assert_is_whole(data, split, **options)


def test_groups_that_were_lost_among_the_stored_ones_are_played(data):
    play(data, limit=60)
    path = data.with_name("run") / "rollouts.jsonl"
    path.write_text("".join(line for n, line in enumerate(path.read_text().splitlines(True)) if n % 9 != 2))
    play(data)
    assert_is_whole(data)


def test_a_gold_edited_in_place_is_refused_every_time(data):
    play(data, limit=60)
    before = data.stat()
    data.write_text(data.read_text().replace('"answer": 40}', '"answer": 41}'))
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    for _ in range(2):
        with pytest.raises(benchmax.UsageError, match="has changed"):
            play(data)


def test_golds_that_changed_outside_the_file_are_refused(data, monkeypatch):
    play(data, limit=60)
    monkeypatch.setattr(Counted, "raised_from", 10)
    with pytest.raises(benchmax.UsageError, match="has changed"):
        play(data)


def test_an_environment_that_reads_in_its_own_way_has_every_row_compared(data):
    class Reading(Counted):
        def read(self, data, split):
            return super().read(data, split)

    play(data, kind=Reading, limit=60)
    play(data, kind=Reading)
    assert Counted.made == [*range(ROWS)]


@pytest.mark.parametrize("change", [lambda b: b[:-13], lambda b: b[:90] + bytes(77) + b[167:], lambda b: b""])
def test_a_damaged_record_of_the_rows_changes_nothing(data, change):
    play(data, limit=40)
    path = data.with_name("run") / ".rows"
    path.write_bytes(change(path.read_bytes()))
    play(data, limit=60)
    play(data)
    assert_is_whole(data)


def test_ids_are_the_same_once_the_count_of_repeats_has_moved_to_the_disk(data, monkeypatch):
    def ids():
        return [example.id for example in benchmax.make(Counted, data=data).examples()]

    in_memory = ids()
    monkeypatch.setattr(_counts, "_IN_MEMORY", 3)
    assert ids() == in_memory and len(set(in_memory)) == len(in_memory)
