"""A class of 0.2.x, seen as an `Env`."""

from __future__ import annotations

import inspect
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..._data._locate import read_rows
from ..._kernel._env import Env
from ..._kernel._errors import DataError, DefinitionError, SkipExample, UsageError
from ..._kernel._records import Example, Outcome, Row, StopReason
from ..._kernel._rollout import Rollout
from ..._kernel._tools import Tool
from ..._kernel._tracking import logger
from ..._kernel._transcript import as_messages
from ..._plumbing._json import dumps
from ..._plumbing._loops import run_sync
from ..._plumbing._threads import as_async
from ...classic._adapter import _accepted, _copied
from .._adapting import NO_REWARD, adopt, as_tool, folder_of, gold_of, requirements_of
from . import _types

_SPLITS = ("train", "eval")
_REWARDS = {"compute_reward": "rollout", "compute_group_rewards": "rollouts"}
# The endings that the published release scores, unless a class leaves some out.
SCORABLE = frozenset(
    {"finished", "context_exceeded", "output_exceeded", "max_turns_exceeded", "tool_budget_exceeded"}
)


def as_example(theirs: Any, split: str) -> Example:
    payload = getattr(theirs, "payload", None)
    if not isinstance(payload, Mapping) or not payload.get("prompt_messages"):
        raise DataError(f"A dataset holds Examples whose payload has prompt_messages, not {theirs!r:.200}.")
    arguments = {key: value for key, value in payload.items() if key != "prompt_messages"}
    return Example(
        source_id=theirs.id,
        messages=as_messages(payload["prompt_messages"], "user"),
        ground_truth=gold_of(arguments),
        info={"example_args": arguments, "split": split},
    )


def _as_result(value: Any) -> Any:
    """JSON data and content parts are shown as they are, None as nothing, and anything else as its text."""
    if isinstance(value, Mapping | list | tuple | int | float):
        return list(value) if isinstance(value, tuple) else value
    return "" if value is None else str(value)


def _declines(rewards: Any, episode: Rollout | Outcome) -> bool:
    """Say whether the class chose to give nothing. None for a finished episode is more likely a forgotten `return`."""
    return episode.stop_reason != StopReason.FINISHED if rewards is None else rewards == {}


class DatasetEnv(Env):
    _knows_its_rows = True

    def __init__(self, authored: Any, *, base: type) -> None:
        self.authored, self._base = authored, base
        self._reads_its_folder = False
        adopt(self, authored)
        self._check_methods()
        if self._overrides("compute_group_rewards"):
            self.group_reward = self._group_reward
        self.max_turns = authored.max_turns or self.max_turns
        self.max_tool_calls = authored.max_tool_calls
        for finding in authored.validation_diagnostics():
            if finding.severity == "error":
                raise UsageError(f"{self.name}: {finding.message}")
            logger.warning("%s: %s", self.name, finding.message)

    def _overrides(self, name: str) -> bool:
        return inspect.getattr_static(self.authored, name) is not inspect.getattr_static(self._base, name)

    def _check_methods(self) -> None:
        if not isinstance(self.authored, self._base) or any(
            map(self._overrides, ("run_rollout", "run_group"))
        ):
            raise DefinitionError(
                f"{self.name} plays its own rollouts, and benchmax cannot score a loop that it does not see. "
                "Subclass BaseEnv without run_rollout and run_group, or write a benchmax.Env with `respond` or `drive`."
            )
        if hasattr(self.authored, "compute_group_reward") or hasattr(self.authored, "dataset_preprocess"):
            logger.warning(
                "%s has methods of 0.1.x, which the BaseEnv of benchmax.envs never calls.", self.name
            )
        if not any(map(self._overrides, _REWARDS)):
            raise DefinitionError(
                f"{self.name} has no reward. Give it a method compute_reward(self, rollout)."
            )
        for name, argument in _REWARDS.items():
            try:
                inspect.signature(getattr(self.authored, name)).bind(argument)
            except TypeError:
                raise DefinitionError(
                    f"Write {self.name}.{name}(self, {argument}). A reward that takes a rollout id needs the "
                    "BaseEnv of benchmax.envs.base_env."
                ) from None

    @property
    def pip_dependencies(self) -> list[str]:
        return list(requirements_of(self.authored))

    def _own_folder(self) -> Path:
        beside = folder_of(self.authored)
        has_splits = any((beside / f"{split}.jsonl").is_file() for split in _SPLITS)
        return beside / "data" if (beside / "data").is_dir() and not has_splits else beside

    def source_paths(self) -> list[Path]:
        files = [self._own_folder() / f"{split}.jsonl" for split in _SPLITS]
        return [file for file in files if self.spec.data is None and file.is_file()]

    def rows(self, split: str) -> Iterable[Any]:
        return self._create(self._own_folder(), split)

    def read(self, data: str, split: str | None) -> Iterable[Any]:
        path = Path(data).expanduser()
        if path.is_dir():
            return self._create(path, split)
        if path.is_file() and path.suffix == ".jsonl" and path.stem in _SPLITS:
            self._require_reading()
            return self._create(path.parent, path.stem)
        return self._create_from(read_rows(data, split), split, also_named=path.name)

    def preprocess(self, row: Row, example: Example) -> Example | None:
        if row.get("info") is example.info:  # It is no row, but an example that `create_dataset` made.
            return None
        made = self._create_from([row], None)
        if len(made) > 1:
            raise UsageError(f"{self.name} makes several examples of one row. Give its data as a file.")
        if not made:
            raise SkipExample("create_dataset left it out")
        return made[0]

    def _create(self, folder: Path, split: str | None) -> list[Example]:
        if split == "all":
            return [example for each in _SPLITS for example in self._create(folder, each)]
        if (split := split or "eval") not in _SPLITS:
            raise UsageError(f"{self.name} has the splits train and eval, not {split!r}.")
        create = self.authored.create_dataset
        try:
            unlimited = _accepted(create, {"max_examples": None}, 2)
            dataset = run_sync(as_async(create)(split, folder.absolute(), **unlimited))
        except FileNotFoundError as error:
            raise DataError(
                f"{self.name}: {error}. Give the folder that holds its files with --data."
            ) from error
        return [as_example(example, split) for example in dataset]

    def _create_from(self, rows: Iterable[Row], split: str | None, also_named: str = "") -> list[Example]:
        """Hand the class these rows as whichever split it reads."""
        self._require_reading()
        content = b"".join(dumps(dict(row)) + b"\n" for row in rows)
        with tempfile.TemporaryDirectory() as folder:
            for name in {
                "train.jsonl",
                "eval.jsonl",
                also_named if also_named.endswith(".jsonl") else "eval.jsonl",
            }:
                Path(folder, name).write_bytes(content)
            return self._create(Path(folder), "train" if split == "train" else "eval")

    def _require_reading(self) -> None:
        """Refuse data for a class that would never look at it."""
        if self._reads_its_folder:
            return
        with tempfile.TemporaryDirectory() as empty:
            try:
                self._reads_its_folder = not self._create(Path(empty), "eval")
            except Exception:
                self._reads_its_folder = True
        if not self._reads_its_folder:
            raise UsageError(
                f"{self.name}.create_dataset makes its own examples, so it takes no rows as data."
            )

    async def lifespan(self) -> AsyncIterator[None]:
        yield
        await as_async(self.authored.aclose)()

    async def tools(self) -> list[Tool]:
        return [self._tool(definition) for definition in await as_async(self.authored.list_tools)()]

    def _tool(self, definition: Any) -> Tool:
        function = definition.get("function") if isinstance(definition, Mapping) else None
        if not isinstance(function, Mapping) or "name" not in function:
            raise DefinitionError(
                f"{self.name}.list_tools must return OpenAI's form, not {definition!r:.100}."
            )
        described = (function["name"], function.get("description", ""), function.get("parameters"))
        return as_tool(self.authored.run_tool, *described, shape=_as_result)

    def _arguments(self, example: Example) -> dict[str, Any]:
        if "example_args" not in example.info:
            raise DefinitionError(
                f"{self.name} scores a payload. Start its rollouts from one of its own examples."
            )
        arguments: dict[str, Any] = _copied(example.info["example_args"])
        return arguments

    async def provision(self, rollout: Rollout) -> AsyncIterator[None]:
        example = rollout.example
        payload = {"prompt_messages": _copied(example.messages), **self._arguments(example)}
        theirs = _types.Example(example.source_id or example.id, payload)
        async with self.authored.rollout_context(rollout.id, theirs):
            yield

    def _their_rollout(self, episode: Rollout | Outcome) -> _types.BaseRollout:
        completion = _copied(episode.completion)
        # The published loop stops before it answers the calls that go over the budget.
        while episode.stop_reason == StopReason.TOOL_BUDGET_EXCEEDED and completion[-1]["role"] == "tool":
            completion.pop()
        return _types.BaseRollout(
            rollout_id=episode.id if isinstance(episode, Rollout) else episode.rollout_id,
            termination_reason=str(episode.stop_reason or StopReason.FINISHED),
            rewards=None if isinstance(episode, Rollout) else dict(episode.rewards or {}) or None,
            messages=_copied(episode.example.messages) + completion,
            example_args=self._arguments(episode.example),
            split=episode.example.info.get("split", "train"),
        )

    def _earns_nothing(self, episode: Rollout | Outcome) -> bool:
        return episode.stop_reason in SCORABLE - set(self.authored.scorable_termination_reasons)

    async def reward(self, rollout: Rollout) -> Any:
        if self._earns_nothing(rollout):
            return NO_REWARD
        rewards = await as_async(self.authored.compute_reward)(self._their_rollout(rollout))
        if self.implements("group_reward"):
            return rewards
        return NO_REWARD if _declines(rewards, rollout) else rewards

    async def _group_reward(self, outcomes: list[Outcome]) -> list[Any]:
        rollouts = [self._their_rollout(outcome) for outcome in outcomes if not self._earns_nothing(outcome)]
        by_id = await as_async(self.authored.compute_group_rewards)(rollouts) if rollouts else None
        if by_id is not None and not (
            isinstance(by_id, Mapping) and set(by_id) == {r.rollout_id for r in rollouts}
        ):
            raise ValueError(
                "compute_group_rewards must return None, or the rewards of every rollout by its id."
            )
        given = [(by_id or {}).get(outcome.rollout_id) for outcome in outcomes]
        return [
            NO_REWARD if not o.rewards and _declines(r, o) else r
            for r, o in zip(given, outcomes, strict=True)
        ]
