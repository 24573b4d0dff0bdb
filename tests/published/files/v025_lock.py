"""Written for 0.2.5: a context for each rollout, limits, and a group reward that reads the single ones."""

from __future__ import annotations

import contextlib

from benchmax.bundle import dump_bundle
from benchmax.envs import BaseEnv, BaseRollout, Example, JsonlDataset, JsonRow, canonical_example_id
from benchmax.envs.base import resolve_dataset_path
from benchmax.rewards import extract_completion_text


class Lock(BaseEnv):
    system_prompt = "This is no setting in 0.2.x."

    def __init__(self, *, max_turns: int = 3):
        super().__init__(max_turns=max_turns, max_tool_calls=2)
        self.codes = {}

    async def create_dataset(self, split, base_dir, *, max_examples=None) -> JsonlDataset[JsonRow]:
        return JsonlDataset(resolve_dataset_path(base_dir, f"{split}.jsonl"), row_to_example=self.example)

    def example(self, row):
        payload = {"prompt_messages": [{"role": "user", "content": row["hint"]}], "answer": row["code"]}
        return Example[JsonRow](id=canonical_example_id(payload), payload=payload)

    @contextlib.asynccontextmanager
    async def rollout_context(self, rollout_id, example):
        self.codes[rollout_id] = example.payload["answer"]
        yield
        del self.codes[rollout_id]

    async def list_tools(self):
        schema = {"type": "object", "properties": {"code": {"type": "string"}}}
        return [
            {"type": "function", "function": {"name": "turn", "description": "Try.", "parameters": schema}}
        ]

    async def run_tool(self, rollout_id, tool_name, **tool_args):
        return {"open": True} if tool_args.get("code") == self.codes[rollout_id] else None

    async def compute_reward(self, rollout: BaseRollout):
        return {
            "right": float(rollout.example_args["answer"] in extract_completion_text(rollout.messages)),
            "opened": float(any(m["content"] == '{"open":true}' for m in rollout.messages)),
            "messages": len(rollout.messages) / 8,
            "finished": float(rollout.termination_reason == "finished" and rollout.split == "eval"),
        }

    async def compute_group_rewards(self, rollouts):
        return {r.rollout_id: {"share": r.rewards["right"] / len(rollouts)} for r in rollouts}


if __name__ == "__main__":
    dump_bundle(Lock)
