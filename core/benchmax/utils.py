"""Plumbing that plugins share with the core, so that there is one of each mechanism."""

from ._answers._fences import last_fenced_block
from ._data._cells import unpack_cell
from ._data._text import read_text
from ._kernel._answer import split_thinking, text_of
from ._kernel._records import from_fields
from ._kernel._tokens import extend as extend_segments
from ._kernel._tool_calls import make_call
from ._loading._plugins import load_named
from ._models._completions import read_usage
from ._models._mcp_server import answer_mcp
from ._models._refusals import outage_of, retry_after
from ._plumbing._clock import TimeLimit, clock_stopped
from ._plumbing._files import make_temporary_folder, replacing
from ._plumbing._loops import LoopThread, await_on, on_home_loop, run_sync, wait_on
from ._plumbing._threads import in_thread

__all__ = [
    "LoopThread",
    "TimeLimit",
    "answer_mcp",
    "await_on",
    "clock_stopped",
    "extend_segments",
    "from_fields",
    "in_thread",
    "last_fenced_block",
    "load_named",
    "make_call",
    "make_temporary_folder",
    "on_home_loop",
    "outage_of",
    "read_text",
    "read_usage",
    "replacing",
    "retry_after",
    "run_sync",
    "split_thinking",
    "text_of",
    "unpack_cell",
    "wait_on",
]
