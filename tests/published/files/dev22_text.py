"""Written for the releases that gave the completion as text. Nothing but the helper's code says so."""

import re

from benchmax.envs.base_env import BaseEnv


def last_number(text):
    return re.findall(r"\d+", text)[-1:]


class Count(BaseEnv):
    async def list_tools(self):
        return []

    async def run_tool(self, rollout_id, tool_name, **tool_args):
        return ""

    async def compute_reward(self, rollout_id, completion, ground_truth, **kwargs):
        return {"right": float(last_number(completion) == [ground_truth])}
