"""A question's gold: its answers, its sources and its reference chunks."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import benchmax
from benchmax.utils import unpack_cell

from ._corpus import SOURCE_KEYS, TEXT_KEYS, pick, plain_key, source_of
from ._local import LocalIndex
from ._rewards import chunk_overlap

_ANSWER_KEYS = (
    *("answers", "golden_answers", "gold_answer", "expected_answer", "reference_answer"),
    *("answer_aliases", "aliases"),
)
_CHUNK_KEYS = ("reference_chunks", "reference_contexts", "references", "chunks")
_GOLD_SOURCE_KEYS = ("sources", "gold_sources", *SOURCE_KEYS)


def _listed(cell: Any) -> list[Any]:
    """The items of a list, or the one value that is not a list."""
    value = unpack_cell(cell)
    return list(value) if isinstance(value, list | tuple) else [value]


def gold_answers(example: benchmax.Example) -> list[str]:
    """Every distinct right answer, from the ground truth and from columns such as ``answer_aliases``.

    Each may be text, a number, a truth value, a list, or SQuAD's or TriviaQA's object, also in a table's cell.
    """
    own = benchmax.accepted_answers(example.replace(ground_truth=unpack_cell(example.ground_truth)))
    columns = {plain_key(key): value for key, value in example.info.items()}
    more = [unpack_cell(columns[name]) for name in _ANSWER_KEYS if name in columns]
    return list(dict.fromkeys(own + benchmax.accepted_answers(benchmax.Example(ground_truth=more))))


def with_gold(example: benchmax.Example, index: LocalIndex | None) -> benchmax.Example:
    """``example`` with its gold in one form. With an ``index``, every source is checked to be in it."""
    info = dict(example.info)
    if reason := info.pop("_skip", None):
        raise benchmax.SkipExample(reason)
    answers = gold_answers(example)

    chunks_key = pick(info, _CHUNK_KEYS)
    # Beside reference chunks, a column named "source" more likely says where the question came from.
    sources_key = pick(info, _GOLD_SOURCE_KEYS[:2] if chunks_key else _GOLD_SOURCE_KEYS)
    given = unpack_cell(info.pop(sources_key)) if sources_key else []
    graded = given if isinstance(given, Mapping) else dict.fromkeys(_names(given, index), 1)
    sources = {_checked(str(name), index): float(grade) for name, grade in graded.items() if float(grade) > 0}
    chunks = []
    for chunk in _listed(info.pop(chunks_key)) if chunks_key else []:
        fields = chunk if isinstance(chunk, Mapping) else {"content": chunk}
        text = str(fields[key]) if (key := pick(fields, TEXT_KEYS)) else ""
        name = source_of(fields)
        if name is None and not sources_key:
            name = _source_holding(text, index)
        elif name is not None:
            name = _checked(name, index)
        if name is not None:
            sources.setdefault(name, 1.0)
        if text:
            chunks.append({"filename": name, "content": text})
    if example.messages and not sources and not answers:
        raise benchmax.DataError(
            "the question has no answer and no gold sources. Give it an answer, reference_chunks (each a "
            f"filename and content) or sources (a list of names); its other columns are {list(info)}"
        )
    # Answers are kept once, so that correcting the ground truth leaves no stale copy.
    info = {key: value for key, value in info.items() if plain_key(key) not in _ANSWER_KEYS}
    info |= {"answer_aliases": answers[1:], "sources": sources, "reference_chunks": chunks}
    if "source_copies" in info:
        info["source_copies"] = _copies(unpack_cell(info["source_copies"]) or {}, sources)
    return example.replace(ground_truth=answers[0] if answers else None, info=info)


def _copies(given: Any, sources: Mapping[str, float]) -> dict[str, str]:
    """Other sources that say the same, each with the gold source that it may stand in for."""
    if not isinstance(given, Mapping):
        raise benchmax.DataError("source_copies must map each copy's name to that of a gold source")
    # A columnar file gives every row every key, with None where it had none.
    copies = {
        str(name): str(gold) for name, gold in given.items() if gold is not None and name not in sources
    }
    if strangers := set(copies.values()) - set(sources):
        raise benchmax.DataError(f"source_copies names {min(strangers)!r}, which is not a gold source")
    return copies


def _names(given: Any, index: LocalIndex | None) -> list[Any]:
    """The sources in a cell. People type several with semicolons, commas or line breaks, which a name may also hold."""
    if index is not None and isinstance(given, str) and given not in index and _tidied(given) not in index:
        for separator in ("\n", "[;|\n]", "[,;|\n]"):
            names = [name.strip() for name in re.split(separator, given) if name.strip()]
            if all(_tidied(name) in index for name in names):
                return names
    return _listed(given)


def _tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().replace("\\", "/").removeprefix("./"))


def _checked(name: str, index: LocalIndex | None) -> str:
    """The corpus's spelling of a source. A gold that no search can return would be a zero for every model."""
    if index is None:
        return name
    for spelling in (name, _tidied(name)):
        known = {passage.source for passage in index.passages(spelling)}
        if spelling in known or len(known) == 1:
            return spelling if spelling in known else known.pop()
    raise benchmax.DataError(
        f"the gold source {name!r} is not in the corpus. A file goes by its path inside the corpus folder, "
        "and a row by its filename, or else its id"
    )


def _source_holding(text: str, index: LocalIndex | None) -> str:
    """The one source that has a reference chunk's text."""
    if index is None:
        raise benchmax.DataError("with a remote backend, each reference chunk needs a filename")
    candidates = dict.fromkeys(hit.source for hit in index.match(text, 10))
    shares = {
        name: chunk_overlap([text], [p.content for p in index.passages(name) if p.source == name])
        for name in candidates
    }
    best = [name for name, share in shares.items() if share == max(shares.values()) and share >= 0.8]
    if len(best) != 1:
        where = f"is in several sources ({', '.join(best)})" if best else "is not in the corpus"
        raise benchmax.DataError(f"the reference chunk {text[:60]!r} {where}. Give it a filename")
    return best[0]
