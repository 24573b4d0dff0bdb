"""BEIR folders: a corpus, queries, and a file of judgements for each split."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import benchmax
from benchmax.cli import printable

from ._files import existing, located_rows, read_text

logger = logging.getLogger(__name__)


def is_beir(data: str) -> bool:
    return (Path(data) / "qrels").is_dir() or existing(Path(data), "queries.jsonl") is not None


def beir_file(folder: Path, name: str) -> Path:
    if (path := existing(folder, name)) is None:
        raise benchmax.DataError(f"{folder} looks like a BEIR folder, but has no {name} or {name}.gz.")
    return path.absolute()


def _qrels_file(folder: Path, split: str | None) -> Path:
    for name in ("eval", "test", "dev") if split in (None, "eval") else (split,):
        if path := existing(folder / "qrels", f"{name}.tsv"):
            return path
    splits = sorted(path.name.partition(".")[0] for path in (folder / "qrels").glob("*.tsv*"))
    raise benchmax.DataError(
        f"{folder} has no judgements for the split {split or 'eval'!r}. "
        + (f"Its splits: {', '.join(splits)}." if splits else "They belong in qrels/SPLIT.tsv.")
    )


def _judgements(path: Path) -> dict[str, dict[str, float]]:
    """The grade of each relevant document, by query. TREC's four columns are read too."""
    grades: dict[str, dict[str, float]] = {}
    first = True
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cells = [cell.strip().strip('"') for cell in (line.split("\t") if "\t" in line else line.split())]
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            continue
        try:
            query, document, score = [cells[0], *cells[2:]] if len(cells) == 4 and cells[1] in "Q0" else cells
            if not (query and document and math.isfinite(grade := float(score))):
                raise ValueError(line)
        except ValueError:
            if not (first and len(cells) == 3 and cells[2].isalpha()):
                raise benchmax.DataError(
                    f"{path}, line {number}: expected query-id, corpus-id and a score, with tabs between: "
                    f"{line.strip()[:80]!r}"
                ) from None
            if "query" in cells[1].lower() or "score" in (cells[0].lower(), cells[1].lower()):
                raise benchmax.DataError(f"{path}: the columns must be query-id, corpus-id, score.") from None
        else:
            if grade > 0:
                grades.setdefault(query, {})[document] = grade
        first = False
    if not grades:
        raise benchmax.DataError(f"{path} judges no document relevant.")
    return grades


def beir_rows(folder: Path, split: str | None, in_corpus: Callable[[str], bool]) -> Iterator[dict[str, Any]]:
    """A row for each judged query. Its metadata may name its documents, so only an answer is kept."""
    qrels, queries = _qrels_file(folder, split), beir_file(folder, "queries.jsonl")
    grades, absent = _judgements(qrels), 0
    total = sum(map(len, grades.values()))
    for where, query in located_rows(queries):
        if "_id" not in query or "text" not in query:
            raise benchmax.DataError(f"{where}: a query needs an _id and a text.")
        if (judged := grades.pop(str(query["_id"]), None)) is None:
            continue
        sources = {name: grade for name, grade in judged.items() if in_corpus(name)}
        absent += len(judged) - len(sources)
        answer = query["metadata"].get("answer") if isinstance(query.get("metadata"), dict) else None
        skip = None if sources else "no judged document is in the corpus"
        yield {
            "id": query["_id"],
            "question": query["text"],
            "answer": answer,
            "sources": sources,
            "_skip": skip,
        }
    if grades:
        raise benchmax.DataError(
            f"{qrels} judges the query {next(iter(grades))!r}, which is not in {queries}."
        )
    if absent == total:
        raise benchmax.DataError(f"None of the documents that {qrels} judges is in the corpus.")
    if absent:
        # Published sets have a few of these. Left in, they would put full marks out of reach.
        logger.warning(
            "%d judgements in %s name documents that are not in the corpus; left out.",
            absent,
            printable(qrels),
        )
