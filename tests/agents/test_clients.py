"""Real clients, unchanged, against the gateway."""

import functools
import json
import shutil

import anthropic
import openai
import pytest

import benchmax
from benchmax import Reply
from benchmax_trainers import check_sft, export_run
from support import agents_sdk
from support.agent_play import play_agent, roles, shop_model
from support.envs import RIGHT, Shop, read_lines, write
from support.servers import completion, model_server, second_turn

SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
TOOL = {"name": "price", "description": "A price.", "parameters": SCHEMA}
NAMED = {"type": "function", "function": {"name": "price"}}


def with_chat(task, base_url, api_key, stream):
    with openai.OpenAI(base_url=base_url, api_key=api_key) as client:
        messages, tools = [{"role": "user", "content": task}], [{"type": "function", "function": TOOL}]
        form = {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}}

        def ask():
            fields = {"model": "gpt", "messages": messages, "tools": tools, "tool_choice": NAMED}
            fields |= {"max_completion_tokens": 50, "stop": "END", "temperature": 0, "response_format": form}
            if not stream:
                return client.chat.completions.create(**fields).choices[0].message
            with client.chat.completions.stream(**fields) as events:
                return events.get_final_completion().choices[0].message

        first = ask()
        messages += [first, {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": "3"}]
        return ask().content


def with_responses(task, base_url, api_key, stream):
    with openai.OpenAI(base_url=base_url, api_key=api_key) as client:

        def ask(**fields):
            fields |= {"model": "gpt", "tools": [{"type": "function", **TOOL}], "max_output_tokens": 50}
            fields |= {"tool_choice": {"type": "function", "name": "price"}, "temperature": 0}
            fields |= {"text": {"format": {"type": "json_schema", "name": "output", "schema": SCHEMA}}}
            if not stream:
                return client.responses.create(**fields)
            with client.responses.stream(**fields) as events:
                return events.get_final_response()

        first = ask(input=task)
        result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "3"}
        return ask(input=[result], previous_response_id=first.id).output_text


def with_anthropic(task, anthropic_base_url, anthropic_api_key, stream):
    with anthropic.Anthropic(base_url=anthropic_base_url, api_key=anthropic_api_key) as client:
        messages = [{"role": "user", "content": task}]

        def ask():
            fields = {"model": "claude", "messages": messages, "max_tokens": 50, "stop_sequences": ["END"]}
            fields |= {"tools": [{"name": "price", "description": "A price.", "input_schema": SCHEMA}]}
            fields |= {"tool_choice": {"type": "tool", "name": "price"}, "extra_body": {"temperature": 0}}
            fields |= {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}
            if not stream:
                return client.messages.create(**fields)
            with client.messages.stream(**fields) as events:
                return events.get_final_message()

        first = ask()
        assert (first.stop_reason, first.content[0].input) == ("tool_use", {"item": "apple"})
        result = {"type": "tool_result", "tool_use_id": first.content[0].id, "content": "3"}
        messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
        return ask().content[0].text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", [with_chat, with_responses, with_anthropic])
async def test_each_api_gives_the_model_the_same_request_and_records_one_conversation(agent, stream):
    call = {"id": "c", "type": "function", "function": {"name": "price", "arguments": '{"item": "apple"}'}}
    first = {"tool_calls": [call], "signature": "kept"}
    async with model_server(second_turn(completion(), first)) as (server, endpoint):
        outcome = await play_agent(functools.partial(agent, stream=stream), endpoint)
    assert (outcome.reward, outcome.conversations) == (1, None), outcome.logs
    assert roles(outcome) == ["user", "assistant", "tool", "assistant"]
    assert [outcome.usage[name] for name in ("turns", "tool_calls", "prompt_tokens")] == [2, 1, 14]
    sent = server.seen[-1].body
    assert sent.pop("stop", None) == (None if agent is with_responses else ["END"])
    assert sent == {
        "model": "served",
        "messages": outcome.messages[:-1],
        "tools": [{"type": "function", "function": TOOL}],
        "tool_choice": NAMED,
        "max_tokens": 50,
        "temperature": 0,
        "response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}},
    }
    assert sent["messages"][1]["signature"] == "kept"


async def test_each_client_sees_a_cut_reply_and_an_overflow_in_its_own_words():
    def agent(task, base_url, api_key, anthropic_base_url):
        ask = {"model": "m", "messages": [{"role": "user", "content": task}], "max_tokens": 5}
        with (
            openai.OpenAI(base_url=base_url, api_key=api_key) as gpt,
            anthropic.Anthropic(base_url=anthropic_base_url, api_key=api_key) as claude,
        ):
            seen = [
                gpt.chat.completions.create(**ask).choices[0].finish_reason,
                gpt.responses.create(model="m", input=task).incomplete_details.reason,
                claude.messages.create(**ask).stop_reason,
            ]
            with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
                claude.messages.create(**ask, system="long")
            with pytest.raises(openai.BadRequestError) as error:
                gpt.responses.create(model="m", input=task, instructions="long")
        return [*seen, error.value.code]

    def model(request):
        is_long = request.messages[0]["content"] == "long"
        return (
            benchmax.ContextExceeded() if is_long else Reply(message={"content": "a"}, finish_reason="length")
        )

    outcome = await play_agent(agent, model)
    seen = json.loads(outcome.episode.messages[-1]["content"])
    assert seen == ["length", "max_output_tokens", "max_tokens", "context_length_exceeded"]
    assert (outcome.reward, outcome.stop_reason) == (0, "context_exceeded")


def assert_manager_and_clerk(outcome):
    assert (outcome.reward, outcome.stop_reason) == (1, "finished"), (outcome.error, outcome.logs)
    (clerk,) = outcome.conversations
    assert roles(outcome) == roles(clerk) == ["system", "user", "assistant", "tool", "assistant"]
    assert (outcome.messages[0]["content"], clerk.messages[0]["content"]) == (
        "You are the manager.",
        "You are the clerk.",
    )
    assert "3" in outcome.messages[3]["content"]
    assert (outcome.usage["turns"], outcome.usage["tool_calls"]) == (4, 2)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("responses", [False, True])
async def test_the_agents_sdk_with_a_sub_agent_that_uses_the_environments_tools(stream, responses):
    outcome = await play_agent(
        functools.partial(agents_sdk.shop, stream=stream, responses=responses), shop_model
    )
    assert_manager_and_clerk(outcome)
    assert roles(outcome.episode) == ["system", "user", "assistant", "tool", "assistant"]


async def test_langgraph_with_a_sub_agent():
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def agent(task, base_url, api_key):
        def run(instructions, only_tool, question):
            model = ChatOpenAI(model="gpt", base_url=base_url, api_key=api_key).bind_tools([only_tool])
            graph = StateGraph(MessagesState)
            graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
            graph.add_node("tools", ToolNode([only_tool])).add_conditional_edges("model", tools_condition)
            graph.add_edge(START, "model").add_edge("tools", "model")
            start = [("system", instructions), ("user", question)]
            return graph.compile().invoke({"messages": start})["messages"][-1].content

        @tool
        def price(item: str) -> int:
            """Look up a price."""
            return 3

        @tool
        def ask_clerk(input: str) -> str:
            """Ask the clerk."""
            return run("You are the clerk.", price, input)

        return run("You are the manager.", ask_clerk, task)

    assert_manager_and_clerk(await play_agent(agent, shop_model))


async def test_an_agents_run_is_summarised_rescored_and_exported(tmp_path):
    class Audited(Shop):
        def reward(self, rollout):
            return super().reward(rollout) | {"looked": [call.text for call in rollout.calls] == ["3"]}

    write(tmp_path / "agents/notes.py", "")  # A folder of the user's that has the SDK's name.
    env, file = Shop(), shutil.copy(agents_sdk.__file__, tmp_path)
    player = benchmax.Cast(env, agent=f"{file}:shop").around(benchmax.ScriptedPolicy(shop_model))
    summary = await benchmax.run(env, player, out=tmp_path / "a")
    assert (summary["reward"]["mean"], summary["conversations"], summary["usage"]["turns"]) == (0.5, 4, 8)

    summary = await benchmax.rescore(tmp_path / "a", out=tmp_path / "b", env=Audited())
    assert summary["changes"]["by_reward"] == {"looked": 2} and summary["reward"]["mean"] == 1.5
    before, after = ({o.rollout_id: o for o in benchmax.Run(tmp_path / name).outcomes()} for name in "ab")
    for name, outcome in after.items():
        for field in ("messages", "conversations", "episode", "usage", "info", "logs"):
            assert getattr(outcome, field) == getattr(before[name], field)

    records = read_lines(export_run(tmp_path / "b", "sft", tmp_path / "sft.jsonl").out)
    assert [[tool["function"]["name"] for tool in record["tools"]] for record in records] == [
        ["ask_clerk"],
        ["price"],
    ]
    assert records[0]["messages"][-1]["content"] == RIGHT and check_sft(tmp_path / "sft.jsonl") == []
