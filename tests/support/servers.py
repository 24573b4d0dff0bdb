"""An OpenAI-compatible server on loopback whose every reply a test computes."""

import contextlib

import benchmax
from support.envs import RIGHT
from support.judge import serving

CALL = {"id": "c", "type": "function", "function": {"name": "price", "arguments": '{"item": "apple"}'}}


def completion(message=None, usage=None, **choice):
    choice = {"message": message or {"content": RIGHT}, "finish_reason": "stop", **choice}
    return {"choices": [choice], "usage": usage or {"prompt_tokens": 7, "completion_tokens": 2}}


def refusal(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def second_turn(answer, first=None):
    """Call a tool, and then give `answer`, which may be a function of the request."""

    def reply(seen):
        if seen.body["messages"][-1]["role"] == "user" and len(seen.body["messages"]) <= 2:
            return completion(first or {"tool_calls": [CALL]}, finish_reason="tool_calls")
        return answer(seen.body) if callable(answer) else answer

    return reply


@contextlib.asynccontextmanager
async def model_server(answer, **settings):
    """Yield the server and an Endpoint for it. `answer` is as for `support.judge.Server`."""
    with serving(answer) as server:
        settings = {"backoff_seconds": 0.001, "retries": 1, **settings}
        async with benchmax.Endpoint("served", base_url=server.url, **settings) as endpoint:
            yield server, endpoint
