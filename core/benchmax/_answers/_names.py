"""The fuller and shorter ways to write a name."""

from __future__ import annotations

import re

from ._question import Question
from ._vocabulary import DECISIVE, FRAME, TITLES
from ._wording import Words, position_of, run_together, singular, words_of

_PARTICLES = frozenset({"al", "bin", "da", "de", "del", "der", "di", "du", "la", "le", "van", "von"})
_MOST_PARTS = 5


def same_name(answer: str, gold: str, question: Question) -> bool:
    """Say whether the two differ only by a title, by the kind of thing that was asked for, or as a person's names."""
    ours, theirs = words_of(answer), words_of(gold)
    shorter, longer = sorted((ours, theirs), key=len)
    if len(shorter) > 1 and longer[0] in TITLES and longer[1:] == shorter:
        return True
    # "Kansas City" is not Kansas, though "the Elk River" is the Elk.
    core = _without(ours, question.asked)
    if (
        core == _without(theirs, question.asked - {"city"})
        and core
        and position_of(core, question.words) is None
    ):
        return True
    has_initial = len(theirs) > 1 and re.search(r"\b[A-Z]\. ", f"{answer} {gold}")
    return bool(has_initial or question.wants_a_person) and _same_person(_parts(answer), _parts(gold))


def _without(words: Words, stems: set[str]) -> Words:
    """Take these stems off both ends."""
    kept = [place for place, word in enumerate(words) if singular(word) not in stems]
    return words[kept[0] : kept[-1] + 1] if kept else ()


def _parts(text: str) -> list[str]:
    """Return the parts of a text that is written as one person's name, and otherwise none."""
    written = text.replace(".", ". ").split()
    if len(written) > _MOST_PARTS or not all(
        re.fullmatch(r"[^\W\d_]+(?:['’-][^\W\d_]+)*\.?", part) and (part[0].isupper() or part in _PARTICLES)
        for part in written
    ):
        return []
    parts = [run_together(words_of(part)) for part in written]
    is_name = all(len(part) == 1 or part not in DECISIVE | (FRAME - {"will"}) for part in parts)
    return parts if is_name and not re.fullmatch("[ivx]*", "".join(parts[-1:])) else []


def _same_person(ours: list[str], theirs: list[str]) -> bool:
    """The answer may add given names to a surname, spell out the gold's initials, and add or omit middle names.

    It may not cut a first name to its initial, or leave it out, since that would fit several people.
    """
    if len(ours) < 2 or not theirs or ours[-1] != theirs[-1]:
        return False
    if len(theirs) == 1:
        # The C of "C. Orwell" may be a choice's letter.
        return len(ours) <= 3 and len("".join(ours[:-1])) > 1
    if theirs[0] not in (ours[0], ours[0][0]):
        return False
    middles = ours[1:-1], theirs[1:-1]
    if not all(middles):
        return True
    return len(ours) == len(theirs) and all(
        a in (b, b[0]) or b == a[0] for a, b in zip(*middles, strict=True)
    )
