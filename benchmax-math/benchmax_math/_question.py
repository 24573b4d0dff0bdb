"""What a question says about its answer: the formulas that it holds, and whether order counts."""

import re
from functools import lru_cache

from benchmax_math._notation import normalize, split
from benchmax_math._quantities import is_word

MAX_FORMULA_CHARS = 400

_MARKED = re.compile(r"(?<!\\)(?:\$\$?|\\[\[(])((?>(?:\\[^\])]|[^$\\]){1,2000}))(?:\$\$?|\\[\])])", re.DOTALL)
_PROSE = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]{2,}|[?:]|\.(?!\d)|[^\x00-\x7f°]+")
_SHORT_WORDS = frozenset(["as", "at", "be", "by", "do", "if", "is", "it", "of", "on", "or", "so", "to", "we"])
_ORDERED = re.compile(
    r"(?i)\bin (?:that |this |\w+(?:ing|al) )?order\b(?! (?:to|for|that)\b)|\brespectively\b[^.?]*[.?]?\s*$|"
    r"\bfrom (?:the )?(?:least|\w+est) to\b|\b(?:sort|rank) the\b"
)
_SEQUENCE = re.compile(r"(?i)\b(?:sequence|progression|terms(?! of ?[$\\]| of [a-z]\b))\b|_\{?n\b|数列")
_SOLUTIONS = re.compile(r"(?i)\b(?:possible|roots|zeros|solutions|solve|(?:find|determine|compute) all)\b")


@lru_cache(maxsize=256)
def formulas(question: str) -> tuple[str, ...]:
    """The question's formulas, normalised: those marked as LaTeX, and those typed in its prose."""
    found = []
    for index, text in enumerate(_MARKED.split(question)):
        text = normalize(text)
        found += [text] if index % 2 else _PROSE.sub(_blank_prose, text).split("\0")
    parts = (part.strip(" ,.") for text in found for part in split(text, r"[;,](?!\d{3})")[::2])
    return tuple(
        dict.fromkeys(
            part.removesuffix("=").strip()
            for part in parts
            if len(part) <= MAX_FORMULA_CHARS and re.search(r"\d|[\w)}].*[-+^/=(<>{]", part)
        )
    )


def _blank_prose(match: re.Match[str]) -> str:
    word = match[0]
    is_product = word.isascii() and word.isalpha() and not is_word(word) and word.lower() not in _SHORT_WORDS
    return word if is_product else "\0"


def letters(question: str) -> set[str]:
    """The variables of the question's formulas, and the letters that its prose names."""
    text = re.sub(r"\\[a-zA-Z]+", " ", " ".join(formulas(question)))
    return set(re.findall(r"[a-zA-Z]", text)) | set(re.findall(r"(?<=[$ (])[B-Zb-z](?=[$ ,.\\])", question))


def wants_order(question: str) -> bool:
    """Whether a list that answers the question has an order, as terms of a sequence do and roots do not."""
    asked = re.sub(r"(?i)for example[^)]*", "", question)
    *before, request = _SOLUTIONS.split(asked)  # Solutions have only an order that is asked for after them.
    return bool(_ORDERED.search(request) or (_SEQUENCE.search(request) and not before))
