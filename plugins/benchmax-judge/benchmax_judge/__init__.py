"""Model judges, rubrics, ranking, diversity and embeddings for benchmax environments.

The plugins' classes are here for their entry points and are not public. Choose a plugin by name, as in
`benchmax.make(..., plugins=[("judge", options)])`.
"""

from benchmax_judge._adaptive import AdaptiveRubricReward as AdaptiveRubricReward
from benchmax_judge._adaptive import RubricCache
from benchmax_judge._budgets import LengthPenalty as LengthPenalty
from benchmax_judge._budgets import ToolBudget as ToolBudget
from benchmax_judge._clients import create_async_openai_client, create_openai_client
from benchmax_judge._diversity import DiversityReward as DiversityReward
from benchmax_judge._embedder import OpenAIEmbedder
from benchmax_judge._errors import JudgeError
from benchmax_judge._judge import Judge
from benchmax_judge._rewards import JudgeReward as JudgeReward
from benchmax_judge._rewards import RankReward as RankReward
from benchmax_judge._rubric import Anchor, Rubric, Verdict
from benchmax_judge._second_opinion import SecondOpinion as SecondOpinion
from benchmax_judge._user import SimulatedUser as SimulatedUser

__all__ = [
    "Anchor",
    "Judge",
    "JudgeError",
    "OpenAIEmbedder",
    "Rubric",
    "RubricCache",
    "Verdict",
    "create_async_openai_client",
    "create_openai_client",
]
