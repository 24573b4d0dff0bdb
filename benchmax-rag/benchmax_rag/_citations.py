"""``[Source: name]`` marks in a model's text."""

from __future__ import annotations

import re
from collections.abc import Collection

_OPENING = re.compile(r"\[ {0,3}sources? {0,3}: {0,8}", re.IGNORECASE)
_INSIDE = re.compile(r"([^\[\]\n]{0,1000})\]")
_SEPARATOR = re.compile(r"([,;])")
# A place inside a source, as in "report.pdf, p. 3" or "deck.pptx (slide 2)". Further pages may follow it.
_PLACE = re.compile(
    r"(?:^|[,;#]| \(?) ?(?:pp?\.?|pages?|slides?)[ :=]{0,2}\d{1,5}(?: ?(?:[-–,]|and) ?\d{1,5}){0,9}\)?(?= ?(?:[,;]|$))",
    re.IGNORECASE,
)
_LABEL = re.compile(r"^source *:", re.IGNORECASE)


def split_citations(text: str, known: Collection[str]) -> tuple[str, list[str]]:
    """``text`` without its citations, and the distinct names they give, in order.

    A name must be a source's whole name: nothing is matched by stem, suffix or letter case. ``known``
    only settles where a name ends when it holds a bracket, comma or semicolon itself. A page after a name is dropped.
    """
    bracketed = sorted((name for name in known if "[" in name or "]" in name), key=len, reverse=True)
    separators = max((len(_SEPARATOR.findall(name)) for name in known), default=0)
    kept, names, position = [], [], 0
    while opening := _OPENING.search(text, position):
        start = opening.end()
        kept.append(text[position : opening.start()])
        if whole := next((name for name in bracketed if text.startswith(f"{name}]", start)), None):
            names.append(whole)
            position = start + len(whole) + 1
        elif inside := _INSIDE.match(text, start):
            given = _names(inside[1], known, separators)
            if not all(name in known for name in given):
                given = _names(_PLACE.sub("", inside[1]), known, separators)
            names.extend(given)
            position = inside.end()
        else:
            kept.append(opening[0])
            position = start
    return "".join([*kept, text[position:]]), list(dict.fromkeys(filter(None, names)))


def _names(inside: str, known: Collection[str], separators: int) -> list[str]:
    """Split at commas and semicolons, except those inside a known name, which has up to ``separators``."""
    pieces, names, start = _SEPARATOR.split(inside), [], 0
    while start < len(pieces):
        ends = range(start + 1, min(start + 2 * separators + 2, len(pieces) + 1), 2)
        spans = [(_bare("".join(pieces[start:end]), known), end) for end in ends]
        name, end = next((span for span in reversed(spans) if span[0] in known), spans[0])
        names.append(name)
        start = end + 1
    return names


def _bare(name: str, known: Collection[str]) -> str:
    name = name.strip()
    bare = _LABEL.sub("", name).strip(" \"'`")
    # Bold marks and a full stop belong to the sentence, unless a source's name has them.
    return next((text for text in (name, bare) if text in known), bare.rstrip(".").strip("*\"'` "))
