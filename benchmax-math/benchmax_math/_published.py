"""The published benchmax's `benchmax.envs.math.math_env`: our calculator, with its columns and its reward."""

from typing import Any

from benchmax.envs.base_env import ProvisionedEnv

from benchmax_math._env import Math

SYSTEM_PROMPT = "Do the arithmetic with your tools. End with the number alone, inside <answer></answer>."


class MathEnv(ProvisionedEnv):
    """Rows of `task` and `answer`, for a folder of your own tools and rewards."""

    system_prompt = SYSTEM_PROMPT

    @classmethod
    def dataset_preprocess(cls, example: Any, **kwargs: Any) -> Any:
        return cls._make_example(example["task"], ground_truth=example["answer"])


class MathEnvLocal(MathEnv):
    """The answer must be the same floating-point number as the gold. The environment `math` knows far more forms."""

    def __init__(self, num_local_servers: int = 5, **kwargs: Any) -> None:
        super().__init__(None, Math(), **kwargs)

    async def compute_reward(self, rollout_id: str, *args: Any, **kwargs: Any) -> dict[str, float]:
        messages, task = self._read_arguments(args, kwargs)
        try:
            return {"match": float(float(self._answer_in(messages) or "") == float(task["ground_truth"]))}
        except ValueError:
            return {"match": 0.0}


class MathEnvSkypilot(MathEnv):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._refuse_cloud("MathEnvSkypilot")
