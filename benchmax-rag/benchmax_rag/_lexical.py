"""BM25 over a tantivy index on disk, which also stores the passages."""

from __future__ import annotations

import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import tantivy
from tantivy import Filter, Occur, Query

import benchmax
from benchmax.utils import replacing

from ._search import Filters, Hit, Passage, as_glob, well_formed
from ._store import cached_path, lock_for, progress

FORMAT = 1
_QUICK_POSTINGS = 200_000
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_REGEX_SYNTAX = re.compile(r"[\\.+()|\[\]{}^$]")
_decode = msgspec.json.Decoder(tuple[str, str, str, dict[str, Any]]).decode


def analyzer_for(language: str) -> tantivy.TextAnalyzer:
    """Lower case, stop words, stems and folded accents, as far as tantivy has them for ``language``."""

    def build(*filters: Filter) -> tantivy.TextAnalyzer:
        builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
        for step in (Filter.remove_long(120), Filter.lowercase(), *filters, Filter.ascii_fold()):
            builder = builder.filter(step)
        return builder.build()

    if language == "none":
        return build()
    try:
        return build(Filter.stopword(language), Filter.stemmer(language))
    except ValueError:
        pass  # Some languages have a stemmer but no list of stop words.
    try:
        return build(Filter.stemmer(language))
    except ValueError as error:
        raise benchmax.UsageError(
            f"There is no stemmer for {language!r}. Name a language in English, such as 'english', "
            "'german' or 'russian', or use 'none' to match whole words."
        ) from error


def _spaced(text: str) -> str:
    """Scripts written without spaces become single characters and overlapping pairs."""
    if text.isascii():
        return text

    def pieces(match: re.Match[str]) -> str:
        run = match[0]
        return " ".join(["", *run, *(run[i : i + 2] for i in range(len(run) - 1)), ""])

    return _UNSPACED.sub(pieces, unicodedata.normalize("NFKC", well_formed(text)))


def _facet(key: str, value: object) -> str:
    """One term for a key and value, spelled so that 2024, 2024.0 and "2024" agree."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"{key}\x1f{value}".lower()


def _facets(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in metadata.items():
        if isinstance(value, Mapping):
            yield from _facets(value, f"{prefix}{key}.")
        else:
            values = value if isinstance(value, list | tuple) else [value]
            yield from (_facet(f"{prefix}{key}", item) for item in values if item is not None)


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("words", tokenizer_name="words", index_option="freq")
    builder.add_text_field("name", tokenizer_name="raw", index_option="basic")
    builder.add_text_field("facets", tokenizer_name="raw", index_option="basic")
    builder.add_unsigned_field("number", indexed=True, fast=True)
    builder.add_bytes_field("passage", stored=True)
    return builder.build()


class LexicalIndex:
    """An open index. It is memory-mapped and never changes, so threads and processes can share it."""

    def __init__(self, passages: Iterable[Passage], digest: str, language: str, title_weight: int) -> None:
        self._language = language
        self._local = threading.local()
        self.folder = cached_path("bm25", FORMAT, version("tantivy"), digest, language, title_weight)
        if not self.folder.exists():
            with lock_for(self.folder):
                if not self.folder.exists():
                    self._build(passages, title_weight)
        try:
            index = tantivy.Index.open(str(self.folder))
        except ValueError as error:
            raise benchmax.DataError(
                f"The cached index {self.folder} cannot be read ({error}). Delete it to build it again."
            ) from error
        self._schema = index.schema
        self._searcher = index.searcher()

    def _build(self, passages: Iterable[Passage], title_weight: int) -> None:
        with replacing(self.folder, locked=True) as draft:
            draft.mkdir()
            _write(draft, passages, analyzer_for(self._language), title_weight)

    def __len__(self) -> int:
        return self._searcher.num_docs

    def words(self, text: str) -> list[str]:
        """The distinct terms of a query. They are looked up one by one, so nothing is parsed as syntax."""
        # An analyzer is borrowed mutably while it runs, so each thread has its own.
        if not hasattr(self._local, "analyzer"):
            self._local.analyzer = analyzer_for(self._language)
        return list(dict.fromkeys(self._local.analyzer.analyze(_spaced(text))))

    def frequency(self, word: str) -> int:
        """How many passages have ``word``, which is one of those that ``words`` returns."""
        return self._searcher.doc_freq("words", word)

    def is_quick(self, words: Sequence[str], limit: int) -> bool:
        """Whether a search takes a millisecond or so, when a thread would be much of its cost."""
        if len(words) > 32 or limit > 20:
            return False
        return len(self) * len(words) <= _QUICK_POSTINGS or (
            sum(map(self.frequency, words)) <= _QUICK_POSTINGS
        )

    def search(self, words: Sequence[str], limit: int, only: Query | None) -> list[Hit]:
        query = Query.boolean_query(
            [(Occur.Should, Query.term_query(self._schema, "words", word, "freq")) for word in words]
        )
        if only is not None:
            query = Query.boolean_query([(Occur.Must, query), (Occur.Must, Query.const_score_query(only, 0))])
        found = self._searcher.search(query, limit, count=False).hits
        return [self._hit(address, score) for score, address in found]

    def restriction(self, metadata: Filters | None, filename: str | None) -> Query | None:
        """A query for the passages that the filters allow, or None when there is no filter."""
        parts = [
            Query.term_set_query(self._schema, "facets", [_facet(key, value) for value in values])
            for key, values in (metadata or {}).items()
        ]
        if filename:
            parts.append(self._named_like(filename))
        return Query.boolean_query([(Occur.Must, part) for part in parts]) if parts else None

    def _named_like(self, filename: str) -> Query:
        escaped = _REGEX_SYNTAX.sub(r"\\\g<0>", as_glob(filename))
        pattern = re.sub(r"\*+", ".*", escaped).replace("?", ".")
        try:
            # tantivy compiles this to an automaton of bounded size, so matching never backtracks.
            return Query.regex_query(self._schema, "name", pattern)
        except ValueError as error:
            if self.count(filename):
                return self._named(filename)
            raise benchmax.ToolError("That filename pattern is too complex. Use a shorter one.") from error

    def _named(self, source: str) -> Query:
        return Query.term_query(self._schema, "name", source.lower(), "basic")

    def count(self, source: str) -> int:
        return self._searcher.doc_freq("name", source.lower())

    def named(self, source: str) -> list[Hit]:
        """Every passage of ``source``, in any letter case, in corpus order."""
        count = self.count(source)
        if not count:
            return []
        result = self._searcher.search(
            self._named(source), count, count=False, order_by_field="number", order=tantivy.Order.Asc
        )
        return [self._hit(address, 0.0) for _, address in result.hits]

    def numbers(self, only: Query, limit: int, among: Sequence[int] | None = None) -> list[int]:
        """The positions in the corpus of up to ``limit`` passages that ``only`` allows."""
        if among is not None:
            chosen = Query.term_set_query(self._schema, "number", among)
            only = Query.boolean_query([(Occur.Must, only), (Occur.Must, chosen)])
        result = self._searcher.search(only, limit, count=False, order_by_field="number")
        return [number for number, _ in result.hits]

    def at(self, number: int, score: float = 0.0) -> Hit:
        query = Query.term_query(self._schema, "number", number, "basic")
        return self._hit(self._searcher.search(query, 1, count=False).hits[0][1], score)

    def _hit(self, address: tantivy.DocAddress, score: float) -> Hit:
        source, title, content, metadata = _decode(self._searcher.doc(address)["passage"][0])
        return Hit(source=source, title=title, content=content, metadata=metadata, score=score)


def _write(
    folder: Path, passages: Iterable[Passage], analyzer: tantivy.TextAnalyzer, title_weight: int
) -> None:
    index = tantivy.Index(_schema(), str(folder))
    index.register_tokenizer("words", analyzer)
    # One thread keeps passages in corpus order, so that ties break the same way in every build.
    writer = index.writer(heap_size=1_000_000_000, num_threads=1)
    number = 0
    try:
        with progress("Indexing") as bar:
            for passage in passages:
                source, title, content = map(well_formed, (passage.source, passage.title, passage.content))
                document = tantivy.Document()
                document.add_text("words", _spaced(f"{title}\n" * title_weight + content))
                document.add_text("name", source.lower())
                for facet in _facets(passage.metadata):
                    document.add_text("facets", facet)
                document.add_unsigned("number", number)
                document.add_bytes("passage", msgspec.json.encode((source, title, content, passage.metadata)))
                writer.add_document(document)
                number += 1
                bar.update()
            if not number:
                raise benchmax.DataError("The corpus holds no text to search.")
            writer.commit()
    finally:
        writer.wait_merging_threads()
