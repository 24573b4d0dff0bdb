"""Multiple choice: finding the choices, showing them with letters, and telling which one the gold names."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Callable, Mapping
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from .._answers._normalizing import normalize_answer
from .._kernel._answer import Message, text_of
from .._kernel._errors import DataError
from .._kernel._records import Row
from ._cells import cell_text, is_blank, plain_value, unpack_cell
from ._columns import Column
from ._layouts import CHOICE_COLUMNS

_LETTERED = re.compile(r"\(?([A-Za-z])\s?[.):]\s*(\S.*)", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"(\d{1,2})(?:\.0)?")
_PRINTED_NUMBERS = re.compile(r"\[([-\d.,\s]+)\]")


class Choice(NamedTuple):
    """`letter` is what the model sees, and `label` what the data calls the choice."""

    letter: str
    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.letter}. {self.text}"


def choice_columns(names: Mapping[Any, Any]) -> list[Column]:
    """Find a run of columns such as A, B, C and D among the `spellings` of a row's keys."""
    for pattern, marks in itertools.product(CHOICE_COLUMNS, (ascii_lowercase, "123456789")):
        found = list(itertools.takewhile(names.__contains__, map(pattern.format, marks)))
        if len(found) > 1 and not found[0].isdigit():
            return [Column(names[name]) for name in found]
    return []


def read_choices(row: Row, columns: list[Column]) -> list[Choice]:
    """Return a row's choices, or none if it has not between 2 and 26. A blank one keeps its letter unused."""
    values = [column.value(row) for column in columns]
    labels, texts = _labelled(values if len(values) > 1 else _listed(values[0]))
    if len(texts) > len(ascii_uppercase) or any(isinstance(text, list | Mapping) for text in texts):
        return []
    choices = [
        Choice(letter, cell_text(label or letter), cell_text(text).strip())
        for letter, label, text in zip(ascii_uppercase, labels or ascii_uppercase, texts, strict=False)
        if not is_blank(text)
    ]
    lettered = [(choice, _LETTERED.fullmatch(choice.text)) for choice in choices]
    if all(match and match[1].upper() == choice.letter for choice, match in lettered):
        choices = [choice._replace(text=match[2]) for choice, match in lettered if match]
    return choices if len(choices) > 1 else []


def _listed(cell: Any) -> Any:
    if isinstance(cell, str) and (numbers := _PRINTED_NUMBERS.fullmatch(cell.strip())):
        return numbers[1].replace(",", " ").split()
    return unpack_cell(cell)


def _labelled(value: Any) -> tuple[list[Any], list[Any]]:
    """Return the labels, if the data has its own, and the texts."""
    match value:
        case {"text": texts} if isinstance(texts := plain_value(texts), list):
            return list(plain_value(value.get("label")) or ()), texts
        case Mapping() if all(len(str(label)) == 1 for label in value):
            labels = sorted(value)
            return labels, [value[label] for label in labels]
        case [*items] if all(isinstance(item, Mapping) and "text" in item for item in items):
            return [item.get("label") for item in items], [item["text"] for item in items]
        case [*items]:
            return [], items
    return [], []


def _by_label(gold: str, choices: list[Choice]) -> Choice | None:
    label = gold.strip("(). ").upper()
    if match := _LETTERED.fullmatch(gold):
        return next((c for c in choices if (c.label.upper(), c.text) == (match[1].upper(), match[2])), None)
    return next((choice for choice in choices if choice.label.upper() == label), None)


def _by_text(gold: str, choices: list[Choice]) -> Choice | None:
    exact = (choice for choice in choices if choice.text == gold)
    return next(itertools.chain(exact, (c for c in choices if c.text.casefold() == gold.casefold())), None)


def _by_position(first: int) -> Callable[[str, list[Choice]], Choice | None]:
    def find(gold: str, choices: list[Choice]) -> Choice | None:
        match = _WHOLE_NUMBER.fullmatch(gold)
        position = int(match[1]) - first if match else None
        return next((c for c in choices if ascii_uppercase.index(c.letter) == position), None)

    return find


# The ways in which a gold names its choice, the likeliest first.
BY_LETTER, BY_TEXT, FROM_0, FROM_1 = "by letter", "by its text", "counted from 0", "counted from 1"
_WAYS = {BY_LETTER: _by_label, BY_TEXT: _by_text, FROM_0: _by_position(0), FROM_1: _by_position(1)}
UNCLEAR = "by its text or by its position"


def _gold_text(gold: Any) -> str:
    gold = unpack_cell(gold)
    return cell_text(gold[0] if isinstance(gold, list) and len(gold) == 1 else gold).strip()


def way_of_naming(rows: list[tuple[Any, list[Choice]]]) -> str | None:
    """Say how a file's golds name their choices, from its first rows. None means that they do not."""
    named = {way: [find(_gold_text(gold), choices) for gold, choices in rows] for way, find in _WAYS.items()}
    fits = collections.Counter({way: sum(map(bool, found)) for way, found in named.items()})
    way, count = fits.most_common(1)[0]
    if way == BY_TEXT and fits[FROM_0] == count and named[FROM_0] != named[BY_TEXT]:
        # Among choices that are numbers, MMLU's golds are positions. A table's cell does not say what it is.
        return FROM_0 if all(type(gold) is int for gold, _ in rows) else UNCLEAR
    return way if count and 2 * count >= len(rows) else None


def right_choice(gold: Any, choices: list[Choice], way: str) -> Choice:
    text = _gold_text(gold)
    if way == UNCLEAR:
        raise DataError(f"the gold {text!r} may name its choice {way}. Write the choice's letter.")
    for find in (_WAYS[way], _by_label, _by_text):
        if choice := find(text, choices):
            return choice
    raise DataError(f"the gold {text[:80]!r} names none of the {len(choices)} choices, {way}.")


def ways_to_answer(right: Choice, choices: list[Choice]) -> tuple[str, ...]:
    """Return the letter, the text and both together, less any that could be taken for another choice."""
    others = [choice for choice in choices if choice.text != right.text]
    taken = {normalize_answer(text) for choice in others for text in (choice.letter, choice.text)}
    letters = [choice.letter for choice in choices if choice.text == right.text and choice != right]
    clear = normalize_answer(right.text) not in taken
    return (right.letter, *letters, *((right.text, str(right)) if clear else ()))


def lettered(choices: list[Choice]) -> str:
    return "\n".join(map(str, choices))


def are_shown(choices: list[Choice], messages: list[Message], *, with_letters: bool) -> bool:
    prompt = "\n".join(text_of(message.get("content")) for message in messages)
    if not all(choice.text in prompt for choice in choices):
        return False
    patterns = (rf"(?i)\b{choice.letter}\s?[^\w\s]\W{{0,4}}{re.escape(choice.text)}" for choice in choices)
    return not with_letters or all(re.search(pattern, prompt) for pattern in patterns)
