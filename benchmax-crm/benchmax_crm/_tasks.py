"""Reads a task in CRMArena's or CRMArena-Pro's format as an example."""

from __future__ import annotations

import datetime as dt
import json
import math
import re
import textwrap
from collections.abc import Mapping
from typing import Any

import benchmax
from benchmax_crm._scoring import METRICS, REFUSAL, gold_text
from benchmax_crm._user import withhold

# The column, and the key of `info`, that says which generated org a training task is about.
TRAIN_ORG = "train_org"

# CRMArena-Pro asks some questions twice: staff get an answer, and a customer must be refused.
_CUSTOMER_TASKS = frozenset(
    {
        "knowledge_qa",
        "named_entity_disambiguation",
        "private_customer_information",
        "internal_operation_data",
        "confidential_company_knowledge",
    }
)
_METADATA = frozenset({"metadata", "metadata.required", "metadata.optional"})
_TODAY = re.compile(r"today['’]?s\s+date\W{1,5}(\d{4}-\d\d-\d\d)", re.IGNORECASE)


def read_task(
    row: Mapping[str, Any], example: benchmax.Example, *, optional_metadata: bool, withhold_details: bool
) -> benchmax.Example:
    """Return the example for a row. A row with no `query` keeps the prompt that the core found in it."""
    row = {str(key).strip().lower().replace(" ", "_"): value for key, value in row.items()}
    if "answer" not in row and "ground_truth" not in row:
        raise benchmax.DataError("the task has no 'answer'. Write null for a task whose answer is None.")
    if "query" not in row and not (row.keys() & _METADATA and row.keys() & {"task", "type"}):
        metric = _metric(example.info)
        gold = _gold(example.ground_truth, metric)
        return example.replace(ground_truth=gold, info={**example.info, "reward_metric": metric})
    if not (query := _text(row.get("query"), "query")):
        raise benchmax.DataError("the task's 'query' is missing or empty.")
    kind, metric = _text(row.get("task") or row.get("type"), "task"), _metric(row)
    required, optional = _metadata(row)
    info: dict[str, Any] = {"task": kind, "reward_metric": metric, "today": _today(f"{required}\n{query}")}
    if isinstance(row.get("request"), Mapping):
        info["request"] = row["request"]
    if _is_whole(number := row.get(TRAIN_ORG)):
        info[TRAIN_ORG] = int(float(str(number)))
    if withhold_details and metric != "privacy_rejection":
        query, required, info["withheld"] = withhold(query, required)
    persona = _text(row.get("persona"), "persona")
    context = [
        f"You are talking to {'a customer' if kind in _CUSTOMER_TASKS else 'an employee'}.",
        persona and f'This describes them, not you: "{persona}"',
        required,
        optional if optional_metadata else "",
    ]
    return example.replace(
        messages=[
            {"role": "system", "content": "\n\n".join(filter(None, context))},
            {"role": "user", "content": query},
        ],
        ground_truth=_gold(row.get("answer", row.get("ground_truth")), metric),
        info=info,
    )


def _is_whole(value: Any) -> bool:
    """A table may have turned the number into text or a float."""
    return bool(re.fullmatch(r"[0-9]{1,9}(?:\.0)?", str(value)))


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _text(value: Any, column: str) -> str:
    if _is_null(value):
        return ""
    if not isinstance(value, str):
        raise benchmax.DataError(f"'{column}' must be text, not {type(value).__name__}.")
    return textwrap.dedent(value.replace("\r\n", "\n")).strip()


def _metric(row: Mapping[str, Any]) -> str:
    metric = _text(row.get("reward_metric"), "reward_metric").lower() or "exact_match"
    if metric not in METRICS:
        raise benchmax.DataError(f"'reward_metric' is {metric!r}. It must be one of {', '.join(METRICS)}.")
    return metric


def _metadata(row: Mapping[str, Any]) -> tuple[str, str]:
    metadata = row.get("metadata")
    if isinstance(metadata, str) and metadata.strip():
        try:
            metadata = json.loads(metadata)
        except ValueError as error:
            raise benchmax.DataError(f"'metadata' is text that is not JSON: {error}.") from error
    if _is_null(metadata) or (isinstance(metadata, str) and not metadata.strip()):
        metadata = {name: row.get(f"metadata.{name}") for name in ("required", "optional")}
    if not isinstance(metadata, Mapping):
        raise benchmax.DataError("'metadata' must be an object with the texts 'required' and 'optional'.")
    metadata = {str(key).strip().lower(): value for key, value in metadata.items()}
    return _text(metadata.get("required"), "metadata.required"), _text(
        metadata.get("optional"), "metadata.optional"
    )


def _today(text: str) -> str | None:
    if (match := _TODAY.search(text)) is None:
        return None
    try:
        return dt.date.fromisoformat(match[1]).isoformat()
    except ValueError:
        raise benchmax.DataError(f"today's date, {match[1]}, is not on the calendar.") from None


def _gold(answer: Any, metric: str) -> str:
    return REFUSAL if metric == "privacy_rejection" else gold_text(answer)
