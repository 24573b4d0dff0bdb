"""Answers with parts: lists, sets, tuples, matrices, named values and relations. Workers only.

math-verify alone picks one expression out of the text, so it accepts some hedges. Here every part of
the answer has to meet a part of the gold.
"""

import re

from benchmax_math._expressions import approximate, equal, parse, same_relation, same_scalar, solves
from benchmax_math._notation import ORDER, compact, inside, join_thousands, split
from benchmax_math._quantities import is_qualified, is_word, quantity
from benchmax_math._regions import SIGNS, region

_LIST = r",? ?\b(?:and|or)\b|[,;]"
EQUALS = r"=|\\approx|\\in(?![a-z])"
_SYMBOL = (
    r"(?:\\(?:angle|triangle|Delta) ?)?(?:\\(?:bar|overline|hat|vec|tilde|d?dot) ?\{? ?\\?[a-zA-Z]+ ?\}?"
    r"|\\frac\{d ?[a-zA-Z]\}\{d ?[a-z]\}|[a-zA-Z]+|\\(?!pi\b)[a-zA-Z]+)(?: ?_ ?(?:\w|\{[^{}]*\}))?"
)
_PRIMES = r"'+|\^\{(?:-1|(?: ?\\prime)+)\}"
_NAME = re.compile(rf"(?P<head>{_SYMBOL}(?:{_PRIMES})?)(?: ?\((?P<arguments>[\w, ]+)\))?")
_NOT_A_NAME = re.compile(r"[a-z]{2}|\\(?:(?:arc)?(?:sin|cos|tan|cot)|sec|csc|ln|log|exp|infty)")
_MATRIX = re.compile(r"[(\[]? ?\\begin\{(?:[pb]?matrix|array\} ?\{\w+)\}(.*)\\end\{\w+\} ?[)\]]?")
_DOMAIN = re.compile(
    r"[,;]? ?\(?(?:(?:where|for(?: all| any| some| every)?|\\forall) )?"
    r"(?<![a-zA-Z\\])[a-z] ?\\in ?(?:\\mathbb ?\{[ZRN]\}|[ZRN])\)?$| for (?:all|any|every) [a-z]$"
)
_CLOCK = re.compile(r"\d?\d ?: ?[0-5]\d")


def same_answer(gold: str, answer: str, *, ordered: bool = False) -> bool:
    """Whether two normalised answers mean the same. With `ordered`, a list must keep the gold's order."""
    same = _same_sequence if ordered else _same
    joined = join_thousands(gold), join_thousands(answer)
    if same(*joined):
        return True
    # "120,240" may be two numbers after all.
    return joined != (gold, answer) and not re.search(r"\d,0\d", f"{gold} {answer}") and same(gold, answer)


def _same_sequence(gold: str, answer: str) -> bool:
    ours, theirs = _items(gold), _items(answer)
    is_set = gold.startswith(r"\{") or SIGNS.search(gold) or re.search(r"\\pm|\bor\b", gold)
    # Each tuple of a list is one solution.
    if is_set or min(len(ours), len(theirs)) < 2 or all(map(_coordinates, ours)):
        return _same(gold, answer)
    if all(map(name_of, ours + theirs)):
        ours, theirs = (
            sorted(items, key=lambda item: compact(name_of(item) or "")) for items in (ours, theirs)
        )
    return _in_order(ours, theirs)


def statements(text: str) -> list[str]:
    """The values, equations and inequalities that an answer is made of, out of their lists and brackets."""
    text = _without_domain(text)
    parts = _items(text)
    if parts == [text]:
        value = value_of(text)
        cells = [cell for row in _rows(value) or [] for cell in row]
        parts = cells or _coordinates(value) or split(text, r"\\cup")[::2]
    return parts if parts == [text] else [found for part in parts for found in statements(part)]


def _same(gold: str, answer: str) -> bool:
    if compact(gold) == compact(answer):
        return bool(gold)
    if SIGNS.search(gold) or SIGNS.search(answer):
        expected, given = region(gold), region(answer)
        if expected and given:
            return expected.points == given.points and len(expected.variables | given.variables) < 2
    gold, answer = _without_domain(gold), _without_domain(answer)
    ours, theirs = _items(gold), _items(answer)
    if ours == [gold] and theirs == [answer]:
        return _same_item(gold, answer)
    if len(theirs) > 2 and all(map(_NAME.fullmatch, ranked := split(gold, "<")[::2])) and len(ranked) > 2:
        return _in_order(ranked, theirs)
    if len(ours) == 1 and len(theirs) > 1 and not answer.startswith(r"\{"):
        return _in_order(_coordinates(value_of(ours[0]), "(") or [], _as_coordinates(theirs, gold))
    if len(theirs) == 1 and len(ours) > 1 and not gold.startswith(r"\{"):
        return _in_order(_as_coordinates(ours, answer), _coordinates(value_of(theirs[0]), "(") or [])
    # Values of different unknowns keep their order unless both sides say which is which.
    if _names_differ(ours) != _names_differ(theirs):
        return _in_order(ours, theirs)
    if len(ours) != len(theirs):
        return False
    for item in ours:
        partner = next((other for other in theirs if _same(item, other)), None)
        if partner is None:
            return False
        theirs.remove(partner)
    return True


def _as_coordinates(items: list[str], point: str) -> list[str]:
    """Named values in the order of a point's coordinates, which are x, y and z unless the point names them."""
    axes = _coordinates(name_of(point) or "", "(") or ["x", "y", "z"][: len(items)]
    named = {name_of(item): item for item in items}
    return [named[axis] for axis in axes] if len(axes) == len(items) and named.keys() == set(axes) else items


def _without_domain(text: str) -> str:
    return _DOMAIN.sub("", text).strip() or text


def _items(text: str) -> list[str]:
    """The members of a list or set, with `±` spelled out."""
    parts = split(text, _LIST)[::2]
    if len(parts) == 1 and (body := inside(value_of(text), r"\{", r"\}")) is not None:
        parts = split(body, _LIST)[::2]
    return [item for part in parts if part for item in _both_signs(part)]


def _both_signs(text: str) -> list[str]:
    if not re.search(r"\\(?:pm|mp)(?![a-z])", text):
        return [text]
    return [re.sub(r"\\pm(?![a-z])", a, re.sub(r"\\mp(?![a-z])", b, text)) for a, b in ("+-", "-+")]


def is_name(text: str) -> bool:
    """Whether the text names an unknown, as `x`, `a_n` and `f'(x)` do. `xy` and `\\sin(x)` do not."""
    return bool(_NAME.fullmatch(text)) and not _NOT_A_NAME.match(text)


def name_of(text: str) -> str | None:
    """The left side of `x = 5`, `f(n) = 2n` or `(x, y) = (1, 2)`."""
    left, *rest = split(text, EQUALS)
    if is_qualified(left):
        return None
    left = re.sub(r"^(?:[a-zA-Z]{2,} )+(?=[a-zA-Z\\])(?!\\cdot)", "", left)
    names = _coordinates(left, "(") or [left]
    return left if rest and all(_NAME.fullmatch(name) for name in names) else None


def value_of(text: str) -> str:
    return split(text, EQUALS)[-1] if name_of(text) else text


def _names_differ(items: list[str]) -> bool:
    names = {re.sub(r"_\{?\d\}?", "", compact(name)) for name in map(name_of, items) if name}
    return len(names) > 1


def _in_order(gold: list[str], answer: list[str]) -> bool:
    return len(gold) == len(answer) and all(map(_same, gold, answer))


def _coordinates(text: str, opener: str | tuple[str, ...] = ("(", "[", r"\langle")) -> list[str] | None:
    if (rows := _rows(text)) and (len(rows) == 1 or all(len(row) == 1 for row in rows)):
        return [cell for row in rows for cell in row]
    body = inside(text, opener, ")" if opener == "(" else (")", "]", r"\rangle"))
    parts = split(body or "", "[,;]")[::2]
    return parts if len(parts) > 1 else None


def _rows(text: str) -> list[list[str]] | None:
    match = _MATRIX.fullmatch(text)
    return [split(row, "&")[::2] for row in split(match[1], r"\\\\")[::2] if row] if match else None


def _nested_lists(text: str) -> list[list[str]] | None:
    """The rows of a matrix typed as `[[1, 2], [3, 4]]`."""
    rows = [inside(row, "[", "]") for row in split(inside(text, "[", "]") or "", ",")[::2]]
    return [split(row or "", ",")[::2] for row in rows] if all(rows) else None


def _same_item(gold: str, answer: str) -> bool:
    if len(split(gold, ORDER)) > 1 or len(split(answer, ORDER)) > 1:
        return _same_inequalities(gold, answer)
    if len(split(gold, EQUALS)) > 1 or len(split(answer, EQUALS)) > 1:
        # With both solved for the same unknown, the values have the last word, and solving would take seconds.
        is_same_name = name_of(gold) == name_of(answer) is not None
        return _same_assignment(gold, answer) or (not is_same_name and _same_equation(gold, answer))
    if (ours := _rows(gold)) and (theirs := _rows(answer) or _nested_lists(answer)):
        return len(ours) == len(theirs) and all(map(_in_order, ours, theirs))
    if (left := _coordinates(gold)) and (right := _coordinates(answer)):
        brackets = [t[0] + t[-1] if t[0] in "([" else "()" for t in (gold, answer)]
        # With two members the brackets tell an open interval from a closed one.
        return (len(left) > 2 or brackets[0] == brackets[1]) and _in_order(left, right)
    if len(pieces := split(gold, r"\\cup")[::2]) > 1:
        return len(others := split(answer, r"\\cup")[::2]) > 1 and _same(", ".join(pieces), ", ".join(others))
    if ":" in gold and ":" in answer:
        return _same_ratio(gold, answer)
    if re.fullmatch(r"[^\W\d_]{2,}(?: [^\W\d_]+)*", gold) and (gold.isupper() or is_word(gold.split()[0])):
        return gold.casefold() == answer.casefold()  # As products, "east" would equal "seat".
    return same_scalar(gold, answer)


def _same_ratio(gold: str, answer: str) -> bool:
    first, second = quantity(gold), quantity(answer)
    left, right = split(first.text, ":")[::2], split(second.text, ":")[::2]
    if len(left) != len(right) or len(left) < 2 or (first.words and second.words - first.words):
        return False
    if _CLOCK.fullmatch(first.text) and _CLOCK.fullmatch(second.text):
        return _in_order(left, right)
    return all(same_scalar(f"{a}:{left[0]}", f"{b}:{right[0]}") for a, b in zip(left, right, strict=True))


def _same_assignment(gold: str, answer: str) -> bool:
    """`x = 5`, `5` and `x = 10/2 = 5` agree. `y = 5` and `4 = 5` do not."""
    gold_name, answer_name = name_of(gold), name_of(answer)
    ours, theirs = split(gold, EQUALS)[2 if gold_name else 0 :: 2], split(answer, EQUALS)[::2]
    if len(ours) > 1 and not gold_name and not all(map(_is_constant, ours)):
        return False
    labelled = len(theirs) > 1 and not gold_name and _is_constant(ours[-1]) and not _is_constant(theirs[0])
    if answer_name or (labelled and not is_qualified(theirs[0])):
        theirs = theirs[1:]
    if gold_name and answer_name and (renamed := _rename(gold_name, answer_name, theirs)) is not None:
        theirs = renamed
    elif gold_name and answer_name:
        return False
    if len(theirs) > 1 and split(answer, EQUALS)[-2] == r"\approx" and _near(theirs[-2], theirs[-1]):
        is_right = any(_same(value, side) for value in ours for side in theirs[-2:])
        return is_right and all(_same(theirs[-2], side) for side in theirs[:-2])
    return all(any(_same(value, side) for value in ours) for side in theirs)


def _rename(gold_name: str, answer_name: str, sides: list[str]) -> list[str] | None:
    """The answer's sides in the gold's variables, or None if the two name different things."""
    if len({re.sub(r"_\{?\d\}?$", "", compact(name)) for name in (gold_name, answer_name)}) == 1:
        return sides
    ours, theirs = _NAME.fullmatch(gold_name), _NAME.fullmatch(answer_name)
    if not ours or not theirs:
        return None
    old, new = theirs["arguments"] or "", ours["arguments"] or ""
    if ours["head"] == theirs["head"] and len(old) == len(new) == 1 and (old + new).isalpha():
        return [re.sub(rf"\\[a-zA-Z]+|{old}", lambda m: new if m[0] == old else m[0], side) for side in sides]
    graph = (old + new).isalpha() and not (old and new) and {"y", ours["head"]} & {"y", theirs["head"]}
    return sides if graph and ("y" in (gold_name, answer_name) or ours["head"] == theirs["head"]) else None


def _is_constant(text: str) -> bool:
    value = parse(quantity(text).text)
    return value is not None and bool(value.is_number)


def _near(exact: str, rounded: str) -> bool:
    values = [parse(quantity(text).text) for text in (exact, rounded)]
    first, second = (None if value is None else approximate(value) for value in values)
    if first is None or second is None:
        return False
    digits = re.fullmatch(r"-?\d*(?:\.(\d+))?", quantity(rounded).text)
    return digits is not None and abs(first - second) * 10 ** len(digits[1] or "") < 1


def _same_equation(gold: str, answer: str) -> bool:
    sides = [parse(side) for text in (gold, answer) for side in split(text, "=")[::2]]
    if len(sides) > 4 or len(split(gold, "=")) != 3 or None in sides:
        return False
    if len(sides) == 3:
        return solves(sides[0] - sides[1], sides[2])
    a, b, c, d = sides
    return same_relation(a - b, c - d, ordered=False)


def _same_inequalities(gold: str, answer: str) -> bool:
    ours, theirs = _ascending(gold), _ascending(answer)
    if ours[1::2] != theirs[1::2]:
        return False
    left, right = [parse(side) for side in ours[::2]], [parse(side) for side in theirs[::2]]
    if None in left or None in right:
        return False
    return all(map(equal, left, right)) or all(
        same_relation(left[i] - left[i + 1], right[i] - right[i + 1], ordered=sign not in ("=", r"\ne"))
        for i, sign in enumerate(ours[1::2])
    )


def _ascending(text: str) -> list[str]:
    parts = split(text, f"{ORDER}|=")
    if {"<", r"\le"} & set(parts):
        return parts
    return [{">": "<", r"\ge": r"\le"}.get(part, part) for part in reversed(parts)]
