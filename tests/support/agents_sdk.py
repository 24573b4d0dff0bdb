"""A user's agent, written with the OpenAI Agents SDK. It imports nothing of ours.

It is a function for `--agent`, and a script for `--agent-command`. The manager can ask a sub-agent, which has the
environment's tools.
"""

import asyncio
import os
import sys

from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI

from agents import Agent, ModelSettings, OpenAIProvider, RunConfig, Runner


async def shop(task, base_url, api_key, mcp_url, *, stream=False, responses=True, tool_choice=None):
    async with (
        AsyncOpenAI(base_url=base_url, api_key=api_key) as client,
        MCPServerStreamableHttp({"url": mcp_url}, client_session_timeout_seconds=300) as tools,
    ):
        provider = OpenAIProvider(openai_client=client, use_responses=responses)
        config = RunConfig(model_provider=provider, tracing_disabled=True)
        clerk = Agent(name="clerk", instructions="You are the clerk.", mcp_servers=[tools])
        manager = Agent(
            name="manager",
            instructions="You are the manager.",
            tools=[clerk.as_tool("ask_clerk", "Ask the clerk.", run_config=config)],
            model_settings=ModelSettings(tool_choice=tool_choice),
        )
        if not stream:
            return (await Runner.run(manager, task, run_config=config)).final_output
        result = Runner.run_streamed(manager, task, run_config=config)
        async for _ in result.stream_events():
            pass
        return result.final_output


async def draft_and_review(task, base_url, api_key):
    """Three calls in two conversations, whatever the model says, so that an untrained one gets through."""
    async with AsyncOpenAI(base_url=base_url, api_key=api_key) as client:
        # Through Responses, the SDK raises at a reply that the token limit cut.
        provider = OpenAIProvider(openai_client=client, use_responses=False)
        config = RunConfig(model_provider=provider, tracing_disabled=True)
        writer = Agent(name="writer", instructions="Write.")
        critic = Agent(name="critic", instructions="Judge.", model_settings=ModelSettings(max_tokens=3))
        draft = await Runner.run(writer, task, run_config=config)
        review = await Runner.run(critic, f"Draft: {draft.final_output}", run_config=config)
        again = [*draft.to_input_list(), {"role": "user", "content": f"Review: {review.final_output}"}]
        return (await Runner.run(writer, again, run_config=config)).final_output


if __name__ == "__main__":
    names = ("OPENAI_BASE_URL", "OPENAI_API_KEY", "BENCHMAX_MCP_URL")
    print(asyncio.run(shop(sys.stdin.read(), *(os.environ[name] for name in names))))
