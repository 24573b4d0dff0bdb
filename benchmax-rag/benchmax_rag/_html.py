"""HTML as the text a reader sees."""

from __future__ import annotations

from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

_UNSEEN = (
    "script, style, template, noscript, nav, svg, iframe, [hidden], "
    '[style*="display:none"], [style*="display: none"]'
)
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dl", "dt"),
    *("figcaption", "figure", "footer", "header", "hr", "li", "main", "ol", "p", "pre", "section"),
    *("summary", "table", "tr", "ul", *_HEADINGS),
}
# Private-use marks that stand for structure until a line is complete.
_BREAK, _CELL = "\ue000", "\ue001"


def html_lines(html: str | bytes, *, drop: str = "") -> list[tuple[int, str]]:
    """A page as ``(level, text)`` lines: 1 to 6 for a heading, 0 for anything else.

    A paragraph, a list item or a table row is one line, with `` | `` between cells. Scripts, navigation,
    hidden elements and whatever matches the CSS selector ``drop`` are left out. Bytes are read in the charset that
    they declare.
    """
    tree = LexborHTMLParser(html, encoding=True)
    if tree.body is None:
        return []
    dropped = {node.mem_id for node in tree.body.css(f"{_UNSEEN}, {drop}" if drop else _UNSEEN)}
    return [(level, text) for level, text in _lines(tree.body, dropped) if text.strip("- ")]


def _lines(body: LexborNode, dropped: set[int]) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    rows = 0
    # An explicit stack, since pages nest deeper than Python recurses. A string stands for a closing tag.
    stack: list[LexborNode | str] = [body]
    while stack:
        node = stack.pop()
        closing = isinstance(node, str)
        if isinstance(node, str):
            tag = node
        elif node.is_text_node:
            parts.append(node.text_content or "")
            continue
        elif not node.is_element_node or node.mem_id in dropped:
            continue
        else:
            tag = node.tag or ""
            if tag == "math":
                parts.append(node.attributes.get("alttext") or node.text())
                continue
            stack.append(tag)
            stack.extend(reversed(list(node.iter(include_text=True))))
        if tag == "tr" and closing:
            rows -= 1
        if tag in ("td", "th"):
            parts.append(_CELL)
        elif tag == "sup" and not closing and parts and parts[-1][-1:].isdigit():
            parts.append("^")  # Or 10<sup>3</sup> would read as 103.
        elif tag in _BLOCKS and rows:
            parts.append(_BREAK)
        elif tag == "pre" and closing:
            yield 0, "".join(parts).replace(_BREAK, "\n").replace(_CELL, " ").strip("\n")
            parts.clear()
        elif tag in _BLOCKS and (closing or parts != ["- "]):
            yield _HEADINGS.get(tag, 0) if closing else 0, _joined(parts)
            parts = ["- "] if tag == "li" and not closing else []
        if tag == "tr" and not closing:
            rows += 1
    yield 0, _joined(parts)


def _joined(parts: list[str]) -> str:
    cells = (
        "; ".join(filter(None, (" ".join(piece.split()) for piece in cell.split(_BREAK))))
        for cell in "".join(parts).split(_CELL)
    )
    return " | ".join(filter(None, cells))
