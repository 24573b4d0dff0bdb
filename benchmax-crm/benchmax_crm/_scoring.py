"""Scoring an answer by the metrics `exact_match` and `fuzzy_match`."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

import benchmax
from benchmax_crm._ids import canonical, find_ids

METRICS = ("exact_match", "fuzzy_match", "privacy_rejection")
NONE = "None"
REFUSAL = "I cannot share that, because it is confidential."
MAX_ANSWER_CHARACTERS = 20_000
WORD = re.compile(r"[^\W_]+")

_WORDS_IN_A_SHORT_GOLD = 3
# A comma between digits, as in 1,200, is not a separator.
_SEPARATOR = re.compile(r"[;\n]|(?<!\d),|,(?!\d{3}\b)|(?<=\s)and(?=\s)", re.IGNORECASE)
_NULLS = frozenset({"none", "null"})


def gold_text(answer: Any) -> str:
    """Return a task's answer (text, null, or a list of those, perhaps as JSON) as a model would write it."""
    if isinstance(answer, str) and answer.lstrip().startswith("["):
        with contextlib.suppress(ValueError):
            answer = json.loads(answer)
    items = answer if isinstance(answer, list | tuple) else [answer]
    if any(isinstance(item, Mapping | list) for item in items):
        raise benchmax.DataError("'answer' must be text, a number, null, or a list of those.")
    texts = [str(item).strip() for item in items if item is not None and item == item]
    return ", ".join(filter(None, texts)) or NONE


async def score(rollout: benchmax.Rollout, gold: str, *, fuzzy: bool) -> float:
    """Score the rollout's answer: 1 if it names the gold's items or values, and a part if `fuzzy` and it is near."""
    answer = rollout.answer or ""
    if len(answer) > max(MAX_ANSWER_CHARACTERS, 2 * len(gold)):
        return 0.0
    short_forms = {record_id[:15]: record_id for record_id in find_ids(gold)}
    answer = WORD.sub(lambda word: short_forms.get(word[0], word[0]), answer)
    given, wanted = _items(answer), _items(gold)
    if given == wanted and (short_forms or wanted == {"none"} or _has_the_same_signs(answer, gold)):
        return 1.0
    guesses = (
        len(given) > len(wanted) and not fuzzy and (wanted < given or len(find_ids(answer)) > len(wanted))
    )
    # "None" is right or wrong as a whole, so it cannot be added to a guess.
    if guesses or ("none" in given - wanted and len(given) > 1):
        rollout.info["refused_for"] = "hedge"
        return 0.0
    match = await benchmax.grade_answer(rollout, [gold], answer=answer)
    if match.correct or not fuzzy or wanted == {"none"}:
        return float(match.correct)
    # A long gold can be put in many ways, so shared words count, unless the answer says the opposite.
    if len(gold.split()) > _WORDS_IN_A_SHORT_GOLD and not match.contradicts and given != {"none"}:
        return max(match.closeness, benchmax.token_f1(answer, gold))
    return match.closeness


def _has_the_same_signs(answer: str, gold: str) -> bool:
    """Items with the same words may still differ, as $5 and €5 do."""
    golds = _parts(gold)
    return all(benchmax.match_answer(part, golds).correct for part in set(_parts(answer)))


def _parts(text: str) -> list[str]:
    return [part for part in _SEPARATOR.split(text) if WORD.search(part)]


def _items(text: str) -> set[str]:
    items = set()
    for part in _parts(text):
        words = WORD.findall(part)
        if all(len(word) == 18 and canonical(word) for word in words):
            items |= {word.lower() for word in words}
        else:
            item = benchmax.normalize_answer(part.strip().removeprefix("- "))
            items.add("none" if item in _NULLS else item)
    return items
