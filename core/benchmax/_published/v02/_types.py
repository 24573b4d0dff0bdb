"""The records of 0.2.x. They are dataclasses, which authors subclass and pass to `dataclasses.replace`."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Generic, Literal, TypeVar

from ..._models._auth import ModelAuth

Payload = TypeVar("Payload")
DatasetSplit = Literal["train", "eval"]
JsonRow = dict[str, Any]
Message = dict[str, Any]
Tool = dict[str, Any]
Messages = list[Message]
RewardMap = Mapping[str, float]


class RolloutFailure(RuntimeError):
    """Something that the rollout needed has failed. It leaves the rollout unscored, as any other exception does."""

    def __init__(self, termination_reason: str, message: str) -> None:
        super().__init__(message)
        self.termination_reason = termination_reason


@dataclasses.dataclass(frozen=True)
class ValidationDiagnostic:
    severity: Literal["warning", "error"]
    code: str
    message: str
    location: str | None = None


@dataclasses.dataclass(frozen=True)
class Example(Generic[Payload]):
    id: str
    payload: Payload


@dataclasses.dataclass(frozen=True)
class RolloutRequest(Generic[Payload]):
    rollout_id: str
    example: Example[Payload]
    model: str
    base_url: str
    model_auth: ModelAuth = dataclasses.field(repr=False)
    split: DatasetSplit = "train"


@dataclasses.dataclass(frozen=True, kw_only=True)
class RolloutAttempt:
    rollout_id: str
    termination_reason: str
    rewards: RewardMap | None = None
    error: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class BaseRollout(RolloutAttempt):
    messages: Messages
    example_args: Mapping[str, Any]
    split: DatasetSplit = "train"


@dataclasses.dataclass(frozen=True)
class RolloutOutcome:
    rewards: RewardMap
    termination_reason: str
    error: str | None = None
