"""What the tests of agents and games share."""

import asyncio
import json
import shlex
import sys
import urllib.request

import benchmax
from support.envs import RIGHT, Shop, play

SHOUTING_GAME = """
    import benchmax

    class Shout(benchmax.Game):
        roles = ("loud", "quiet")
        def rows(self, split):
            return [{"prompt": f"{split} {n}"} for n in range(4)]
        def turn(self, rollout):
            if rollout.role:
                rollout.state[rollout.role] = sum(map(ord, rollout.reply)) % 100
            return next(((role, f"Be {role}.") for role in self.roles if role not in rollout.state), None)
        def reward(self, rollout):
            return {"loud": 1000 + rollout.state["loud"], "quiet": -rollout.state["quiet"]}

    def mute(request):
        return "..."
"""


def shop_model(request):
    """Plays a manager who asks the clerk, and a clerk who looks the price up."""
    last = request.messages[-1]
    if "manager" in request.messages[0]["content"]:
        return RIGHT if last["role"] == "tool" else ("ask_clerk", {"input": "An apple?"})
    return f"It is {last['content']}." if last["role"] == "tool" else ("price", {"item": "apple"})


async def play_agent(agent, turns=RIGHT, env=None, size=1, **settings):
    """Play the first example with a function, or with a command if `agent` is text."""
    env = env or Shop()
    vars(env).update(settings)
    cast = benchmax.Cast(env, **{"agent_command" if isinstance(agent, str) else "agent": agent})
    is_policy = asyncio.iscoroutinefunction(turns) or isinstance(
        turns, benchmax.Endpoint | benchmax.TextTools
    )
    group = await play(env, cast.around(turns if is_policy else benchmax.ScriptedPolicy(turns)), size)
    return group if size > 1 else group[0]


def chat(base_url, api_key, messages, **fields):
    """One blocking call with no SDK. Text is one user message."""
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    body = json.dumps({"model": "any", "messages": messages, **fields}).encode()
    request = urllib.request.Request(
        f"{base_url}/chat/completions", body, {"Authorization": f"Bearer {api_key}"}
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)["choices"][0]["message"]


def asks_twice(task, base_url, api_key):
    """An agent that has its first reply checked in a conversation of its own."""
    talk = [{"role": "user", "content": task}, chat(base_url, api_key, task)]
    verdict = chat(base_url, api_key, f"Check: {talk[-1]['content']}")["content"]
    return chat(base_url, api_key, [*talk, {"role": "user", "content": verdict}])["content"]


def roles(side):
    return [message["role"] for message in side.messages]


ASK = """
import json, os, sys, urllib.request
task = sys.stdin.read()
def ask():
    body = json.dumps({"messages": [{"role": "user", "content": task}]}).encode()
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


def script(code):
    return shlex.join([sys.executable, "-S", "-c", ASK + code])
