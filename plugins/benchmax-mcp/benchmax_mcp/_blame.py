"""Whether a reward function raised because of what the model did. If so it gives 0, and is not unscored."""

from __future__ import annotations

import ast
import contextlib
import errno
import json
import os
import re
from pathlib import Path

from benchmax import Rollout
from benchmax.utils import in_thread

from ._workspace import Workspace

_WRONG_FILE = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG)
_NOT_A_NUMBER = re.compile(
    r"(?:could not convert string to float|invalid literal for int\(\) with base \d+): (.*)"
)
_QUOTED_CHARS = 200  # Where `int` cuts the text that its error quotes.


async def is_models(error: Exception, rollout: Rollout) -> bool:
    """True for a server that the model broke, a file that it left out, and words or files of its that do not parse."""
    workspace = rollout.resource(Workspace)
    if await workspace.client._broken_by_model(error):
        return True
    if isinstance(error, OSError):
        name = error.filename if error.errno in _WRONG_FILE else None
        return isinstance(name, str | Path) and Path(name).is_relative_to(workspace.path)
    if (unparsed := _unparsed(error)) is None:
        return False
    content, whole = _squeezed(unparsed[0]), unparsed[1]
    if content == _squeezed(str(rollout.example.ground_truth)):
        return False
    last = rollout.completion[-1].get("content") if rollout.completion else ""
    said = [_squeezed(text) for text in (last or "", rollout.reply, rollout.answer) if isinstance(text, str)]
    if any(text == content if whole else text.startswith(content) for text in said):
        return True
    return await in_thread(_holds, workspace.path, content, whole)


def _unparsed(error: Exception) -> tuple[str | bytes, bool] | None:
    """What a parser was given, and whether the error holds all of it or only the beginning."""
    if isinstance(error, UnicodeDecodeError):
        return error.object, True
    if isinstance(error, json.JSONDecodeError):
        return error.doc, True
    if isinstance(error, ValueError) and (found := _NOT_A_NUMBER.fullmatch(str(error))):
        quoted = found[1]
        cut = [quoted[:-n] + quoted[0] for n in range(1, 11)] if len(quoted) == _QUOTED_CHARS else []
        for candidate in (quoted, *cut):
            with contextlib.suppress(SyntaxError, ValueError):
                return ast.literal_eval(candidate), candidate is quoted
    return None


def _squeezed(content: str | bytes) -> bytes:
    return b"".join((content.encode(errors="replace") if isinstance(content, str) else content).split())


def _holds(path: Path, content: bytes, whole: bool) -> bool:
    """Whether a file in the folder has this content, white space aside."""
    enough = 16 * len(content) + 2**20
    for folder, _, names in os.walk(path):
        for found in filter(os.path.isfile, (Path(folder, name) for name in names)):
            with contextlib.suppress(OSError), open(found, "rb") as file:
                text = _squeezed(file.read(enough))
                if text == content if whole else text.startswith(content):
                    return True
    return False
