"""What the text of a gold query tells: its order, the values that it looks for, and its likely mistakes.

The reading is rough, by tokens. A misreading makes a copy of the database less telling, and no verdict wrong.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|('(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^]]*]|\d+\.\d*|[\w$]+|[<>!=]=|<>|\S)""",
    re.DOTALL,
)
_NUMBER = re.compile(r"\d+(\.\d*)?")
_START_OF_A_DATE = re.compile(r"(\d{4}(?:-\d\d)?)-?%?")
_EQUALITIES = ("=", "==", "!=", "<>", "in", "is")
_RANGES = ("<", "<=", ">", ">=", "between")
_CLAUSES = (
    "select",
    "from",
    "where",
    "on",
    "having",
    "group",
    "order",
    "limit",
    "or",
    "when",
    "then",
    "else",
)
_SWAPS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "=": ">=", "!=": "<", "<>": "<", "like": "="}
_SWAPS |= {"and": "or", "or": "and", "min": "max", "max": "min", "avg": "max", "sum": "max"}
_SWAPS |= {"desc": "asc", "asc": "desc", "distinct": "", "not": "", "left": ""}
_SWAPS |= {"union": "union all", "intersect": "union", "except": "union"}


class Comparison(NamedTuple):
    """A column, or `count`, compared with a value. It is `direct` when no function stands between them."""

    column: str
    operator: str
    value: str | int | float
    direct: bool


class Gold:
    def __init__(self, query: str) -> None:
        self.query = query
        self._tokens = [match for match in _TOKEN.finditer(query) if match[1]]
        self._words = [match[1].lower() for match in self._tokens]
        self._depths, depth = [], 0
        for word in self._words:
            self._depths.append(depth)
            depth += (word == "(") - (word == ")")
        self._orders = [at for at in range(len(self._words)) if self._words[at : at + 2] == ["order", "by"]]
        self.ordered = any(self._depths[at] == 0 for at in self._orders)
        self.reads_clock = any(word == "'now'" or word.startswith("current_") for word in self._words)

    def with_tiebreak(self) -> str | None:
        """The query with `tiebreak()` as the last key of each ORDER BY, if it has any."""
        query = self.query
        ends = [self._tokens[self._end_of_order(start) - 1].end() for start in self._orders]
        for end in sorted(ends, reverse=True):
            query = f"{query[:end]}, tiebreak(){query[end:]}"
        return query if ends else None

    def sort_keys(self) -> set[str]:
        """The words in the ORDER BY clauses, among them the columns."""
        return {_unquoted(word) for at in self._orders for word in self._words[at : self._end_of_order(at)]}

    def _end_of_order(self, start: int) -> int:
        for at in range(start, len(self._words)):
            if self._depths[at] == self._depths[start] and self._words[at] in ("limit", ")", ";", "rows"):
                return at
        return len(self._words)

    def comparisons(self, columns: set[str]) -> Iterator[Comparison]:
        """Each value, with the nearest column and operator before it."""
        column, operator, direct = "", "", True
        for token, word in zip(self._tokens, self._words, strict=True):
            if (name := _unquoted(word)) in columns and word[0] != "'":
                if column != "count" or operator:
                    column, operator, direct = name, "", True
            elif word == "count" or word in _CLAUSES:
                column, operator = "count" * (word == "count"), ""
            elif word in (*_EQUALITIES, *_RANGES, "like"):
                operator = word
            elif not operator:
                direct = direct and word == "not"
            elif word[0] in "'\"":
                yield Comparison(column, operator, _unquoted(token[1]), direct)
            elif _NUMBER.fullmatch(word):
                sign = "-" * self.query[: token.start()].rstrip().endswith("-")
                yield Comparison(column, operator, (float if "." in word else int)(sign + word), direct)

    def joins(self, columns: set[str]) -> Iterator[tuple[str, str]]:
        """The pairs of columns that the query sets equal, by name."""
        names = [_unquoted(word) for word in self._words] + [""] * 3
        for at, word in enumerate(self._words):
            right = names[at + 3 if names[at + 2] == "." else at + 1]
            if word == "=" and names[at - 1] in columns and right in columns:
                yield names[at - 1], right

    def mistakes(self) -> Iterator[str]:
        """Queries that differ from this one by a word or a value. A good set of copies tells them from it."""
        for token, word in zip(self._tokens, self._words, strict=True):
            changes = [_SWAPS[word]] if word in _SWAPS else []
            if _NUMBER.fullmatch(word):
                changes = [f"({word} + 1)", f"({word} - 1)"]
            elif word[0] == "'":
                changes = ["''"]
            elif word == "sum":
                changes.append("count")
            yield from (f"{self.query[: token.start()]} {new} {self.query[token.end() :]}" for new in changes)


def _unquoted(word: str) -> str:
    return word[1:-1].replace(word[0] * 2, word[0]) if word[0] in "'\"`[" else word


def _is_date(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(r"\d{4}-\d\d-\d\d", value))


def planted(comparison: Comparison, real: list[Any]) -> list[str | int | float]:
    """Values that make a comparison true, and those just beside a bound. `real` is what the column holds."""
    _, operator, value, direct = comparison
    # Right queries may read a date in many ways, so a column of dates gets whole ones, and never just "2024".
    start = _START_OF_A_DATE.fullmatch(str(value))
    if start and (operator not in _EQUALITIES or not direct) and real and all(map(_is_date, real)):
        return [start[1] + f"YYYY-01-{day}{real[0][10:]}"[len(start[1]) :] for day in ("01", "28")]
    if operator == "like":
        return [str(value).replace("%", filling).replace("_", "x") for filling in ("", "x")]
    if operator in _RANGES and _NUMBER.fullmatch(str(value).removeprefix("-")):
        number = (float if "." in str(value) else int)(value)
        return [value, number - 1, number + 1]
    return [value]
