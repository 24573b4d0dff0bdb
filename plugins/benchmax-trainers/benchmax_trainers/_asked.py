"""Honouring what an agent asks of a reply, with an engine that only continues token ids.

The agent's temperature and the like are left out: a trainer must know the distribution that it sampled from.
"""

from __future__ import annotations

import bisect
import functools
import json

import attrs

from benchmax import Request

from ._messages import plain_text
from ._signals import logger
from ._template import ChatTemplate

_HONOURED = ("max_tokens", "stop", "tool_choice", "response_format")


@functools.lru_cache(maxsize=64)
def _warn_of(setting: str) -> None:
    effect = "The run's own sampling settings apply."
    if setting == "response_format":
        effect = "It is asked for that form in its system prompt, and may reply in another."
    logger.warning(
        "The agent sets %.80s, which a local or trained model does not follow. %s", setting, effect
    )


def as_the_model_sees_it(request: Request) -> Request:
    """Hide tools that may not be called, and put the form that the reply should have in the system prompt."""
    if not request.sampling:
        return request
    for setting in request.sampling.keys() - _HONOURED:
        _warn_of(setting)
    messages, form = request.messages, request.sampling.get("response_format") or {}
    if form.get("type") in ("json_object", "json_schema"):
        _warn_of("response_format")
        schema = form.get("json_schema", {}).get("schema")
        wish = "Give your final reply as JSON alone" + (
            f", with this schema: {json.dumps(schema)}" if schema else "."
        )
        system = [
            plain_text(message.get("content")) for message in messages[:1] if message["role"] == "system"
        ]
        messages = [{"role": "system", "content": "\n\n".join([*system, wish])}, *messages[len(system) :]]
    tools = [] if request.sampling.get("tool_choice") == "none" else request.tools
    return attrs.evolve(request, messages=messages, tools=tools)


def forced_opening(request: Request, template: ChatTemplate) -> list[int]:
    """Return the start of the call that `tool_choice` demands. It counts as prompt, so it is not trained on."""
    choice = request.sampling.get("tool_choice")
    if not request.tools or choice in (None, "auto"):
        return []
    name = choice.get("function", {}).get("name") if isinstance(choice, dict) else None
    opening = template.opening_of_call(name) if name or choice == "required" else None
    if opening is None:
        _warn_of("tool_choice")
    return opening or []


def until_stop_text(
    request: Request, template: ChatTemplate, opening: list[int], ids: list[int]
) -> tuple[list[int], str] | None:
    """Return the ids up to the one that completes a stop text, and the text before it. None if there is none."""
    stops = request.sampling.get("stop") or ()
    stops = [stops] if isinstance(stops, str) else stops

    def text_before_stop(count: int) -> str | None:
        text = template.decode(ids[:count], ())
        return min((text.partition(stop)[0] for stop in stops if stop in text), key=len, default=None)

    if not stops or text_before_stop(len(ids)) is None:
        return None
    count = bisect.bisect_left(range(len(ids)), True, key=lambda n: text_before_stop(n) is not None)
    return ids[:count], template.decode(opening, ()) + (text_before_stop(count) or "")
