"""One question to a model, answered as checked JSON and remembered with the outcome."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import attrs

import benchmax
from benchmax.utils import read_usage
from benchmax_judge._clients import Connection
from benchmax_judge._errors import Filtered, JudgeError, describe, raise_own_cause, with_outage
from benchmax_judge._ranking import digest
from benchmax_judge._reply import Json, find_verdict
from benchmax_judge._text import encodable, pack

T = TypeVar("T")

STORE = "verdicts"
SMALLEST_INPUT = 500
_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|maximum model length|too long|too large|too many tokens"
    r"|maximum number of tokens|input tokens exceed",
    re.IGNORECASE,
)
_FILTER = re.compile(r"content_filter|content_policy|invalid_prompt|content management policy", re.IGNORECASE)
# Settings that some servers and models refuse, with the words by which they say so.
_OPTIONAL = {"response_format": ("response_format", "json_schema"), "temperature": ("temperature",)}


@attrs.frozen(kw_only=True)
class Question(Generic[T]):
    """`read` turns the reply's object, which holds `key`, into the answer, or raises `ValueError`."""

    instructions: str
    document: Json
    schema: Json
    key: str
    read: Callable[[Json], T]
    harmless: Callable[[Json], bool] | None = None


class _Overflow(JudgeError):
    pass


@attrs.define(kw_only=True)
class Asker:
    connection: Connection
    label: str
    body: Mapping[str, Any]
    max_input_chars: int
    attempts: int
    _refused: set[str] = attrs.field(factory=set, init=False)

    async def ask(self, question: Question[T], keep: Sequence[Any]) -> T:
        """Answer from what `keep` (rollouts or outcomes) has stored, or ask and store it there."""
        shown = pack(question.document, self.max_input_chars)
        key = digest(self.body, question.instructions, question.schema, shown)
        stores = (info.get(STORE, {}) for item in keep for info in (item.info, item.previous_info))
        verdict = next((store[key] for store in stores if key in store), None)
        if verdict is None:
            verdict = await self._fitted(question, shown, keep)
        for item in keep:
            item.info.setdefault(STORE, {})[key] = verdict
        return question.read(verdict)

    async def _fitted(self, question: Question[T], shown: str, keep: Sequence[Any]) -> Json:
        # Characters are a poor guide to tokens, and a candidate must not escape by being long.
        while True:
            try:
                return await self._readable(question, shown, keep)
            except _Overflow:
                shorter = pack(question.document, max(len(shown) // 2, SMALLEST_INPUT))
                if len(shorter) >= len(shown):
                    raise
                shown = shorter

    async def _readable(self, question: Question[T], shown: str, keep: Sequence[Any]) -> Json:
        instructions = question.instructions
        for _ in range(self.attempts):
            reply, cut_short = await self._complete(instructions, shown, question.schema, keep)
            try:
                if cut_short:
                    raise ValueError(cut_short)
                verdict = find_verdict(reply, question.key, shown, question.harmless)
                question.read(verdict)
            except ValueError as error:
                problem = str(error)
                instructions = (
                    f"{question.instructions}\n\nYour last reply was unusable: {problem}. Be brief."
                )
            else:
                kept = {name: verdict[name] for name in question.schema["properties"] if name in verdict}
                return json.loads(encodable(json.dumps(kept, ensure_ascii=False)))  # type: ignore[no-any-return]
        raise JudgeError(f"{self.label} gave an unreadable verdict: {problem}. It replied {reply[:200]!r}.")

    async def _complete(
        self, instructions: str, shown: str, schema: Json, keep: Sequence[Any]
    ) -> tuple[str, str | None]:
        """Return the reply's text, and how it was cut short if it was."""
        import openai

        rollout_id = getattr(keep[0], "id", None) or keep[0].rollout_id if len(keep) == 1 else None
        messages: Any = [
            {"role": "system", "content": encodable(instructions)},
            {"role": "user", "content": shown},
        ]
        form = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": schema}}
        wanted = {"response_format": form, **self.body}
        body = {key: value for key, value in wanted.items() if value is not None and key not in self._refused}
        try:
            async with self.connection.slot(rollout_id) as client:
                create = client.chat.completions.with_raw_response.create
                response = await create(model=body["model"], messages=messages, extra_body=body)
        except openai.APIError as error:
            raise_own_cause(error)
            failure = f"{self.label} failed: {describe(error)}"
            status, said = getattr(error, "status_code", None), str(error.body)
            failed = with_outage(JudgeError(failure), error)
            if status not in (400, 413, 422) or failed.outage:
                raise failed from None
            if _FILTER.search(said):
                raise Filtered(failure) from None
            if status == 413 or _OVERFLOW.search(said):
                raise _Overflow(failure) from None
            refused = {
                key for key, words in _OPTIONAL.items() if key in body and any(w in said for w in words)
            }
            if not refused:
                raise failed from None
            self._refused |= refused
            return await self._complete(instructions, shown, schema, keep)
        try:
            completion = json.loads(response.content)
            choice = completion["choices"][0]
            content, finish_reason = choice["message"].get("content") or "", choice.get("finish_reason")
            text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise JudgeError(f"{self.label} sent no chat completion: {response.text[:200]!r}.") from error
        if keep:  # A question about a whole group is counted once, with its first member.
            for name, amount in read_usage(completion.get("usage")).items():
                keep[0].usage[f"judge_{name}"] = keep[0].usage.get(f"judge_{name}", 0) + amount
        try:
            limit = benchmax.Reply(message={}, finish_reason=finish_reason).cut_short_by()
        except benchmax.EndpointError:
            return text, f"the server ended it with {finish_reason!r:.100}"
        if limit == benchmax.StopReason.CONTENT_FILTER or choice["message"].get("refusal"):
            raise Filtered(f"{self.label} refused to give a verdict.")
        return text, None if limit is None else f"it was cut off ({limit})"
