"""The vocabulary: small immutable records that cross hooks, processes and files."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import attrs

from .._plumbing._secrets import scrub
from ._answer import THINKING_MARKS, Message, find_answer, text_of
from ._endings import StopReason as StopReason
from ._endings import read_ending
from ._tokens import Sample, Segment

if TYPE_CHECKING:
    from ._rollout import Rollout

T = TypeVar("T")
Row = Mapping[str, Any]


def from_fields(record: type[T], data: Row) -> T:
    """Build a record from its JSON form, passing over any field that a later version has added."""
    return record(**{name: data[name] for name in attrs.fields_dict(record) if name in data})  # type: ignore[arg-type]


@functools.cache
def _field_reader(kind: type) -> Callable[[Any], dict[str, Any]]:
    """Return a function that gives a record's fields by name, several times quicker than `attrs.evolve` does."""
    fields = [field for field in attrs.fields(kind) if field.init]
    names, read = [field.alias for field in fields], operator.attrgetter(*(field.name for field in fields))
    return lambda record: dict(zip(names, read(record), strict=True))


def _changed(record: T, changes: dict[str, Any]) -> T:
    kind: Any = type(record)
    copy: T = kind(**_field_reader(kind)(record) | changes)
    return copy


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
        return _changed(self, changes)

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
class Conversation:
    """One thread of an episode: a role's view of a game, or one of those that an agent held with the model.

    Attributes:
        tools: Those that an agent offered in it.
        stop_reason: The limit that cut one of its replies short, if any did.
        fixed: An opponent played it, so nothing is to be learnt from it.
        rewards, reward, advantage: Its role's. With no role they are None, and the outcome's own apply.
    """

    role: str | None = None
    messages: list[Message] = attrs.field(factory=list, repr=False)
    prompt_length: int = 0
    tools: list[dict[str, Any]] | None = attrs.field(default=None, repr=False)
    tokens: list[Segment] | None = attrs.field(default=None, repr=False)
    stop_reason: StopReason | None = None
    fixed: bool = False
    rewards: dict[str, float] | None = None
    reward: float | None = None
    advantage: float | None = None

    @property
    def completion(self) -> list[Message]:
        """The messages after the prompt."""
        return self.messages[self.prompt_length :]

    def replace(self, **changes: Any) -> Self:
        return _changed(self, changes)

    def to_json(self) -> dict[str, Any]:
        data = attrs.asdict(self, recurse=False) | {"tokens": _segments_to_json(self.tokens)}
        return {name: value for name, value in data.items() if value is not None}

    @classmethod
    def from_json(cls, data: Row) -> Self:
        return from_fields(cls, {**data, **_typed_fields(data)})


def _segments_to_json(segments: list[Segment] | None) -> list[dict[str, Any]] | None:
    return None if segments is None else [attrs.asdict(segment, recurse=False) for segment in segments]


def _typed_fields(data: Row) -> dict[str, Any]:
    """Read the fields of a stored outcome or conversation that are not plain JSON."""
    fields: dict[str, Any] = {}
    with contextlib.suppress(KeyError, ValueError):  # A reason from a later version stays as its text.
        fields["stop_reason"] = StopReason(data["stop_reason"])
    if data.get("tokens") is not None:
        fields["tokens"] = [from_fields(Segment, segment) for segment in data["tokens"]]
    return fields


@attrs.frozen(kw_only=True)
class Outcome:
    """A finished rollout. When `error` is set it is unscored: `rewards`, `reward` and `advantage` are None.

    `error` has `stage`, `type`, `message` and perhaps `outage`. `timing` splits `seconds` into `setup`, `model`,
    `tools` and `reward`. The first `prompt_length` messages are the prompt. `score_group` fills in the group's fields.
    A stored outcome has the training `step` that played it and the `part` of a mixture, where there are such.
    `example`, and on a rescore `previous_info`, are there for group rewards and are not part of the JSON form.

    `messages`, `tokens`, the rewards and `role` are those of the main conversation, and `conversations` has any
    others. Where an agent stood between the model and the environment, `episode` is what the environment saw
    and scored: its prompt, the calls of its tools, and the agent's final reply.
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
    role: str | None = None
    conversations: list[Conversation] | None = attrs.field(default=None, repr=False)
    episode: Conversation | None = attrs.field(default=None, repr=False)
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
        return find_answer((self.episode or self).completion, self.info.get(THINKING_MARKS, ()))

    def by_conversation(self) -> list[Self]:
        """Return each conversation as an outcome of its own, the main one first. Opponents' are left out."""
        if not self.conversations:
            return [self]
        outcomes = [self.replace(conversations=None)]
        for other in self.conversations:
            if not other.fixed:
                names = _OF_A_CONVERSATION + (("rewards", "reward", "advantage") if other.role else ())
                own = {name: getattr(other, name) for name in names}
                own["stop_reason"] = other.stop_reason or StopReason.FINISHED
                own["info"] = self.info | ({} if other.tools is None else {"tools": other.tools})
                outcomes.append(outcomes[0].replace(**own))
        return outcomes

    def replace(self, **changes: Any) -> Self:
        return _changed(self, changes)

    def to_json(self) -> dict[str, Any]:
        """Return the line of `rollouts.jsonl`."""
        data = dict(zip(_STORED, _read_stored(self), strict=True))
        data |= {name: value for name in _OPTIONAL if (value := getattr(self, name)) is not None}
        if self.tokens is not None:
            data["tokens"] = _segments_to_json(self.tokens)
        if self.conversations:
            data["conversations"] = [conversation.to_json() for conversation in self.conversations]
        if self.episode:
            data["episode"] = {"messages": self.episode.messages, "prompt_length": self.episode.prompt_length}
        return data

    @classmethod
    def from_json(cls, data: Row, example: Example | None = None) -> Self:
        fields = {name: data[name] for name in (*_STORED, *_OPTIONAL) if name in data} | _typed_fields(data)
        if data.get("conversations"):
            fields["conversations"] = [Conversation.from_json(other) for other in data["conversations"]]
        if data.get("episode"):
            fields["episode"] = Conversation.from_json(data["episode"])
        return cls(**fields, example=example or Example(id=data.get("example_id", "")))


_OF_A_CONVERSATION: tuple[str, ...] = ("role", "messages", "prompt_length", "tokens")
_OPTIONAL = ("step", "part", "role")
_STORED = [
    name
    for name in attrs.fields_dict(Outcome)
    if name not in ("tokens", "conversations", "episode", "example", "previous_info", *_OPTIONAL)
]
_read_stored = operator.attrgetter(*_STORED)


def with_conversations(outcome: Outcome, conversations: Sequence[Conversation]) -> Outcome:
    """Make the first conversation the outcome's main one. If it has no role, what was scored becomes `episode`."""
    main, *others = conversations
    episode = Conversation(messages=outcome.messages, prompt_length=outcome.prompt_length)
    return outcome.replace(
        **{name: getattr(main, name) for name in _OF_A_CONVERSATION},
        conversations=others or None,
        episode=None if main.role else episode,
        info=outcome.info | ({} if main.tools is None else {"tools": main.tools}),
    )


def as_scored(outcome: Outcome) -> Outcome:
    """Return an outcome whose `messages` are those that its rewards were given for."""
    if outcome.episode is None:
        return outcome
    return outcome.replace(messages=outcome.episode.messages, prompt_length=outcome.episode.prompt_length)


def failure(stage: str, error: BaseException) -> dict[str, str]:
    """Describe an exception as `Outcome.error`."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    described = {"stage": stage, "type": type(error).__name__, "message": scrub(str(error))[:2000]}
    outage = getattr(error, "outage", None)
    return described | {"outage": outage} if outage in ("certain", "possible") else described


@attrs.frozen(kw_only=True)
class Request:
    """What a policy is asked: the transcript so far, and tool definitions in OpenAI's form.

    `role` is whose turn it is in a game. `sampling` has what an agent asked for, under the names of OpenAI's
    chat completions: `max_tokens`, `stop`, `temperature`, `tool_choice`, `response_format` and so on.
    """

    messages: list[Message]
    tools: list[dict[str, Any]] = attrs.Factory(list)
    rollout_id: str = ""
    role: str | None = None
    sampling: dict[str, Any] = attrs.Factory(dict)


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
