"""Reading a file of prepared transcripts as groups to score."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Iterator
from typing import Any

from .._data._columns import column_key
from .._data._examples import ExampleMaker, read_ahead
from .._data._layouts import ANSWER_COLUMNS
from .._data._locate import read_rows
from .._data._mapping import SAMPLE_ROWS
from .._data._standard import standard_example
from .._data._text import located
from .._data._user_rows import RowReader, source_of
from .._kernel._answer import Message
from .._kernel._env import Env
from .._kernel._errors import DataError
from .._kernel._records import Example, Outcome, Row
from .._kernel._rollout import STATEFUL_RESPOND
from .._kernel._spec import Spec
from .._kernel._transcript import as_messages
from .._plumbing._json import loads

_REPLY_COLUMNS = ("completion", "response")


def _split(row: Row) -> tuple[dict[str, Any], list[Message]]:
    """Return the row without its completion, and the completion."""
    keys = {column_key(key): key for key in row}
    if reply_key := next((keys[name] for name in _REPLY_COLUMNS if name in keys), None):
        reply = row[reply_key]
        completion = as_messages(
            reply if isinstance(reply, list | dict) else str("" if reply is None else reply), "assistant"
        )
        return {key: value for key, value in row.items() if key != reply_key}, completion
    if "messages" not in keys:
        raise ValueError("a transcript needs a column named messages, completion or response")
    given = row[keys["messages"]]
    messages = as_messages(loads(given) if isinstance(given, str) else given, "user")
    first = next((n for n, message in enumerate(messages) if message["role"] == "assistant"), len(messages))
    first = int(row.get("prompt_length") or first)
    return {**row, keys["messages"]: messages[:first]}, messages[first:]


def prepared_groups(env: Env, path: str | os.PathLike[str], split: str | None) -> Iterator[list[Outcome]]:
    """A row with a gold is its own example. One without names an example of the environment, by id or prompt.

    Rows of one example form a group.
    """
    known: dict[str, Example] = {}
    groups: dict[str, list[Outcome]] = {}
    # The settings for reading are about the environment's data if it has any, and otherwise about this file.
    spec = env.spec if env.spec.data is None else Spec(name=env.name)
    head, rows = read_ahead(read_rows(path, encoding=spec.encoding), lambda head: len(head) < SAMPLE_ROWS)
    sample: list[Row] = []
    for row in head:
        with contextlib.suppress(ValueError):  # It is reported in its turn.
            sample.append(_split(row)[0])
    reader = RowReader(sample, spec) if sample else None
    for row in rows:
        where = getattr(row, "origin", path)
        try:
            task, completion = _split(row)
            if "answer" in spec.columns or any(column_key(key) in ANSWER_COLUMNS for key in task):
                maker = ExampleMaker(env, collections.Counter(), users_data=True, reader=reader)
                found = next(maker.examples([located(task, str(where), source_of(row))]), None)
            else:
                known = known or _index(env, split)
                wanted = standard_example(task)
                keys = (task.get("example_id"), wanted.source_id, repr(wanted.messages[-1:]))
                found = next((known[key] for key in keys if key in known), None)
                if found is None:
                    raise ValueError(
                        f"it has no ground_truth, and its id or prompt is not among {env.name}'s examples"
                    )
        except (ValueError, DataError) as error:
            raise DataError(f"{where}: {str(error).removeprefix(f'{where}: ')}") from error
        if found is None:
            continue
        group = groups.setdefault(found.id, [])
        if group and (group[0].example.ground_truth, group[0].example.messages) != (
            found.ground_truth,
            found.messages,
        ):
            raise DataError(f"{where}: an earlier row of the same example has another prompt or gold.")
        prompt = env.initial_messages(found)
        stored = Outcome(
            rollout_id=f"{found.id}-{len(group)}", messages=prompt + completion, prompt_length=len(prompt)
        )
        # A prepared transcript does not record whether `respond` keeps state, so the replay runs it in case.
        info = {STATEFUL_RESPOND: True}
        group.append(stored.replace(example=found, example_id=found.id, group_id=found.id, info=info))
    if not groups:
        raise DataError(f"{path} holds no transcripts.")
    return iter(groups.values())


def _index(env: Env, split: str | None) -> dict[str, Example]:
    known: dict[str, Example] = {}
    for example in env.examples(split):
        for key in (example.id, example.source_id, repr(example.messages[-1:])):
            if key is not None:
                known.setdefault(key, example)
    return known
