"""What an agent is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from benchmax import UsageError
from benchmax.utils import text_of

from ._wire import Json

# The Agents SDK would send every transcript to OpenAI. A user who sets the variable keeps their own value.
NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}


@attrs.frozen(kw_only=True)
class Ending:
    """How one run of an agent ended. `failure` is for the log, and ends in the cause, as a traceback does."""

    reply: str = ""
    failure: str | None = None

    @property
    def cause(self) -> str:
        return (self.failure or "").strip().rpartition("\n")[2][:500]


def task_text(messages: Sequence[Json]) -> str:
    """Return the system prompt and the question as one text. In a dialogue, each message names its speaker."""
    said = [
        (m["role"], text) for m in messages if m["role"] != "tool" and (text := text_of(m.get("content")))
    ]
    if any(role == "assistant" for role, _ in said):
        return "\n\n".join(
            text if role == "system" else f"{role.capitalize()}: {text}" for role, text in said
        )
    return "\n\n".join(text for _, text in said)


def require_text(messages: Sequence[Json]) -> None:
    contents = [m["content"] for m in messages if m["role"] != "tool" and isinstance(m.get("content"), list)]
    if any(part.get("type") != "text" for content in contents for part in content):
        raise UsageError(
            "The task holds an image, which its text would lose. Use --agent with a function that takes `messages`."
        )
