"""The classes that a classic environment is written with."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import attrs

from .._data._locate import read_rows


@attrs.frozen
class ToolDefinition:
    name: str
    description: str = ""
    input_schema: dict[str, Any] | None = None

    def to_openai(self) -> dict[str, Any]:
        schema = self.input_schema or {"type": "object", "properties": {}}
        return {
            "type": "function",
            "function": {"name": self.name, "description": self.description, "parameters": schema},
        }


class StandardizedExample(dict[str, Any]):
    """A preprocessed row. Its fields can be read as keys or as attributes."""

    def __init__(
        self,
        prompt: Any = None,
        ground_truth: Any = None,
        init_rollout_args: dict[str, Any] | None = None,
        **others: Any,
    ) -> None:
        super().__init__(
            prompt=prompt, ground_truth=ground_truth, init_rollout_args=init_rollout_args, **others
        )

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class BaseEnv:
    """Subclass this to write an environment by rollout id. `make` loads it as any other.

    Only `compute_reward` is required. Any method may be a plain `def` or an `async def`, except the two that
    read data, which are plain.
    """

    system_prompt: str = ""

    @classmethod
    def load_dataset(cls, dataset_name: str, **kwargs: Any) -> Any:
        """Return rows, a mapping from split to rows, or a pair of those and a data folder.

        The folder reaches `dataset_preprocess` as `dataset_path`.
        """
        return read_rows(dataset_name, kwargs.get("split")), None

    @classmethod
    def dataset_preprocess(cls, example: Any, **kwargs: Any) -> Any:
        """Return a `StandardizedExample`, or None to use the row's standard columns."""
        return None

    def list_tools(self) -> Any:
        """Return `ToolDefinition`s."""
        return []

    def init_rollout(self, rollout_id: str, **init_rollout_args: Any) -> Any:
        """Prepare a rollout's state."""

    def run_tool(self, rollout_id: str, tool_name: str, /, **arguments: Any) -> Any:
        """Run a tool. Raise `ToolError` for the model's mistake."""
        raise NotImplementedError(f"{type(self).__name__} lists tools but has no run_tool.")

    def compute_reward(self, rollout_id: str, completion: Any, ground_truth: Any, **row: Any) -> Any:
        """Return named rewards. `completion` is the messages after the prompt, or their text if annotated `str`."""
        raise NotImplementedError

    def compute_group_reward(
        self, rollout_ids: Sequence[str], completions: Sequence[Any], ground_truths: Sequence[Any], **row: Any
    ) -> Any:
        """Return named rewards for each rollout of a group."""
        return None

    def release_rollout(self, rollout_id: str) -> Any:
        """Free a rollout's state. It is called once for each `init_rollout`, even one that failed."""

    def copy_content_to_workspace(self, rollout_id: str, src_content: str | bytes, dst_filename: str) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no workspace.")

    def copy_from_workspace(self, rollout_id: str, src_filename: str, dst_path: os.PathLike[str]) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no workspace.")

    def shutdown(self) -> Any:
        """Free what all rollouts share."""
