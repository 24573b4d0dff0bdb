"""A tokenizer's chat template, used so that sampled tokens are never encoded again."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from benchmax import UsageError, render_text_tools, text_calls

from ._messages import Message, for_templates

Tools = Sequence[dict[str, Any]]

# Marks the end of the model's turn in a stand-in conversation.
_TURN = "benchmaxturn5f1c9e27"
# Marks a place where text is cut before encoding, so that it cannot spell a control token.
_CUT = "benchmaxcut8a3d40b6"


class ChatTemplate:
    """Turns messages into ids and sampled ids into a message.

    Attributes:
        native_tools: The template shows tools, calls and results in a form that we can read back. Otherwise
            they are written as text, as `benchmax.TextTools` does.
    """

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any]) -> None:
        if not (arguments.get("chat_template") or getattr(tokenizer, "chat_template", None)):
            name = getattr(tokenizer, "name_or_path", "") or "The model"
            raise UsageError(f"{name} has no chat template. Use an instruction-tuned model, or set one.")
        self._tokenizer, self._arguments = tokenizer, dict(arguments)
        added = getattr(tokenizer, "added_tokens_decoder", {}).values()
        self._control = {str(token) for token in added if token.special} | set(tokenizer.all_special_tokens)
        shows_tools, self._tagged_calls = self._probe()
        readable = self._tagged_calls or getattr(tokenizer, "response_template", None) is not None
        self.native_tools = shows_tools and readable

    def _render(self, messages: Sequence[Message], tools: Tools = (), *, to_reply: bool = True) -> str:
        text: str = self._tokenizer.apply_chat_template(
            list(messages),
            tools=list(tools) or None,
            add_generation_prompt=to_reply,
            tokenize=False,
            **self._arguments,
        )
        return text

    def _encode(self, text: str) -> list[int]:
        return [
            i for piece in text.split(_CUT) for i in self._tokenizer.encode(piece, add_special_tokens=False)
        ]

    def _probe(self) -> tuple[bool, bool]:
        """Say whether the template shows tools and results, and whether its calls are JSON in `<tool_call>`."""
        schema = {
            "type": "object",
            "properties": {"x": {"type": "string", "description": "x"}},
            "required": ["x"],
        }
        functions = [{"name": name, "description": "x", "parameters": schema} for name in ("probe", _CUT)]
        call = {"id": "call00000", "type": "function", "function": {"name": "probe", "arguments": {"x": "y"}}}
        messages: list[Message] = [
            {"role": "user", "content": "x"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "name": "probe", "content": _TURN},
        ]
        try:
            text = self._render(messages, [{"type": "function", "function": f} for f in functions])
        except Exception:  # A template may raise anything at a role that it does not know.
            return False, False
        last_call = text_calls(text[text.rfind("<tool_call>") :])[1]
        return _CUT in text and _TURN in text, [name for _, name, _ in last_call] == ["probe"]

    @functools.cached_property
    def _end_of_turn(self) -> str | None:
        """The control token that the template puts after a reply, which need not be the tokenizer's EOS."""
        user = {"role": "user", "content": "x"}
        tail = (
            self._render([user, {"role": "assistant", "content": _TURN}, user]).partition(_TURN)[2].lstrip()
        )
        return max((token for token in self._control if tail.startswith(token)), key=len, default=None)

    def _prepare(self, messages: Sequence[Message], tools: Tools) -> tuple[list[Message], Tools]:
        if self.native_tools:
            return for_templates(messages), tools
        return for_templates(render_text_tools(messages, tools)), ()

    def prompt(self, messages: Sequence[Message], tools: Tools) -> list[int]:
        """Encode a whole conversation, up to where the model starts to write."""
        return self._encode(self._render(*self._prepare(messages, tools)))

    def spell(self, turn: Message) -> list[int]:
        """Encode an assistant's message as the model should write it, with the token that ends it."""
        messages, _ = self._prepare([{"role": "user", "content": "x"}, turn], ())
        opening, whole = self._render(messages[:1]), self._render(messages, to_reply=False)
        text = whole[len(os.path.commonprefix([opening, whole])) :]  # noqa: RUF071
        ending = self._end_of_turn or self._tokenizer.eos_token
        return self._encode((text.rpartition(ending)[0] if ending in text else text.rstrip()) + ending)

    def opening_of_call(self, name: str | None) -> list[int] | None:
        """Encode the start of a call of this tool, or of any. It is None if the model has a format of its own."""
        if self.native_tools and not self._tagged_calls:
            return None
        return self._encode('<tool_call>\n{"name":' + (f' {json.dumps(name)}, "arguments":' if name else ""))

    def bridge(
        self, sampled: Sequence[int], turn: Message, following: Sequence[Message], stop_ids: Collection[int]
    ) -> list[int] | None:
        """Encode what comes between the model's sampled `turn` and its next one, or None if that is unclear.

        A stand-in takes the turn's place, since templates rewrite earlier turns (they drop thinking, say).
        """
        calls = [
            {**call, "function": {"name": call["function"]["name"], "arguments": json.dumps({"x": _TURN})}}
            for call in turn.get("tool_calls") or ()
        ]
        stand_in = {
            "role": "assistant",
            **({"content": "", "tool_calls": calls} if calls else {"content": _TURN}),
        }
        messages, _ = self._prepare([{"role": "user", "content": "x"}, stand_in, *following], ())
        for message in messages[2:]:
            message["content"] = self._defuse(message["content"])
        _, found, tail = self._render(messages).rpartition(_TURN)
        endings = [self._tokenizer.decode([i]) for i in stop_ids] + [self._end_of_turn]
        starts = [tail.find(ending) for ending in endings if ending and ending in tail]
        if not found or not starts:
            return None
        ids = self._encode(tail[min(starts) :])
        return ids[1:] if list(sampled[-1:]) == ids[:1] else ids

    def _defuse(self, text: str) -> str:
        """Keep text a model got a tool to echo from ending the turn, or from forging another role's."""
        text = text.replace(_TURN, f"{_TURN[0]}{_CUT}{_TURN[1:]}")
        for token in self._control:
            if len(token) > 1 and token in text:
                text = text.replace(token, f"{token[0]}{_CUT}{token[1:]}")
        return text

    def read(self, prompt: list[int], sampled: list[int], tools: Tools, stop_ids: Collection[int]) -> Message:
        """Decode a reply and parse its tool calls. Broken ones are kept, for the rollout to refuse."""
        if tools and self.native_tools and not self._tagged_calls:
            with contextlib.suppress(
                Exception
            ):  # However the model's text breaks the parser, it is scored as text.
                return self._read_own_format(prompt, sampled, tools)
        return self.read_text(self.decode(sampled, stop_ids), tools)

    def read_text(self, text: str, tools: Tools) -> Message:
        rest, calls = text_calls(text) if tools else (text, [])
        return _message(rest or None, [call[1:] for call in calls]) if calls else _message(text, [])

    def decode(self, ids: list[int], stop_ids: Collection[int]) -> str:
        if ids and (ids[-1] in stop_ids or self._tokenizer.decode(ids[-1:]) == self._end_of_turn):
            ids = ids[:-1]
        text: str = self._tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        return text

    def _read_own_format(self, prompt: list[int], sampled: list[int], tools: Tools) -> Message:
        parsed = self._tokenizer.parse_response(sampled, prefix=prompt, tools=list(tools))
        calls = [
            (c["function"]["name"], c["function"].get("arguments", {}))
            for c in parsed.get("tool_calls") or ()
        ]
        thinking = parsed.get("reasoning_content") or parsed.get("thinking")
        return _message(parsed.get("content"), calls) | ({"reasoning_content": thinking} if thinking else {})


def _message(content: str | None, calls: Sequence[tuple[Any, Any]]) -> Message:
    """The calls get no ids: the rollout numbers them, as it does under every other driver."""
    message: Message = {"role": "assistant", "content": content}
    if calls:
        message["tool_calls"] = [
            {"type": "function", "function": {"name": n, "arguments": a}} for n, a in calls
        ]
    return message


def template_for(tokenizer: Any, arguments: Mapping[str, Any] | None) -> ChatTemplate:
    """Return a tokenizer's template, probed once however many rollouts ask for it."""
    templates = [getattr(tokenizer, name, None) for name in ("chat_template", "response_template")]
    return _cached(tokenizer, json.dumps(dict(arguments or {})), repr(templates))


@functools.lru_cache(maxsize=8)
def _cached(tokenizer: Any, arguments: str, _templates: str) -> ChatTemplate:
    return ChatTemplate(tokenizer, json.loads(arguments))
