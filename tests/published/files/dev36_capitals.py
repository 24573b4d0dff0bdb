"""Written for 0.1.2.dev36, with the default preprocessing, the text helpers and launch code."""

from benchmax.envs.base_env import BaseEnv
from benchmax.envs.reward_helpers import count_search_calls, extract_answer_block, extract_completion_text
from benchmax.envs.types import ToolDefinition
from benchmax.platform.client import TrainerClient


class Capitals(BaseEnv):
    system_prompt = "Name the capital."
    recommended_max_turns = 3

    async def list_tools(self):
        return [ToolDefinition("atlas", "Look a country up.", {"type": "object"})]

    async def run_tool(self, rollout_id, tool_name, **tool_args):
        return "It is on the coast."

    async def compute_reward(self, rollout_id, messages, task, **kwargs):
        answer = extract_answer_block(extract_completion_text(messages))
        return {
            "right": float(answer == task.get("ground_truth")) * task.get("worth", 1),
            "saw_prompt": float(messages[0]["content"] == task["prompt"]),
            "calls": -0.125 * count_search_calls(messages),
        }


if __name__ == "__main__":
    TrainerClient()
