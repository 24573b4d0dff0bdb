"""The records of 0.1.x. They are dataclasses and typed dictionaries, which authors subclass and convert."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

from .._identity import hash_of_task

ChatMessage = dict[str, Any]
Messages = list[ChatMessage]
Completion = Messages
RewardFunction = Callable[..., Any]
canonical_example_id = hash_of_task


@dataclasses.dataclass
class ToolDefinition:
    name: str
    description: str
    input_schema: dict[str, Any] | None = None


@dataclasses.dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str = "{}"
    id: str | None = None

    def to_dict(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id or "", "type": "function", "function": function}

    def arguments_dict(self) -> dict[str, Any]:
        try:
            parsed = json.loads(self.arguments)
        except (TypeError, ValueError):
            return {}
        return parsed if isinstance(parsed, dict) else {}


class StandardizedExample(TypedDict):
    """A preprocessed row, up to 0.1.2.dev23."""

    prompt: str | Messages
    ground_truth: Any
    init_rollout_args: dict[str, Any] | None


class Example(TypedDict):
    """A preprocessed row, from 0.1.2.dev25."""

    id: str
    prompt_messages: Messages
    task: NotRequired[dict[str, Any] | None]
    init_rollout_args: NotRequired[dict[str, Any] | None]


def make_example(
    prompt_messages: Messages,
    task: dict[str, Any] | None = None,
    init_rollout_args: dict[str, Any] | None = None,
    system_prompt: str | None = None,
) -> Example:
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    messages = [*system, *prompt_messages]
    return Example(
        id=hash_of_task(messages, task),
        prompt_messages=messages,
        task=task,
        init_rollout_args=init_rollout_args,
    )
