"""HotpotQA, MuSiQue and plain question files, and the paragraphs that the first two bring."""

from __future__ import annotations

import html
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import benchmax
from benchmax_rag import Passage, gold_answers

from ._indexed import page
from ._library import plain_title

# The paragraphs are in the index; an example need not carry them into every run's files.
_DROPPED_COLUMNS = ("context", "paragraphs", "supporting_facts", "question_decomposition")


def _title(raw: str) -> str:
    return plain_title(html.unescape(raw))


def _records(value: Any, *columns: str) -> list[Any]:
    """Tuples, from a list of them, a list of objects, or the hub's object of lists."""
    if isinstance(value, Mapping):
        return list(zip(*(value[column] for column in columns), strict=True))
    return [[item[column] for column in columns] if isinstance(item, Mapping) else item for item in value]


def _paragraphs(row: Mapping[str, Any]) -> list[tuple[str, str]]:
    try:
        if isinstance(row.get("paragraphs"), list | Mapping):
            pairs = _records(row["paragraphs"], "title", "paragraph_text")
            return [(_title(title), " ".join(text.split())) for title, text in pairs]
        if isinstance(row.get("context"), list | Mapping):
            pairs = _records(row["context"], "title", "sentences")
            return [(_title(title), " ".join(" ".join(sentences).split())) for title, sentences in pairs]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        where = getattr(row, "origin", f"The question {str(row.get('question'))[:80]!r}")
        raise benchmax.DataError(
            f"{where}: its paragraphs are not in HotpotQA's or MuSiQue's form."
        ) from error
    return []


def pooled_articles(rows: Iterable[Mapping[str, Any]]) -> Iterator[Passage]:
    """One encyclopedia of every question's paragraphs. Those that share a title make one article."""
    articles: dict[str, dict[str, None]] = {}
    for row in rows:
        for title, text in _paragraphs(row):
            articles.setdefault(title, {})[text] = None
    if not articles:
        raise benchmax.UsageError(
            "These questions come with no paragraphs, so say where to look things up: "
            "set the option source to live, a ZIM file or an XML dump."
        )
    return (page(title, "\n".join(texts)) for title, texts in articles.items())


def _supporting_titles(info: Mapping[str, Any]) -> list[str]:
    if isinstance(info.get("paragraphs"), list | Mapping):
        titles = [title for title, needed in _records(info["paragraphs"], "title", "is_supporting") if needed]
    elif isinstance(info.get("supporting_facts"), list | Mapping):
        titles = [record[0] for record in _records(info["supporting_facts"], "title")]
    else:
        titles = []
    return list(dict.fromkeys(map(_title, titles)))


def with_gold(example: benchmax.Example) -> benchmax.Example:
    """``example`` with one answer as its ground truth, and its aliases and titles in ``info``."""
    info, answers = example.info, gold_answers(example)
    if str(info.get("answerable")).lower() == "false":
        raise benchmax.SkipExample("unanswerable")
    if example.messages and not answers:
        raise benchmax.MissingGold(f"the question has no answer; its other columns are {list(info)}")
    titles = {
        "supporting_titles": _supporting_titles(info),
        "paragraph_titles": list(dict.fromkeys(title for title, _ in _paragraphs(info))),
    }
    kept = {key: value for key, value in info.items() if key not in _DROPPED_COLUMNS}
    info = {**titles, **kept, "answer_aliases": answers[1:]}
    return example.replace(ground_truth=next(iter(answers), None), info=info)
