"""The questions kept and removed so far, on disk."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

import benchmax

from ._rules import is_repeat, mentions
from ._text import folded

FILTERS = {
    "no_reply": "the server refused a request, or cut its reply short",
    "unreadable": "the reply held no question and answer",
    "declined": "the model found nothing to ask",
    "malformed": "too short, too long, or holding a chat template's marks",
    "no_short_answer": "the answer is long, or yes or no",
    "unsupported": "the answer is not in the sources",
    "needs_the_passage": "it makes no sense without the passage",
    "gives_the_answer": "it contains its answer",
    "copies_the_passage": "most of it is the passage's own wording",
    "other_language": "it is not in the passage's language",
    "ambiguous": "it fits a similar document that has another answer",
    "repeat": "it repeats another",
    "in_both_splits": "a document for training has the same text",
    "too_easy": "plain search finds its sources before --min-rank",
    "known": "the model answers it with no search",
    "unconfirmed": "reading the sources, the model gives another answer",
}
_TABLES = """
CREATE TABLE kept (serial INTEGER PRIMARY KEY, split, passage, text, words, question, answer, plain_answer, row);
CREATE INDEX by_passage ON kept (passage);
CREATE INDEX by_text ON kept (text);
CREATE INDEX by_words ON kept (words);
CREATE INDEX by_answer ON kept (plain_answer);
CREATE TABLE removed (filter, row);
CREATE TABLE sources (name PRIMARY KEY);
"""


class Ledger:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)
        self.kept, self.removed = Counter[str](), Counter[str]()
        self.hops, self.difficulty = Counter[int](), Counter[str]()

    def close(self) -> None:
        self._db.close()

    def keep(self, split: str, passage: int, row: dict[str, Any]) -> None:
        text, words, plain_answer = _keys(row)
        self._db.execute(
            "INSERT INTO kept VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                split,
                passage,
                text,
                words,
                row["question"],
                row["answer"],
                plain_answer,
                msgspec.json.encode(row),
            ],
        )
        self._db.executemany("INSERT OR IGNORE INTO sources VALUES (?)", [[name] for name in row["sources"]])
        self.kept[split] += 1
        self.hops[row["hops"]] += 1
        self.difficulty[row["difficulty"]] += 1

    def remove(self, reason: str, row: dict[str, Any]) -> None:
        shown = {key: row[key] for key in ("question", "answer", "sources", "reply") if row.get(key)}
        self._db.execute(
            "INSERT INTO removed VALUES (?, ?)", [reason, msgspec.json.encode({"filter": reason, **shown})]
        )
        self.removed[reason] += 1

    def asked_of(self, passage: int) -> list[str]:
        return [
            text for (text,) in self._db.execute("SELECT question FROM kept WHERE passage = ?", [passage])
        ]

    def repeats(self, row: dict[str, Any], among_first: int) -> bool:
        """Whether a kept question has the same words, or the same answer and words much like them."""
        text, words, plain_answer = _keys(row)
        earlier = self._db.execute(
            """SELECT words = :words, text = :text, question, answer FROM kept
               WHERE (words = :words OR text = :text OR plain_answer = :answer) AND +serial <= :last
               ORDER BY 1 DESC, 2 DESC LIMIT 500""",
            {"words": words, "text": text, "answer": plain_answer, "last": among_first},
        )
        return any(
            same_words
            or (
                is_repeat(row["question"], question, same_passage=same_text)
                and _is_same(row["answer"], answer)
            )
            for same_words, same_text, question, answer in earlier
        )

    def sources(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM sources").fetchone()[0])

    def lines(self, split: str | None) -> Iterator[bytes]:
        """The JSON lines of a split, or with None those of the removed questions."""
        if split is None:
            rows = self._db.execute("SELECT row FROM removed ORDER BY rowid")
        else:
            rows = self._db.execute("SELECT row FROM kept WHERE split = ? ORDER BY serial", [split])
        return (row + b"\n" for (row,) in rows)

    def examples(self) -> list[dict[str, Any]]:
        """One removed question for each of the filters that removed most."""
        first = "SELECT row FROM removed WHERE filter = ? LIMIT 1"
        rows = (self._db.execute(first, [reason]).fetchone()[0] for reason, _ in self.removed.most_common(4))
        return [msgspec.json.decode(row) for row in rows]


def _keys(row: dict[str, Any]) -> tuple[int, str, str]:
    """What a question is looked up by: the passage with its answer, its words in any order, and its answer."""
    words = " ".join(sorted(set(folded(row["question"])) - {"the", "a", "an"}))
    return hash(row["reference_chunks"][-1]["content"]), words, benchmax.normalize_answer(row["answer"])


def _is_same(answer: str, other: str) -> bool:
    return (
        mentions(answer, [other]) or mentions(other, [answer]) or benchmax.match_answer(answer, other).correct
    )
