"""The `length-penalty` and `tool-budget` plugins. Neither calls a model."""

from collections.abc import Sequence

import attrs

import benchmax
from benchmax_judge._episode import calls_of, text_of, visible_text
from benchmax_judge._errors import require_range


@attrs.define(kw_only=True, eq=False, slots=False)
class LengthPenalty:
    """Takes reward off for what the model writes, in text and tool calls, past an allowance.

    Args:
        free_chars: The characters that cost nothing.
        max_chars: The length at which the whole penalty is due. The default is 8,000 past free_chars.
        penalty: The most that is taken off.
        thinking: Whether thinking counts.
    """

    free_chars: int = 2_000
    max_chars: int | None = None
    penalty: float = 0.2
    thinking: bool = True

    def __attrs_post_init__(self) -> None:
        require_range("free_chars", self.free_chars, 0)
        require_range("penalty", self.penalty, 0)
        if self.max_chars is not None:
            require_range("max_chars", self.max_chars, self.free_chars + 1)

    @benchmax.hookimpl
    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        written = 0
        for message in rollout.completion:
            if message.get("role") != "assistant":
                continue
            written += sum(len(name) + len(arguments) for name, arguments in calls_of(message))
            if self.thinking:
                reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
                written += len(text_of(message)) + len(reasoning)
            else:
                written += len(visible_text(message, rollout))
        span = self.max_chars - self.free_chars if self.max_chars else 8_000
        return {"length_penalty": 0.0 - self.penalty * min(max(written - self.free_chars, 0) / span, 1.0)}


@attrs.define(kw_only=True, eq=False, slots=False)
class ToolBudget:
    """Takes reward off for each tool call past an allowance, failed calls included.

    Args:
        free_calls: The calls that cost nothing.
        cost: What each further call costs.
        penalty: The most that is taken off.
        only: The names of the tools that count. The default is all.
    """

    free_calls: int = 5
    cost: float = 0.05
    penalty: float = 0.5
    only: Sequence[str] = ()

    def __attrs_post_init__(self) -> None:
        for name in ("free_calls", "cost", "penalty"):
            require_range(name, getattr(self, name), 0)
        self._only = {self.only} if isinstance(self.only, str) else set(self.only)

    @benchmax.hookimpl
    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        unknown = self._only - {tool["function"]["name"] for tool in rollout.tool_definitions}
        if unknown and "tools" not in rollout.info:  # Where tools differ by example, another may have it.
            raise benchmax.FatalError(
                f"tool-budget.only names {sorted(unknown)}: there is no such tool here."
            )
        calls = sum(not self._only or call.name in self._only for call in rollout.calls)
        return {"tool_budget": 0.0 - min(self.cost * max(calls - self.free_calls, 0), self.penalty)}
