"""The options that the plugin and the `mcp` environment share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from benchmax.utils import make_temporary_folder

from ._workspace import remove_tree


@attrs.frozen(kw_only=True)
class Settings:
    allow: Sequence[str] | None
    warm: int = attrs.field(validator=[attrs.validators.ge(0), attrs.validators.le(1024)])
    call_timeout_seconds: float = attrs.field(validator=attrs.validators.gt(0))
    start_timeout_seconds: float = attrs.field(validator=attrs.validators.gt(0))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = make_temporary_folder("benchmax-mcp")
    try:
        yield folder
    finally:
        remove_tree(folder)
