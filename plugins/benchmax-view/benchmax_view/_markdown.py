"""Markdown and LaTeX as a tree that the page builds elements from.

A node is text, or a list of a tag, its attributes and its children. No tag or attribute comes from the text
unless it is listed here. Links, images and HTML stay as they were typed.
"""

from __future__ import annotations

import html
import re
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

Node = str | list[Any]

MAX_CHARS = 20_000
_MARKUP = re.compile(r"[*`$|]|\\[(\[]|^ *(?:#|>|- |\d+\. )", re.MULTILINE)
# Between single dollar signs, a formula has no space at either end and no digit after it: "$5 and $6" is money.
_FORMULA = re.compile(
    r"\$\$(?P<a>.{1,1000}?)\$\$|\\\[(?P<b>.{1,1000}?)\\\]|\\\((?P<c>.{1,1000}?)\\\)"
    r"|\$(?P<d>(?!\s)[^$\n]{1,1000}(?<![\s\\]))\$(?!\d)",
    re.DOTALL,
)
# These define macros, which can grow without end, or they hide text or name an address.
_REFUSED = re.compile(
    r"\\(?:def|(?:re)?new[ce]|Declare|[hv]?phantom|href|smash|[lrc]lap|math[lrc]lap)|(?<!\\)%"
)
_MATH_TAGS = frozenset(
    {"math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mfrac", "msqrt", "mroot", "mstyle", "menclose"}
    | {"msub", "msup", "msubsup", "munder", "mover", "munderover", "mtable", "mtr", "mtd"}
)
_MATH_ATTRIBUTES = (
    "display",
    "displaystyle",
    "mathvariant",
    "stretchy",
    "fence",
    "form",
    "accent",
    "linethickness",
)
_TAGS = frozenset(
    {"p", "ul", "ol", "li", "blockquote", "em", "strong", "table", "thead", "tbody", "tr", "th", "td"}
)


def _read_formula(state: StateInline, silent: bool) -> bool:
    if not (match := _FORMULA.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.content, token.markup = match[str(match.lastgroup)], match[0]
        token.info = "block" if match.lastgroup in ("a", "b") else "inline"
    state.pos = match.end()
    return True


_PARSER = MarkdownIt("zero").enable(
    ["backticks", "blockquote", "code", "emphasis", "fence", "heading", "list", "newline", "table"]
)
_PARSER.inline.ruler.before("backticks", "formula", _read_formula)


def formatted(text: str) -> list[Node] | None:
    """Return the nodes of a text, or None if it is too long or has nothing to format."""
    if len(text) > MAX_CHARS or not _MARKUP.search(text):
        return None
    try:
        tokens = _PARSER.parse(text)
        every = [*tokens, *(child for token in tokens for child in token.children or ())]
        is_plain = all(token.tag in ("", "p", "br") for token in every)
        return None if is_plain or _loses_text(text, tokens) else _children(SyntaxTreeNode(tokens))
    except RecursionError:
        return None


def _loses_text(text: str, tokens: list[Token]) -> bool:
    """The parser drops a table's surplus cells and what is nested too deeply. Nothing may be hidden."""
    kept = "".join(token.content + token.info for token in tokens)
    return sum(map(str.isalnum, kept)) < sum(map(str.isalnum, text))


def _children(parent: SyntaxTreeNode) -> list[Node]:
    return [node for child in parent.children for node in _nodes(child)]


def _nodes(node: SyntaxTreeNode) -> list[Node]:
    match node.type:
        case "text":
            return [node.content]
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "code_inline":
            return [["code", {}, node.content]]
        case "fence" | "code_block":
            return [["pre", {"data-language": node.info}, node.content]]
        case "formula":
            return [_formula(node)]
        case "heading":
            return [["h3", {}, *_children(node)]]
        case "em" | "strong" if "_" in node.markup or _follows_a_word(node):  # As in __init__ and 2*3*4.
            return [node.markup, *_children(node), node.markup]
    number = {"value": node.info} if node.tag == "li" and node.info else {}
    return [[node.tag, number, *_children(node)]] if node.tag in _TAGS else _children(node)


def _follows_a_word(node: SyntaxTreeNode) -> bool:
    before = node.previous_sibling
    return before is not None and before.type == "text" and bool(re.search(r"[0-9A-Za-z)]\Z", before.content))


def _formula(node: SyntaxTreeNode) -> Node:
    if _REFUSED.search(node.content):
        return node.markup
    try:
        return _math(convert_to_element(node.content, display=node.info))
    except Exception:  # It has many errors of its own for bad LaTeX, and no base class for them.
        return node.markup


def _math(element: Element) -> Node:
    attributes = {name: element.get(name) for name in _MATH_ATTRIBUTES if name in element.attrib}
    text = [html.unescape(element.text)] if element.text else []
    return [element.tag if element.tag in _MATH_TAGS else "mrow", attributes, *text, *map(_math, element)]
