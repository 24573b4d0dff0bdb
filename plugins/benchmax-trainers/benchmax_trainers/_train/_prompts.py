"""What the model will first be asked, for sizing a training before it starts."""

from __future__ import annotations

import contextlib

import benchmax
from benchmax import Env, Example, Request

_STARTED_FOR_EACH_PART = 20


async def provisioned_requests(env: Env, examples: list[Example]) -> list[tuple[Example, Request]]:
    """Return a sample of the prompts and tools that only `provision` knows. The environment must be open.

    Starting a rollout may be costly, so a part whose first rollout brings neither is not started again.
    """
    found, left = [], dict[int, int]()
    for example in examples:
        part = benchmax.part_for(env, example)
        if not left.setdefault(id(part), _STARTED_FOR_EACH_PART if part.implements("provision") else 0):
            continue
        left[id(part)] -= 1
        with contextlib.suppress(benchmax.StartError):  # The training itself reports these.
            async with await env.start(example) as rollout:
                first = Request(messages=rollout.messages, tools=rollout.tool_definitions)
            if (first.messages, first.tools) != (env.initial_messages(example), part.tool_definitions):
                found.append((example, first))
                continue
        left[id(part)] = 0
    return found
