"""Written for 0.2.5: examples of its own making, and only a group reward."""

from benchmax.envs import BaseEnv, Dataset, Example, StaticBearerAuth
from benchmax.rewards import Judge, RankingAnchor, Rubric, evaluate_rubric_ranking, score_group_rubrics


class Essays(BaseEnv):
    max_turns = 1

    def __init__(self, judge_url: str):
        self.judge = Judge(model="judge", base_url=judge_url, auth=StaticBearerAuth("unused"))

    async def create_dataset(self, split, base_dir):
        return Dataset([Example("rain", {"prompt_messages": [{"role": "user", "content": "Rain"}]})])

    async def compute_group_rewards(self, rollouts):
        ids, texts = [r.rollout_id for r in rollouts], [r.messages[-1]["content"] for r in rollouts]
        boasts = Rubric("Boasts", "It boasts.", "negative", {0: "Never", 1: "Once", 4: "Always"})
        rewards = await score_group_rubrics(
            ids, texts, ground_truth=None, question="Rain", judge=self.judge, rubrics=[boasts]
        )
        anchors = [RankingAnchor("grade2", 0.25), RankingAnchor("grade6", 0.75)]
        ranked = await evaluate_rubric_ranking(
            Rubric("Style", "It reads well."),
            question="Rain",
            responses=texts,
            judge=self.judge,
            anchors=anchors,
        )
        return {
            id_: own | {"style": score} for id_, own, score in zip(ids, rewards, ranked.scores, strict=True)
        }
