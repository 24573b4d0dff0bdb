"""Training on environments whose prompts and tools come from `provision`."""

import json

import benchmax
from benchmax_trainers import export_run
from benchmax_trainers._train._prompts import provisioned_requests
from support.gym import WALK, walker
from support.remote import TALLY


async def test_an_export_shows_each_episode_with_its_own_tools(tmp_path):
    await benchmax.run(benchmax.make(WALK), walker, out=tmp_path / "run")
    export_run(tmp_path / "run", "sft", tmp_path / "sft.jsonl")
    records = [json.loads(line) for line in (tmp_path / "sft.jsonl").read_text().splitlines()]
    shown = {r["messages"][1]["content"]: r["tools"][0]["function"]["name"] for r in records}
    assert len(shown) == 4 and all(prompt.endswith(f"{tool}.") for prompt, tool in shown.items())


async def test_only_prompts_from_provision_are_sampled_to_size_a_training():
    async with benchmax.Mixture([benchmax.make(WALK), benchmax.make(TALLY)]) as env:
        sampled = await provisioned_requests(env, list(env.examples()))
    assert [first.messages[-1]["content"][:4] for _, first in sampled] == ["Go 2", "Go 3", "Go 4", "Go 5"]
