"""How an episode ends, and what the `finish_reason` of each known server means for it."""

from __future__ import annotations

import enum

from ._errors import EndpointError


class StopReason(enum.StrEnum):
    FINISHED = "finished"
    MAX_TURNS_EXCEEDED = "max_turns_exceeded"
    TOOL_BUDGET_EXCEEDED = "tool_budget_exceeded"
    OUTPUT_EXCEEDED = "output_exceeded"
    CONTEXT_EXCEEDED = "context_exceeded"
    TIMEOUT = "timeout"
    CONTENT_FILTER = "content_filter"
    REPETITION = "repetition"
    MALFORMED_CALL = "malformed_call"
    AGENT_CRASHED = "agent_crashed"


_WORDS = {
    None: "stop stop_sequence stop_token stopped end end_turn end_of_turn end_of_text eos eos_token eot "
    "complete completed done finished normal none null tool_calls tool_call tool_use function_call",
    StopReason.OUTPUT_EXCEEDED: "length max_tokens max_length max_new_tokens max_output_tokens "
    "max_completion_tokens token_limit",
    StopReason.CONTEXT_EXCEEDED: "model_length model_context_window_exceeded context_length "
    "context_length_exceeded context_window_exceeded",
    StopReason.CONTENT_FILTER: "content_filtered refusal safety image_safety sensitive recitation blocklist "
    "prohibited_content spii guardrail_intervened error_toxic",
    StopReason.REPETITION: "repeat repetition_detected repetition_truncation",
    StopReason.MALFORMED_CALL: "malformed_function_call malformed_tool_use malformed_model_output "
    "unexpected_tool_call too_many_tool_calls function_call_filter",
    StopReason.AGENT_CRASHED: "",
}
# A stop reason's own name is an ending too, so that a replay can end a turn as the stored one ended.
ENDINGS = {word: reason for reason, words in _WORDS.items() for word in (reason or "", *words.split())}


def read_ending(finish_reason: object) -> StopReason | None:
    """Return what cut a reply short, or None if it is whole. Raise EndpointError for an unknown ending."""
    if isinstance(finish_reason, str) and finish_reason in ENDINGS:
        return ENDINGS[finish_reason]
    # Gemini adds the detail after a colon, as in "content_filter: RECITATION".
    word = str(finish_reason).partition(":")[0].strip().lower().replace("-", "_")
    if word not in ENDINGS:
        raise EndpointError(f"The generation ended with {finish_reason!r:.100}, which is no known ending.")
    return ENDINGS[word]
