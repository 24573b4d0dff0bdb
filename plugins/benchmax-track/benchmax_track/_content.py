"""Outcomes as the numbers and plain text that trackers take."""

from __future__ import annotations

import collections
import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

import benchmax

MAX_MESSAGE_CHARS = 20_000
MAX_ROLLOUT_CHARS = 200_000

_quoted = functools.lru_cache(maxsize=256)(json.dumps)


class Means:
    """The means of one batch. An unscored rollout adds to `unscored`, and to no reward."""

    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[float]]] = {
            prefix: collections.defaultdict(list) for prefix in ("", "usage/", "seconds/", "rewards/")
        }
        self._groups: dict[str, list[float]] = collections.defaultdict(list)

    def add(self, outcome: benchmax.Outcome) -> None:
        own, usage, timing, rewards = self._values.values()
        own["unscored"].append(outcome.reward is None)
        own["seconds"].append(outcome.seconds)
        for name, count in outcome.usage.items():
            usage[name].append(count)
        for stage, seconds in outcome.timing.items():
            timing[stage].append(seconds)
        if outcome.reward is not None:
            own["reward"].append(outcome.reward)
            own["hit_a_limit"].append(outcome.stop_reason not in ("finished", None))
            for name, value in (outcome.rewards or {}).items():
                rewards[name].append(value)
            if outcome.group_id is not None:
                self._groups[outcome.group_id].append(outcome.reward)

    def by_name(self) -> dict[str, float]:
        values = {f"{prefix}{name}": v for prefix, named in self._values.items() for name, v in named.items()}
        values["groups_without_signal"] = [len(set(g)) == 1 for g in self._groups.values() if len(g) > 1]
        means = {name: sum(numbers) / len(numbers) for name, numbers in values.items() if numbers}
        return {name: mean for name, mean in means.items() if math.isfinite(mean)}


class Text(msgspec.Struct, gc=False):
    role: str
    content: str


def as_texts(messages: Sequence[Mapping[str, Any]]) -> list[Text]:
    """Return messages as role and text alone, with thinking and tool calls written into the text."""
    texts = []
    for message in messages:
        role, content = message.get("role"), message.get("content")
        if isinstance(content, str) and role in ("system", "user", "tool"):
            texts.append(Text(role, content))
        else:
            texts.append(Text(str(role), _text(message)))
    return texts


def within_limits(texts: list[Text]) -> list[Text]:
    room = MAX_MESSAGE_CHARS
    while sum(min(len(text.content), room) for text in texts) > MAX_ROLLOUT_CHARS and room > 100:
        room //= 2
    return [Text(text.role, cut(text.content, room)) for text in texts]


def prompt_text(outcome: benchmax.Outcome) -> str:
    for message in reversed(outcome.messages[: outcome.prompt_length]):
        if message["role"] == "user":
            return cut(_text(message), MAX_MESSAGE_CHARS)
    return ""


def cut(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-limit // 2 :]}"
    return text if text.isascii() else text.encode(errors="replace").decode()


def _text(message: Mapping[str, Any]) -> str:
    text = message.get("content") or ""
    if not isinstance(text, str):
        text = "\n".join(
            part.get("text", "[image]") if isinstance(part, dict) else str(part) for part in text
        )
    if thinking := message.get("reasoning_content") or message.get("reasoning"):
        text = f"<think>{thinking}</think>\n{text}" if text else f"<think>{thinking}</think>"
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        name, arguments = _quoted(str(function.get("name"))), function.get("arguments") or "{}"
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)
        written = f'<tool_call>{{"name": {name}, "arguments": {arguments}}}</tool_call>'
        text = f"{text}\n{written}" if text else written
    return text


def configuration(env: benchmax.Env, run: Mapping[str, Any] | None) -> dict[str, Any]:
    """Describe the experiment as JSON data. The spec's secrets are already redacted."""
    described = {"env": env.spec.to_json()} if run is None else dict(run)
    for key in ("summary", "tools", "status", "folder"):
        described.pop(key, None)
    return json.loads(json.dumps(described, default=str))  # type: ignore[no-any-return]
