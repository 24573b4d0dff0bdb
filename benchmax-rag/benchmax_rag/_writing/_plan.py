"""Which passages to ask about, in what order, and for which split. It is all kept on disk, so memory stays flat."""

from __future__ import annotations

import hashlib
import random
import sqlite3
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

import attrs

import benchmax

from .._corpus import Corpus
from .._folder import KINDS
from .._lexical import LexicalIndex, analyzer_for
from .._rewards import chunk_overlap
from .._search import Passage, well_formed
from ._text import language_name, language_of, length, words

# The multiples of this, modulo 1, are evenly spread however few of them one takes.
_GOLDEN = 0.6180339887498949
_SAMPLE = 50
_FEW_WORDS, _ENOUGH_WORDS = 4, 25
_MAX_MISSES = 2
_TABLES = """
CREATE TABLE documents (name TEXT PRIMARY KEY, lot REAL, size INTEGER, split TEXT DEFAULT 'train');
CREATE TABLE passages (number INTEGER PRIMARY KEY, document TEXT, is_short INTEGER, place REAL);
CREATE TABLE misses (number INTEGER PRIMARY KEY, count INTEGER);
"""


@attrs.frozen
class Task:
    """One request for a question. ``visit`` counts the times that the first passage has had its turn."""

    split: str
    number: int
    visit: int
    passages: list[Passage]


def _document(source: str) -> str:
    """report.docx and report.pdf are one document."""
    kind = PurePosixPath(source).suffix
    return well_formed(source.removesuffix(kind) if kind.lower() in KINDS else source).lower()


class Plan:
    """Documents take turns, so a long one cannot crowd out the rest. Its passages are drawn from all over it."""

    def __init__(
        self, corpus: Corpus, digest: str, *, language: str | None, seed: int, eval_share: float
    ) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)
        sample = self._list(corpus, seed)
        self.language = language or _search_language(sample)
        self.index = LexicalIndex(corpus, digest, self.language, title_weight=1)
        [(self.documents, self.passages)] = self._db.execute("SELECT count(*), sum(size) FROM documents")
        if not self.documents:
            raise benchmax.DataError("The corpus holds no passage that is long enough to ask about.")
        self._hold_out(eval_share)
        self._db.executescript(
            """CREATE TABLE turns AS SELECT number, split, lot,
                   row_number() OVER (PARTITION BY name ORDER BY is_short, place) AS round
               FROM passages JOIN documents ON name = document;
               CREATE INDEX turns_in_order ON turns (split, round, lot)"""
        )

    def close(self) -> None:
        self._db.close()

    def _list(self, corpus: Corpus, seed: int) -> list[str]:
        """Note each passage that is worth asking about, and return a sample of their text."""
        rng, sample, seen = random.Random(seed), [""] * _SAMPLE, 0
        for number, passage in enumerate(corpus):
            body = "\n".join(
                line for line in passage.content[:1_000].split("\n") if not line.startswith("# ")
            )
            if (size := length(words(body))) < _FEW_WORDS:
                continue
            name = _document(passage.source)
            lot = int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:6]) / 2**48
            self._db.execute(
                "INSERT INTO documents (name, lot, size) VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET size = size + 1",
                [name, lot],
            )
            place = (lot + number * _GOLDEN) % 1
            self._db.execute(
                "INSERT INTO passages VALUES (?, ?, ?, ?)", [number, name, size < _ENOUGH_WORDS, place]
            )
            seen += 1
            if (slot := seen - 1 if seen <= _SAMPLE else rng.randrange(seen)) < _SAMPLE:
                sample[slot] = passage.content
        return sample[:seen]

    def _hold_out(self, share: float) -> None:
        """Give ``eval`` its share of the documents, at least one, but never most of the text.

        Each brings a document that it links to, or few of eval's questions could take two.
        """
        wanted = min(max(round(share * self.documents), share > 0), self.documents - 1)
        room = self.passages * max(share, 0.5)
        move = "UPDATE documents SET split = 'eval' WHERE name = ? AND split = 'train' AND size <= ? RETURNING size"

        def hold(name: str) -> bool:
            nonlocal wanted, room
            moved = self._db.execute(move, [name, room]).fetchall() if wanted else []
            for (size,) in moved:
                wanted, room = wanted - 1, room - size
            return bool(moved)

        firsts = "SELECT name, min(number) FROM passages JOIN documents ON name = document GROUP BY name ORDER BY lot"
        for name, number in self._db.execute(firsts):
            if hold(name) and (partner := self._linked(self.index.at(number), "train")):
                hold(_document(partner.source))

    def split_of(self, source: str) -> str | None:
        row = self._db.execute("SELECT split FROM documents WHERE name = ?", [_document(source)]).fetchone()
        return row[0] if row else None

    def miss(self, number: int) -> None:
        self._db.execute(
            "INSERT INTO misses VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", [number]
        )

    def tasks(self, split: str, visit: int, linked_share: float) -> Iterator[Task]:
        """One turn for each passage of ``split``, except those that have yielded nothing twice."""
        numbers = self._db.execute(
            """SELECT number FROM turns WHERE split = ?
               AND NOT EXISTS (SELECT 1 FROM misses WHERE misses.number = turns.number AND count >= ?)
               ORDER BY round, lot""",
            [split, _MAX_MISSES],
        )
        for turn, (number,) in enumerate(numbers, visit):
            passage = self.index.at(number)
            partner = self._linked(passage, split) if turn * _GOLDEN % 1 < linked_share else None
            yield Task(split, number, visit, [passage, partner] if partner else [passage])

    def is_rare(self, term: str) -> bool:
        return self.index.frequency(term) <= max(8, len(self.index) // 20)

    def names_in(self, passage: Passage) -> set[str]:
        """The terms of a passage that may be a name and are rare. In a script with no capitals, any word may be."""
        named = " ".join(word for word in passage.content.split() if not word.islower())
        return {term for term in self.index.words(named) if not term.isdigit() and self.is_rare(term)}

    def _linked(self, passage: Passage, split: str) -> Passage | None:
        """A passage of the same split that shares rare names and not its text, from another file if there is one."""
        names = self.names_in(passage)
        frequencies = sorted((self.index.frequency(name), name) for name in names)
        hits = self.index.search([name for count, name in frequencies if count > 1][:32], 20, None)
        for hit in sorted(hits, key=lambda hit: hit.source == passage.source):
            most_shared = 0.05 if hit.source == passage.source else 0.5
            if (
                self.split_of(hit.source) == split
                and chunk_overlap([hit.content], [passage.content]) < most_shared
                and names & self.names_in(hit)
            ):
                return hit
        return None


def _search_language(sample: list[str]) -> str:
    """The commonest language of ``sample``, if BM25 has stems for it."""
    codes = Counter(filter(None, map(language_of, sample))) or Counter(["en"])
    name = language_name(codes.most_common(1)[0][0]).split()[0].lower()
    try:
        analyzer_for(name)
    except benchmax.UsageError:
        return "none"
    return name
