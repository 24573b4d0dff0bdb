"""Written for 0.1.2.dev36: rubrics, a ranking and diversity, in a group reward that revises a single one."""

from benchmax.envs.base_env import BaseEnv
from benchmax.envs.example_id import make_example
from benchmax.envs.logging import rollout_context
from benchmax.envs.reward_helpers import extract_completion_text
from benchmax.rewards.diversity import DiversityConfig, scale_by_diversity
from benchmax.rubrics import Rubric, group_rubric_ranked_reward_function, single_rubric_based_reward_function


class Essays(BaseEnv):
    system_prompt = "Write well."

    def __init__(self, judge_url: str):
        self.judge = {"llm_judge_url": judge_url, "model": "judge", "api_key": "unused"}

    @classmethod
    def dataset_preprocess(cls, row, **kwargs):
        messages = [{"role": "user", "content": row["topic"]}]
        return make_example(messages, {"model_essay": row["essay"]}, {"scale": 2}, cls.system_prompt)

    async def list_tools(self):
        return []

    async def run_tool(self, rollout_id, tool_name, **tool_args):
        return ""

    async def compute_reward(self, rollout_id, messages, task=None, **kwargs):
        rubrics = [Rubric("Is sure!", "It is sure."), Rubric("Boasts", "It boasts.", type="negative")]
        return await single_rubric_based_reward_function(
            rollout_id, messages, None, rubrics, prompt=messages[1]["content"], **self.judge
        )

    async def compute_group_reward(self, rollout_ids, messages_list, tasks, scale, **kwargs):
        texts = [extract_completion_text(messages) for messages in messages_list]
        ranked = await group_rubric_ranked_reward_function(
            rollout_ids,
            texts,
            [tasks[0]["model_essay"]],
            prompt="Essay",
            static_rubrics=[Rubric("Style", "It reads well.")],
            **self.judge,
        )
        shared, _ = await scale_by_diversity(ranked, texts, DiversityConfig(method="ngram"))
        rewards = []
        for rollout_id, messages, own in zip(rollout_ids, messages_list, shared, strict=True):
            with rollout_context(rollout_id):
                single = await self.compute_reward(rollout_id, messages)
            single["rubric_boasts"] /= 2
            rewards.append(single | {"style": scale * own["rubric_style"]})
        return rewards
