"""The filters that need no model. Each reads a question, its answer and its passages."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

import benchmax

from .._search import Passage
from ._text import folded, holds, length, may_be_in, words

MAX_ANSWER_WORDS = 10
_MAX_QUESTION_CHARS = 400
_GUESSES = {"yes", "no", "true", "false", "none", "null", "unknown", "n a", "ja", "nein", "oui", "non", "sí"}
# Marks that mean something to a chat template or to the reward.
_MARKUP = re.compile(
    r"<\||</?(?:answer|think|tool_\w+)>|\[/?INST\]|\[sources?:|[\x00-\x1f\x7f]", re.IGNORECASE
)
_AT_HAND = "passages?|excerpts?|paragraphs?|snippets?|extracts?"
_OFTEN_AT_HAND = (
    "texts?|documents?|articles?|context|sections?|tables?|slides?|pages?|authors?|information|sources?"
)
_POINTS_AT_THE_TEXT = re.compile(
    "|".join(
        [
            rf"\b(?:the|both|first|second) (?:{_AT_HAND})\b(?! of\b)|\bpassage (?:\d|[ab])\b",
            rf"\b(?:given|provided|above|following|preceding) (?:{_AT_HAND}|{_OFTEN_AT_HAND})\b",
            rf"\b(?:in|on|from|according to|per|by|does|do|did|of) the (?:{_OFTEN_AT_HAND})"
            r"(?=\s*(?:[,?:.]|$)| (?:above|below|provided|given|say|state|mention|describe|list|wh|how|is|was))",
            r"\b(?:mentioned|described|discussed|listed|shown|stated|named) (?:above|below|here|earlier)\b",
            r"\b(?:is|are|was|were) (?:mentioned|discussed)(?! (?:in|by|at|on|during)\b)",
            r"\b(?:this|these|aforementioned)\b",
            r"\b(?:im|laut|(?:dem|diese[mnrs]?|obigen)) (?:Text|Abschnitt|Absatz|Dokument|Auszug|Passage)\b",
            r"\b(?:(?:selon|dans|d.après) le|ce|cet) (?:texte|passage|document|paragraphe|extrait)\b(?! d[eu])",
            r"\b(?:(?:según|en) el|este|(?:segundo|com) o|n(?:est)?[oe]) "
            r"(?:texto|pasaje|fragmento|documento|párrafo|trecho)\b(?! d[eoa])",
            r"\b(?:secondo il|nel|questo) (?:testo|brano|documento|paragrafo)\b(?! d[ei])",
            r"\b(?:volgens|in) (?:de|deze|het|dit) (?:tekst|fragment)\b",
            r"\b(?:согласно|в|из) (?:(?:этом|этого|данном|данного|данному) )?"
            r"(?:текст|отрывк|документ|фрагмент)[еуа]\b",
            r"本文|文中|上文|这段|這段|该段|根据(?:文本|文章|段落|上述)|この(?:文章|文書|段落)|上記|본문|지문|이 글",
        ]
    ),
    re.IGNORECASE,
)
# Not the "it" of "How long does it take" or "Is it safe to".
_PRONOUN = re.compile(
    r"\b(?:[Hh]e|[Ss]he|him|[Hh]is|[Hh]er|[Tt]hey|them|[Tt]heir|[Ii]ts)\b"
    r"|\bit\b(?! (?:takes?|took|costs?|mean|called)\b| \w+(?<!ed) (?:to|for|that)\b)"
)
_RUN = 4
_MOST_COPIED = 0.7


def fault_of(question: str, answer: str, passages: Sequence[Passage], language: str | None) -> str | None:
    """The first filter that removes a question, or None."""
    asked, said = folded(question), folded(answer)
    if length(asked) < 3 or len(question) > _MAX_QUESTION_CHARS or _MARKUP.search(question + answer):
        return "malformed"
    if not 0 < length(said) <= MAX_ANSWER_WORDS or " ".join(said) in _GUESSES or answer[0] in "[{":
        return "no_short_answer"
    if not any(wording_in(passage, answer) for passage in passages):
        return "unsupported"
    if _POINTS_AT_THE_TEXT.search(question) or (language in (None, "en") and _dangles(question, passages)):
        return "needs_the_passage"
    if holds(asked, _without_article(said)) or _wording(question, answer):
        return "gives_the_answer"
    if any(_copies(question, folded(passage.content)) for passage in passages):
        return "copies_the_passage"
    if language and not may_be_in(question, language):
        return "other_language"
    return None


def _without_article(tokens: list[str]) -> list[str]:
    return tokens[1:] if tokens[1:] and tokens[0] in ("the", "a", "an") else tokens


def wording_in(passage: Passage, answer: str) -> str | None:
    """How ``passage`` spells ``answer``, or None if it does not hold it."""
    if holds(folded(passage.content), _without_article(folded(answer))):
        return answer
    return _wording(passage.content, answer)


def _wording(text: str, answer: str) -> str | None:
    """The words of ``text`` that are ``answer`` in another form, such as a date in another order."""
    wanted = set(benchmax.normalize_answer(answer).split()) | set(folded(answer))
    pieces, size = text.split(), len(answer.split())
    near = [not wanted.isdisjoint([*folded(piece), re.sub(r"\W", "", piece)]) for piece in pieces]
    spans = (
        " ".join(pieces[start : start + count]).strip(".,;:?!()\"'|*")
        for count in (size, size + 1, size - 1)
        for start in range(len(pieces) - count + 1)
        if count and sum(near[start : start + count]) >= max(1, count - 1)
    )
    return next((s for s in itertools.islice(spans, 50) if benchmax.match_answer(s, answer).correct), None)


def _dangles(question: str, passages: Sequence[Passage]) -> bool:
    """Whether a question has a pronoun with no name before it to stand for."""
    pronoun = _PRONOUN.search(question)
    if pronoun is None:
        return False
    first, *before = words(question[: pronoun.end()])
    refers_to_who = first == "Who" and pronoun[0] in ("his", "her", "their") and len(before) > 2
    spellings = {
        word for passage in passages for word in words(passage.content) if word.lower() == first.lower()
    }
    opens_with_a_name = (
        spellings == {first} and bool(before) and not re.fullmatch(r"Wh\w{1,3}|How|\w\w?", first)
    )
    return not (refers_to_who or opens_with_a_name) and all(word.islower() for word in before)


def _copies(question: str, passage: list[str]) -> bool:
    """Whether a question is a sentence with a gap, or mostly runs of the passage that are more than a name."""
    spelled = words(question)
    asked = [word.casefold() for word in spelled]
    tokens_in_a_word = len(asked) / length(asked)
    size = round(_RUN * tokens_in_a_word)
    runs = {tuple(passage[at : at + size]) for at in range(len(passage))}
    starts = [at for at in range(len(asked) - size + 1) if tuple(asked[at : at + size]) in runs]
    copied = [spelled[at] for at in {at for start in starts for at in range(start, start + size)}]
    if _has_a_gap(asked, passage) or length(asked) - length(copied) <= (length(asked) >= 2 * _RUN):
        return True
    common = [word for word in copied if not word[0].isupper() and (len(word) > 3 or length([word]) < 1)]
    return len(copied) >= _MOST_COPIED * len(asked) and length(common) >= _RUN


def _has_a_gap(asked: list[str], passage: list[str]) -> bool:
    """Whether the passage has all of a question in order, but for one word after the first, such as a "what"."""
    text = f" {' '.join(passage)} "
    for at in range(1, len(asked)) if length(asked) > _RUN else ():
        before, after = (f" {' '.join([*part, ''])}" for part in (asked[:at], asked[at + 1 :]))
        if (start := text.find(before)) < 0:
            break
        if after in text[start + len(before) - 1 :][: len(after) + 100] and (at > 2 or len(asked) > 6):
            return True
    return False


def is_repeat(question: str, other: str, *, same_passage: bool) -> bool:
    """Whether two questions with one answer ask the same. About two passages, another name sets them apart."""
    first, second = ({word.casefold(): word for word in words(text)[1:]} for text in (question, other))
    shared = first.keys() & second.keys()
    if same_passage:
        return any(len(word) > 3 or not (first[word].islower() and word.isascii()) for word in shared)
    differing = [spelled for word, spelled in (first | second).items() if word not in shared]
    return len(shared) >= len(differing) and all(word.islower() for word in differing)


def agrees(reply: str, golds: Sequence[str], question: str) -> bool:
    """Whether a model's answer is a gold, give or take a few words."""
    match = benchmax.match_answer(reply, golds, question=question)
    if match.closeness > 0.5 or match.refused_for or match.contradicts:
        return match.closeness > 0.5
    return mentions(reply, golds) and length(folded(reply)) <= length(folded(question + golds[0])) + 4


def mentions(reply: str, golds: Sequence[str]) -> bool:
    return any(holds(folded(reply), _without_article(folded(gold))) for gold in golds)
