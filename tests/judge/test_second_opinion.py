"""The judge is asked only about what the rules refused, and only once."""

import pytest

import benchmax
from support.judge import serving, verdict

ROW = {"question": "What is the largest city of the United States?", "answer": "New York"}


def make(server, env="qa", row=ROW, options=None, **settings):
    plugin = ("second-opinion", {"model": "judge", "base_url": server.url, "max_retries": 0, **settings})
    return benchmax.make(env, data=[row], plugins=[plugin], options=options)


async def answer(env, text, *calls, size=1):
    async with env:
        policy = benchmax.ScriptedPolicy([*calls, f"<answer>{text}</answer>"])
        return await env.run_group(next(env.examples()), policy, size=size)


@pytest.fixture
def server():
    with serving(lambda seen: verdict(score=int(seen.document["response"] == "the Big Apple"))) as running:
        yield running


async def test_an_accepted_answer_earns_what_a_right_one_does_and_siblings_share_one_request(server):
    async with make(server) as env:
        accepted, refused = await answer(env, "the Big Apple", size=8), await answer(env, "Boston", size=8)
        assert env.reports()["second_opinion"] == {"reconsidered": 16, "asked": 2, "accepted": 8}
    assert {(o.reward, o.passed, o.rewards["second_opinion"]) for o in accepted} == {(1, True, 1)}
    assert {(o.reward, o.rewards["second_opinion"]) for o in refused} == {(0, 0)}
    assert [seen.document["reference"] for seen in server.seen] == ["New York"] * 2


async def test_right_empty_hedged_and_undone_answers_never_reach_the_judge(server):
    async with make(server) as env:
        texts = ["new york", "", "Boston or the Big Apple", "New York, Boston", ROW["question"], "x" * 5000]
        assert [(await answer(env, text))[0].reward for text in texts] == [1, 0, 0, 0, 0, 0]
    assert server.seen == []


@pytest.mark.parametrize("name", ["wiki", "crm", "rag", "math"])
async def test_it_serves_each_environment_with_short_answers(server, tmp_path, name):
    pytest.importorskip(f"benchmax_{name}")
    (tmp_path / "city.md").write_text("The largest city is New York.")
    row, options, calls, full = {
        "wiki": (ROW | {"context": [["New York", ["It is large."]]]}, {}, [], 1),
        "crm": (ROW, {"cases": 100}, [], 1),
        "rag": (
            ROW | {"sources": ["city.md"]},
            {"corpus": tmp_path},
            [("search_corpus", {"query": "city"})],
            1.5,
        ),
        "math": (ROW | {"answer": "5"}, {}, [], 1),
    }[name]
    async with make(server, name, row, options) as env:
        assert (await answer(env, "the Big Apple", *calls))[0].reward == full
        assert not (await answer(env, f"{row['answer']} or 6", *calls))[0].passed
    assert len(server.seen) == 1


async def test_a_cache_folder_outlives_the_run_and_belongs_to_one_judge(server, tmp_path):
    for model in ("judge", "judge", "another"):
        assert (await answer(make(server, cache_dir=tmp_path, model=model), "the Big Apple"))[0].reward == 1
    assert len(server.seen) == 2
    for file in tmp_path.rglob("*.json"):
        file.write_text("{")
    assert (await answer(make(server, cache_dir=tmp_path), "the Big Apple"))[0].reward == 1
    assert len(server.seen) == 3


async def test_the_memory_forgets_the_verdict_that_was_used_longest_ago(server):
    async with make(server, cache_size=2) as env:
        for text in ("Boston", "Dallas", "Boston", "Miami", "Boston", "Dallas"):
            await answer(env, text)
    assert [seen.document["response"] for seen in server.seen] == ["Boston", "Dallas", "Miami", "Dallas"]


async def test_a_judge_that_is_down_leaves_the_rollout_unscored_and_is_asked_again(server):
    working, server.answer = server.answer, (503, {"error": {"message": "down"}})
    async with make(server) as env:
        assert (await answer(env, "the Big Apple"))[0].reward is None
        server.answer = working
        assert (await answer(env, "the Big Apple"))[0].reward == 1


def test_it_counts_in_the_digest(server):
    assert make(server).digest != make(server, model="another").digest


async def test_undone_work_in_math_never_reaches_the_judge(server):
    pytest.importorskip("benchmax_math")
    (outcome,) = await answer(make(server, "math", {"question": "Solve $2x+3=7$.", "answer": "x=2"}), "2x=4")
    assert (outcome.reward, outcome.info["refused_for"], server.seen) == (0, "undone_work", [])
