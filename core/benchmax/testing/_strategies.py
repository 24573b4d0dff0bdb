"""Strategies: ways to play any example with only what the model can see, as data that a search can change."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

import attrs

from .._kernel._records import Play
from .._kernel._rollout import Rollout
from ._cases import Case

NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_LIST_MARK = re.compile(r"^[\s.]*(?:[-*•]|\(?\w{1,2}[.)])\s+")
_OPTION = re.compile(r"(?:^|(?<=\s))\(?([A-J])[.):] +(.+?)(?=\s+\(?[A-J][.):] |$)", re.MULTILINE)
_SPAN = re.compile(r"""\[[^\[\]\n]+\]|\{[^{}\n]+\}|(?<=["`])[^"`\n]+(?=["`])|(?<=\W')[^'\n]+(?='\W)""")


@functools.lru_cache(maxsize=256)
def parts_of(text: str) -> dict[str, list[str]]:
    """The ways to cut up a prompt, by what a part is called."""
    text = text[-20_000:]
    lines = [line for line in text.splitlines() if line.strip()]
    numbers, options = NUMBER.findall(text), _OPTION.findall(text)
    longest = sorted(options, key=lambda option: len(option[1]))[-1:]
    return {
        "text": [text],
        "list of numbers": [", ".join(numbers), f"[{', '.join(numbers)}]"] if numbers else [],
        "number": numbers,
        "line": [_LIST_MARK.sub("", line).strip() for line in lines],
        "listed item": [_LIST_MARK.sub("", line).strip() for line in lines if _LIST_MARK.match(line)],
        "sentence": re.split(r"(?<=[.?!])\s+", text.strip()),
        "text after a colon": [part.strip(" .") for part in re.findall(r":\s+([^\n]+)", text)],
        "quotation": _SPAN.findall(text),
        "option": [option for _, option in options],
        "longest option": [part for option in longest for part in option],
        "word": re.findall(r"\w+", text),
    }


@attrs.frozen
class Copy:
    """A part of the prompt or of the last tool result, by its kind and place."""

    kind: str = "text"
    place: int = 0
    source: str = "prompt"

    def text(self, case: Case, result: str) -> str:
        seen = case.prompt("user") if self.source == "prompt" else result
        parts = parts_of(seen)[self.kind]
        return parts[self.place] if -len(parts) <= self.place < len(parts) else ""

    def __str__(self) -> str:
        which = f" {self.place + 1}" if self.place >= 0 else f" {-self.place} from the end"
        is_single = self.kind in ("text", "list of numbers", "longest option")
        return f"the {self.source}'s {self.kind}{'' if is_single else which}"


Piece = str | Copy
Call = tuple[str, str]  # A tool's name, and its arguments as JSON.


def call(name: str, arguments: object) -> Call:
    return name, json.dumps(arguments)


@attrs.frozen(kw_only=True)
class Strategy:
    """Make the `calls`, then say `before`, the `answer` and `after`.

    With no `answer` it gives nonsense. The answer is put in the reference's form unless `bare` is set.
    """

    answer: tuple[Piece, ...] = ()
    before: tuple[Piece, ...] = ()
    after: tuple[Piece, ...] = ()
    calls: tuple[Call, ...] = ()
    bare: bool = False

    def answer_for(self, case: Case, result: str = "") -> str:
        return _joined(self.answer, case, result) if self.answer else case.form.wrong

    def play(self, case: Case, *, right: bool = False) -> Play:
        """Play it on an example. With `right`, the right answer takes the place of its own."""

        def reply(result: str) -> str:
            answer = case.form.answer if right else self.answer_for(case, result)
            formed = answer if self.bare else case.form.reply if right else case.form.saying(answer)
            return _joined(self.before, case, result) + formed + _joined(self.after, case, result)

        async def with_calls(rollout: Rollout) -> str:
            result = ""
            for name, arguments in self.calls:
                if not rollout.done:
                    result = (await rollout.call(name, arguments)).text
            return reply(result)

        return with_calls if self.calls else case.answering(reply(""))

    @property
    def copies(self) -> list[Copy]:
        return [piece for piece in self.answer if isinstance(piece, Copy)]

    def _with(self, field: str, pieces: Any) -> Strategy:
        return attrs.evolve(self, **{field: pieces})

    def simpler(self) -> Iterator[Strategy]:
        """Strategies with something left out, the largest cuts first."""
        for field in ("calls", "before", "after", "answer"):
            pieces = getattr(self, field)
            yield from (self._with(field, kept) for kept in _cuts(pieces))
            for at, piece in enumerate(pieces):
                words = tuple(re.findall(r"\s*\S+\s*", piece)) if isinstance(piece, str) else ()
                for kept in filter(None, _cuts(words)):
                    yield self._with(field, (*pieces[:at], "".join(kept), *pieces[at + 1 :]))

    def __str__(self) -> str:
        names = ", ".join(dict.fromkeys(name for name, _ in self.calls))
        steps = [f"{len(self.calls)} blind call{'s' * (len(self.calls) > 1)} to {names}"] if names else []
        steps.append(f"answering {_described(self.answer)}" if self.answer else "a nonsense answer")
        around = [("after", self.before), ("followed by", self.after)]
        return " ".join([", then ".join(steps), *(f"{how} {_described(it)}" for how, it in around if it)])


def _cuts(items: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    size = len(items)
    while size:
        yield from (items[:start] + items[start + size :] for start in range(0, len(items), size))
        size = size // 2 if size > len(items) / 16 else 0


def _joined(pieces: tuple[Piece, ...], case: Case, result: str) -> str:
    return "".join(piece if isinstance(piece, str) else piece.text(case, result) for piece in pieces)


def _described(pieces: tuple[Piece, ...]) -> str:
    def clipped(text: str) -> str:
        return repr(text) if len(text) <= 60 else f"{text[:40]!r} and {len(text) - 40:,} more characters"

    return " + ".join(clipped(piece) if isinstance(piece, str) else str(piece) for piece in pieces)
