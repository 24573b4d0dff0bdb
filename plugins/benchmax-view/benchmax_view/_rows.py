"""One line of `rollouts.jsonl`, and the few facts of it that the list shows."""

from __future__ import annotations

from typing import Any

import msgspec

from benchmax_view._messages import ERROR_PREFIX, calls_of, text_of


class Thread(msgspec.Struct, gc=False):
    """A conversation besides the main one."""

    messages: list[dict[str, Any]]
    prompt_length: int = 0
    role: str | None = None
    reward: float | None = None
    advantage: float | None = None
    fixed: bool = False


class Line(msgspec.Struct, gc=False):
    """The fields of `rollouts.jsonl` that the viewer reads. Tokens, the bulk of a training run, are skipped."""

    rollout_id: str
    example_id: str
    messages: list[dict[str, Any]]
    reward: float | None
    group_id: str | None = None
    group_size: int = 1
    source_id: str | int | None = None
    prompt_length: int = 0
    rewards: dict[str, float] | None = None
    advantage: float | None = None
    stop_reason: str | None = None
    error: dict[str, Any] | None = None
    usage: dict[str, float] = {}
    seconds: float = 0.0
    timing: dict[str, float] = {}
    logs: list[Any] = []
    info: msgspec.Raw = msgspec.Raw(b"{}")
    step: int | None = None
    part: str | None = None
    role: str | None = None
    conversations: list[Thread] | None = None
    episode: Thread | None = None


class Row(msgspec.Struct, gc=False):
    """What the list shows and filters by.

    `length` is the characters that the model wrote, `n` the rollout's place in the run, from 1, and `flat` says
    that its scored siblings all earned the same.
    """

    id: str
    group: str
    example: str
    source: str | None
    step: int | None
    part: str | None
    reward: float | None
    advantage: float | None
    rewards: dict[str, float] | None
    stop: str | None
    cause: str | None
    length: int
    turns: int
    tools: list[str]
    failed_tools: list[str]
    calls: int
    tool_errors: int
    seconds: float
    n: int = 0
    flat: bool = False


decode_line = msgspec.json.Decoder(Line).decode


def row_of(line: Line) -> Row:
    length = turns = 0
    tools: list[str] = []
    failed: list[str] = []
    names: dict[str, str] = {}
    erred = line.usage.get("tool_errors")
    played = line.messages[line.prompt_length :]
    for other in line.conversations or ():
        played += [] if other.fixed else other.messages[other.prompt_length :]
    for message in played:
        role = message.get("role")
        if role == "assistant":
            turns += 1
            length += len(text_of(message.get("content")))
            length += len(text_of(message.get("reasoning_content") or message.get("reasoning")))
            for call_id, name, arguments in calls_of(message):
                length += len(arguments)
                names[call_id] = name
                tools.append(name)
        elif erred and role == "tool" and text_of(message.get("content")).startswith(ERROR_PREFIX):
            failed.append(names.get(str(message.get("tool_call_id")), "?"))
    error = line.error or {}
    return Row(
        id=line.rollout_id,
        group=line.group_id or line.rollout_id,
        example=line.example_id,
        source=None if line.source_id is None else str(line.source_id),
        step=line.step,
        part=line.part,
        reward=line.reward,
        advantage=line.advantage,
        rewards=line.rewards,
        stop=line.stop_reason,
        cause=f"{error.get('stage')}: {error.get('type')}" if line.reward is None else None,
        length=length,
        turns=turns,
        tools=tools,
        failed_tools=failed,
        calls=len(tools),
        tool_errors=int(erred or 0),
        seconds=line.seconds,
    )
