"""The vocabulary: small immutable records that cross hooks, processes and files."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import attrs

from ._answer import THINKING_MARKS, Message, find_answer, text_of
from ._endings import StopReason as StopReason
from ._endings import read_ending
from ._secrets import scrub
from ._tokens import Sample, Segment

if TYPE_CHECKING:
    from ._rollout import Rollout

T = TypeVar("T")
Row = Mapping[str, Any]


def from_fields(record: type[T], data: Row) -> T:
    """Build a record from its JSON form, passing over any field that a later version has added."""
    return record(**{name: data[name] for name in attrs.fields_dict(record) if name in data})  # type: ignore[arg-type]


@attrs.frozen(kw_only=True)
class Example:
    """One task. Only `messages` reaches the model, after the environment's system prompt.

    `Env.examples` sets `id`. Keep `ground_truth` and `info` to JSON data: they are stored with a run.
    """

    id: str = ""
    source_id: str | None = None
    messages: list[Message] = attrs.Factory(list)
    ground_truth: Any = attrs.field(default=None, repr=False)
    info: dict[str, Any] = attrs.field(factory=dict, repr=False)

    def replace(self, **changes: Any) -> Self:
        return attrs.evolve(self, **changes)

    def to_json(self) -> dict[str, Any]:
        return attrs.asdict(self, recurse=False)

    @classmethod
    def from_json(cls, data: Row) -> Self:
        return from_fields(cls, data)


@attrs.frozen(kw_only=True)
class ToolResult:
    """What one call gave the model. `content` is text, or content parts when there are images."""

    name: str
    arguments: dict[str, Any]
    content: str | list[dict[str, Any]]
    is_error: bool = False

    @property
    def text(self) -> str:
        return text_of(self.content)

    def __str__(self) -> str:
        return self.text


@attrs.frozen(kw_only=True)
class Outcome:
    """A finished rollout. When `error` is set it is unscored: `rewards`, `reward` and `advantage` are None.

    `error` has `stage`, `type`, `message` and perhaps `outage`. `timing` splits `seconds` into `setup`, `model`,
    `tools` and `reward`. The first `prompt_length` messages are the prompt. `score_group` fills in the group's fields.
    A stored outcome has the training `step` that played it and the `part` of a mixture, where there are such.
    `example`, and on a rescore `previous_info`, are there for group rewards and are not part of the JSON form.
    """

    rollout_id: str
    group_id: str | None = None
    index: int = 0
    group_size: int = 1
    example_id: str = ""
    source_id: str | None = None
    messages: list[Message] = attrs.field(factory=list, repr=False)
    prompt_length: int = 0
    rewards: dict[str, float] | None = None
    reward: float | None = None
    advantage: float | None = None
    stop_reason: StopReason | None = None
    error: dict[str, str] | None = None
    usage: dict[str, Any] = attrs.Factory(dict)
    seconds: float = 0.0
    timing: dict[str, float] = attrs.Factory(dict)
    logs: list[str] = attrs.Factory(list)
    info: dict[str, Any] = attrs.Factory(dict)
    tokens: list[Segment] | None = attrs.field(default=None, repr=False)
    step: int | None = None
    part: str | None = None
    example: Example = attrs.field(factory=Example, repr=False, eq=False)
    previous_info: dict[str, Any] = attrs.field(factory=dict, repr=False, eq=False)

    @property
    def scored(self) -> bool:
        return self.error is None

    @property
    def passed(self) -> bool:
        """Whether the `correct` reward, or without one the total, is at least 1. Unscored is not passed."""
        if self.rewards is None or self.reward is None:
            return False
        # Weights that add up to 1 on paper may fall short of it by a rounding.
        return self.rewards.get("correct", self.reward) >= 1 - 1e-9

    @property
    def completion(self) -> list[Message]:
        """The messages after the prompt."""
        return self.messages[self.prompt_length :]

    @property
    def answer(self) -> str | None:
        return find_answer(self.completion, self.info.get(THINKING_MARKS, ()))

    def replace(self, **changes: Any) -> Self:
        return attrs.evolve(self, **changes)

    def to_json(self) -> dict[str, Any]:
        """Return the line of `rollouts.jsonl`."""
        data = {name: getattr(self, name) for name in _STORED}
        data |= {name: value for name in _OPTIONAL if (value := getattr(self, name)) is not None}
        if self.tokens is not None:
            data["tokens"] = [attrs.asdict(segment, recurse=False) for segment in self.tokens]
        return data

    @classmethod
    def from_json(cls, data: Row, example: Example | None = None) -> Self:
        fields = {name: data[name] for name in (*_STORED, *_OPTIONAL) if name in data}
        with contextlib.suppress(KeyError, ValueError):  # A reason from a later version stays as its text.
            fields["stop_reason"] = StopReason(fields["stop_reason"])
        if data.get("tokens") is not None:
            fields["tokens"] = [from_fields(Segment, segment) for segment in data["tokens"]]
        return cls(**fields, example=example or Example(id=data.get("example_id", "")))


_OPTIONAL = ("step", "part")
_STORED = [
    name
    for name in attrs.fields_dict(Outcome)
    if name not in ("tokens", "example", "previous_info", *_OPTIONAL)
]


def failure(stage: str, error: BaseException) -> dict[str, str]:
    """Describe an exception as `Outcome.error`."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    described = {"stage": stage, "type": type(error).__name__, "message": scrub(str(error))[:2000]}
    outage = getattr(error, "outage", None)
    return described | {"outage": outage} if outage in ("certain", "possible") else described


@attrs.frozen(kw_only=True)
class Request:
    """What a policy is asked: the transcript so far, and tool definitions in OpenAI's form."""

    messages: list[Message]
    tools: list[dict[str, Any]] = attrs.Factory(list)
    rollout_id: str = ""


@attrs.frozen(kw_only=True)
class Reply:
    """What a policy answers: one assistant message.

    `usage` has `prompt_tokens` and `completion_tokens`, and may have `cached_tokens`, `reasoning_tokens` and
    `cost`, in dollars.
    """

    message: Message
    finish_reason: str | None = "stop"
    usage: dict[str, Any] = attrs.Factory(dict)
    tokens: Sample | None = None

    def cut_short_by(self) -> StopReason | None:
        """Return the limit or filter that ended this reply, or None. An unknown ending raises EndpointError."""
        return read_ending(self.finish_reason)


REPLY_USAGE = ("prompt_tokens", "completion_tokens", "cached_tokens", "reasoning_tokens", "cost")


class Policy(Protocol):
    """A model. It may also have `describe()`, for `run.json`, and be an async context manager."""

    def __call__(self, request: Request, /) -> Awaitable[Reply]: ...


Play = Callable[["Rollout"], Any]


@attrs.frozen(kw_only=True)
class Event:
    """Something that happened, for the `track` hook. `time` is in seconds since the epoch.

    | kind | data |
    | --- | --- |
    | `run_start` | the contents of `run.json` |
    | `rollout_start` | `example_id` |
    | `tool` | `result` (a `ToolResult`), `seconds` |
    | `log` | `message` |
    | `reward` | `outcome`, before group rewards |
    | `group` | `outcomes`, final |
    | `step` | a training `step`, and its `metrics` by name |
    | `run_end` | `summary` |
    """

    kind: str
    time: float
    rollout_id: str | None = None
    data: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class Cheat:
    """A player that `check` expects to score low. `play` has the shape of `Env.reference`.

    It raises SkipExample on an example where what it would do happens to be right.
    """

    name: str
    play: Play
    fix: str = ""


@attrs.frozen(kw_only=True)
class Diagnosis:
    """One line of `benchmax doctor`."""

    name: str
    ok: bool
    detail: str = ""
