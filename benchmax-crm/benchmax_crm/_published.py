"""The published benchmax's `benchmax.envs.crm.crm_env`: our tools, with its columns and its reward."""

import collections
import logging
import re
import string
from typing import Any

from benchmax.envs.base_env import ProvisionedEnv, StandardizedExample

from benchmax_crm._env import CRM

SYSTEM_PROMPT = (
    "You answer questions from a Salesforce org, calling one tool at a time. End with only the value asked for "
    "inside <answer></answer>. Separate several values with commas. If no record fits, answer <answer>None</answer>."
)
CRMExample = StandardizedExample
_SPACED = str.maketrans(dict.fromkeys(f"{string.punctuation}´", " "))
logger = logging.getLogger("benchmax.crm")


def _items(text: str) -> set[str]:
    return set(re.findall(r"[^\s,|]+", text.strip().strip('"').strip("'").lower()))


def _share_of_items(answer: str, golds: list[Any]) -> float:
    given, wanted = _items(answer), {item for gold in golds for item in _items(str(gold))}
    return len(given & wanted) / len(given | wanted) if given | wanted else 1.0


def _word_f1(answer: str, gold: str) -> float:
    given, wanted = (
        collections.Counter(re.sub(r"\b(?:the|an?)\b", " ", text.lower().translate(_SPACED)).split())
        for text in (answer, gold)
    )
    return 2 * (given & wanted).total() / max(given.total() + wanted.total(), 1)


class CRMEnv(ProvisionedEnv):
    """CRMArena's rows, for a folder of your own tools and rewards."""

    system_prompt = SYSTEM_PROMPT

    @classmethod
    def dataset_preprocess(cls, example: Any, **kwargs: Any) -> Any:
        metadata = example.get("metadata") or {}
        required = [metadata["required"]] if "required" in metadata else []
        prompt = "\n".join(map(str, [example["persona"], example["task"], *required, example["query"]]))
        return cls._make_example(
            prompt, ground_truth=example["answer"], reward_metric=example["reward_metric"]
        )


class CRMEnvLocal(CRMEnv):
    """Gives part of the reward for part of the gold's items, or for `fuzzy_match` of its words.

    Args:
        org: The org that the tools query, as for the environment `crm`.
    """

    def __init__(self, num_local_servers: int = 5, org: str | None = None, **kwargs: Any) -> None:
        if org is None:
            logger.warning(
                "The tools query a generated org. Name the one that the tasks are about with -o org=."
            )
        super().__init__(None, CRM(org=org), **kwargs)

    async def compute_reward(self, rollout_id: str, *args: Any, **kwargs: Any) -> dict[str, float]:
        messages, task = self._read_arguments(args, kwargs)
        answer, gold, metric = self._answer_in(messages) or "", task["ground_truth"], task["reward_metric"]
        golds = gold if isinstance(gold, list) else [gold]
        if metric == "exact_match":
            return {"match": _share_of_items(answer, golds)}
        if metric == "fuzzy_match":
            return {"match": 0.0 if golds[0] is None else _word_f1(answer, str(golds[0]))}
        raise ValueError(f"CRMEnvLocal cannot score {metric!r}. The environment `crm` knows more metrics.")


class CRMEnvSkypilot(CRMEnv):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._refuse_cloud("CRMEnvSkypilot")
