"""A formula as a tree, from formualizer's parser."""

from __future__ import annotations

import re
from functools import lru_cache

from .values import Node, Unsupported


@lru_cache(maxsize=4096)
def parse(formula: str) -> Node:
    import formualizer

    # The parser gives the text "#N/A" as it gives the error.
    formula = re.sub(r'(?<!")"#([A-Z/0]+[!?]?)"(?!")', r'("#"&"\1")', formula)
    try:
        return dict(formualizer.parse("=" + formula).to_dict())
    except Exception as error:  # formualizer's errors share no base class.
        raise Unsupported from error


def variable(node: Node) -> str:
    return str(node.get("reference") or node.get("name", "")).upper().removeprefix("_XLPM.").strip("[]")
