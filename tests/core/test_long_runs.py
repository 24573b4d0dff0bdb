"""A long run is resumed from summaries of its blocks. Whatever becomes of the files, they change no result."""

import asyncio
import json
import random
import shutil

import pytest

import benchmax
from benchmax._runs import _blocks, _owed, _reader

EXAMPLES, SIZE = 60, 2


class Mixed(benchmax.Env):
    """It has rewards outside 0 to 1, one that is not always given, and unscored rollouts."""

    async def reward(self, rollout):
        number = int(rollout.example.ground_truth)
        if number % 13 == 5:
            raise RuntimeError(f"Broke on {number}.")
        extra = {"style": random.Random(number).uniform(-2, 3)} if number % 3 else {}
        return {"correct": float(number % 2), **extra}


def play(folder, *, numbers=range(EXAMPLES + 5), down=(), **settings):
    env = benchmax.make(Mixed, data=[{"id": n, "prompt": str(n), "answer": str(n)} for n in numbers])
    script = benchmax.ScriptedPolicy("<answer>1</answer>")

    async def policy(request):
        if int(request.messages[-1]["content"]) in down:
            error = benchmax.EndpointError("The server is down.")
            error.outage = "possible"
            raise error
        return await script(request)

    return asyncio.run(benchmax.run(env, policy, out=folder, group_size=SIZE, in_flight=SIZE, **settings))


@pytest.fixture(scope="module", autouse=True)
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_blocks, "_FEWEST_ROLLOUTS", 4)
        patch.setattr(_blocks, "_MOST_ROLLOUTS", 20)
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory, small_blocks):
    folder = tmp_path_factory.mktemp("long") / "run"
    play(folder, limit=EXAMPLES)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.fixture
def parsed(monkeypatch):
    """The lines of rollouts.jsonl that have been parsed."""
    lines, parse = [], _reader._outcome
    monkeypatch.setattr(_reader, "_outcome", lambda line: lines.append(line) or parse(line))
    return lines


def rounded(summary):
    return json.loads(json.dumps(summary), parse_float=lambda text: round(float(text), 9))


def assert_is_summary_of_lines(summary, folder):
    counted = benchmax.Summary()
    for group in benchmax.Run(folder).groups():
        counted.add(group)
    expected = rounded(counted.to_json())
    # Timing is rounded to milliseconds, and the order of adding decides a tie.
    assert summary["timing"] == pytest.approx(expected.pop("timing"), abs=0.0011)
    assert rounded({key: summary[key] for key in expected}) == expected


def assert_resumes(folder, **settings):
    assert_is_summary_of_lines(benchmax.Run(folder).summary(), folder)
    summary = play(folder, **settings)
    assert_is_summary_of_lines(summary, folder)
    assert_is_summary_of_lines(benchmax.Run(folder).summary(), folder)
    stored = [json.loads(line) for line in (folder / "rollouts.jsonl").read_text().splitlines()]
    assert sorted(int(line["source_id"]) for line in stored) == sorted([*range(EXAMPLES + 5)] * SIZE)
    assert len((folder / "examples.jsonl").read_text().splitlines()) == EXAMPLES + 5
    return summary


def test_a_resume_parses_no_block_and_its_summary_is_that_of_the_lines(folder, parsed):
    summary = play(folder)
    assert (parsed, summary["groups"], summary["unscored"]) == ([], EXAMPLES + 5, 10)
    assert_is_summary_of_lines(summary, folder)


def test_a_run_stored_without_blocks_is_parsed_only_once(folder, parsed):
    (folder / ".blocks").unlink()
    play(folder, limit=EXAMPLES)
    assert len(parsed) == EXAMPLES * SIZE
    play(folder, limit=EXAMPLES)
    assert len(parsed) == EXAMPLES * SIZE


def test_groups_that_met_an_outage_are_played_again_and_spare_the_blocks_around_them(tmp_path, parsed):
    assert play(tmp_path, limit=EXAMPLES, down=(7, 38))["unscored_by_outage"] == 4
    summary = play(tmp_path)
    assert (summary["unscored_by_outage"], summary["groups"]) == (0, EXAMPLES + 5)
    assert len(set(parsed)) <= 6
    assert_is_summary_of_lines(summary, tmp_path)


def on_lines(change):
    return lambda data: b"".join(change(data.splitlines(keepends=True)))


CHANGES = {
    "a number changed in place": lambda data: data.replace(b"1.0", b"0.0").replace(b": 10,", b": 11,"),
    "a line removed": on_lines(lambda lines: lines[:3] + lines[4:]),
    "lines repeated": on_lines(lambda lines: lines[:20] + lines),
    "a later line put first": on_lines(lambda lines: lines[-3:-2] + lines),
    "lines reversed": on_lines(reversed),
    "cut short": lambda data: data[: len(data) * 5 // 7],
    "no last newline": bytes.rstrip,
    "Windows line ends": lambda data: data.replace(b"\n", b"\r\n"),
    "zeros from a power cut": lambda data: data[:900] + bytes(300) + data[1200:],
    "emptied": lambda data: b"",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["rollouts.jsonl", "examples.jsonl", ".blocks"])
def test_a_changed_file_never_gives_a_wrong_summary(folder, name, change):
    (folder / name).write_bytes(CHANGES[change]((folder / name).read_bytes()))
    assert_resumes(folder)


def test_the_blocks_of_another_run_are_not_used(folder, tmp_path):
    play(tmp_path / "other", limit=40, down=(3,))
    shutil.copy(tmp_path / "other/rollouts.jsonl", folder)
    assert benchmax.Run(folder).summary()["groups"] == 40
    assert_resumes(folder)


def test_unscored_groups_inside_blocks_are_played_again_on_request(folder):
    assert_resumes(folder, retry_unscored=True)
    assert len((folder / "damaged.txt").read_text().splitlines()) == 10


@pytest.mark.parametrize("most_held", [2, 4096])
def test_examples_before_and_between_the_stored_ones_are_played(folder, monkeypatch, most_held):
    monkeypatch.setattr(_owed, "_MOST_HELD", most_held)
    numbers = [60, 61, *range(30), 62, 63, *range(30, 60), 64]
    assert play(folder, numbers=numbers, limit=33)["groups"] == EXAMPLES + 3
    assert_resumes(folder, numbers=numbers)


def test_a_gold_that_was_edited_in_the_run_is_refused_and_nothing_is_removed(folder):
    path = folder / "examples.jsonl"
    path.write_text(path.read_text().replace('"ground_truth":"17"', '"ground_truth":"71"'))
    with (folder / "rollouts.jsonl").open("a") as file:
        file.write("{torn")
    with pytest.raises(benchmax.UsageError, match="gold of example 17"):
        play(folder)
    assert (folder / "rollouts.jsonl").read_text().endswith("{torn")


async def test_a_training_sets_later_steps_aside_from_inside_a_block(tmp_path):
    env = benchmax.Mixture([benchmax.make("qa")])
    example = next(env.examples())
    async with benchmax.record_training(env, tmp_path, facts={}) as store:
        for step in range(1, 26):
            store(step, await env.run_group(example, benchmax.ReferencePlayer(), size=SIZE))
    async with benchmax.record_training(env, tmp_path, facts={}, last_step=14):
        pass
    assert [group[0].step for group in benchmax.Run(tmp_path).groups()] == [*range(1, 15)]
    assert_is_summary_of_lines(benchmax.Run(tmp_path).meta["summary"], tmp_path)
