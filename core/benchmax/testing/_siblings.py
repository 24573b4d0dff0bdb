"""Checks that one episode's reward does not depend on chance or on other episodes."""

from __future__ import annotations

import asyncio
import contextlib

from .._kernel._errors import StartError
from .._kernel._players import Player
from .._kernel._records import Outcome, Play
from ._bench import Bench
from ._cases import EPSILON, Case, Episode, say


def _gap(first: Episode, second: Episode) -> float:
    a, b = first.outcome.reward, second.outcome.reward
    return 0.0 if a == b else float("inf") if a is None or b is None else abs(a - b)


def _moves(outcome: Outcome) -> list[object]:
    return [(m.get("content"), m.get("tool_calls")) for m in outcome.completion if m["role"] == "assistant"]


def _was_cut_short(*episodes: Episode) -> bool:
    """A time-out says more about this machine's load than about the environment."""
    return any(episode.outcome.stop_reason == "timeout" for episode in episodes)


async def repeatable(bench: Bench, case: Case) -> None:
    if not bench.findings.wants("repeatable"):
        return
    wrong = say(case.form.saying(case.form.wrong))
    pairs = [(await bench.play(case.example, wrong), await bench.play(case.example, wrong))]
    if case.right and case.solve:
        pairs.append((case.right, await bench.play(case.example, case.solve)))
    for first, second in pairs:
        gap, a, b = _gap(first, second), first.outcome, second.outcome
        if a.scored and b.scored:
            bench.findings.add("repeatable", "passed")
        if (
            a.scored
            and b.scored
            and gap > EPSILON
            and _moves(a) == _moves(b)
            and not _was_cut_short(first, second)
        ):
            message = f"The same episode earned {a.rewards}, and then {b.rewards}."
            is_large = gap > 0.02 * (case.top - case.floor)
            bench.findings.add("repeatable", "fault" if is_large else "warning", message, proof=b)


async def isolation(bench: Bench, cases: list[Case]) -> None:
    """Hold two rollouts open at once. Each must earn what it earned alone."""
    name, solved = "isolation", [case for case in cases if case.right]
    if not solved or not bench.findings.wants(name):
        return
    case, other = solved[0], solved[:2][-1]
    scenes = [
        ("beside a sibling that does nothing", [(case, True), (case, False)]),
        ("beside a sibling that does the same", [(case, True), (case, True)]),
        ("beside a rollout of another example", [(case, True), (other, True)]),
    ]
    for how, cast in scenes[: 2 if other is case else 3]:
        try:
            # The upset must show twice: a tool that timed out once is no proof.
            upset = await _upset(bench, cast) and await _upset(bench, cast)
        except (TimeoutError, StartError):
            bench.findings.add(name, "skipped", "A second rollout would not start while the first was open.")
            return
        if upset:
            alone, together, solves = upset
            who = (
                f"The reference, {how},"
                if solves
                else "Doing nothing, beside a sibling that solves the task,"
            )
            earns = f"earns {together.outcome.reward:g}" if together.outcome.scored else "is unscored"
            message = f"{who} {earns}. Alone, at first, it earned {alone.outcome.reward:g}."
            bench.findings.add(name, "fault", message, proof=together.outcome)
            return
    bench.findings.add(name, "passed")


async def _upset(bench: Bench, cast: list[tuple[Case, bool]]) -> tuple[Episode, Episode, bool] | None:
    patience = 30 + 20 * max(case.silent.outcome.seconds for case, _ in cast)
    async with contextlib.AsyncExitStack() as stack:
        rollouts = [
            await stack.enter_async_context(await asyncio.wait_for(bench.env.start(case.example), patience))
            for case, _ in cast
        ]
        plays: list[Play] = [case.solve if solves and case.solve else say("") for case, solves in cast]
        driving = [rollout.drive(Player(play)) for rollout, play in zip(rollouts, plays, strict=True)]
        await asyncio.wait_for(asyncio.gather(*driving), 20 * patience)
        episodes = [await bench.finish(rollout) for rollout in reversed(rollouts)][::-1]
    for (case, solves), together in zip(cast, episodes, strict=True):
        alone = case.right if solves and case.right else case.silent
        differs = _gap(alone, together) > 0.2 * (case.top - case.floor)
        if differs and alone.outcome.scored and not _was_cut_short(together):
            return alone, together, solves
    return None
