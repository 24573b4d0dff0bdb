"""What an agent is given, how its calls are sorted into conversations, and whose fault its failures are."""

import asyncio
import json
import sys
import urllib.error

import aiohttp
import pytest

import benchmax
from benchmax import Reply
from benchmax.utils import await_on, in_thread
from benchmax_trainers import TokenPolicy
from benchmax_trainers._asked import _warn_of
from support import run_cli
from support.agent_play import SHOUTING_GAME, chat, play_agent, roles, script
from support.envs import RIGHT, Shop, read_lines, write
from support.servers import completion, model_server
from support.trainers import ToyTokenizer, call

PROBE = """
url = os.environ["OPENAI_BASE_URL"]
os.environ["OPENAI_BASE_URL"] += "/embeddings"
try: ask()
except OSError: os.environ["OPENAI_BASE_URL"] = url
"""
PRICE = [{"type": "function", "function": {"name": "price", "parameters": {"type": "object"}}}]


def relay(task, base_url, api_key):
    return chat(base_url, api_key, task)["content"]


def user(text):
    return {"role": "user", "content": text}


async def test_a_command_gets_the_task_and_its_own_key_but_neither_the_gold_nor_the_real_key(tmp_path):
    data = write(tmp_path / "rows.jsonl", json.dumps({"prompt": "Où? $(echo no)", "answer": "Zanzibar"}))
    command = script("json.dump([task, dict(os.environ), sys.argv], open('seen.json', 'w')); print(ask())")
    async with model_server(completion({"content": "<answer>Zanzibar</answer>"})) as (server, _):
        flags = ["--model", "m", "--base-url", server.url, "--api-key-env", "MY_KEY", "--out", "run"]
        flags += ["--data", data, "--agent-command", command]
        keys = {"MY_KEY": "real-key-123", "A_COPY": "real-key-123"}
        done = await in_thread(run_cli, "run", "qa", *flags, cwd=tmp_path, env=keys)
    assert done.returncode == 0, done.stderr
    seen = (tmp_path / "seen.json").read_text()
    assert json.loads(seen)[0].endswith("\n\nOù? $(echo no)") and "<answer>" in json.loads(seen)[0]
    assert "Zanzibar" not in seen and "real-key-123" not in seen
    assert server.seen[0].headers["authorization"] == "Bearer real-key-123"
    assert read_lines(tmp_path / "run/rollouts.jsonl")[0]["reward"] == 1
    assert benchmax.Run(tmp_path / "run").meta["agent"] == command


async def test_only_the_final_reply_is_scored_and_group_rewards_see_it():
    class Ranked(Shop):
        def group_reward(self, outcomes):
            return [{"length": len(outcome.completion[-1]["content"])} for outcome in outcomes]

    wraps = await play_agent(
        lambda task, base_url, api_key: f"<answer>{relay(task, base_url, api_key)}</answer>", "3", Ranked()
    )
    assert (wraps.rewards, wraps.answer, wraps.messages[-1]["content"]) == (
        {"correct": 1, "length": 18},
        "3",
        "3",
    )
    drops = await play_agent(lambda task, base_url, api_key: relay(task, base_url, api_key) and "No idea.")
    assert (drops.reward, drops.answer, drops.messages[-1]["content"]) == (0, None, RIGHT)


@pytest.mark.parametrize(
    ("command", "turns", "ending"),
    [
        (script("print(json.loads(ask()))"), RIGHT, "agent_crashed"),
        (script("ask(); os.abort()"), RIGHT, "agent_crashed"),
        (script(PROBE + "print(json.loads(ask()))"), RIGHT, "agent_crashed"),
        (script("while True: ask()"), RIGHT, "max_turns_exceeded"),
        (script("ask()"), [benchmax.ContextExceeded()], "context_exceeded"),
    ],
    ids=["parse", "signal", "after a refusal", "loop", "overflow"],
)
async def test_an_agent_that_the_model_brings_down_is_scored(command, turns, ending, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # For any core dump.
    outcome = await play_agent(command, turns)
    assert (outcome.reward, outcome.stop_reason) == (0, ending) and outcome.usage["turns"] <= Shop.max_turns


@pytest.mark.parametrize(
    ("command", "turns", "stage", "cause"),
    [
        ("no-such-program-here", RIGHT, "agent", "not found"),
        (script("import missing_library"), RIGHT, "agent", "missing_library"),
        (
            script("try: ask()\nexcept Exception: print('<answer>3</answer>')"),
            [benchmax.EndpointError("down")],
            "policy",
            "down",
        ),
        (
            script("ask(); os.environ['OPENAI_BASE_URL'] += '/embeddings'; ask()"),
            RIGHT,
            "agent",
            "does not offer",
        ),
    ],
    ids=["no program", "no library", "outage", "unsupported"],
)
async def test_a_failure_that_is_not_the_models_is_unscored(command, turns, stage, cause):
    outcome = await play_agent(command, turns)
    assert (outcome.reward, outcome.error["stage"]) == (None, stage) and cause in outcome.error["message"]


async def test_an_agent_that_gives_up_on_a_slow_model_is_unscored():
    waiting = asyncio.Event()
    loop = asyncio.get_running_loop()

    async def slow(request):
        if request.messages[0]["content"] == "again":
            await asyncio.sleep(1)
            waiting.set()
            await asyncio.Event().wait()
        return Reply(message={"content": "Hm."})

    async def agent(task, base_url, api_key):
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {api_key}"}) as session:
            await session.post(f"{base_url}/chat/completions", json={"messages": [user(task)]})
            second = asyncio.ensure_future(
                session.post(f"{base_url}/chat/completions", json={"messages": [user("again")]})
            )
            await await_on(loop, waiting.wait())
            second.cancel()
        raise TimeoutError("The request timed out.")

    outcome = await play_agent(agent, slow)
    assert outcome.reward is None and "gave up on the model" in outcome.error["message"]


async def test_a_wrong_endpoint_stops_the_run():
    with pytest.raises(benchmax.UsageError, match="no such model"):
        await play_agent(relay, [benchmax.UsageError("no such model")])


async def test_the_agents_own_time_is_limited_and_the_models_is_not():
    async def slow(request):
        await asyncio.sleep(4.2)
        return Reply(message={"content": RIGHT})

    async def hangs(task, base_url, api_key, asks=True):
        await in_thread(relay, task, base_url, api_key) if asks else None
        await asyncio.Event().wait()

    patient, hung, never = await asyncio.gather(
        play_agent(relay, slow, timeout_seconds=4),
        play_agent(hangs, timeout_seconds=4),
        play_agent(lambda task: hangs(task, "", "", asks=False), timeout_seconds=0.1),
    )
    assert (patient.reward, hung.reward, hung.stop_reason, hung.messages[-1]["content"]) == (
        1,
        0,
        "timeout",
        RIGHT,
    )
    assert never.reward is None and "never called the model" in never.error["message"]


async def test_a_key_works_for_one_rollout_and_reaches_no_others_responses():
    earlier = []

    async def agent(task, base_url, api_key):
        async def respond(key, **fields):
            async with aiohttp.request(
                "POST", f"{base_url}/responses", json={"input": task, **fields}, headers={"X-Api-Key": key}
            ) as response:
                return response.status, (await response.json()).get("id")

        statuses = []
        for key, response_id in earlier:
            statuses += [
                (await respond(key))[0],
                (await respond(api_key, previous_response_id=response_id))[0],
            ]
        earlier.append((api_key, (await respond(api_key))[1]))
        return statuses

    async with Shop() as env, benchmax.Cast(env, agent=agent).around(benchmax.ScriptedPolicy("a")) as player:
        outcomes = [await benchmax.play(env, example, player) for example in env.examples()]
    assert [outcome.episode.messages[-1]["content"] for outcome in outcomes] == ["[]", "[401, 404]"]


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": []},
        {"messages": [{"role": "x"}]},
        {"messages": [user(5)]},
        {"max_tokens": 0},
        {"stop": [1]},
        {"tools": [1]},
    ],
)
async def test_a_malformed_request_is_refused_before_the_model_is_asked(fields):
    def agent(task, base_url, api_key):
        with pytest.raises(urllib.error.HTTPError, match="400"):
            chat(base_url, api_key, **{"messages": task, **fields})
        return relay(task, base_url, api_key)

    outcome = await play_agent(agent)
    assert (outcome.reward, outcome.usage["turns"]) == (1, 1)


async def test_an_async_agent_that_blocks_does_not_hang_the_gateway():
    async def agent(task, base_url, api_key):
        return relay(task, base_url, api_key)

    assert [outcome.reward for outcome in await play_agent(agent, size=2)] == [1, 1]


async def test_an_agent_is_run_again_when_the_environment_talks_on():
    class Doubting(Shop):
        def respond(self, rollout):
            return "Sure?" if len(rollout.completion) == 1 else None

    outcome = await play_agent(
        relay, lambda request: RIGHT if "Sure?" in request.messages[0]["content"] else "4", Doubting()
    )
    assert outcome.messages[0]["content"].endswith("cost?\n\nAssistant: 4\n\nUser: Sure?")
    assert (outcome.reward, outcome.usage["turns"], len(outcome.conversations)) == (1, 2, 1)


async def test_the_runs_settings_win_but_the_lower_limit_holds_and_text_calls_are_read():
    def agent(task, base_url, api_key):
        chat(base_url, api_key, task, max_tokens=5, temperature=0, top_k=3, stop="a", user="me")
        return chat(base_url, api_key, task, max_tokens=500, tools=PRICE, tool_choice="auto")["tool_calls"][
            0
        ]["function"]

    settings = {"max_tokens": 100, "temperature": 1, "stop": ["b"]}
    async with model_server(completion({"content": call("price", item="pear")}), **settings) as (
        server,
        endpoint,
    ):
        outcome = await play_agent(agent, benchmax.TextTools(endpoint))
    sent = [
        {name: v for name, v in seen.body.items() if name not in ("model", "messages")}
        for seen in server.seen
    ]
    assert sent == [{"max_tokens": 5, "temperature": 1, "top_k": 3, "stop": ["a", "b"]}, settings]
    assert json.loads(outcome.episode.messages[-1]["content"]) == {
        "name": "price",
        "arguments": '{"item":"pear"}',
    }


def token_policy(reply):
    """A policy over the toy tokenizer. It samples "ab" as two tokens, which encoding would make one."""
    tokenizer = ToyTokenizer()

    async def generate(prompt, room, rollout_id):
        return benchmax.Sample(prompt_ids=prompt, output_ids=[*map(ord, reply(tokenizer.decode(prompt))), 4])

    policy = TokenPolicy(tokenizer, generate)

    async def ask(request):
        return await policy(request)

    return ask


def sampled(side):
    return [
        ToyTokenizer().decode([i for i, on in zip(s.ids, s.mask, strict=True) if on]) for s in side.tokens
    ]


async def test_interleaved_conversations_are_each_one_segment_of_what_was_sampled():
    first_replies = iter([call("price", item="ab"), call("price", item="abab")])

    def agent(task, base_url, api_key):
        talks = [[user(task)], [user(task)]]  # The same prompt, and replies that differ only in their calls.
        for talk in talks:
            talk.append(chat(base_url, api_key, talk, tools=PRICE))
        for number, talk in enumerate(talks):
            talk.append(
                {"role": "tool", "tool_call_id": talk[-1]["tool_calls"][0]["id"], "content": f"#{number}"}
            )
            final = chat(base_url, api_key, talk, tools=PRICE)["content"]
        return final

    outcome = await play_agent(
        agent, token_policy(lambda p: f"ab{p.partition('#')[2][0]}" if "#" in p else next(first_replies))
    )
    assert [sampled(side) for side in outcome.by_conversation()] == [
        [f"{call('price', item='abab')}<|im_end|>ab1<|im_end|>"],
        [f"{call('price', item='ab')}<|im_end|>ab0<|im_end|>"],
    ]
    assert all(3 not in side.tokens[0].ids for side in outcome.by_conversation())


async def test_a_branch_is_a_conversation_of_its_own_so_no_token_is_trained_twice():
    def agent(task, base_url, api_key):
        start = [user(task), chat(base_url, api_key, task)]
        return [chat(base_url, api_key, [*start, user(way)])["content"] for way in ("#1", "#2")][0]  # noqa: RUF015

    outcome = await play_agent(agent, token_policy(lambda prompt: prompt.partition("#")[2][:1] or "0"))
    (branch,) = outcome.conversations
    assert (sampled(outcome), sampled(branch)) == (["0<|im_end|>1<|im_end|>"], ["2<|im_end|>"])
    assert (roles(branch), branch.prompt_length) == (roles(outcome), 3)


async def test_a_token_policy_honours_the_limit_the_stop_the_choice_of_tool_and_the_format(caplog):
    def agent(task, base_url, api_key):
        named, form = {"type": "function", "function": {"name": "price"}}, {"type": "json_object"}
        return [
            chat(base_url, api_key, task, max_tokens=2)["content"],
            chat(base_url, api_key, task, stop=["e!", "wo"])["content"],
            chat(base_url, api_key, task, tools=PRICE, tool_choice=named)["tool_calls"][0]["function"][
                "arguments"
            ],
            chat(base_url, api_key, task, response_format=form, temperature=0)["content"],
        ]

    def reply(prompt):
        return (
            ' {"item": "x"}}</tool_call>'
            if prompt.endswith('"arguments":')
            else "{}"
            if "JSON" in prompt
            else "one two three!"
        )

    _warn_of.cache_clear()
    outcome = await play_agent(agent, token_policy(reply))
    assert "sets temperature" in caplog.text and "sets response_format" in caplog.text
    assert json.loads(outcome.episode.messages[-1]["content"]) == ["on", "one t", '{"item":"x"}', "{}"]
    assert [sampled(side)[0] for side in outcome.conversations] == [
        "on",
        "one two",
        ' {"item": "x"}}</tool_call><|im_end|>',
    ]


async def test_broken_arguments_reach_the_agent_as_written_and_the_server_as_an_object():
    def agent(task, base_url, api_key):
        first = chat(base_url, api_key, task, tools=PRICE)
        result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "Bad JSON."}
        chat(base_url, api_key, [user(task), first, result], tools=PRICE)
        return first["tool_calls"][0]["function"]["arguments"]

    outcome = await play_agent(agent, [("price", '{"item":'), "Sorry."])
    assert outcome.episode.messages[-1]["content"] == '{"item":' and outcome.conversations is None
    assert json.loads(outcome.messages[1]["tool_calls"][0]["function"]["arguments"]) == {
        "_unparsed": '{"item":'
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"agent": lambda task, gold: ""}, "takes 'gold'"),
        ({"agent": lambda base_url: ""}, "neither `task` nor `messages`"),
        ({"agent": "python agent.py"}, "--agent-command"),
        ({"agent": relay, "agent_command": "true"}, "Choose one"),
        ({"agent_command": " "}, "empty"),
    ],
)
def test_a_wrong_agent_is_refused_at_the_start(arguments, message):
    with pytest.raises(benchmax.UsageError, match=message):
        benchmax.Cast(Shop(), **arguments)


async def test_a_result_that_is_not_a_reply_stops_the_run():
    with pytest.raises(benchmax.DefinitionError, match="Return its final reply as text"):
        await play_agent(lambda task: object())


@pytest.mark.parametrize(
    "company",
    [
        {"agent": "mine.py:solve"},
        {"agent_command": f"{sys.executable} -S mine.py --log=log.txt 2>> log.txt"},
        {"agent_command": f"{sys.executable} -S -m mine"},
        {"roles": {"quiet": "mine.py:mute"}},
    ],
    ids=["function", "script", "module", "opponent"],
)
async def test_a_resume_is_refused_once_the_agents_code_is_edited(company, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "from wording import SAID\nsolve = lambda task, base_url: SAID\nmute = lambda request: SAID\nprint(SAID)"
    write(tmp_path / "mine.py", code)
    write(tmp_path / "wording.py", "SAID = 'Hello.'")
    env = benchmax.make(write(tmp_path / "game.py", SHOUTING_GAME)) if "roles" in company else Shop()

    async def run(limit):
        player = benchmax.Cast(env, **company).around(benchmax.ScriptedPolicy("Hm."))
        return await benchmax.run(env, player, out=tmp_path / "run", limit=limit)

    await run(1)
    write(tmp_path / "log.txt", "This is no code.")
    await run(2)
    assert len(read_lines(tmp_path / "run/rollouts.jsonl")) == 2
    write(tmp_path / "wording.py", "SAID = 'Good day.'")
    with pytest.raises(benchmax.UsageError, match="agent or opponent has changed"):
        await run(2)
