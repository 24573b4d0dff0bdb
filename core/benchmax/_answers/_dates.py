"""Dates and times of day, compared as values."""

from __future__ import annotations

import datetime as dt
import functools
import re

from ._question import Question
from ._wording import with_digits

_LONGEST = 80
_TIME = re.compile(r"(?<![\d:])\d\d?(?:(?::\d\d){0,2} ?[ap]\.?m\b\.?|(?::\d\d){1,2})")
_FILLERS = frozenset({"the", "of", "at", "t", "st", "nd", "rd", "th"})
# A field that the text gives comes out the same under both of these defaults.
_DEFAULTS = (dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 2))


def same_date(answer: str, gold: str, question: Question) -> bool:
    """Say whether the answer is the gold's date, a day within it, or the part of it that was asked for."""
    wanted = _fields(gold)
    given = _fields(answer) if wanted else {}
    if not given:
        return False
    return wanted.items() <= given.items() or (
        given.items() <= wanted.items() and set(given) == question.asked & {"year", "month", "day"}
    )


@functools.lru_cache(maxsize=4096)
def _fields(text: str) -> dict[str, object]:
    """Return the year, month, day and time that a text gives, or nothing unless all of it is one clear date."""
    if len(text) > _LONGEST:
        return {}
    text = with_digits(text.lower()).strip(" .*\"'")
    if re.fullmatch(r"[12]\d{3}", text):
        return {"year": int(text)}
    from dateutil import parser

    try:
        times = [parser.parse(time, default=_DEFAULTS[0]).time() for time in _TIME.findall(text)]
        day = _day_fields(_TIME.sub(" ", text))
    except (ValueError, OverflowError):
        return {}
    if len(times) > 1:
        return {}
    # Spreadsheets and databases write a plain date with the time 00:00:00.
    return day if not times or (day and times[0] == dt.time()) else day | {"time": times[0]}


def _day_fields(text: str) -> dict[str, object]:
    from dateutil import parser

    names = parser.parserinfo
    words = [word for word in re.findall(r"[^\W\d]+", text) if word not in _FILLERS]
    months = [word for word in words if not any(word.title() in day for day in names.WEEKDAYS)]
    numbers = re.findall(r"\d+", text)
    if not months and not numbers:
        return {}
    # The parser passes over much that it does not understand, so every word and number must be accounted for.
    if re.search(r"[^\w ,./-]", text) or not all(any(w.title() in m for m in names.MONTHS) for w in months):
        raise ValueError("It is more than a date.")
    if not months and len(numbers) != 3:
        raise ValueError("It may be a score, a range or a fraction.")
    year_first = bool(numbers) and len(numbers[0]) == 4
    parsed = [
        parser.parse(
            " ".join([*months, *numbers]) if months else "/".join(numbers), default=d, dayfirst=first
        )
        for d in _DEFAULTS
        for first in (False, not year_first and not months)
    ]
    values = {name: {getattr(date, name) for date in parsed} for name in ("year", "month", "day")}
    fields: dict[str, object] = {name: found.pop() for name, found in values.items() if len(found) == 1}
    if len(fields) != len(months) + len(numbers) or ("year" in fields and str(fields["year"]) not in numbers):
        raise ValueError("It can be read in two ways.")
    return fields
