"""Constants of integration, which an answer may name as it likes. Workers only."""

import itertools
import re

from benchmax_math._expressions import equal, parse
from benchmax_math._notation import compact
from benchmax_math._question import letters
from benchmax_math._structures import same_answer, value_of

MAX_PERMUTED = 3

_CONSTANT = re.compile(
    r"\\(?:begin|end)\{\w+\}(?:\{\w+\})?|\\[a-zA-Z]+|([A-DKabck])(?: ?_ ?(?:\d|\{ ?\d ?\}))?"
)
_CALCULUS = re.compile(
    r"(?i)integra|antideriv|primitive|general solution|differential|\\int|∫|\\prime|\\d?dot\b|"
    r"\b[a-z]'+(?![a-z])|\bd ?[a-z] ?[/}]"
)
_ADDED = re.compile(r"(.+)\+ ?[CcK]")


def same_but_for_constants(gold: str, answer: str, question: str) -> bool:
    """Whether the answer is the gold with other names for its constants, or another antiderivative."""
    # Elsewhere c is the speed of light, and k a spring's constant.
    if not (_CALCULUS.search(question) or re.search(r"[Cc]_\{?1|\+ ?C$", gold)):
        return False
    taken = letters(question)
    ours, theirs = _constants(gold, taken), _constants(answer, taken)
    if len(ours) != len(theirs) or not any(name[0] in "ABCKck" for name in ours):
        return False
    orders = itertools.permutations(ours) if len(ours) <= MAX_PERMUTED else [tuple(ours)]
    renamings = [dict(zip(theirs, order, strict=True)) for order in orders]
    renamings.append(dict(zip(sorted(theirs), sorted(ours), strict=True)))
    return any(same_answer(gold, _renamed(answer, names)) for names in renamings) or _shifted(gold, answer)


def _constants(text: str, taken: set[str]) -> list[str]:
    found = _CONSTANT.finditer(value_of(text))
    return list(dict.fromkeys(compact(match[0]) for match in found if match[1] and match[1] not in taken))


def _renamed(text: str, names: dict[str, str]) -> str:
    return _CONSTANT.sub(
        lambda m: f" {names[key]} " if (key := compact(m[0])) in names else m[0], text
    ).strip()


def _shifted(gold: str, answer: str) -> bool:
    """`sin^2 x + C` and `-cos^2 x + C` are the same family."""
    ours, theirs = _ADDED.fullmatch(value_of(gold)), _ADDED.fullmatch(value_of(answer))
    first, second = (parse(match[1].strip()) if match else None for match in (ours, theirs))
    if first is None or second is None or len(first.free_symbols | second.free_symbols) != 1:
        return False
    (variable,) = first.free_symbols | second.free_symbols
    gap = first - second
    for point in (1, 2, 3):
        if (shift := gap.subs(variable, point)).is_finite and shift.is_real:
            return equal(first, second + shift)
    return False
