"""A class of 0.1.x, seen as an `Env`. It differs from a classic one in its examples and in what its rewards get."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..._data._layouts import PROMPT_COLUMNS
from ..._data._splits import choose_split
from ..._kernel._answer import Message, text_of
from ..._kernel._errors import DefinitionError
from ..._kernel._records import Example, Outcome, Row
from ..._kernel._rewards import Revised
from ..._kernel._rollout import Rollout
from ..._kernel._tools import Tool
from ..._kernel._transcript import as_messages
from ..._models._text_tools import render_text_tools
from ..._plumbing._loops import run_sync
from ..._plumbing._threads import as_async
from ...classic._adapter import ClassicEnv, _accepted, _copied, _Files
from .._adapting import NO_REWARD, adopt, as_tool, folder_of, gold_of, requirements_of
from ._signatures import bind, reads_text, takes_task

_MADE_WITH_TASK = "canonical_id"  # The key of `info` that marks an example of 0.1.2.dev25 and later.


def last_text(messages: list[Message]) -> str:
    """Return the final reply, which is all that the published SkyRL adapter shows a reward."""
    return next((text_of(m.get("content")) for m in reversed(messages) if m["role"] == "assistant"), "")


def _as_written(episode: Rollout | Outcome) -> list[Message]:
    """Return the completion with text in every message, and with calls that the model wrote as text put back."""
    messages = [{**m, "content": m.get("content") or ""} for m in _copied(episode.completion)]
    for message in messages if episode.usage.get("text_tool_calls") else ():
        if message.get("tool_calls"):
            message["content"] = render_text_tools([message])[0]["content"]
    return messages or [{"role": "assistant", "content": ""}]


class ByIdEnv(ClassicEnv):
    _knows_its_rows = True

    def __init__(self, authored: Any, *, base: type) -> None:
        self.classic, self._base, self._folder = authored, base, None
        adopt(self, authored)
        self._takes_task = takes_task(type(authored))  # type: ignore[arg-type]
        if self._overrides("compute_group_reward"):
            self.group_reward = self._group_reward
        elif not self._overrides("compute_reward") and not authored.reward_funcs:
            raise DefinitionError(f"{self.name} has no reward. Give it a method compute_reward.")
        self.system_prompt = self._class_prompt = authored.system_prompt or None
        if self._overrides("get_system_prompt"):
            self.system_prompt = self._class_prompt = run_sync(as_async(authored.get_system_prompt)()) or None
        self.max_turns = authored.recommended_max_turns or self.max_turns
        self.max_tool_calls = authored.recommended_max_tool_calls

    def _overrides(self, name: str) -> bool:
        return inspect.getattr_static(self.classic, name) is not vars(self._base)[name]

    @property
    def pip_dependencies(self) -> list[str]:
        return list(requirements_of(self.classic))

    def _own_files(self) -> dict[str, Path]:
        files = {split: folder_of(self.classic) / f"{split}_dataset.jsonl" for split in ("train", "eval")}
        return {split: file for split, file in files.items() if self.spec.data is None and file.is_file()}

    def source_paths(self) -> list[Path]:
        return list(self._own_files().values())

    def rows(self, split: str) -> Iterable[Any]:
        if files := self._own_files():
            return self.read(str(files[choose_split(split, files, self.name)]), None)
        return super().rows(split)

    def read(self, data: str, split: str | None) -> Iterable[Any]:
        rows = None
        if self._takes_task and self._overrides("load_dataset") and data.endswith((".jsonl", ".json")):
            # This is how the published trainer asks for a file. A method that takes its name for a path fails.
            with contextlib.suppress(FileNotFoundError, TypeError):
                rows = self._load(["json"], "train", data_files=data, split="train")
        return super().read(data, split) if rows is None else rows

    def preprocess(self, row: Row, example: Example) -> Example | None:
        named = {"prompt": text_of(example.messages[-1]["content"])} if self.spec.prompt_template else {}
        if "answer" in self.spec.columns:
            named["ground_truth"] = row["answer"]
        return self._example({**row, **named}).replace(source_id=example.source_id)

    def _example(self, row: Row) -> Example:
        method = self.classic.dataset_preprocess
        folder = {"dataset_path": self._folder} if self._folder else {}
        made = method(_copied(dict(row)), **_accepted(method, folder, 1))
        keys = set(made) if isinstance(made, Mapping) else set()
        if "prompt_messages" in keys and self._takes_task is not False:
            info = {key: made.get(key) for key in ("task", "init_rollout_args")}
            return Example(
                messages=as_messages(made["prompt_messages"], "user"),
                ground_truth=gold_of(info["task"]),
                info=info | {_MADE_WITH_TASK: made.get("id")},
            )
        if "prompt" in keys and not self._takes_task:
            columns = {key: value for key, value in row.items() if key not in PROMPT_COLUMNS[:2]}
            info = columns | {key: value for key, value in made.items() if value is not None}
            info.pop("ground_truth", None)
            messages = as_messages(info.pop("prompt", ""), "user")
            return Example(messages=messages, ground_truth=made.get("ground_truth"), info=info)
        wanted = "a StandardizedExample" if self._takes_task is False else "the result of make_example"
        raise DefinitionError(
            f"{self.name}.dataset_preprocess returned {sorted(keys) or repr(made)}, which does not fit its "
            f"compute_reward. Return {wanted}."
        )

    def initial_messages(self, example: Example) -> list[Message]:
        """An example's own system message already holds the class's prompt, or is meant to replace it."""
        has_own = any(message["role"] == "system" for message in example.messages[:1])
        if has_own and self.system_prompt == self._class_prompt:
            return [dict(message) for message in example.messages]
        return super().initial_messages(example)

    def _tool(self, definition: Any) -> Tool:
        if isinstance(definition, Mapping):
            raise DefinitionError(f"{self.name}.list_tools must return ToolDefinitions, not dictionaries.")
        described = (definition.name, definition.description, definition.input_schema)
        return as_tool(self.classic.run_tool, *described, shape=str)

    async def provision(self, rollout: Rollout) -> AsyncIterator[_Files]:
        async with contextlib.aclosing(super().provision(rollout)) as steps:  # type: ignore[type-var]
            yield await anext(steps)
        if cleanup := getattr(self.classic, "cleanup_rollout", None):  # Its name in 0.1.1.
            await as_async(cleanup)(rollout.id)

    def _has_task(self, example: Example) -> bool:
        if self._takes_task and "task" not in example.info:
            raise DefinitionError(
                f"{self.name} scores a task. Start its rollouts from one of its own examples."
            )
        return self._takes_task or (self._takes_task is None and _MADE_WITH_TASK in example.info)

    def _extras(self, example: Example) -> dict[str, Any]:
        extras: dict[str, Any] = _copied(example.info.get("init_rollout_args") or {})
        if self._has_task(example):
            return extras
        prompt = text_of(example.messages[-1]["content"]) if example.messages else ""
        return {"prompt": prompt, **extras, **_copied(example.info)}

    def _scored_on(self, episode: Rollout | Outcome) -> dict[str, Any]:
        example, messages = episode.example, _as_written(episode)
        if self._has_task(example):
            return {"messages": _copied(example.messages) + messages, "task": _copied(example.info["task"])}
        return {"completion": messages, "ground_truth": _copied(example.ground_truth)}

    async def reward(self, rollout: Rollout) -> Any:
        method, main = self.classic.compute_reward, {"rollout_id": rollout.id, **self._scored_on(rollout)}
        if "completion" in main and reads_text(getattr(method, "__func__", method)):
            main["completion"] = last_text(main["completion"])
        arguments, keywords = bind(method, main, self._extras(rollout.example))
        rewards = await as_async(method)(*arguments, **keywords)
        if isinstance(rewards, Mapping) and not rewards and not self.implements("group_reward"):
            return NO_REWARD
        return rewards

    async def _group_reward(self, outcomes: list[Outcome]) -> list[Any]:
        method, example = self.classic.compute_group_reward, outcomes[0].example
        names = ("messages_list", "tasks") if self._has_task(example) else ("completions", "ground_truths")
        columns = zip(*(self._scored_on(outcome).values() for outcome in outcomes), strict=True)
        main = {"rollout_ids": [outcome.rollout_id for outcome in outcomes]}
        main |= {name: list(column) for name, column in zip(names, columns, strict=True)}
        arguments, keywords = bind(method, main, self._extras(example))
        results = await as_async(method)(*arguments, **keywords)
        if len(results) != len(outcomes):
            raise ValueError(
                f"compute_group_reward gave {len(results)} results for {len(outcomes)} rollouts."
            )
        # The published way to scale rewards is to compute them again here, and return them under the same names.
        pairs = zip(results, outcomes, strict=True)
        return [Revised(result) if result or outcome.rewards else NO_REWARD for result, outcome in pairs]
