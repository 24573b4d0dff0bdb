"""Grading a rollout's short answer: by the rules, and then by a plugin that gives second opinions."""

from __future__ import annotations

from collections.abc import Sequence

from .._kernel._answer import text_of
from .._kernel._records import Example
from .._kernel._rollout import Rollout
from .._plumbing._threads import in_thread
from ._match import CORRECT, AnswerMatch, is_too_long, match_answer, match_plainly

REFUSED_FOR = "refused_for"


def _question_of(example: Example) -> str:
    return next((text_of(m.get("content")) for m in reversed(example.messages) if m["role"] == "user"), "")


async def grade_answer(rollout: Rollout, golds: Sequence[str], *, answer: str | None = None) -> AnswerMatch:
    """Grade `rollout.answer`, or `answer`, with `match_answer` and then `second_opinion`.

    A hedge or undone work is noted in `rollout.info["refused_for"]`.
    """
    answer = (rollout.answer or "") if answer is None else answer
    golds = [golds] if isinstance(golds, str) else golds
    match = match_plainly(answer, golds) or await in_thread(
        lambda: match_answer(answer, golds, question=_question_of(rollout.example))
    )
    if match.refused_for:
        rollout.info[REFUSED_FOR] = match.refused_for
    return CORRECT if match.correct or await second_opinion(rollout, answer, golds) else match


async def second_opinion(rollout: Rollout, answer: str | None, golds: Sequence[str]) -> bool:
    """Say whether a plugin accepts an answer that the rules refused. With no such plugin it is False.

    Such a plugin has a method `async def reconsider(rollout, answer, golds) -> bool`. It is not asked about an
    empty or overlong answer, nor when `rollout.info["refused_for"]` is set. Its errors are passed on.
    """
    golds = [golds] if isinstance(golds, str) else golds
    if not answer or not answer.strip() or is_too_long(answer, golds) or rollout.info.get(REFUSED_FOR):
        return False
    for plugin in rollout.env.active_plugins.values():
        if (reconsider := getattr(plugin, "reconsider", None)) and await reconsider(rollout, answer, golds):
            return True
    return False
