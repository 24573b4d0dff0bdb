"""The tools that a run's reference player needs, kept with the run for readers that load no environment."""

from __future__ import annotations

import contextlib

from .._plumbing._files import replacing
from .._plumbing._json import dumps, loads
from ._reader import Run

_FILE = "reference_tools.json"
ToolsByPart = dict[str | None, frozenset[str]]


def save_reference_tools(run: Run, needed: ToolsByPart) -> None:
    """A folder that cannot be written to goes without."""
    parts = [{"part": part, "tools": sorted(tools)} for part, tools in needed.items()]
    with contextlib.suppress(OSError), replacing(run.folder / _FILE) as draft:
        draft.write_bytes(dumps({"digest": run.meta.get("digest"), "parts": parts}))


def reference_tools(run: Run) -> ToolsByPart:
    """Return nothing if the file is missing or unreadable, or was written for another environment."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        saved = loads((run.folder / _FILE).read_bytes())
        if saved["digest"] == run.meta.get("digest"):
            return {item["part"]: frozenset(map(str, item["tools"])) for item in saved["parts"]}
    return {}
