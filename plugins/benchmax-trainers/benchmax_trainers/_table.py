"""A run as one table, a row for each rollout."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from benchmax import Outcome

from ._rows import to_json

_TEXT = ("rollout_id", "group_id", "example_id", "source_id", "stop_reason")
_WHOLE = ("index", "group_size", "prompt_length")
_REAL = ("reward", "advantage", "seconds")
# These have no one type from row to row, or may be `{}`, so they are stored as JSON text.
_JSON = ("messages", "error", "usage", "timing", "info")


def table_schema(reward_names: Iterable[str], several: bool) -> Any:
    """Declare every type, so that a column that is null in the first rows, or in all, still has one.

    `several` adds the columns of a run whose episodes have roles or further conversations.
    """
    import pyarrow as pa

    ids = pa.list_(pa.int32())
    segment = pa.struct(
        {"prompt_ids": ids, "ids": ids, "mask": pa.list_(pa.int8()), "logprobs": pa.list_(pa.float64())}
    )
    return pa.schema(
        dict.fromkeys(_TEXT, pa.string())
        | dict.fromkeys(_WHOLE, pa.int64())
        | dict.fromkeys([*_REAL, *(f"reward_{name}" for name in sorted(reward_names))], pa.float64())
        | dict.fromkeys(["answer", *_JSON, "ground_truth", "example_info"], pa.string())
        | {"logs": pa.list_(pa.string()), "tokens": pa.list_(segment)}
        | dict.fromkeys(["role", "conversations"] if several else [], pa.string())
    )


def table_row(outcome: Outcome, several: bool) -> dict[str, Any]:
    stored = outcome.to_json()
    return {
        **{name: stored.get(name) for name in (*_WHOLE, *_REAL, "logs", "tokens")},
        **{name: None if stored[name] is None else str(stored[name]) for name in _TEXT},
        **{name: None if stored[name] is None else to_json(stored[name]) for name in _JSON},
        **{f"reward_{name}": value for name, value in (outcome.rewards or {}).items()},
        "answer": outcome.answer,
        "ground_truth": to_json(outcome.example.ground_truth),
        "example_info": to_json(outcome.example.info),
        **(
            {"role": outcome.role, "conversations": to_json(stored.get("conversations", []))}
            if several
            else {}
        ),
    }
