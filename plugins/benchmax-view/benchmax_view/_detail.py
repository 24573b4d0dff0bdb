"""Rollouts as the page receives them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

import msgspec

import benchmax
from benchmax_view._index import RunIndex
from benchmax_view._markdown import formatted
from benchmax_view._messages import Json, present, snippet
from benchmax_view._query import searchable
from benchmax_view._rows import Line, Row, Thread

# The environment's own names in an outcome's `info`.
_REASONS, _REFUSED_FOR, _MARKS = "reasons", "refused_for", "thinking_marks"
_ANY_ADDRESS = re.compile(r"\b[a-z]+://[^\s'\"<>]*[\w/]|\b\d{1,3}(?:\.\d{1,3}){3}\b(?::\d+)?")


def list_rows(run: RunIndex, numbers: Iterable[int]) -> list[Json]:
    return [_listed(row, line, _answer(line, _info(line))) for row, line in run.load(numbers)]


def details(run: RunIndex, numbers: Iterable[int], *, shared: bool = False) -> list[Json]:
    """Return whole rollouts. For a file that is `shared`, they lose servers' addresses and gain their search text."""
    loaded = list(run.load(numbers))
    examples = {example.id: example for example in run.examples({row.example for row, _ in loaded})}
    found = []
    for row, line in loaded:
        if shared:
            line.logs = [without_addresses(run, str(entry), any_server=False) for entry in line.logs]
            line.error = line.error and line.error | {
                "message": without_addresses(run, str(line.error.get("message")))
            }
        example, info = examples.get(row.example), _info(line)
        answer, marks, erred = _answer(line, info), _marks(info), row.tool_errors > 0
        reasons = _reasons(info)
        siblings = run.siblings(row.group)
        found.append(
            {
                "row": _listed(row, line, answer),
                "role": line.role,
                "messages": _shown(line.messages, erred, marks),
                "others": [_other(thread, erred, marks) for thread in line.conversations or ()],
                "episode": line.episode and _shown(line.episode.messages, erred, marks),
                "answer": answer,
                "parts": [
                    {
                        "name": name,
                        "value": value,
                        "weight": run.about.weight(name),
                        "reason": reasons.get(name),
                    }
                    for name, value in (line.rewards or {}).items()
                ],
                "error": line.error and f"{row.cause}: {line.error.get('message')}",
                "logs": [str(entry) for entry in line.logs],
                "info": _as_text(info),
                "gold": example and _as_text(example.ground_truth),
                "columns": example and _as_text(example.info),
                "costs": _as_text(
                    {"seconds": line.timing, **{k: v if v % 1 else int(v) for k, v in line.usage.items()}}
                ),
                "before": _group_of(run, siblings[0] - 1),
                "after": _group_of(run, siblings[-1] + 1),
                **({"words": searchable(row, line)} if shared else {}),
            }
        )
    return found


def without_addresses(run: RunIndex, text: str, *, any_server: bool = True) -> str:
    """Take out the model's host and, with `any_server`, every URL and IP address."""
    text = _ANY_ADDRESS.sub("[address]", text) if any_server else text
    if host := urlsplit(str(run.about.meta.get("base_url") or "")).hostname:
        return re.sub(
            rf"(?i)(?:\b[a-z]+://\[?)?(?<!\w){re.escape(host)}(?!\w)\]?(?::\d+)?(?:/\S*)?", "[address]", text
        )
    return text


def _group_of(run: RunIndex, number: int) -> str | None:
    return next((row.group for row, _ in run.load([number])), None)


def _info(line: Line) -> Json:
    info = msgspec.json.decode(line.info)
    return info if isinstance(info, dict) else {}


def _marks(info: Json) -> list[tuple[str, str]]:
    try:
        return [pair for pair in msgspec.convert(info.get(_MARKS, ()), list[tuple[str, str]]) if all(pair)]
    except msgspec.ValidationError:
        return []


def _reasons(info: Json) -> dict[str, str]:
    refusal = info.get(_REFUSED_FOR)
    found = {"correct": f"Refused: {str(refusal).replace('_', ' ')}."} if refusal else {}
    given = info.get(_REASONS)
    return found | ({name: str(text) for name, text in given.items()} if isinstance(given, dict) else {})


def _shown(messages: list[Json], erred: bool, marks: list[tuple[str, str]]) -> list[Json]:
    shown = present(messages, erred=erred, thinking_marks=marks)
    for message in shown:
        for part in message["parts"]:
            text = part.get("text") or part.get("thinking")
            if text and message["role"] != "system" and (nodes := _format(text, message["role"])):
                part["formatted"] = nodes
    return shown


def _format(text: str, role: str) -> Any:
    if role != "tool":
        return formatted(text)
    try:
        return text.lstrip().startswith(("{", "[")) and msgspec.json.format(text, indent=2)
    except (ValueError, RecursionError):
        return None


def _other(thread: Thread, erred: bool, marks: list[tuple[str, str]]) -> Json:
    return msgspec.structs.asdict(thread) | {"messages": _shown(thread.messages, erred, marks)}


def _answer(line: Line, info: Json) -> str | None:
    scored = line.episode or line
    return benchmax.Outcome(
        rollout_id="",
        messages=scored.messages,
        prompt_length=scored.prompt_length,
        info={_MARKS: _marks(info)},
    ).answer


def _listed(row: Row, line: Line, answer: str | None) -> Json:
    said = snippet(line.messages[line.prompt_length :], "assistant") if answer is None else answer[:200]
    prompt = snippet(line.messages[: line.prompt_length], "user")
    return {**msgspec.structs.asdict(row), "prompt": prompt, "said": said}


def _as_text(value: object) -> str | None:
    """Format data here: a browser would round a large integer."""
    if value is None or value == {}:
        return None
    if isinstance(value, str):
        return value
    compact = msgspec.json.encode(value)
    return msgspec.json.format(compact, indent=2 if len(compact) > 80 else 0).decode()
