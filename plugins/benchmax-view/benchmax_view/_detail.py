"""Rollouts as the page receives them."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

import benchmax
from benchmax_view._index import Line, Row, RunIndex
from benchmax_view._messages import Json, present, snippet


def list_rows(run: RunIndex, rows: Sequence[Row]) -> list[Json]:
    return [_listed(row, line, _answer(line)) for row, line in zip(rows, run.lines(rows), strict=True)]


def details(run: RunIndex, rows: Sequence[Row]) -> list[Json]:
    """Return whole rollouts, each with the ids of the groups on either side of its own."""
    examples = {example.id: example for example in run.examples({row.example for row in rows})}
    found = []
    for row, line in zip(rows, run.lines(rows), strict=True):
        example, answer, error = examples.get(row.example), _answer(line), line.error
        siblings = run.groups[row.group]
        found.append(
            {
                "row": _listed(row, line, answer),
                "messages": present(line.messages, erred=row.tool_errors > 0),
                "answer": answer,
                "parts": [
                    {"name": name, "value": value, "weight": run.about.weight(name)}
                    for name, value in (line.rewards or {}).items()
                ],
                "error": error and f"{row.cause}: {error.get('message')}",
                "logs": [str(entry) for entry in line.logs],
                "info": _as_text(msgspec.json.decode(line.info)),
                "gold": example and _as_text(example.ground_truth),
                "columns": example and _as_text(example.info),
                "costs": _as_text(
                    {"seconds": line.timing, **{k: v if v % 1 else int(v) for k, v in line.usage.items()}}
                ),
                "before": run.rows[siblings[0].n - 2].group if siblings[0].n > 1 else None,
                "after": run.rows[siblings[-1].n].group if siblings[-1].n < len(run.rows) else None,
            }
        )
    return found


def _answer(line: Line) -> str | None:
    return benchmax.Outcome(rollout_id="", messages=line.messages, prompt_length=line.prompt_length).answer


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
