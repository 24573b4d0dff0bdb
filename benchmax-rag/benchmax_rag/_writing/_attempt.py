"""One question, from the request for it through every filter. The free filters come before those that ask the model."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import attrs

import benchmax

from .._rewards import chunk_overlap
from .._search import Hit, Passage
from . import _prompts, _rules
from ._ledger import Ledger
from ._model import Model, Said
from ._plan import Plan, Task
from ._replies import fields_of
from ._text import folded, holds, language_name, language_of

Row = dict[str, Any]
SEARCH_DEPTH = 100
_FIRST_PAGE = 10
_MUCH_THE_SAME = 0.4
_SHOWN_CHARS = 500


@attrs.frozen
class Attempts:
    plan: Plan
    model: Model
    ledger: Ledger
    min_rank: int

    async def attempt(self, task: Task, kept_before: int) -> tuple[str | None, Row]:
        """The filter that removed the question, or None, and its row as far as it got.

        Only the first ``kept_before`` questions are looked at for repeats, so that a replay makes the same requests.
        """
        language = language_of(task.passages[0].content)
        asking = _prompts.to_write(
            task.passages, language and language_name(language), self.ledger.asked_of(task.number)
        )
        said = await self.model.ask(asking, (task.number, task.visit))
        fields = fields_of(said.text, "question")
        row: Row = {"sources": [passage.source for passage in task.passages]}
        if fields is not None and not fields["question"]:
            return "declined", row
        # The last field of a reply that was cut short may be half an answer.
        if not fields or not fields.get("answer") or (said.trouble and "}" not in said.text):
            return "no_reply" if said.trouble else "unreadable", row | _shown(said)

        question, answer = fields["question"], fields["answer"]
        if fault := _rules.fault_of(question, answer, task.passages, language):
            return fault, row | {"question": question[:_SHOWN_CHARS], "answer": answer[:_SHOWN_CHARS]}
        passages, link = self._needed(task.passages, question, answer, fields.get("link", ""))
        row = self._row(question, answer, passages, language) | ({"follow_ups": [link]} if link else {})
        if len(passages) == 1 and self._is_ambiguous(passages[0], question, answer):
            return "ambiguous", row
        if self.ledger.repeats(row, kept_before):
            return "repeat", row
        if task.split == "eval" and "train" in map(self.plan.split_of, row.get("source_copies", ())):
            return "in_both_splits", row
        if (row["search_rank"] or SEARCH_DEPTH + 1) < self.min_rank:
            return "too_easy", row
        return await self._put_to_the_model(row, passages, task)

    async def _put_to_the_model(
        self, row: Row, passages: Sequence[Passage], task: Task
    ) -> tuple[str | None, Row]:
        question, golds = row["question"], [row["answer"], *row["answer_aliases"]]
        said = await self.model.ask(_prompts.to_answer_from_memory(question), (task.number, task.visit))
        if (guess := _answer_in(said)) is None:
            return "no_reply", row | _shown(said)
        if _rules.mentions(guess, golds) or benchmax.match_answer(guess, golds, question=question).closeness:
            return "known", row | _shown(said)
        if (fields_of(said.text, "clear") or {}).get("clear", "").lower() in ("false", "no"):
            return "needs_the_passage", row | _shown(said)
        said = await self.model.ask(_prompts.to_answer_from(passages, question), (task.number, task.visit))
        if (read := _answer_in(said)) is None:
            return "no_reply", row | _shown(said)
        return (None, row) if _rules.agrees(read, golds, question) else ("unconfirmed", row | _shown(said))

    def _needed(
        self, passages: list[Passage], question: str, answer: str, link: str
    ) -> tuple[list[Passage], str]:
        """The passages that a question takes, with the answer's last, and what links two of them.

        It takes two if only one has the answer, the question names something from the other alone, and it leaves
        their link unnamed. Otherwise it is treated as a question about the one with the answer.
        """
        holding = [passage for passage in passages if _holds(passage, answer)]
        if len(holding) == len(passages):
            return holding[:1], ""
        [last], [first] = holding, [passage for passage in passages if passage not in holding]
        asked = set(self.plan.index.words(question))
        if all(holds(folded(f"{p.title} {p.content}"), folded(link)) for p in passages):
            names_link = set(self.plan.index.words(link)) <= asked
        else:
            link, names_link = "", bool(asked & self.plan.names_in(first) & self.plan.names_in(last))
        clues = (asked & self._terms(first)) - self._terms(last)
        return (
            ([first, last], link) if any(map(self.plan.is_rare, clues)) and not names_link else ([last], "")
        )

    def _terms(self, passage: Passage) -> set[str]:
        return set(self.plan.index.words(f"{passage.title} {passage.content}"))

    def _row(self, question: str, answer: str, passages: Sequence[Passage], language: str | None) -> Row:
        """A line of train.jsonl or eval.jsonl.

        ``search_rank`` is how many results BM25 needs to show all the passages, or None past ``SEARCH_DEPTH``.
        ``difficulty`` is easy when they come first, medium within ten, and otherwise hard.
        """
        index = self.plan.index
        hits = index.search(index.words(question), SEARCH_DEPTH, None)
        ranks = [
            next(
                (rank for rank, hit in enumerate(hits, 1) if hit.content == passage.content), SEARCH_DEPTH + 1
            )
            for passage in passages
        ]
        rank, sources = max(ranks), list(dict.fromkeys(passage.source for passage in passages))
        copies = {
            hit.source: passage.source
            for passage in passages
            for hit in self._copies_of(passage, question, answer)
            if hit.source not in sources
        }
        return {
            "id": hashlib.sha256(question.encode()).hexdigest()[:16],
            "question": question,
            "answer": answer,
            "answer_aliases": list({_rules.wording_in(passages[-1], answer)} - {answer}),
            "sources": sources,
            "hops": len(passages),
            "search_rank": rank if rank <= SEARCH_DEPTH else None,
            "difficulty": "easy" if rank <= len(passages) else "medium" if rank <= _FIRST_PAGE else "hard",
            "language": language,
            "reference_chunks": [
                {"filename": p.source, "page": p.metadata.get("page"), "content": p.content} for p in passages
            ],
            **({"source_copies": copies} if copies else {}),
        }

    def _lookalikes(self, passage: Passage, text: str) -> list[Hit]:
        """Passages of other files with much of the same wording, and all that ``text`` shares with it.

        That includes pairs of words, since "Model A" and "unit 7" are told apart by no term of their own.
        """
        index = self.plan.index
        terms = set(index.words(text)) & self._terms(passage)
        pairs = _pairs(text) & _pairs(passage.title, passage.content)
        return [
            hit
            for hit in index.search(sorted(terms), _FIRST_PAGE, None)
            if hit.source != passage.source
            and terms <= self._terms(hit)
            and pairs <= _pairs(hit.title, hit.content)
            and _alike(hit, passage)
        ]

    def _copies_of(self, passage: Passage, question: str, answer: str) -> list[Hit]:
        hits = self._lookalikes(passage, f"{question} {answer}")
        return [hit for hit in hits if _holds(hit, answer) == _holds(passage, answer)]

    def _is_ambiguous(self, passage: Passage, question: str, answer: str) -> bool:
        """Whether the question fits as well another file on the same pattern, which does not hold its answer."""
        elsewhere = {hit.source for hit in self._lookalikes(passage, question) if not _holds(hit, answer)}
        # A copy that is cut at other places has the answer in another passage.
        return bool(elsewhere - {hit.source for hit in self._copies_of(passage, question, answer)})


def _pairs(*texts: str) -> set[tuple[str, str]]:
    return {pair for text in texts for pair in itertools.pairwise(folded(text))}


def _holds(passage: Passage, answer: str) -> bool:
    return _rules.wording_in(passage, answer) is not None


def _alike(one: Passage, other: Passage) -> bool:
    shares = (chunk_overlap([one.content], [other.content]), chunk_overlap([other.content], [one.content]))
    return max(shares) >= _MUCH_THE_SAME


def _answer_in(said: Said) -> str | None:
    """None if the model was never heard out, since a check that was not made is not passed."""
    if fields := fields_of(said.text, "answer"):
        return fields["answer"]
    return None if said.trouble or not said.text else said.text


def _shown(said: Said) -> Row:
    return {"reply": f"{said.trouble}: {said.text}".strip(": ")[:_SHOWN_CHARS] or "(empty)"}
