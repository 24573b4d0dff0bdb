"""Finding the code in a reply that is written in Markdown."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection

_FENCE = re.compile(r"(?<!`)`{3,}")
_LABEL = re.compile(r"[ \t]{0,9}([\w+#-]{0,30})[ \t]{0,9}\r?\n")


def last_fenced_block(text: str, languages: Collection[str]) -> str | None:
    """Return the last block in backticks that is labelled with one of `languages`, or not labelled.

    Fences may share a line with prose or code, as models write them. A block that never closes runs to the end.
    """
    found, position = None, 0
    while opening := _FENCE.search(text, position):
        label = _LABEL.match(text, opening.end())
        start = label.end() if label else opening.end()
        end = _closing(text, start, opening[0], spans_lines=bool(label))
        position, block = end + len(opening[0]), text[start:end]
        if not label:  # All on one line, as in ```sql SELECT 1```.
            first, _, rest = block.strip().partition(" ")
            block = rest if first.lower() in languages else block.strip()
        if block.strip() and (not label or label[1].lower() in ("", *languages)):
            # A block inside a list item is indented with its fence.
            margin = text[max(opening.start() - 9, 0) : opening.start()].rpartition("\n")[2]
            found = textwrap.dedent(block) if margin.isspace() else block
    return found and found.rstrip()


def _closing(text: str, start: int, fence: str, *, spans_lines: bool) -> int:
    """Where the block ends. Backticks in the middle of a line, as in a string, close only a one-line block."""
    at = text.find(fence, start)
    while spans_lines and at >= 0:
        before, after = text[max(at - 9, 0) : at], text[at + len(fence) : at + len(fence) + 9]
        if before.rstrip(" \t").endswith("\n") or not after.partition("\n")[0].strip():
            break
        at = text.find(fence, at + len(fence))
    return at if at >= 0 else len(text)
