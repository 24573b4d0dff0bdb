"""Judges and embedders as they really answer."""

import time

import pytest

import benchmax
from benchmax_judge import OpenAIEmbedder
from support.judge import Capital, completion, play, rank_by, verdict


async def test_a_judges_queue_does_not_count_against_a_group_reward(server, plugin, tmp_path):
    server.answer = lambda seen: time.sleep(0.1) or rank_by(len)(seen)
    env = benchmax.make(
        Capital,
        data=[{"prompt": f"Question {n}", "answer": "Lima"} for n in range(14)],
        plugins=[plugin("rank", rubric="Is it right?", max_concurrency=1)],
        options={"reward_timeout_seconds": 1},
    )
    summary = await benchmax.run(
        env, benchmax.ScriptedPolicy(lambda request: request.rollout_id), out=tmp_path, group_size=2
    )
    assert (summary["scored"], len(server.seen)) == (28, 14)


async def test_a_judges_tokens_and_cost_are_stored_apart_from_the_models(server, plugin):
    usage = {"prompt_tokens": 90, "completion_tokens": 9, "cost": 0.5}
    server.answer = completion(verdict(score=1)) | {"usage": usage}
    (outcome,) = await play([plugin("judge")], "Lima")
    assert outcome.usage.items() >= {f"judge_{name}": amount for name, amount in usage.items()}.items()
    assert outcome.usage["prompt_tokens"] == 0


async def test_a_verdict_with_an_unknown_ending_is_not_trusted(server, plugin):
    server.answer = completion(verdict(score=0), "insufficient_system_resource")
    (outcome,) = await play([plugin("judge")], "Lima")
    assert outcome.reward is None and "insufficient_system_resource" in outcome.error["message"]


@pytest.mark.parametrize(("status", "outage"), [(402, "certain"), (503, "possible"), (400, None)])
async def test_a_judge_that_is_out_of_service_says_so(server, plugin, status, outage):
    server.answer = status, {"error": {"message": "No."}}
    (outcome,) = await play([plugin("judge", max_retries=0)], "Lima")
    assert outcome.error.get("outage") == outage


@pytest.mark.parametrize(("most", "requests"), [(100, 2), (30, 7 + 3)])
async def test_embeddings_with_no_first_index_and_a_cap_on_the_batch(server, most, requests):
    def gemini(seen):
        texts = seen.body["input"]
        if len(texts) > most:
            return 400, [{"error": {"message": f"at most {most} requests can be in one batch"}}]
        data = [{"embedding": [len(text)]} | ({"index": n} if n else {}) for n, text in enumerate(texts)]
        return {"data": data[::-1]}

    server.answer = gemini
    async with OpenAIEmbedder("m", base_url=server.url) as embedder:
        assert await embedder.embed(["x" * n for n in range(1, 151)]) == [[n] for n in range(1, 151)]
    assert len(server.seen) == requests
