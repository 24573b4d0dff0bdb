"""From a cell, or from several through a template, to messages."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from .._kernel._answer import Message, find_answer, text_of, visible_text
from .._kernel._errors import DataError, UsageError
from .._kernel._transcript import as_messages
from ._cells import cell_text, is_blank, unpack_cell
from ._layouts import ROLES

EMPTY_PROMPT = "the prompt is empty"
_PRINTED_MESSAGES = re.compile(r"""\s*(?:array\()?\[\s*\{\s*["'](?:role|content|from|value)["']\s*:""")
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*[^\W_][^{}]*)\}")
# A shell passes `\n` on as two characters. These commands of LaTeX begin the same way.
_TYPED_LINE_BREAK = re.compile(r"\\n(?!(?:eq?|eg|u|ot|otin|abla|mid|ewline)\b)")


def prompt_messages(prompt: Any, *, in_table: bool = False) -> list[Message]:
    """Read text, messages, ShareGPT's turns, or a cell into which those were printed. Or raise ValueError."""
    if is_blank(prompt):
        raise ValueError(EMPTY_PROMPT)
    if isinstance(prompt, str):
        if in_table and _PRINTED_MESSAGES.match(prompt):
            with contextlib.suppress(DataError):
                if isinstance(turns := unpack_cell(prompt), list):
                    return _turns(turns)
            raise ValueError("it begins as a list of messages, but is cut short or damaged")
        if _PRINTED_MESSAGES.match(prompt) or (prompt.startswith("[") and '"role"' in prompt[:200]):
            with contextlib.suppress(ValueError, DataError):
                return _turns(unpack_cell(prompt))
        return [{"role": "user", "content": prompt}]
    return _turns(str(prompt) if isinstance(prompt, int | float) else prompt)


def _turns(turns: Any) -> list[Message]:
    if isinstance(turns, list):
        turns = [_from_sharegpt(turn) for turn in turns]
    return as_messages(turns, "user")


def _from_sharegpt(turn: Any) -> Any:
    if isinstance(turn, Mapping) and "role" not in turn and "value" in turn:
        role = ROLES.get(str(turn.get("from")).lower())
        return {"role": role, "content": turn["value"]} if role else turn
    return turn


def without_reply(messages: list[Message]) -> tuple[list[Message], str | None]:
    """Cut a chat that ends with the reference reply after the user's last turn. Also return the reply's answer."""
    if not messages or messages[-1]["role"] != "assistant":
        return messages, None
    asked = [position for position, message in enumerate(messages) if message["role"] == "user"]
    if not asked:
        raise ValueError("the chat has a reply but no turn of the user's")
    reply = visible_text(text_of(messages[-1].get("content"))).strip()
    return messages[: asked[-1] + 1], find_answer(messages[-1:]) or reply or None


def with_text_added(messages: list[Message], text: str) -> list[Message]:
    """Add a paragraph to the user's last turn."""
    at = max((n for n, message in enumerate(messages) if message["role"] == "user"), default=-1)
    content, messages = messages[at].get("content") or "", list(messages)
    added = f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": "text", "text": text}]
    messages[at] = messages[at] | {"content": added}
    return messages


class Template:
    """Text with `{column}` in it. `{{` and `}}` are braces, and so is a pair with no name, as in `\\boxed{}`."""

    def __init__(self, text: str) -> None:
        self._text = _TYPED_LINE_BREAK.sub("\n", text)
        self.fields = list(dict.fromkeys(filter(None, _FIELD.findall(self._text))))
        if not self.fields:
            raise UsageError(f"The prompt template {text!r} names no column. Write one as {{question}}.")

    def fill(self, values: Mapping[str, Any]) -> str:
        return _FIELD.sub(lambda match: _shown(values[match[1]]) if match[1] else match[0][0], self._text)


def _shown(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return cell_text(value)
