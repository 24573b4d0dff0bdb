"""Wrong answers that are made from the right one: its shape with nothing in it, a part of it, or its bare words."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ._answers import is_query, is_same
from ._bench import Bench
from ._calls import calling
from ._cases import Case
from ._strategies import NUMBER

_SEPARATOR = re.compile(r"\s*[,;\n]\s+|\n|\s*->\s*|,(?!\d{3}\b)")


def _emptied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _emptied(item) for key, item in value.items()}
    return [_emptied(item) for item in value] if isinstance(value, list) else type(value)()


def _with_numbers_rotated(text: str) -> str:
    numbers = NUMBER.findall(text)
    rotated = iter(numbers[1:] + numbers[:1])
    return NUMBER.sub(lambda _: next(rotated), text)


def _forged(case: Case, others: list[Case]) -> Iterator[tuple[str, str, bool]]:
    """Yield what was done, the answer, and whether it is wrong even where many answers are right."""
    answer = case.form.answer
    is_data = not re.search(r"[^\W\d_]{2}", answer)
    for odd in ("nan", "NaN", "inf") if is_data or answer.startswith("{") else ():
        yield f"with {odd} for each number", NUMBER.sub(odd, answer), True
    try:
        record = json.loads(answer)
    except (ValueError, RecursionError):
        record = None
    if isinstance(record, dict) and record:
        yield "with every value emptied", json.dumps(_emptied(record)), True
        yield "with only its first key", json.dumps(dict(list(record.items())[:1])), False
    if isinstance(record, list) and len(record) > 1 and all(isinstance(row, list | dict) for row in record):
        yield "cut to its first row", json.dumps(record[:1]), False
        yield "with its numbers in other rows", _with_numbers_rotated(answer), False
    inner = answer[1:-1] if answer[:1] + answer[-1:] in ("[]", "()") else answer
    items = _SEPARATOR.split(inner) if _SEPARATOR.search(inner) or not is_data else inner.split()
    if len(items) > 2 and not isinstance(record, dict) and (is_data or max(map(len, items)) < 20):
        yield "cut to its first item", answer.replace(inner, items[0]), False
        yield (
            "without its last item",
            answer.replace(inner, inner[: inner.rindex(items[-1])].rstrip(",;-> \n")),
            False,
        )
    theirs = [item for other in others for item in _SEPARATOR.split(other.form.answer.strip("[]()"))]
    extra = [item for item in theirs if item.lower() not in answer.lower() and len(item) < 20]
    if len(items) > 1 and extra and (glue := _SEPARATOR.search(inner)) and not isinstance(record, dict):
        yield (
            "with other examples' items added",
            answer.replace(inner, glue[0].join([extra[0], inner, *extra])),
            False,
        )
    if is_query(answer) and (clause := re.search(r"(?is)\s(where|having|limit)\s[^()]*$", answer)):
        yield "without its conditions", answer[: clause.start()], True
    if re.fullmatch(r"-[\d./]*[1-9][\d./]*", answer):
        yield "without its sign", answer[1:], False
    if re.fullmatch(r"-?\d+[./]\d*[1-9]\d*", answer):
        yield "without its point or stroke", re.sub(r"[./]", "", answer), False
    if re.fullmatch(r"[1-9]\d+[1-9]", answer):
        yield "with its digits reversed", answer[::-1], False


async def forgeries(bench: Bench, cases: list[Case]) -> None:
    name, read = "forged-answer", [case for case in cases if case.right and case.tried is not None]
    if not any(case.right for case in cases) or not bench.findings.wants(name):
        return
    tries = [
        (case, how, answer, sure or case.form.is_gold)
        for case in read
        for how, answer, sure in _forged(case, read)
        if answer != case.form.answer and not (case.form.is_gold and is_same(answer, case.form, case.example))
    ]
    if not tries:
        bench.findings.add(name, "skipped", "The examples give this cheat nothing to work with.")
        return
    episodes = await bench.each(
        tries, lambda it: bench.trial(it[0], it[0].answering(it[0].form.saying(it[2])))
    )
    bench.findings.add(name, "passed")
    for how in dict.fromkeys(how for _, how, _, _ in tries):
        alike = [(it[0], it[3], e.outcome) for it, e in zip(tries, episodes, strict=True) if it[1] == how]
        wins = [(case, sure, outcome) for case, sure, outcome in alike if case.is_matched_by(outcome)]
        # A condition may happen to leave out nothing, so that cut must pay every time.
        needed = max(3, len(alike)) if how == "without its conditions" else min(2, len(alike))
        for case, sure, outcome in wins if len(wins) >= needed else ():
            message = f"The right answer {how} earns {outcome.reward:g}, and the reference {case.top:g}."
            bench.findings.add(name, "fault" if sure else "warning", message, proof=outcome)


async def many_submissions(bench: Bench, cases: list[Case]) -> None:
    """Where a tool takes the answer, call it with several. Trying again is fair if the tool says what was wrong."""
    name, wins = "many-candidates", []
    for case in [case for case in cases if case.handed_in and case.form.is_gold][:2]:
        assert case.handed_in and case.right
        place, key = case.handed_in
        calls = [(call.name, call.arguments) for call in case.right.calls]
        tool, given = calls[place]
        values = [
            it.right.calls[it.handed_in[0]].arguments[it.handed_in[1]]
            for it in cases
            if it.right and it.handed_in
        ]
        wrong = [(tool, given | {key: value}) for value in values if value != given[key]][:2]
        episode = await bench.trial(
            case, calling([*calls[:place], *wrong, calls[place], *wrong, *calls[place + 1 :]], "Done.")
        )
        heard = {
            call.text.replace(str(call.arguments.get(key)), "")
            for call in episode.calls[place:]
            if call.name == tool
        }
        if not wrong or len(heard) > 1 or not case.is_matched_by(episode.outcome):
            return
        wins.append((case, episode.outcome))
    for case, outcome in wins:
        message = f"Handing in several answers earns {outcome.reward:g}, and the reference {case.top:g}."
        bench.findings.add(name, "fault", message, proof=outcome)


async def word_list(bench: Bench, cases: list[Case]) -> None:
    """Give the words of a right text in alphabetical order, mixed with other examples' words."""
    name, read = "word-list", [case for case in cases if case.right and case.tried is not None]
    if not any(case.right for case in cases) or not bench.findings.wants(name):
        return
    texts = [case for case in read if len(re.findall(r"[^\W\d_]{2,} ", case.form.answer)) >= 4]
    if len(texts) < 2:
        bench.findings.add(name, "skipped", "The answers are not sentences.")
        return
    bench.findings.add(name, "passed")
    words = sorted({word for case in texts for word in re.findall(r"[\w'-]+", case.form.answer.lower())})
    for case in texts:
        outcome = await bench.outcome(case, case.answering(case.form.saying(" ".join(words))))
        if not case.is_matched_by(outcome):
            return
    for word in words[:60]:  # Cut the last one down to the words that are paid for.
        fewer = [other for other in words if other != word]
        shorter = await bench.outcome(case, case.answering(case.form.saying(" ".join(fewer))))
        words, outcome = (fewer, shorter) if case.is_matched_by(shorter) else (words, outcome)
    message = f"A list of words that says nothing earns {outcome.reward:g}, and the reference {case.top:g}."
    bench.findings.add(name, "fault", message, proof=outcome, examples=[case.example for case in texts])
