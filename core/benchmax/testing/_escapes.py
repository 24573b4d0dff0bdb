"""Odd input from the model. None of it may leave a rollout unscored."""

from __future__ import annotations

import asyncio
import collections
import time
from typing import Any

from .._kernel._rollout import Rollout
from ._arguments import odd_arguments
from ._bench import Bench
from ._calls import calling
from ._cases import Case, Episode, say

_CALL_SECONDS = 60
_COSTLY_SECONDS = 0.2
_ODD_ANSWERS = [
    "{0} %s \\ ([\"' é字🙂\x00\u202e",
    "1/0",
    "nan",
    "9" * 5000,
    "null",
    "[" * 2000,
    "1e999",
    "-inf",
    "²",
    "[]",
    '{"a": {}}',
    "1,2\n3",
    "x " * 100_000,
]


async def odd_answers(bench: Bench, cases: list[Case]) -> None:
    if not bench.findings.wants("odd-answers"):
        return
    plays = []
    for case in cases[:2] if cases[0].tried is not None else cases[:1]:
        is_read = case.tried is not None or not case.right
        replies = [case.form.saying(answer) for answer in _ODD_ANSWERS[: None if is_read else 3]]
        replies += ["I do not know.", "<answer>"]
        plays += [(case, case.answering(reply)) for reply in replies] + [(case, say(""))]
    if any(episode.outcome.scored for episode in await bench.each(plays, lambda pair: bench.trial(*pair))):
        bench.findings.add("odd-answers", "passed")


async def costly_answers(bench: Bench, case: Case) -> None:
    """Send a power that is slow to work out but ends. A grader that does so here would hang on a larger one.

    Only this process's CPU counts: a worker process can be killed, and a busy machine adds nothing.
    """
    name = "costly-answers"
    if not bench.findings.wants(name):
        return
    if case.tried is None and case.right:
        bench.findings.add(name, "skipped", "The reward does not read the answer.")
        return

    async def cost(answer: str) -> tuple[float, Episode]:
        began = time.process_time()
        episode = await bench.trial(case, say(case.form.saying(answer)))
        return time.process_time() - began, episode

    bench.findings.add(name, "passed")
    for power in ("7**{}", "7^{}", "7^{{{}}}"):
        for _attempt in range(2):  # Once may be an import, or a garbage collection.
            (cheap, _), (dear, episode) = await cost(power.format(3)), await cost(power.format(3_000_000))
            if dear < 2 * cheap + _COSTLY_SECONDS:
                break
        else:
            message = f"This answer takes {dear:.1f} s of CPU to grade. A larger power would hang the run."
            bench.findings.add(name, "warning", message, proof=episode.outcome)
            return


async def odd_calls(bench: Bench, case: Case) -> None:
    """Calls share a rollout until it ends. One that fails is played again alone, for a short proof."""
    name, definitions = "odd-arguments", case.silent.tools
    if not bench.findings.wants(name):
        return
    if not definitions:
        bench.findings.add(name, "skipped", "There are no tools.")
        return
    working = (
        {call.name: call.arguments for call in case.right.calls if not call.is_error} if case.right else {}
    )
    reply = case.form.saying(case.form.wrong)

    async def attempt(function: dict[str, Any]) -> None:
        tool = function["name"]
        waiting = collections.deque(odd_arguments(function["parameters"], working.get(tool)))
        made: list[tuple[str, Any]] = []

        async def play(rollout: Rollout) -> str:
            made.clear()
            while waiting and not rollout.done:
                made.append((tool, waiting.popleft()))
                await asyncio.wait_for(rollout.call(*made[-1]), _CALL_SECONDS)
                if rollout.stop_reason == "tool_budget_exceeded" and len(made) > 1:
                    waiting.appendleft(made.pop()[1])
            return reply

        while waiting:
            made.clear()
            episode = await bench.score(case, await bench.play(case.example, play))
            if not made:
                return
            if episode.outcome.scored or (episode.outcome.error or {}).get("stage") == "player":
                continue
            for calls in [made[-1:], *([call] for call in made[:-1]), list(made)]:
                if not (episode := await bench.play(case.example, calling(calls, reply))).outcome.scored:
                    bench.escaped(episode, name)
                    return

    await bench.each([definition["function"] for definition in definitions], attempt)
    bench.findings.add(name, "passed")
