"""From rows to examples: the standard columns, the `preprocess` chain, and stable ids."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .._kernel._errors import DataError, FatalError, SkipExample
from .._kernel._hooks import Implementation
from .._kernel._json import loads
from .._kernel._records import Example, Row
from .._kernel._transcript import as_messages
from ._counts import DiskCounter

if TYPE_CHECKING:
    from .._kernel._env import Env

PROMPT_COLUMNS = ("prompt", "prompt_messages", "question", "problem", "task", "messages")
ANSWER_COLUMNS = ("ground_truth", "answer")
ID_COLUMNS = ("source_id", "id", "_id", "unique_id", "idx")


def column_key(name: object) -> str:
    return str(name).strip().lower().replace(" ", "_").replace("-", "_")


def _absent(value: Any) -> bool:
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or (isinstance(value, str) and not value.strip())
    )


def standard_example(row: Row) -> Example:
    """Read the standard columns, in any letter case. The example has no messages if none of them is a prompt."""
    keys = {column_key(key): key for key in row} | {key: key for key in row}

    def first(columns: tuple[str, ...]) -> Any:
        present = [keys[column] for column in columns if column in keys]
        return next((key for key in present if not _absent(row[key])), present[0] if present else None)

    prompt_key, answer_key, id_key = first(PROMPT_COLUMNS), first(ANSWER_COLUMNS), first(ID_COLUMNS)
    messages = []
    if prompt_key is not None:
        with contextlib.suppress(ValueError):
            messages = _prompt_messages(row[prompt_key])
    used = (prompt_key if messages else None, answer_key)
    info = {key: value for key, value in row.items() if key not in used}
    # A line of a run's examples.jsonl.
    if isinstance(info.get("info"), dict) and "source_id" in row and prompt_key == "messages":
        info = info["info"]
    has_id = id_key is not None and not _absent(row[id_key])
    return Example(
        source_id=str(row[id_key]) if has_id else None,
        messages=messages,
        ground_truth=None if answer_key is None else row[answer_key],
        info=info,
    )


def _prompt_messages(prompt: Any) -> list[dict[str, Any]]:
    if _absent(prompt):
        raise ValueError("the prompt is empty")
    if isinstance(prompt, str) and prompt.startswith("[") and '"role"' in prompt[:200]:
        with contextlib.suppress(ValueError):  # Messages in a CSV cell.
            return as_messages(loads(prompt), "user")
    return as_messages(str(prompt) if isinstance(prompt, int | float) else prompt, "user")


def _why_no_prompt(row: Row) -> str:
    for key in row:
        if column_key(key) in PROMPT_COLUMNS:
            try:
                _prompt_messages(row[key])
            except ValueError as error:
                return f"column {key!r}: {error}"
            return f"column {key!r}: the prompt is empty"
    columns = ", ".join(map(repr, list(row)[:20]))
    return f"no prompt. Name a column {', '.join(PROMPT_COLUMNS[:5])}; this row has {columns}"


def _preprocess(env: Env, row: Row | Example, hooks: list[Implementation]) -> tuple[Example, str]:
    """Return the example, and the text that identifies it."""
    unchecked = isinstance(row, Example)
    if isinstance(row, Example):
        example, row = row, row.to_json()
    elif isinstance(row, Mapping):
        example = standard_example(row)
    else:
        raise ValueError(f"a row is an object with named columns, not {type(row).__name__}")
    raw_prompt = example.messages
    for hook in hooks:
        result = hook.call({"env": env, "row": row, "example": example})
        if isinstance(result, Mapping):
            made = standard_example(result)
            result = made if made.source_id else made.replace(source_id=example.source_id)
        if not isinstance(result, Example | None):
            raise TypeError(f"{hook.label} returned {type(result).__name__}, not an Example, a row or None")
        example = result or example
    if not example.messages:
        raise ValueError(_why_no_prompt(row))
    if unchecked or example.messages is not raw_prompt:
        example = example.replace(messages=as_messages(example.messages, "user"))
    if example.source_id is not None:
        return example, f"id:{example.source_id}"
    prompt = raw_prompt or example.messages
    if len(prompt) == 1 and isinstance(text := prompt[0].get("content"), str):
        return example, f"text:{text}"
    return example, f"messages:{json.dumps(prompt, sort_keys=True, default=str)}"


def make_examples(
    env: Env, rows: Iterable[Row], hooks: list[Implementation], skipped: collections.Counter[str]
) -> Iterator[Example]:
    with contextlib.closing(DiskCounter()) as seen:
        for number, row in enumerate(rows, 1):
            try:
                example, identity = _preprocess(env, row, hooks)
            except SkipExample as reason:
                text = str(reason) or "no reason given"
                skipped[text if text in skipped or len(skipped) < 100 else "other reasons"] += 1
                continue
            except Exception as error:
                where = getattr(row, "origin", f"row {number} of {env.name}")
                if isinstance(error, FatalError) and (
                    not isinstance(error, DataError) or where in str(error)
                ):
                    raise
                cause = error if isinstance(error, ValueError | DataError) else repr(error)
                raise DataError(f"{where}: {cause}") from error
            digest = hashlib.sha256(f"{env.name}\0{identity}".encode(errors="replace"))
            digest.update(b"\0%d" % seen.add(digest.digest()[:12]))
            yield example.replace(id=digest.hexdigest()[:20])
