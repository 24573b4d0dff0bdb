"""Chat records for supervised fine-tuning, and what makes one valid."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from benchmax import DataError

from ._messages import Message, for_templates, has_media, plain_text

_MAX_LINE_BYTES = 64 * 2**20
_ROLES = ("system", "developer", "user", "assistant", "tool")
_KEPT = ("role", "content", "tool_calls", "tool_call_id", "name", "reasoning_content")


def chat_messages(messages: Sequence[Message], dialect: str, prompt_length: int = 0) -> list[Message]:
    """Shape a transcript for Hugging Face's templates (`hf`) or for OpenAI's fine-tuning format (`openai`)."""
    messages = [_with_plain_calls(message) for message in messages]
    if dialect == "openai":
        shaped = [{key: m[key] for key in _KEPT if key in m and key != "reasoning_content"} for m in messages]
        for message in shaped[:prompt_length]:
            if message["role"] == "assistant":
                message["weight"] = 0  # A worked example in the prompt is not the model's own turn.
        return shaped
    shaped = []
    for original, message in zip(messages, for_templates(messages), strict=True):
        if has_media([original]):
            message["content"] = original["content"]
        if message.get("reasoning"):
            message.setdefault("reasoning_content", message["reasoning"])
        shaped.append({key: message[key] for key in _KEPT if key in message})
    return shaped


def _with_plain_calls(message: Message) -> Message:
    """Leave out what a server added to a call for itself, such as a signature."""
    if not message.get("tool_calls"):
        return message
    kept = ("id", "type", "function")
    return message | {
        "tool_calls": [{key: c[key] for key in kept if key in c} for c in message["tool_calls"]]
    }


def faults(record: Any) -> list[str]:
    """List everything that would make a trainer reject this record, or learn a broken call from it."""
    if not isinstance(record, dict) or not isinstance(record.get("messages"), list) or not record["messages"]:
        return ['expected an object with a list of "messages"']
    schemas: dict[str, Any] = {}
    found = list(_tool_faults(record.get("tools") or [], schemas))
    messages, waiting, used = record["messages"], dict[str, int](), set[str]()
    for number, message in enumerate(messages, 1):
        role = message.get("role") if isinstance(message, dict) else None
        if role != "tool":
            found += _unanswered(waiting)
        if role not in _ROLES:
            found.append(f"message {number}: the role is {role!r}, not one of {', '.join(_ROLES)}")
            continue
        problems = list(_content_faults(message))
        if role == "system" and number > 1:
            problems.append("a system message comes only first")
        if role == "tool" and waiting.pop(str(message.get("tool_call_id")), None) is None:
            problems.append(f"the result answers no open call (tool_call_id {message.get('tool_call_id')!r})")
        calls = message.get("tool_calls") or []
        if calls and (role != "assistant" or not isinstance(calls, list)):
            problems.append("tool_calls is a list, in an assistant's message")
            calls = []
        for call in calls:
            problems += _call_faults(call, schemas)
            call_id = call.get("id") if isinstance(call, dict) else None
            if not isinstance(call_id, str) or not call_id or call_id in used:
                problems.append(f"the call id {call_id!r} is missing or repeated")
            else:
                waiting[call_id] = number
                used.add(call_id)
        found += [f"message {number}: {problem}" for problem in problems]
    if role != "assistant":  # The calls of a last turn need no results.
        found += _unanswered(waiting)
    roles = [message.get("role") for message in messages if isinstance(message, dict)]
    if "user" not in roles:
        found.append("there is no user message")
    if roles[-1:] != ["assistant"]:
        found.append("the last message is not the assistant's")
    return found


def _unanswered(waiting: dict[str, int]) -> list[str]:
    found = [f"message {number}: the call {call_id!r} has no result" for call_id, number in waiting.items()]
    waiting.clear()
    return found


def _content_faults(message: Message) -> Iterator[str]:
    content = message.get("content")
    parts = isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)
    if not parts and not isinstance(content, str | None):
        yield "the content is neither text nor a list of parts"
    elif message["role"] == "tool":
        if content is None:
            yield "the result has no content"
    elif not plain_text(content).strip() and not message.get("tool_calls"):
        yield f"the {message['role']} message is empty"


def _tool_faults(tools: Any, schemas: dict[str, Any]) -> Iterator[str]:
    if not isinstance(tools, list):
        yield '"tools" is not a list'
        return
    for number, tool in enumerate(tools, 1):
        function = tool.get("function") if isinstance(tool, dict) and tool.get("type") == "function" else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            yield f'tool {number}: expected {{"type": "function", "function": {{"name": ...}}}}'
        elif function["name"] in schemas:
            yield f"tool {number}: the name {function['name']!r} is repeated"
        else:
            schemas[function["name"]] = validator = _validator(json.dumps(function.get("parameters", {})))
            if validator is None:
                yield f"tool {number}: its parameters are not a JSON schema"


@functools.lru_cache(maxsize=1024)
def _validator(schema_text: str) -> Any:
    import jsonschema
    import referencing

    schema = json.loads(schema_text)
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError:
        return None
    # An empty registry, so that a `$ref` to a URL is never fetched.
    return jsonschema.Draft202012Validator(schema, registry=referencing.Registry())


def _call_faults(call: Any, schemas: dict[str, Any]) -> Iterator[str]:
    from referencing.exceptions import Unresolvable

    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str):
        yield "a call names no function"
        return
    arguments = function.get("arguments")
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict) or set(arguments) == {"_unparsed"}:
        yield f"the arguments of {name} are not a JSON object"
    elif name not in schemas:
        yield f"the tool {name!r} is not among the record's tools"
    elif schemas[name] is not None:
        try:
            for error in schemas[name].iter_errors(arguments):
                yield f"the arguments of {name} break its schema: {error.message[:200]}"
        except Unresolvable as error:
            yield f"the schema of {name} refers to {error.ref!r}, which it does not hold"


def check_sft(path: str | os.PathLike[str]) -> list[str]:
    """Validate a chat JSONL file in either dialect, and return every fault as `FILE:LINE: what is wrong`."""
    found, records = list[str](), 0
    try:
        with open(path, "rb") as lines:
            for number, line in enumerate(iter(lambda: lines.readline(_MAX_LINE_BYTES + 1), b""), 1):
                if len(line) > _MAX_LINE_BYTES:
                    limit = f"the line is longer than {_MAX_LINE_BYTES >> 20} MiB; the rest was not read"
                    return [*found, f"{os.fspath(path)}:{number}: {limit}"]
                if not line.strip():
                    continue
                records += 1
                try:
                    problems = faults(json.loads(line.decode("utf-8-sig" if number == 1 else "utf-8")))
                except (ValueError, RecursionError) as error:
                    problems = [f"not JSON in UTF-8 ({error})"]
                found += [f"{os.fspath(path)}:{number}: {problem}" for problem in problems]
    except OSError as error:
        raise DataError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from error
    return found if records else [f"{os.fspath(path)}:1: the file holds no records"]
