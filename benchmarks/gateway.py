"""What a call through the agents' gateway costs, against a bare aiohttp round trip, with 1,000 rollouts open.

Client, gateway and model server share one process, so its CPU time is that of the whole trip. Each rollout holds a
conversation of five calls, with three tools. The rounds alternate, and the figure is the median of their ratios.
"""

import asyncio
import contextlib
import gc
import statistics
import time

import aiohttp
import msgspec
from aiohttp import web

import benchmax
from benchmax_agents import Gateway

ROLLOUTS, CALLS, ROUNDS = 1000, 5, 3
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Look it up. " * 5, "parameters": SCHEMA}}
    for name in ("search", "open", "find")
]


class Anything(benchmax.Env):
    def reward(self, rollout):
        return 0


def said(messages):
    function = {"name": "search", "arguments": f'{{"query": "step {len(messages)}"}}'}
    call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
    return {"role": "assistant", "content": "Let me look.", "tool_calls": [call]}


async def in_process(request):
    return benchmax.Reply(message=said(request.messages), usage={"prompt_tokens": 9, "completion_tokens": 9})


async def serve(request):
    choice = {"message": said(msgspec.json.decode(await request.read())["messages"]), "finish_reason": "stop"}
    body = {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 9}}
    return web.Response(body=msgspec.json.encode(body), content_type="application/json")


async def converse(session, url, key):
    messages = [{"role": "user", "content": "Find the answer. " * 20}]
    for _ in range(CALLS):
        body = msgspec.json.encode({"model": "any", "messages": messages, "tools": TOOLS, "max_tokens": 99})
        headers = {"Authorization": f"Bearer {key}"}
        async with session.post(f"{url}/chat/completions", data=body, headers=headers) as response:
            reply = msgspec.json.decode(await response.read())["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "A result. " * 40}
        messages += [reply, result]


async def microseconds_a_call(session, addresses):
    began = time.process_time()
    await asyncio.gather(*(converse(session, *address) for address in addresses))
    return (time.process_time() - began) / (ROLLOUTS * CALLS) * 1e6


async def through_gateway(session, env, gateway, policy):
    async with contextlib.AsyncExitStack() as stack:
        example = benchmax.Example(messages=[{"role": "user", "content": "Go."}])
        rollouts = [await stack.enter_async_context(await env.start(example)) for _ in range(ROLLOUTS)]
        lines = [await stack.enter_async_context(gateway.connect(rollout, policy)) for rollout in rollouts]
        addresses = [(line.variables["OPENAI_BASE_URL"], line.variables["OPENAI_API_KEY"]) for line in lines]
        cost = await microseconds_a_call(session, addresses)
        assert all([len(c.messages) for c in line.conversations] == [2 * CALLS] for line in lines)
    return cost


async def main():
    gc.set_threshold(20_000, 20, 20)  # As `benchmax run` sets it.
    runner = web.ServerRunner(web.Server(serve, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    async with (
        Anything() as env,
        Gateway() as gateway,
        benchmax.Endpoint("served", base_url=url) as endpoint,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=600)) as session,
    ):
        rounds = [
            (
                await microseconds_a_call(session, [(url, "key")] * ROLLOUTS),
                await through_gateway(session, env, gateway, in_process),
                await through_gateway(session, env, gateway, endpoint),
            )
            for _ in range(1 + ROUNDS)
        ][1:]  # The first opens the connections.
    await runner.cleanup()
    print("| A call | CPU | Against the bare trip | Target |\n| --- | --- | --- | --- |")
    names = ("Bare aiohttp", "Through the gateway to a policy in process", "Through it and on to a server")
    for column, name in enumerate(names):
        cost = statistics.median(each[column] for each in rounds)
        ratio = statistics.median(each[column] / each[0] for each in rounds)
        print(f"| {name} | {cost:.0f} µs | {ratio:.2f} | {3 if column else ''} |")


asyncio.run(main())
