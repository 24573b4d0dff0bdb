"""A classic class, seen as an `Env`."""

from __future__ import annotations

import asyncio
import inspect
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from .._data._layouts import PROMPT_COLUMNS
from .._data._splits import choose_split
from .._data._standard import standard_example
from .._kernel._answer import Message, text_of
from .._kernel._env import Env
from .._kernel._errors import DefinitionError, ToolError, UsageError
from .._kernel._records import Example, Outcome, Row
from .._kernel._rollout import Rollout
from .._kernel._tools import Tool
from .._plumbing._threads import as_async, finish_despite_cancel
from ._base import BaseEnv

_COPIED = ("system_prompt", "max_turns", "max_tool_calls", "reward_weights", "reference", "cheats", "report")


def _accepted(method: Callable[..., Any], offered: Mapping[str, Any], taken: int) -> dict[str, Any]:
    """Keep the keywords that a method can take after its first `taken` arguments."""
    parameters = list(inspect.signature(method).parameters.values())
    filled = {p.name for p in parameters[:taken] if p.kind is p.POSITIONAL_OR_KEYWORD} | {"self", "cls"}
    anything = any(p.kind is p.VAR_KEYWORD for p in parameters)
    names = {p.name for p in parameters[taken:]}
    return {key: value for key, value in offered.items() if key not in filled and (anything or key in names)}


def _copied(value: Any) -> Any:
    """Copy JSON containers, which siblings would otherwise share. Other objects may be meant to be shared."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value


class _Files:
    """The classic copy methods, as the workspace that `Stepper` and hosts look for."""

    def __init__(self, classic: BaseEnv, rollout_id: str) -> None:
        self._classic, self._id = classic, rollout_id

    async def write(self, name: str, content: str | bytes) -> None:
        await as_async(self._classic.copy_content_to_workspace)(self._id, content, name)

    async def read(self, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            await as_async(self._classic.copy_from_workspace)(self._id, name, Path(folder, "file"))
            return Path(folder, "file").read_bytes()


class ClassicEnv(Env):
    def __init__(self, classic: BaseEnv) -> None:
        self.classic = self._benchmax.authored = classic
        self.name = type(classic).__name__
        self._folder: Any = None
        if not self._overrides("compute_reward"):
            raise DefinitionError(f"{self.name} has no reward. Give it a method compute_reward.")
        self._refuse_later_styles()
        for name in _COPIED:
            if getattr(classic, name, None) is not None:
                setattr(self, name, getattr(classic, name))
        if self._overrides("compute_group_reward"):
            self.group_reward = self._group_reward

    def _refuse_later_styles(self) -> None:
        """Given our gold as its task, a reward of the published benchmax would score right answers 0."""
        names = list(inspect.signature(self.classic.compute_reward).parameters)
        takes_task = names[1:3] == ["messages", "task"]
        if takes_task or names in (["rollout"], ["rollout", "kwargs"]):
            raise DefinitionError(
                f"{self.name}.compute_reward({', '.join(names)}) is written for the published benchmax. Import its "
                f"BaseEnv from benchmax.envs{'.base_env' * takes_task}, not from benchmax.classic."
            )

    def _overrides(self, name: str) -> bool:
        return inspect.getattr_static(self.classic, name) is not vars(BaseEnv)[name]

    def rows(self, split: str) -> Iterable[Row]:
        if not self._overrides("load_dataset"):
            return super().rows(split)
        first = next(iter(inspect.signature(self.classic.load_dataset).parameters.values()), None)
        needs_name = first and first.default is first.empty and first.kind is not first.VAR_KEYWORD
        return self._load([self.name] if needs_name else [], None if split == "eval" else split)

    def read(self, data: str, split: str | None) -> Iterable[Row]:
        return self._load([data], split) if self._overrides("load_dataset") else super().read(data, split)

    def _load(self, arguments: list[str], split: str | None, /, **options: Any) -> Iterable[Row]:
        loaded: Any = self.classic.load_dataset(*arguments, **options)
        if isinstance(loaded, tuple) and len(loaded) == 2 and not isinstance(loaded[1], Mapping):
            loaded, self._folder = loaded
        if inspect.isawaitable(loaded):
            raise UsageError(f"{self.name}.load_dataset must be a plain def.")
        if isinstance(loaded, Mapping):
            loaded = loaded[choose_split(split, list(loaded), self.name)]
        rows: Iterable[Row] = loaded
        return rows

    def preprocess(self, row: Row, example: Example) -> Example | None:
        method = self.classic.dataset_preprocess
        folder = {} if self._folder is None else {"dataset_path": self._folder}
        result = method(dict(row), **_accepted(method, folder, 1))
        if result is None:
            return None
        made = standard_example({key: value for key, value in result.items() if value is not None})
        others = {
            key: value for key, value in row.items() if key not in (*PROMPT_COLUMNS[:2], "ground_truth")
        }
        return made.replace(source_id=made.source_id or example.source_id, info=others | made.info)

    async def lifespan(self) -> AsyncIterator[None]:
        yield
        await as_async(self.classic.shutdown)()

    async def tools(self) -> list[Tool]:
        return [self._tool(definition) for definition in await as_async(self.classic.list_tools)()]

    def _tool(self, definition: Any) -> Tool:
        run_tool = self.classic.run_tool

        async def call(rollout: Rollout, /, **arguments: Any) -> Any:
            if refused := set(arguments) - set(_accepted(run_tool, arguments, 2)):
                raise ToolError(f"Invalid arguments for {definition.name}: {min(refused)!r} is not permitted")
            return await as_async(run_tool)(rollout.id, definition.name, **arguments)

        schema = definition.input_schema or {"type": "object"}
        return Tool(
            name=definition.name, description=definition.description, input_schema=schema, function=call
        )

    async def provision(self, rollout: Rollout) -> AsyncIterator[_Files]:
        arguments = _copied(rollout.example.info.get("init_rollout_args") or {})
        try:
            await finish_despite_cancel(
                asyncio.ensure_future(as_async(self.classic.init_rollout)(rollout.id, **arguments))
            )
            yield _Files(self.classic, rollout.id)
        finally:
            await as_async(self.classic.release_rollout)(rollout.id)

    def _completion(self, method: Callable[..., Any], messages: list[Message]) -> Any:
        annotation = list(inspect.signature(method).parameters.values())[1].annotation
        if annotation in (str, "str", list[str], "list[str]", "List[str]"):
            return "\n".join(text_of(m.get("content")) for m in messages if m["role"] == "assistant").strip()
        return messages

    async def reward(self, rollout: Rollout) -> Any:
        method, example = self.classic.compute_reward, rollout.example
        completion = self._completion(method, rollout.completion)
        return await as_async(method)(
            rollout.id, completion, example.ground_truth, **_accepted(method, example.info, 3)
        )

    async def _group_reward(self, outcomes: list[Outcome]) -> Any:
        method = self.classic.compute_group_reward
        return await as_async(method)(
            [outcome.rollout_id for outcome in outcomes],
            [self._completion(method, outcome.completion) for outcome in outcomes],
            [outcome.example.ground_truth for outcome in outcomes],
            **_accepted(method, outcomes[0].example.info, 3),
        )
