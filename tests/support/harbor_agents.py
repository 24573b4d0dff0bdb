"""A user's own Harbor agent and provider, for the tests."""

import asyncio
import json

import aiohttp
from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment

from benchmax_harbor._provider import LocalEnvironment


class Relay(BaseAgent):
    """Runs each reply of the model as a command, until the model says `Done.`"""

    def __init__(self, *arguments, habit="", **options):
        super().__init__(*arguments, **options)
        self.habit = habit

    @staticmethod
    def name():
        return "relay"

    def version(self):
        return "1"

    async def setup(self, environment):
        pass

    async def ask(self, messages):
        key = "wrong" if self.habit == "wrong key" else self.extra_env["OPENAI_API_KEY"]
        body = {"model": self.model_name, "messages": messages, "stream": self.habit == "stream"}
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key}"}, raise_for_status=True
        ) as session:
            response = await session.post(self.extra_env["OPENAI_BASE_URL"] + "/chat/completions", json=body)
            if self.habit == "stream":
                return json.loads((await response.text()).split("\n")[0].removeprefix("data: "))["choices"][
                    0
                ]["delta"]
            return (await response.json())["choices"][0]["message"]

    async def run(self, instruction, environment, context):
        messages = [{"role": "user", "content": instruction}]
        while (reply := await self.ask(messages))["content"] != "Done.":
            result = await environment.exec(reply["content"])
            messages += [reply, {"role": "user", "content": f"Output: {result.stdout}"}]
            if self.habit == "compact":
                messages[0] = {"role": "user", "content": f"Summary after {len(messages)} messages."}
            if self.habit == "crash":
                raise RuntimeError("a bug in the agent")
            if self.habit == "hang":
                await asyncio.sleep(600)


class Elsewhere(BaseEnvironment):
    """Stands for a hosted provider: it takes a key, and the environment knows nothing of its insides."""

    def __init__(self, *arguments, api_key, **options):
        assert api_key == "CANARY-KEY-4410"
        self.inner = LocalEnvironment(*arguments, **options)
        super().__init__(*arguments, **options)

    @staticmethod
    def type():
        return "elsewhere"

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        await self.inner.start(force_build)

    async def stop(self, delete):
        await self.inner.stop(delete)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        if command == "outage":
            raise ConnectionError("the service is down")
        result = await self.inner.exec(command, cwd, self._merge_env(env), timeout_sec)
        if result.return_code == 124:
            raise RuntimeError("Command timed out")
        return result

    async def upload_file(self, source_path, target_path):
        await self.inner.upload_file(source_path, target_path)

    async def upload_dir(self, source_dir, target_dir):
        await self.inner.upload_dir(source_dir, target_dir)

    async def download_file(self, source_path, target_path):
        await self.inner.download_file(source_path, target_path)

    async def download_dir(self, source_dir, target_dir):
        await self.inner.download_dir(source_dir, target_dir)


class Forgetful(Relay):
    """Runs one tool call, and sends back only the fields that it knows, as most clients do."""

    async def run(self, instruction, environment, context):
        messages = [{"role": "user", "content": instruction}]
        (call,) = (await self.ask(messages))["tool_calls"]
        await environment.exec(json.loads(call["function"]["arguments"])["command"])
        known = {key: call[key] for key in ("id", "type", "function")}
        messages.append({"role": "assistant", "content": None, "tool_calls": [known]})
        await self.ask([*messages, {"role": "tool", "tool_call_id": call["id"], "content": "Ran."}])
