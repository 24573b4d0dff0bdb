"""What one cell holds: nothing, text, or a list or an object that was printed into it."""

from __future__ import annotations

import ast
import contextlib
import datetime
import math
import re
from decimal import Decimal
from typing import Any

from .._kernel._errors import DataError
from .._plumbing._json import dumps, loads

_STRUCTURE = re.compile(
    r"""\[\s*(?:["']|\{\s*["']|\[\s*["']|np\.\w+\(|array\(|list\().*\]|\[\]"""
    r"""|\{\s*["'].*\}|\{\}|\(\s*["'].*["'],?\s*\)|array\(\[.*\)""",
    re.DOTALL,
)
# NumPy puts only space between items, where Python would join two strings into one.
_ITEM_END = re.compile(r"""('(?>(?:[^'\\]++|\\.)*)'|"(?>(?:[^"\\]++|\\.)*)"|[})\]])(\s+(?=["'{\[\w]))?""")


class WrittenFloat(float):
    """A number in a JSON file that remembers its digits, since the answer `1.10` is not `1.1`."""

    text: str

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def parse_float(text: str) -> float:
    """Read a JSON number, and keep its text if a float would lose a last zero or many digits."""
    if (text[-1] != "0" or text[-2] == ".") and len(text) < 23:
        return float(text)
    number = WrittenFloat(text)
    number.text = text if "e" not in text.lower() else cell_text(float(text))
    return number


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def cell_text(value: Any) -> str:
    """Write a value as a person would type it: no exponent, and no time of day for a date."""
    if isinstance(value, str):
        return value
    if is_blank(value):
        return ""
    if isinstance(value, WrittenFloat):
        return value.text
    if isinstance(value, float | Decimal):
        return format(Decimal(str(value)), "f")
    if isinstance(value, datetime.datetime):
        return str(value.replace(tzinfo=None)).removesuffix(" 00:00:00")
    return dumps(value).decode() if isinstance(value, list | dict) else str(value)


class _AsLiterals(ast.NodeTransformer):
    """Turns `array([...], dtype=object)`, `np.str_('a')`, `nan`, tuples and sets into JSON's own kinds."""

    def visit_Call(self, node: ast.Call) -> Any:
        name = ast.unparse(node.func)
        wraps = node.args and (name in ("array", "list") or name.startswith("np."))
        return self.visit(node.args[0]) if wraps else node

    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(None) if node.id == "nan" else node

    def visit_Constant(self, node: ast.Constant) -> Any:
        if node.value is Ellipsis:
            raise ValueError("the list was cut short when it was printed")
        return node

    def visit_Tuple(self, node: ast.Tuple | ast.Set) -> Any:
        return ast.List([self.visit(item) for item in node.elts], ast.Load())

    def visit_Set(self, node: ast.Set) -> Any:
        return self.visit_Tuple(node)


def unpack_cell(cell: Any) -> Any:
    """Return the list or object that a cell spells as JSON, or as pandas and NumPy print it; otherwise the cell.

    A list of bare numbers stays text, since `[1, 2]` may be an interval. A damaged list raises DataError.
    """
    if not (isinstance(cell, str) and _STRUCTURE.fullmatch(text := cell.strip())):
        return cell
    if "'" not in text[:3]:
        with contextlib.suppress(ValueError):
            return loads(text, parse_float)
    try:
        source = _ITEM_END.sub(lambda end: end[1] + "," * bool(end[2]), text)
        value = ast.literal_eval(_AsLiterals().visit(ast.parse(source, mode="eval")))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if text.startswith("("):
            return cell
        raise DataError(
            f"{text[:80]!r} looks like a list or an object, but cannot be read as one. Write it as JSON"
        ) from None
    return value if isinstance(value, list | dict) else cell


def plain_value(value: Any) -> Any:
    """Turn the arrays and numbers of NumPy, which rows made from a data frame hold, into Python's own."""
    if not hasattr(value, "tolist"):
        return value
    return float(str(value)) if type(value).__name__ in ("float16", "float32") else value.tolist()
