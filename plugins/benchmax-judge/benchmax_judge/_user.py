"""The `simulated-user` plugin: a model plays the other side of the conversation."""

import json

import attrs

import benchmax
from benchmax_judge import _prompts
from benchmax_judge._asking import Question
from benchmax_judge._episode import steps_of
from benchmax_judge._errors import Filtered, require_range
from benchmax_judge._plugin import JudgePlugin
from benchmax_judge._reply import Json
from benchmax_judge._text import Steps


@attrs.define(kw_only=True, eq=False, slots=False)
class SimulatedUser(JudgePlugin):
    """A model answers as the user whenever the policy ends a turn with no tool call.

    It sees what a user would: no system prompt, thinking, tool traffic or ground truth.

    Args:
        persona: Who the user is and how they write.
        scenario_column: The column of the data that holds what only the user knows.
        max_replies: The most messages that the user adds to one rollout.
        stop_on_answer: End the talk once the policy has given an <answer>.
    """

    persona: str = "You want the request in your first message met, and you write briefly."
    scenario_column: str = "scenario"
    max_replies: int = 3
    stop_on_answer: bool = True

    def __attrs_post_init__(self) -> None:
        require_range("max_replies", self.max_replies, 1)
        self._connect("simulated-user")

    @benchmax.hookimpl
    async def respond(self, rollout: benchmax.Rollout) -> str | None:
        replies = rollout.state.get("simulated_user_replies", 0)
        if replies >= self.max_replies or (self.stop_on_answer and rollout.answer is not None):
            return None
        steps = steps_of(rollout.messages, rollout)
        spoken = [s for s in steps if s["role"] in ("user", "assistant") and "text" in s]
        with rollout.waiting():
            try:
                message = await self._next(rollout, spoken)
            except Filtered:
                # If the prompt passes alone, the policy is to blame, and the user walks away.
                opening = rollout.messages[: rollout.prompt_length]
                await self._next(
                    rollout, [step for step in steps_of(opening, rollout) if step["role"] == "user"]
                )
                return None
        rollout.state["simulated_user_replies"] = replies + 1
        return message

    async def _next(self, rollout: benchmax.Rollout, conversation: list[Json]) -> str | None:
        document: Json = {"conversation": Steps(conversation)}
        if (scenario := rollout.example.info.get(self.scenario_column)) is not None:
            document["scenario"] = (
                scenario if isinstance(scenario, str) else json.dumps(scenario, default=str)
            )
        question = Question(
            instructions=_prompts.user(self.persona),
            document=document,
            schema=_prompts.schema(done={"type": "boolean"}, message={"type": "string"}),
            key="done",
            read=_message,
        )
        return await self._judge._asker.ask(question, [rollout])


def _message(verdict: Json) -> str | None:
    if verdict["done"] is True:
        return None
    message = verdict.get("message")
    if verdict["done"] is not False or not isinstance(message, str) or not message.strip():
        raise ValueError('"done" must be true, or false with a message')
    return message
