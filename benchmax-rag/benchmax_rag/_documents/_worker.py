"""The process that parses documents, so that one which crashes or never ends costs only itself.

It reads a JSON list of a file's path and its CPU seconds from each line, and answers with two lines of JSON:
a ``Verdict``, and the blocks.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from pathlib import Path

import msgspec

from ._blocks import Block, Unreadable, Verdict
from ._office import read_slides, read_word
from ._pdf import read_pdf

MAX_MEMORY_BYTES = 4 * 2**30
MAX_CHARS = 64 * 2**20


def _convert(path: Path, data: bytes) -> tuple[Verdict, list[Block]]:
    unread: list[int] = []
    try:
        if not data:
            raise Unreadable("is empty")
        if path.suffix.lower() == ".pdf":
            blocks, unread = read_pdf(data)
        else:
            blocks = read_slides(data) if path.suffix.lower() == ".pptx" else read_word(data)
    except Unreadable as error:
        return Verdict(str(error)), []
    except MemoryError:
        return Verdict(f"needs more than the limit of {MAX_MEMORY_BYTES >> 30} GiB of memory"), []
    except Exception as error:  # Each parser has many ways to say this.
        return Verdict(f"is damaged ({str(error)[:100] or type(error).__name__})"), []
    blocks = [block for block in blocks if block.text or block.rows]
    if not blocks:
        return Verdict(
            "is scanned, or its fonts hide its text. Put it through OCR" if unread else "has no text"
        ), []
    if (
        sum(len(block.text) + sum(len(cell) for row in block.rows for cell in row) for block in blocks)
        > MAX_CHARS
    ):
        return Verdict(f"has more than the limit of {MAX_CHARS >> 20} MiB of text"), []
    return Verdict(unread_pages=unread), blocks


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A parser may print.
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if not 0 <= soft < MAX_MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies.write(b"ready\n")
    replies.flush()
    for line in sys.stdin:
        name, seconds = json.loads(line)
        if sys.platform != "win32":
            # The signal ends the process even inside native code. CPU time is the same on a busy machine.
            signal.setitimer(signal.ITIMER_PROF, seconds)
        replies.write(msgspec.json.Encoder().encode_lines(_convert(Path(name), Path(name).read_bytes())))
        replies.flush()


if __name__ == "__main__":
    main()
