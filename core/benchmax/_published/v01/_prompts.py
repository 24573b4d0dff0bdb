"""`benchmax.prompts.tools`: tools as text."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from ..._models._text_tools import describe_tools
from ._types import ToolDefinition


def mcp2openai(mcp_tool: ToolDefinition) -> dict[str, Any]:
    schema = dict(mcp_tool.input_schema or {})
    schema["required"] = schema.get("required") or []
    function = {"name": mcp_tool.name, "description": mcp_tool.description, "parameters": schema}
    return {"type": "function", "function": function | {"strict": False}}


def render_tools_prompt(tool_definitions: Sequence[ToolDefinition], system_message: str = "") -> str:
    tools = list(map(mcp2openai, tool_definitions))
    return f"{system_message}\n\n{describe_tools(tools)}".lstrip() if tools else system_message


def parse_hermes_tool_call(text: str) -> list[Any]:
    """Return the calls in a text, or none at all if one is not JSON. Rewards count on that strictness."""
    try:
        return list(map(json.loads, re.findall("(?s)<tool_call>(.*?)</tool_call>", text)))
    except ValueError:
        return []
