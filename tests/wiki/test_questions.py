"""Question files, the generated encyclopedia, and the reward."""

import collections
import json
import pickle

import pytest

import benchmax
from support import run_cli, shared_path
from support.rag import call, play
from support.wiki import dump_xml

HOTPOT = {
    "_id": "h1",
    "question": "Who?",
    "answer": "New York City",
    "answer_aliases": ["NYC"],
    "supporting_facts": [["R&amp;B", 0]],
    "context": [["R&amp;B", ["One.", " Two."]], ["Other", ["<answer>NYC</answer>"]]],
}
HUB_HOTPOT = HOTPOT | {
    "supporting_facts": {"title": ["R&amp;B"], "sent_id": [0]},
    "context": {"title": ["R&amp;B"], "sentences": [["One.", " Two."]]},
}
REAL = ["data/wiki/hotpotqa/train_slice.jsonl.gz", "data/wiki/musique/train_slice.jsonl.gz"]


async def article(env, title):
    return (await call(env, "get_wikipedia_article", {"title": title})).text


async def references(env, split=None):
    async with env:
        return [
            (await env.run_group(example, benchmax.ReferencePlayer()))[0] for example in env.examples(split)
        ]


@pytest.mark.parametrize(
    ("reply", "correct", "f1"),
    [
        ("<answer>the new york city.</answer>", 1, 1),
        ("<answer>N.Y.C.</answer>", 1, 1),
        ("<answer>New York</answer>", 0, 0.8),
        ("<answer>NYC or Boston</answer>", 0, 0.5),
        ("<answer></answer>", 0, 0),
        ("NYC", 0, 0),
        ("<think><answer>NYC</answer>", 0, 0),
    ],
)
async def test_the_reward_is_exact_match_with_aliases_and_f1_is_only_a_metric(reply, correct, f1):
    env = benchmax.make("wiki", data=[HOTPOT])
    outcome = await play(env, ("get_wikipedia_article", {"title": "Other"}), reply)
    assert "<answer>NYC</answer>" in outcome.messages[-2]["content"]
    assert (outcome.reward, outcome.rewards) == (correct, {"correct": correct, "f1": pytest.approx(f1)})


@pytest.mark.parametrize("row", [HOTPOT, HUB_HOTPOT])
async def test_hotpotqa_loads_as_published_and_as_on_the_hub(tmp_path, row):
    (tmp_path / "dev.json").write_text(json.dumps([row]))
    async with benchmax.make("wiki", data=tmp_path / "dev.json") as env:
        [example] = env.examples()
        assert (example.source_id, example.info["supporting_titles"]) == ("h1", ["R&B"])
        assert "context" not in example.info
        assert await article(env, "R&B") == "# R&B\n\nOne. Two."


async def test_musique_paragraphs_with_one_title_make_one_article():
    def row(name, *texts, **more):
        paragraphs = [{"title": "T", "paragraph_text": text, "is_supporting": True} for text in texts]
        return {"id": name, "question": "?", "answer": "x", "paragraphs": paragraphs, **more}

    async with benchmax.make(
        "wiki", data=[row("a", "One.", "Two."), row("b", "Two.", "Three.", answerable=False)]
    ) as env:
        assert [example.source_id for example in env.examples()] == ["a"]
        assert await article(env, "T") == "# T\n\nOne.\nTwo.\nThree."


async def test_question_and_answer_rows_need_a_source(tmp_path):
    (data := tmp_path / "questions.csv").write_text("Question,Answer\nHow many?,0\n")
    with pytest.raises(benchmax.UsageError, match="set the option source"):
        await benchmax.make("wiki", data=data).__aenter__()
    (tmp_path / "dump.xml").write_text(dump_xml({"T": "None at all."}))
    env = benchmax.make("wiki", data=data, options={"source": tmp_path / "dump.xml"})
    assert (await play(env, "<answer>0</answer>")).reward == 1


async def test_every_split_of_a_folder_is_in_the_encyclopedia(tmp_path):
    for name in ("train", "dev"):
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(HOTPOT | {"context": [[name, [f"In {name}."]]]}))
    async with benchmax.make("wiki", data=tmp_path) as env:
        assert "In train." in await article(env, "train") and "In dev." in await article(env, "dev")


async def test_an_example_from_another_encyclopedia_stops_the_run():
    example = next(benchmax.make("wiki", data=[HOTPOT]).examples())
    async with benchmax.make("wiki") as env:
        with pytest.raises(benchmax.DataError, match="not in this environment's encyclopedia"):
            await env.start(example)


def test_a_question_with_no_answer_is_refused():
    with pytest.raises(benchmax.DataError, match=r"row 1.*no answer"):
        list(benchmax.make("wiki", data=[HOTPOT | {"answer": "", "answer_aliases": []}]).examples())


def test_the_generated_splits_are_seeded_and_apart():
    def examples(split, **options):
        return list(benchmax.make("wiki", options=options).examples(split))

    held_out, train = examples("eval"), examples("train", train_size=1_500)
    assert held_out == examples("eval", train_size=1_500) != examples("eval", seed=1)
    assert collections.Counter(example.info["hops"] for example in held_out) == {1: 20, 2: 20, 3: 20}
    assert len({example.messages[0]["content"] for example in train}) == 1_500
    assert not {example.info["start"] for example in held_out} & {example.info["start"] for example in train}
    assert not any(example.ground_truth in example.messages[0]["content"] for example in train)


@pytest.mark.parametrize("split", ["eval", "train"])
async def test_the_reference_solves_the_generated_questions(split):
    env = pickle.loads(pickle.dumps(benchmax.make("wiki", options={"train_size": 150})))
    outcomes = await references(env, split)
    assert {outcome.reward for outcome in outcomes} == {1}
    assert all(outcome.usage["tool_calls"] == 2 * outcome.example.info["hops"] for outcome in outcomes)


async def test_the_reference_reads_the_answer_rather_than_the_gold():
    async with benchmax.make("wiki") as env:
        example = list(env.examples())[2]
        [outcome] = await env.run_group(example.replace(ground_truth="wrong"), benchmax.ReferencePlayer())
    assert outcome.answer == example.ground_truth


@pytest.mark.parametrize(("question", "info"), [("Who?", {"privileged": True}), ("Who sang R&B?", {})])
async def test_a_reference_that_reads_an_article_which_nothing_led_to_is_privileged(question, info):
    [outcome] = await references(benchmax.make("wiki", data=[HOTPOT | {"question": question}]))
    assert (outcome.reward, outcome.info) == (1, info)


@pytest.mark.parametrize(("data", "count"), [(REAL[0], 77), (REAL[1], 70)])
async def test_every_supporting_article_of_the_real_files_can_be_read(data, count):
    outcomes = await references(benchmax.make("wiki", data=shared_path(data)))
    assert len(outcomes) == count
    assert {(outcome.reward, outcome.usage["tool_errors"]) for outcome in outcomes} == {(1, 0)}
    assert all(outcome.usage["tool_calls"] >= 2 for outcome in outcomes)


@pytest.mark.parametrize("data", [None, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL)])
def test_check_passes(data):
    result = run_cli(
        "check", "wiki", "-n", "5", "--seconds", 1, *(["--data", str(shared_path(data))] if data else [])
    )
    assert result.returncode == 0, result.stdout + result.stderr
