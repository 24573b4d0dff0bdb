"""HTTP servers that are busy, and tools as other people's servers describe them."""

import contextlib
import re

import jsonschema
import pytest
from aiohttp import web

from benchmax_mcp import Workspace
from support.rag import serving

ANY = {"type": "object"}


@pytest.fixture
def hosted(with_servers, monkeypatch):
    """Open a server with these tools. Each call gets the next of `faults`, and then its own name back."""
    monkeypatch.setattr("benchmax_mcp._http.BACKOFF_SECONDS", 0.001)

    @contextlib.asynccontextmanager
    async def opened(tools, faults=(), settings=None, stateless=False, **options):
        faults, calls = iter(faults), []

        async def handle(request):
            if request.method != "POST":
                return web.Response(status=405)
            message = await request.json()
            if "id" not in message:
                return web.Response(status=202)
            reply = {"jsonrpc": "2.0", "id": message["id"]}
            if message["method"] == "initialize":
                info = {"name": "hosted", "version": "1"}
                result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
            elif message["method"] == "tools/list":
                result = {"tools": tools}
            else:
                calls.append(message["params"]["name"])
                if fault := next(faults, None):
                    status, headers = fault if isinstance(fault, tuple) else (fault, {})
                    if headers.get("X-From") == "tool":
                        error = {"code": -32603, "message": "division by zero"}
                        return web.json_response(reply | {"error": error}, status=status)
                    return web.Response(status=status, text="Try later.", headers=headers)
                result = {"content": [{"type": "text", "text": calls[-1]}]}
            return web.json_response(reply | {"result": result})

        async with (
            serving(handle) as url,
            with_servers({"s": {"url": url, "stateless": stateless}}, settings, **options) as (env, start),
        ):
            yield env, await start(), calls

    return opened


PING = [{"name": "ping", "inputSchema": ANY}]


async def test_a_busy_server_is_asked_again_when_it_says_and_at_no_cost_to_the_model(hosted):
    faults = [(429, {"Retry-After": "1.2"}), 503]
    async with hosted(PING, faults, {"timeout_seconds": 1}, call_timeout_seconds=1) as (_, rollout, calls):
        result = await rollout.call("ping")
        assert (result.text, result.is_error, len(calls), rollout.done) == ("ping", False, 3, False)
        assert rollout.timing["tools"] >= 1.2


@pytest.mark.parametrize(
    ("status", "attempts", "outage"),
    [(429, 6, "possible"), (503, 6, "possible"), (502, 1, "possible"), (401, 1, "certain"), (404, 1, None)],
)
async def test_a_server_that_keeps_refusing_leaves_the_rollout_unscored(hosted, status, attempts, outage):
    async with hosted(PING, [status] * 6) as (_, rollout, calls):
        await rollout.call("ping")
        error = (await rollout.finish()).error
    assert f"HTTP {status}: Try later." in error["message"]
    assert (len(calls), error.get("outage")) == (attempts, outage)


async def test_a_call_that_may_have_run_is_repeated_only_on_a_stateless_server(hosted):
    async with hosted(PING, [502, 500, 404], stateless=True) as (_, rollout, _):
        assert (await rollout.call("ping")).text == "ping"


async def test_a_tools_own_exception_in_a_500_is_the_models(hosted):
    async with hosted(PING, [(500, {"X-From": "tool"})]) as (_, rollout, _):
        assert "division by zero" in (await rollout.call("ping")).text
        assert (await rollout.finish()).scored


async def test_a_reward_does_not_take_a_refusal_for_the_tools_answer(hosted):
    async with hosted(PING, [429] * 7) as (_, rollout, _):
        client = rollout.resource(Workspace).client
        with pytest.raises(Exception, match="HTTP 429"):
            await client.call_tool("ping")
        assert (await client.call_tool("ping")).content[0].text == "ping"


async def test_a_result_that_breaks_its_output_schema_reaches_the_model(hosted):
    tool = PING[0] | {"outputSchema": {"type": "object", "required": ["count"]}}
    async with hosted([tool]) as (_, rollout, _):
        assert (await rollout.call("ping")).text == "ping" and not rollout.done


# The schema of the argument `x`, a value that must pass, and one that must not.
DIALECTS = [
    ({"$ref": "#/$defs/Gone"}, {"any": 1}, ...),
    ({"$ref": "https://example.invalid/x.json"}, 1, ...),
    ({"$ref": "#/components/schemas/Age"}, None, "old"),
    ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
    ({"type": "number", "maximum": 1, "exclusiveMaximum": False}, 1, 2),
    ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
    ({"allOf": [{"type": "string"}], "nullable": True}, None, 1),
    ({"type": "array", "items": [{"type": "string"}]}, ["a", 1], [1]),
    ({"type": "text", "required": True}, "a", ...),
    (
        {"type": "object", "properties": {"nullable": {"type": "boolean"}}},
        {"nullable": True},
        {"nullable": 1},
    ),
    ({"oneOf": [{"$ref": "#/$defs/Gone"}, {"type": "string"}]}, "a", ...),
]


async def test_schemas_in_other_dialects_mean_what_their_authors_meant(hosted):
    shared = ANY | {"components": {"schemas": {"Age": {"type": "integer", "nullable": True}}}}
    tools = [
        {"name": f"t{n}", "inputSchema": shared | {"properties": {"x": schema}}}
        for n, (schema, _, _) in enumerate(DIALECTS)
    ]
    async with hosted([*tools, *PING]) as (env, rollout, _):
        for n, (schema, right, wrong) in enumerate(DIALECTS):
            assert not (await rollout.call(f"t{n}", {"x": right})).is_error, schema
            assert wrong is ... or "Invalid arguments" in (await rollout.call(f"t{n}", {"x": wrong})).text, (
                schema
            )
        assert (await rollout.call("ping", {"anything": 1})).text == "ping"
        for tool in env.tool_definitions:
            jsonschema.Draft202012Validator.check_schema(tool["function"]["parameters"])
            assert "properties" in tool["function"]["parameters"] and "Gone" not in str(tool)


async def test_every_tool_gets_a_name_of_its_own_that_openai_accepts(hosted):
    names = ["files.read", "a.b", "a_b", "x" * 70 + "1", "x" * 70 + "2", "搜索", "查询", "поиск"]
    async with hosted([{"name": name, "inputSchema": ANY} for name in names]) as (env, rollout, _):
        shown = [tool["function"]["name"] for tool in env.tool_definitions]
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in shown)
        assert [(await rollout.call(name)).text for name in shown] == names
        assert (shown[0], shown[2], env.tool_definitions[5]["function"]["description"]) == (
            "files_read",
            "a_b",
            "搜索",
        )
        assert (
            await rollout.call("files.read")
        ).text == "files.read"  # As a stored run or a reference names it.
