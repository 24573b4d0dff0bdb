"""What of a rollout a judge may see."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import benchmax
from benchmax_judge._text import Steps

Subject: TypeAlias = benchmax.Rollout | benchmax.Outcome
View: TypeAlias = Literal["transcript", "reply", "answer"]
Message: TypeAlias = Mapping[str, Any]


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    parts = (part if isinstance(part, Mapping) else {"text": part} for part in content)
    return "\n".join(str(part["text"]) if "text" in part else "[image or file]" for part in parts)


def visible_text(message: Message, subject: Subject) -> str:
    """Return a message's text, without the thinking in it if the model wrote it."""
    if message.get("role") == "assistant":
        return benchmax.visible_text(message.get("content"), subject.info.get("thinking_marks", ())).strip()
    return text_of(message)


def calls_of(message: Message) -> list[tuple[str, str]]:
    """Return the name and the arguments, as text, of each tool call in a message."""
    functions = (call.get("function") or {} for call in message.get("tool_calls") or ())
    pairs = ((str(function.get("name")), function.get("arguments") or "") for function in functions)
    return [(name, args if isinstance(args, str) else json.dumps(args, default=str)) for name, args in pairs]


def task_of(subject: Subject) -> str | Steps:
    prompt = subject.messages[: subject.prompt_length]
    return text_of(prompt[0]) if len(prompt) == 1 else steps_of(prompt, subject)


def reference_of(subject: Subject) -> Any:
    reference = subject.example.ground_truth
    return None if reference == "" else reference


def response_of(subject: Subject, view: View) -> str | Steps:
    """Return what the model did, never its thinking. It is empty when the view holds nothing of its own."""
    if view == "answer":
        return subject.answer or ""
    if view not in ("transcript", "reply"):
        raise benchmax.UsageError(f"view must be 'transcript', 'reply' or 'answer', not {view!r}.")
    steps = steps_of(subject.completion, subject)
    own = [step for step in steps if step["role"] == "assistant"]
    if view == "transcript" and own and (len(steps) > 1 or "text" not in own[0]):
        return steps
    return next((step["text"] for step in reversed(own) if "text" in step), "")


def own_text(subject: Subject, view: View) -> str:
    """Return the model's words and tool calls in a view as plain text, without what tools or users said."""
    response = response_of(subject, view)
    if isinstance(response, str):
        return response
    own = (step for step in response if step["role"] == "assistant")
    return "\n".join(step.get("text") or f"{step['calls']} {step['arguments']}" for step in own)


def steps_of(messages: Sequence[Message], subject: Subject) -> Steps:
    steps = Steps()
    for message in messages:
        role = str(message.get("role"))
        if (text := visible_text(message, subject)) or role != "assistant":
            steps.append({"role": role, "text": text})
        steps.extend({"role": role, "calls": name, "arguments": args} for name, args in calls_of(message))
    return steps
