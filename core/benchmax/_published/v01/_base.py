"""`benchmax.envs.base_env.BaseEnv`."""

from __future__ import annotations

import abc
import functools
import html
import os
from pathlib import Path
from typing import Any, NoReturn

from ..._data._columnar import import_datasets
from ..._data._locate import read_rows
from ..._data._standard import standard_example
from ..._kernel._answer import text_of
from ..._kernel._errors import UsageError
from ..._kernel._tracking import log_env, logger
from ..._loading._make import ADAPTERS
from ..._plumbing._threads import as_async
from .._scores import ANSWER_BLOCK
from ._adapter import ByIdEnv, last_text
from ._prompts import render_tools_prompt
from ._signatures import bind, imports_older_names, takes_task
from ._types import Messages, RewardFunction, ToolDefinition, make_example

_FILE_FORMATS = ("json", "csv", "parquet")


class BaseEnv(abc.ABC):  # noqa: B024 - Subclasses declare abstract methods of their own.
    """The base class of 0.1.x. A subclass's rewards show which of its contracts it was written for."""

    system_prompt: str = ""
    recommended_max_turns: int | None = None
    recommended_max_tool_calls: int | None = None
    reward_funcs: list[RewardFunction] = []

    def __init__(self, **kwargs: Any) -> None:
        if kwargs:
            logger.warning("%s does not use the options %s.", type(self).__name__, ", ".join(kwargs))

    @classmethod
    def load_dataset(cls, dataset_name: str, **kwargs: Any) -> tuple[Any, str | None]:
        """Return a Hugging Face data set, and no folder. A local file is read as `--data` reads it."""
        datasets = import_datasets()
        file = kwargs.get("data_files") if dataset_name in _FILE_FORMATS else dataset_name
        is_local = isinstance(file, str | Path) and os.path.isfile(file)
        if not is_local or kwargs.get("split") not in (None, "train"):
            return datasets.load_dataset(dataset_name, **kwargs), None
        rows = list(read_rows(str(file)))
        keys = dict.fromkeys(key for row in rows for key in row)
        table = datasets.Dataset.from_dict({key: [row.get(key) for row in rows] for key in keys})
        return table if kwargs.get("split") else datasets.DatasetDict(train=table), None

    @classmethod
    def dataset_preprocess(cls, example: Any, **kwargs: Any) -> Any:
        """Read the standard columns. The whole row reaches the reward."""
        row = dict(example)
        if not cls._uses_tasks():
            standard = standard_example(row)
            prompt, gold = row.get("prompt") or standard.messages, standard.ground_truth
            return {
                "init_rollout_args": None,
                **row,
                "prompt": prompt,
                "ground_truth": "" if gold is None else gold,
            }
        messages = row.get("prompt_messages") or row.get("messages") or row.get("prompt")
        if not messages:
            raise ValueError("the row needs a column prompt, messages or prompt_messages")
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        return make_example(messages, row, row.get("init_rollout_args"))

    @classmethod
    def _uses_tasks(cls) -> bool:
        verdict = takes_task(cls)
        return not imports_older_names(cls) if verdict is None else verdict

    @classmethod
    def _make_example(cls, prompt: str, init_rollout_args: dict[str, Any] | None = None, **task: Any) -> Any:
        """Return an example in the form that the subclass was written for."""
        if cls._uses_tasks():
            return make_example(
                [{"role": "user", "content": prompt}], task, init_rollout_args, cls.system_prompt
            )
        return {"prompt": prompt, "ground_truth": None, "init_rollout_args": init_rollout_args, **task}

    def _read_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Messages, dict[str, Any]]:
        """Return the messages and the task, from a call of `compute_reward` under either contract."""
        has_task = takes_task(type(self))
        if len(args) < 2:
            # A row's own columns come as keywords too, and may have any of these names.
            is_older = "completion" in kwargs or (bool(args) and "ground_truth" in kwargs and not has_task)
            has_task = not is_older
        elif has_task is None:
            has_task = isinstance(args[1], dict) and "ground_truth" in args[1]
        first, second = ("messages", "task") if has_task else ("completion", "ground_truth")
        given = kwargs | dict(zip((first, second), args, strict=False))
        messages = given.pop(first)
        if has_task:
            task = given.pop(second) or {}
            given = {**task, **given}
        return [{"role": "assistant", "content": messages}] if isinstance(messages, str) else messages, given

    @staticmethod
    def _answer_in(messages: Messages) -> str | None:
        """Return the answer as the published math, CRM and Wikipedia rewards read it, from the last message."""
        block = ANSWER_BLOCK.search(text_of(messages[-1].get("content")) if messages else "")
        return html.unescape(block[1]).strip().lower() if block else None

    async def list_tools(self) -> list[ToolDefinition]:
        return []

    async def run_tool(self, rollout_id: str, tool_name: str, /, **tool_args: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} lists tools but has no run_tool.")

    async def compute_reward(self, rollout_id: str, *args: Any, **kwargs: Any) -> dict[str, float]:
        """Call each of `reward_funcs`, as 0.1.1 does."""
        if not self.reward_funcs:
            return {}
        messages, task = self._read_arguments(args, kwargs)
        workspace = await as_async(self.get_rollout_workspace)(rollout_id)
        offered = task | {"completion": last_text(messages), "workspace": workspace}
        rewards = {}
        for function in self.reward_funcs:
            arguments, keywords = bind(function, {}, offered)
            rewards[getattr(function, "__name__", str(function))] = await as_async(function)(
                *arguments, **keywords
            )
        return rewards

    async def compute_group_reward(self, rollout_ids: list[str], *args: Any, **kwargs: Any) -> list[Any]:
        return [{} for _ in rollout_ids]

    async def get_system_prompt(self, add_tool_defs: bool = False) -> str:
        tools = await as_async(self.list_tools)() if add_tool_defs else []
        return render_tools_prompt(tools, self.system_prompt or "")

    async def init_rollout(self, rollout_id: str, **rollout_args: Any) -> None:
        return None

    async def release_rollout(self, rollout_id: str) -> None:
        return None

    async def shutdown(self) -> None:
        return None

    def get_rollout_workspace(self, rollout_id: str) -> Path | None:
        return None

    async def copy_to_workspace(
        self, rollout_id: str, src_path: Path, dst_filename: str | None = None
    ) -> None:
        content = await as_async(Path(src_path).read_bytes)()
        await as_async(self.copy_content_to_workspace)(
            rollout_id, content, dst_filename or Path(src_path).name
        )

    async def copy_content_to_workspace(
        self, rollout_id: str, src_content: str | bytes, dst_filename: str
    ) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no workspace.")

    async def copy_from_workspace(self, rollout_id: str, src_filename: str, dst_path: Path) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no workspace.")

    def log_env(self, rollout_id: str, message: str) -> None:
        log_env(rollout_id, message)

    def enable_tracking(self, experiment_id: str | None = None, api_key: str | None = None) -> NoReturn:
        raise UsageError("Trackers are plugins. Add one with --plugin, or call Stepper.enable_tracking.")


ADAPTERS[BaseEnv] = functools.partial(ByIdEnv, base=BaseEnv)
