"""Pictures in a row, placed in the prompt at their `<image>` marks."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .._kernel._answer import Message, text_of
from .._kernel._errors import DataError
from .._plumbing._limits import MAX_IMAGE_BYTES, MAX_ROW_BYTES
from ._cells import is_blank, plain_value, unpack_cell
from ._text import ROW_TOO_LARGE

MARK = "<image>"
# The kinds that models' servers take.
_KINDS = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)
_FILE_NAME = re.compile(r"\.(?:png|jpe?g|gif|webp|bmp|tiff?)(?:\?.*)?$", re.IGNORECASE)
_URLS = ("data:image/", "https://", "http://")
_BASE64 = ("iVBORw0KGg", "/9j/", "R0lGOD", "UklGR")


def listed_images(cell: Any) -> list[Any]:
    value = unpack_cell(cell)
    return [item for item in (value if isinstance(value, list | tuple) else [value]) if not is_blank(item)]


def is_picture(value: Any) -> bool:
    """Tell a picture from whatever else a column called `image` may hold, such as a container's name."""
    if isinstance(value, str):
        return value.startswith((_URLS[0], *_BASE64)) or bool(_FILE_NAME.search(value.strip()))
    if isinstance(value, Mapping):
        return any(is_picture(value.get(key)) for key in ("bytes", "path", "url", "image"))
    return isinstance(value, bytes | Path) or hasattr(value, "getbands")


def _url(picture: Any, folder: Path) -> str:
    if isinstance(picture, Mapping):  # The hub's Image type, as Parquet holds it.
        picture = next(filter(None, map(picture.get, ("bytes", "path", "url", "image"))), None)
    if isinstance(picture, str) and picture.startswith(_URLS):
        return picture
    content = _content(plain_value(picture), folder)
    if len(content) > MAX_IMAGE_BYTES:
        raise DataError(f"an image is larger than the limit of {MAX_IMAGE_BYTES >> 20} MiB.")
    if not (kind := _KINDS.match(content)):
        raise DataError(f"the image {picture!r:.60} is not a PNG, JPEG, GIF or WebP file.")
    return f"data:image/{kind.lastgroup};base64,{base64.b64encode(content).decode()}"


def _content(picture: Any, folder: Path) -> bytes:
    if isinstance(picture, str) and picture.startswith(_BASE64) and "." not in picture:
        return base64.b64decode(picture)
    if isinstance(picture, str | Path):
        name = Path(str(picture).strip().replace("\\", "/")).expanduser()
        if not (path := next((path for path in (folder / name, name) if path.is_file()), None)):
            raise DataError(f"there is no image file {folder / name}.")
        with path.open("rb") as file:
            return file.read(MAX_IMAGE_BYTES + 1)
    if hasattr(picture, "getbands"):  # Pillow's, which is how the hub's images come.
        saved, kind = io.BytesIO(), "JPEG" if picture.format == "JPEG" else "PNG"
        picture = picture if picture.mode in ("1", "L", "P", "RGB", "RGBA") else picture.convert("RGB")
        picture.save(saved, kind, quality=95)
        return saved.getvalue()
    return picture if isinstance(picture, bytes) else b""


def with_images(messages: list[Message], pictures: list[Any], folder: Path) -> list[Message]:
    """Put each picture at its mark. With no marks, they go before the text of the user's first turn."""
    parts = [part for m in messages if isinstance(m.get("content"), list) for part in m["content"]]
    if any(part.get("type") == "image_url" for part in parts):
        return messages  # The data or the environment has placed them itself.
    asking = [n for n, message in enumerate(messages) if message["role"] == "user"]
    texts = {n: _marked_text(messages[n].get("content")) for n in asking}
    marks = sum(text.count(MARK) for text in texts.values())
    if not marks and pictures and asking:
        texts[asking[0]] = MARK * len(pictures) + texts[asking[0]]
    elif marks != len(pictures):
        raise DataError(f"the prompt has {marks} {MARK} marks, and the row has {len(pictures)} images.")
    urls = [_url(picture, folder) for picture in pictures]
    if 3 * sum(map(len, urls)) > 4 * MAX_ROW_BYTES:
        raise DataError(f"with its images, {ROW_TOO_LARGE}.")
    unplaced = iter(urls)
    return [
        message | {"content": list(_parts(texts[n], unplaced))} if MARK in texts.get(n, "") else message
        for n, message in enumerate(messages)
    ]


def _marked_text(content: Any) -> str:
    """Return a turn's text. TRL's data marks the place of a picture with a part of the type `image`."""
    if not isinstance(content, list):
        return text_of(content)
    return "".join(MARK if part.get("type") == "image" else part.get("text") or "" for part in content)


def _parts(text: str, urls: Iterator[str]) -> Iterator[dict[str, Any]]:
    for position, piece in enumerate(text.split(MARK)):
        if position:
            yield {"type": "image_url", "image_url": {"url": next(urls)}}
        if piece.strip():
            yield {"type": "text", "text": piece}
