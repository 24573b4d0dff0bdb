"""Opening text files as people save them."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from .._kernel._errors import DataError, UsageError
from .._plumbing._limits import MAX_ROW_BYTES

ROW_TOO_LARGE = f"the row is larger than the limit of {MAX_ROW_BYTES >> 20} MiB"
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_BINARY = {
    b"PK\x03\x04": "it is a zip archive or an Excel workbook. Unpack it, or give it a name that ends in .xlsx",
    b"\xd0\xcf\x11\xe0": "it is an old or locked Excel workbook. Save it as xlsx or as CSV UTF-8",
    b"%PDF": "it is a PDF, not a table",
    b"version https://git-lfs": "it is a Git LFS pointer. Run `git lfs pull`",
}


class RowSource(NamedTuple):
    """The file that a row is from. `delimiter` is empty unless that is a table, whose cells are all text."""

    path: Path
    delimiter: str = ""


class LocatedRow(dict[str, Any]):
    """A row that knows its file and line, for error messages."""

    __slots__ = ("origin", "source")
    origin: str
    source: RowSource


def located(row: dict[str, Any], origin: str, source: RowSource) -> LocatedRow:
    result = LocatedRow(row)
    result.origin, result.source = origin, source
    return result


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def check_encoding(name: Any) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name or "?")
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"{name!r} is not a text encoding. Examples are cp1252, shift_jis and gb18030."
        ) from None


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(head) > 1 and (head[0] == 0) != (head[1] == 0):
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8-sig"


@contextlib.contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open a file, gzip or not, by default in the Unicode encoding that it starts with. Line ends are kept."""
    try:
        with contextlib.ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            head = stream.peek(32)
            for magic, cause in _BINARY.items():
                if head.startswith(magic):
                    raise DataError(f"{path}: {cause}.")
            encoding = "utf-8-sig" if encoding and codecs.lookup(encoding).name == "utf-8" else encoding
            yield stack.enter_context(
                io.TextIOWrapper(stream, encoding or _encoding(head), "surrogateescape", newline="")
            )
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{path}: the gzip data is damaged or cut short ({error}).") from error
    except UnicodeError as error:
        raise DataError(f"{path}: the text is damaged or cut short ({error}).") from error
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}.") from error


def require_text(text: str, stream: TextIO, path: Path, first_line: int) -> None:
    if (not text.isascii() or "\0" in text) and (bad := _UNDECODED.search(text)):
        line = first_line + text.count("\n", 0, bad.start())
        expected = "UTF-8 or UTF-16" if stream.encoding.startswith("utf") else stream.encoding
        raise DataError(
            f"{path}, line {line}: this is not {expected} text. Save the file as UTF-8 or, for --data, "
            "name its encoding, as in --encoding cp1252."
            + " If it is such text, remove the NUL character."
            * (bad[0] == "\0")
        )


def read_text(path: Path, max_bytes: int = MAX_ROW_BYTES) -> str:
    """Return the whole of a user's text file with `\\n` as its line ends, or raise DataError."""
    with open_text(path) as stream:
        text = stream.read(max_bytes + 1)
        if stream.buffer.tell() > max_bytes:
            raise DataError(f"{path} is larger than the limit of {max_bytes >> 20} MiB.")
    require_text(text, stream, path, 1)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def numbered_lines(stream: TextIO, path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_ROW_BYTES + 1), ""), 1):
        if len(line) > MAX_ROW_BYTES // 4 and utf8_size(line) > MAX_ROW_BYTES:
            raise DataError(f"{path}, line {number}: {ROW_TOO_LARGE}.")
        require_text(line, stream, path, number)
        yield number, line
