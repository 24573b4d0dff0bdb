"""From a gold, however it was published or saved, to the answers that are right."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._kernel._errors import DataError
from .._kernel._records import Example
from ._cells import WrittenFloat, cell_text, plain_value, unpack_cell
from ._columns import column_key, spellings
from ._layouts import ALIAS_COLUMNS, ANSWER_PARTS

# While `preprocess` hooks run, `info` may have this key: the gold as it was saved, and what the reader took it
# to mean. That is a value, a tuple of right answers, or an error. `ground_truth` stays as it was saved, for the
# environments that read it in a way of their own.
MEANT = "_gold_as_meant"
# The key of `info` for a gold that was typed with a decimal comma: the same number with a point.
DECIMAL_GOLD = "decimal_gold"

NOT_A_NUMBER = ("NaN", "nan", "<NA>", "NaT")
# What Excel, Google Sheets and LibreOffice show for a failed formula, in any language, or in a narrow column.
SPREADSHEET_ERROR = re.compile(r"#[¡¿]?[^\W\da-z_][^\sa-z]+[!?]|#(?:N/[ABD]|NV|Н/Д|DIV/0)|#{4,}|Err:5\d\d")


class MissingGold(DataError):
    """Raise this in `preprocess` for a row with no gold. A few are skipped, counted and named; many refuse the data."""


def accepted_answers(example: Example, *, spell: Callable[[Any], str | None] | None = None) -> list[str]:
    """Return every right answer to an example, as text, or raise DataError. Call it in `preprocess`.

    It reads lists, also when printed into a cell, SQuAD's and TriviaQA's objects, columns of aliases, and the
    letter and text of the right choice. `true` and `false` also accept `yes` and `no`.

    Args:
        spell: Turns a gold into one answer, or None. It is for an environment where a gold may be a worked
            solution, or where a list is one answer in several parts.
    """
    gold, info = example.ground_truth, example.info
    if MEANT in info and info[MEANT][0] == gold:
        gold = info[MEANT][1]
        if isinstance(gold, DataError):
            raise gold
    if DECIMAL_GOLD in info:
        gold = info[DECIMAL_GOLD] if spell else [info[DECIMAL_GOLD], gold]
    if spell and not isinstance(gold, tuple | Mapping):
        gold = spell(gold.text if isinstance(gold, WrittenFloat) else gold)
    answers = list(_texts(gold))
    for key, value in info.items():
        if column_key(key) in ALIAS_COLUMNS:
            answers += _texts(unpack_cell(value))
    return list(dict.fromkeys(answers)) if len(answers) > 1 else answers


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if (text := value.strip()) and text not in NOT_A_NUMBER and not SPREADSHEET_ERROR.fullmatch(text):
            yield text
    elif isinstance(value := plain_value(value), list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, Mapping):
        names = spellings(value)
        parts = [unpack_cell(value[names[name]]) for name in ANSWER_PARTS if name in names]
        if value and not parts:
            raise DataError(
                f"the answer must be text, a number or a list of those, not {value!r:.80}. "
                "Name the part that is the answer, as in --column answer=COLUMN.PART."
            )
        yield from _texts(parts)
    elif isinstance(value, bool):
        yield from ("yes", "true") if value else ("no", "false")
    else:
        yield from _texts(cell_text(value))
