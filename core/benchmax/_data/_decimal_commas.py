"""Numbers in a file with semicolons, which spreadsheets write where the comma marks decimals."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._kernel._errors import DataError

# A number, perhaps with a sign, a currency, an exponent or a unit.
_NUMBER = re.compile(
    r"(?P<before>[-+−$€£\s]{0,4})(?P<digits>\d(?:[\d.,]|[ \u00a0\u202f'](?=\d{3}))*(?<=\d))"
    r"(?P<after>[eE][-+]?\d+|[^\d,()\[\]{}]{0,12})"
)
_WITH_COMMA = re.compile(r"(?:\d+|\d{1,3}(?:[^\d,]\d{3})+),\d+|[1-9]\d{0,2}(?:\.\d{3})+")
_WITH_POINT = re.compile(r"(?:\d+|\d{1,3}(?:[^\d.]\d{3})+)\.\d+|[1-9]\d{0,2}(?:,\d{3})+")
_EITHER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def decimal_mark(golds: Iterable[str]) -> str:
    """Return the mark that most of these golds use for decimals, or "". `1,200` and `1.200` say nothing."""
    found = (_NUMBER.fullmatch(gold.strip()) for gold in golds)
    sure = [match["digits"] for match in found if match and not _EITHER.fullmatch(match["digits"])]
    commas, points = (
        sum(bool(form.fullmatch(digits)) for digits in sure) for form in (_WITH_COMMA, _WITH_POINT)
    )
    return "" if commas == points else "," if commas > points else "."


def with_point(gold: str, mark: str) -> str | None:
    """Return a gold with a decimal point for its comma, or None if it stays. `mark` is the file's."""
    match = _NUMBER.fullmatch(gold.strip())
    if not match or mark == "." or not _WITH_COMMA.fullmatch(digits := match["digits"]):
        return None
    if "," not in digits and not mark:
        return None
    if _EITHER.fullmatch(digits) and not mark:
        raise DataError(
            f"the comma in {gold!r} may be a decimal comma or mark thousands, and the file's other golds do not "
            f"say which. Write {gold.replace(',', '.')} or {gold.replace(',', '')}."
        )
    return match["before"] + re.sub(r"[^\d,]", "", digits).replace(",", ".") + match["after"]
