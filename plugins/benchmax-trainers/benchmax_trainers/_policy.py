"""The token-in, token-out policy."""

from __future__ import annotations

import array
import collections
import hashlib
import json
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any

import attrs

from benchmax import ContextExceeded, Reply, Request, Sample, UsageError, text_calls
from benchmax.utils import make_call

from ._asked import as_the_model_sees_it, forced_opening, until_stop_text
from ._messages import Message, has_media, plain_text
from ._template import template_for

Generate = Callable[[list[int], int, str], Awaitable[Sample]]

# A policy is not told when a rollout ends, so the oldest are forgotten. A live one would start a new segment.
_REMEMBERED_ROLLOUTS = 4096
_REMEMBERED_CONVERSATIONS = 64  # Of one rollout, whose agent may interleave them.


@attrs.frozen(kw_only=True)
class _History:
    """A conversation as the model last saw it: `ids` encode `count` messages, then the reply that `said` this."""

    ids: Sequence[int]
    prompt_length: int
    count: int
    digest: bytes
    said: object


def _digest(messages: Sequence[Message], tools: object) -> bytes:
    return hashlib.sha256(json.dumps([messages, tools], default=str).encode()).digest()


def _said(message: Message) -> object:
    """A reply's text and calls, whether those are native or still in the text."""
    text, calls = text_calls(plain_text(message.get("content")))
    native = [call.get("function", call) for call in message.get("tool_calls") or ()]
    pairs = [(each.get("name"), each.get("arguments", "")) for each in native] or [call[1:] for call in calls]
    functions = [make_call("", name, arguments)[0]["function"] for name, arguments in pairs]
    return text, [(function["name"], json.loads(function["arguments"])) for function in functions]


class TokenPolicy:
    """A policy over any engine that takes and returns token ids.

    Each turn's prompt is the last one, the ids that were sampled, and the encoded messages that followed. If a
    driver rewrites the history, it is encoded afresh, and the rollout starts a new segment. Each role, and each
    of an agent's conversations, is continued on its own.

    Args:
        tokenizer: A Hugging Face tokenizer with a chat template.
        generate: `await generate(prompt_ids, max_tokens, rollout_id)` returns a `benchmax.Sample`. Tokens beyond
            `max_tokens` are dropped.
        max_tokens: For one turn.
        max_completion_tokens: For everything after the first prompt, tool results included.
        max_context_tokens: For the prompt and the completion together.
        stop_ids: The tokens that end a turn, besides the tokenizer's EOS.
        template_arguments: For the chat template, such as `enable_thinking`, or `chat_template` itself.
    """

    def __init__(
        self,
        tokenizer: Any,
        generate: Generate,
        *,
        max_tokens: int = 1024,
        max_completion_tokens: int | None = None,
        max_context_tokens: int | None = None,
        stop_ids: Collection[int] = (),
        template_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        if max_tokens < 1:
            raise UsageError(f"max_tokens is at least 1, not {max_tokens}.")
        self.max_tokens = max_tokens
        self.max_completion_tokens, self.max_context_tokens = max_completion_tokens, max_context_tokens
        self.stop_ids = frozenset(i for i in (*stop_ids, tokenizer.eos_token_id) if i is not None)
        self._template, self._generate = template_for(tokenizer, template_arguments), generate
        self._histories: collections.OrderedDict[tuple[str, str | None], list[_History]] = (
            collections.OrderedDict()
        )

    async def __call__(self, request: Request) -> Reply:
        request = as_the_model_sees_it(request)
        prompt, prompt_length, continued = self._prompt(request)
        opening = forced_opening(request, self._template)
        room = self._room(len(prompt) + len(opening), prompt_length)
        room = min(room, request.sampling.get("max_tokens", room))
        sample = await self._generate(prompt + opening, room, request.rollout_id)
        ids = list(sample.output_ids[:room])
        is_cut = len(ids) == room and ids[-1] not in self.stop_ids
        if stopped := until_stop_text(request, self._template, opening, ids):
            # The stop text was sampled but is no part of the reply, so the next prompt is encoded afresh.
            (ids, text), is_cut = stopped, False
            message = self._template.read_text(text, request.tools)
        else:
            message = self._template.read(prompt, opening + ids, request.tools, self.stop_ids)
            history = _History(
                ids=array.array("i", prompt + opening + ids),
                prompt_length=prompt_length,
                count=len(request.messages),
                digest=_digest(request.messages, request.tools),
                said=_said(message),
            )
            self._remember(request, history, continued)
        logprobs = None if sample.logprobs is None else list(sample.logprobs[: len(ids)])
        return Reply(
            message=message,
            finish_reason="length" if is_cut else "stop",
            usage={"prompt_tokens": len(prompt) + len(opening), "completion_tokens": len(ids)},
            tokens=Sample(prompt_ids=prompt + opening, output_ids=ids, logprobs=logprobs),
        )

    def _prompt(self, request: Request) -> tuple[list[int], int, _History | None]:
        """Return the ids to go on from, the length of their conversation's first prompt, and its history if any."""
        histories = self._histories.get((request.rollout_id, request.role), [])
        for history in reversed(histories):
            if (prompt := self._continue(history, request)) is not None:
                return prompt, history.prompt_length, history
        if not histories and has_media(request.messages):
            raise UsageError("The prompt holds an image, and a token-in, token-out policy takes only text.")
        prompt = self._template.prompt(request.messages, request.tools)
        return prompt, len(prompt), None

    def _remember(self, request: Request, history: _History, continued: _History | None) -> None:
        key = request.rollout_id, request.role
        others = [other for other in self._histories.pop(key, []) if other is not continued]
        self._histories[key] = [*others, history][-_REMEMBERED_CONVERSATIONS:]
        if len(self._histories) > _REMEMBERED_ROLLOUTS:
            self._histories.popitem(last=False)

    def _continue(self, history: _History, request: Request) -> list[int] | None:
        """Return the next prompt if the transcript has only grown since our last reply."""
        before, after = request.messages[: history.count], request.messages[history.count :]
        if not after or after[0]["role"] != "assistant" or _said(after[0]) != history.said:
            return None
        if (
            any(m["role"] == "assistant" for m in after[1:])
            or _digest(before, request.tools) != history.digest
        ):
            return None
        bridge = self._template.bridge(history.ids, after[0], after[1:], self.stop_ids)
        return None if bridge is None else [*history.ids, *bridge]

    def _room(self, length: int, prompt_length: int) -> int:
        room = self.max_tokens
        if self.max_completion_tokens is not None:
            room = min(room, prompt_length + self.max_completion_tokens - length)
        if self.max_context_tokens is not None:
            room = min(room, self.max_context_tokens - length)
        if room < 1:
            raise ContextExceeded(f"The transcript's {length} tokens leave no room for a reply.")
        return room
