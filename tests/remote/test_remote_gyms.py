"""Prompts, tools and payments that differ by rollout, on a host."""

import benchmax
from benchmax_remote import Hosts
from support.gym import EARNED, WALK, walker


async def test_a_model_is_shown_what_provision_gave_on_the_host(serve):
    host = await serve(benchmax.make(WALK))
    async with Hosts(benchmax.make(WALK), [host.url]) as hosts:
        examples = list(host.env.examples())
        assert [(await hosts.run_group(example, walker))[0].reward for example in examples] == EARNED

        async with await hosts.start(examples[1]) as rollout:
            assert rollout.messages[-1]["content"] == "Go 3 steps left."
            assert [tool["function"]["name"] for tool in rollout.tool_definitions] == ["left"]
            path = rollout.mcp_url.removeprefix(host.url)
            _, listed = await host.ask("POST", path, {"id": 1, "method": "tools/list"})
            assert [tool["name"] for tool in listed["result"]["tools"]] == ["left"]
