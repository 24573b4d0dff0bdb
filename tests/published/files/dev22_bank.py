"""Written for 0.1.2.dev22: a tool with state, columns that reach the reward, and a group reward."""

from benchmax.envs.base_env import BaseEnv
from benchmax.envs.tracking import log_env
from benchmax.envs.types import Completion, StandardizedExample, ToolDefinition


class BankExample(StandardizedExample):
    fee: float


class Bank(BaseEnv):
    system_prompt = "Pay in until the balance is right."
    reward_weights = {"balance": 2.0}  # The class applies these itself.

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.balances = {}

    @classmethod
    def dataset_preprocess(cls, example, **kwargs):
        return BankExample(
            prompt=f"Reach {example['target']}.",
            ground_truth=example["target"],
            init_rollout_args={"opening": example["opening"]},
            fee=0.25,
        )

    async def list_tools(self):
        schema = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
        return [ToolDefinition("pay", "Pay in.", schema)]

    async def init_rollout(self, rollout_id, opening):
        self.balances[rollout_id] = opening

    async def run_tool(self, rollout_id, tool_name, **tool_args):
        self.balances[rollout_id] += tool_args["amount"]
        return {"balance": self.balances[rollout_id]}

    async def release_rollout(self, rollout_id):
        del self.balances[rollout_id]

    async def compute_reward(self, rollout_id: str, completion: Completion, ground_truth, **kwargs):
        log_env(rollout_id, f"Opened with {kwargs['opening']}")
        if not completion[-1]["content"]:
            return {}
        receipts = [m for m in completion if m["content"].startswith("{'balance'")]
        right = self.balances[rollout_id] == ground_truth
        return {"balance": self.reward_weights["balance"] * right, "fees": -kwargs["fee"] * len(receipts)}

    async def compute_group_reward(self, rollout_ids, completions, ground_truths, **kwargs):
        return [{"shortest": float(len(c) == min(map(len, completions)))} for c in completions]
