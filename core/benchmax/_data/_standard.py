"""The standard columns, for rows that an environment's author wrote: each row is read on its own."""

from __future__ import annotations

import contextlib
from typing import Any

from .._kernel._records import Example, Row
from ._cells import is_blank
from ._columns import column_key, spellings
from ._layouts import ANSWER_COLUMNS, ID_COLUMNS, PROMPT_COLUMNS
from ._prompts import EMPTY_PROMPT, prompt_messages


def standard_example(row: Row) -> Example:
    """Read the standard columns, in any letter case. The example has no messages if none of them is a prompt."""
    keys = spellings(row)

    def first(columns: tuple[str, ...]) -> Any:
        present = [keys[column] for column in columns if column in keys]
        return next((key for key in present if not is_blank(row[key])), present[0] if present else None)

    prompt_key, answer_key, id_key = first(PROMPT_COLUMNS), first(ANSWER_COLUMNS), first(ID_COLUMNS)
    messages = []
    if prompt_key is not None:
        with contextlib.suppress(ValueError):
            messages = prompt_messages(row[prompt_key])
    has_id = id_key is not None and not is_blank(row[id_key])
    return Example(
        source_id=str(row[id_key]) if has_id else None,
        messages=messages,
        ground_truth=None if answer_key is None else row[answer_key],
        info=other_columns(row, prompt_key if messages else None, answer_key),
    )


def other_columns(row: Row, prompt_key: Any, answer_key: Any) -> dict[str, Any]:
    # A line of a run's examples.jsonl.
    if prompt_key == "messages" and isinstance(row.get("info"), dict) and "source_id" in row:
        return dict(row["info"])
    info = dict(row)
    info.pop(prompt_key, None)
    info.pop(answer_key, None)
    return info


def why_no_prompt(row: Row) -> str:
    for key in row:
        if column_key(key) in PROMPT_COLUMNS:
            try:
                prompt_messages(row[key])
            except ValueError as error:
                return f"column {key!r}: {error}"
            return f"column {key!r}: {EMPTY_PROMPT}"
    return no_prompt_column(row)


def no_prompt_column(row: Row) -> str:
    return (
        f"no prompt. This row has {', '.join(map(repr, list(row)[:20]))}. Name a column prompt or question, "
        "or choose one with --column prompt=NAME"
    )
