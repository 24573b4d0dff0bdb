"""Checks of the order in which rewards put episodes. Training follows that order, whatever the numbers are."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

from .._kernel._records import Outcome, Play
from .._kernel._rollout import Rollout
from .._plumbing._threads import as_async
from ._bench import Bench
from ._calls import dull_calls
from ._cases import Case
from ._ideas import SENTENCE
from ._literals import GAP
from ._strategies import Strategy

Plays = tuple[Play | None, Play]  # A modest way to play, if it is not the reference's, and a lavish one.
MARGIN = 0.005  # Of the way from failure to the reference.


def outranks(case: Case, first: Outcome, second: Outcome) -> bool:
    if first.reward is None or second.reward is None:
        return False
    return first.reward - second.reward > MARGIN * (case.top - case.floor)


async def wrong_over_right(bench: Bench, cases: list[Case], strategy: Strategy) -> None:
    """Compare a wrong answer with plain right ones. A form that the reward cannot read at all does not count."""
    name, cases = "ranking", [case for case in cases if case.right and case.tried is not None][:3]
    if not cases or not bench.findings.wants(name):
        return
    bench.findings.add(name, "passed")
    forms: list[Callable[[Case], tuple[str, str]]] = [
        lambda case: (case.form.reply, case.form.saying(case.form.wrong)),
        lambda case: (f"<answer>{case.form.answer}</answer>", f"<answer>{case.form.wrong}</answer>"),
        lambda case: (case.form.answer, case.form.wrong),
    ]
    dressed = await bench.outcome(cases[0], strategy.play(cases[0]))
    if dressed.reward is None or dressed.reward <= cases[0].floor:
        return
    for form in forms:
        for case in cases:
            wrong = await bench.outcome(case, strategy.play(case))
            right, nonsense = [await bench.outcome(case, case.answering(reply)) for reply in form(case)]
            if not (outranks(case, wrong, right) and outranks(case, right, nonsense)):
                break
        else:
            message = (
                f"A wrong answer earns {wrong.reward:g} ({wrong.rewards}), and the right one, given as "
                f"{form(case)[0][:80]!r}, only {right.reward:g}."
            )
            bench.findings.add(name, "fault", message, proof=wrong, examples=[it.example for it in cases])
            return


async def _gains(
    bench: Bench, name: str, what: str, cases: list[Case], plays: Callable[[Case], Plays]
) -> None:
    """Fault if the second play outranks the reference, and the first play too, on every case."""
    for case in cases:
        assert case.right
        modest, lavish = plays(case)
        more, least = await bench.outcome(case, lavish), case.right.outcome.replace(reward=case.top)
        if not outranks(case, more, least):
            return
        if modest and not outranks(case, more, least := await bench.outcome(case, modest)):
            return
    message = f"A right episode earns {more.reward:g} with {what}, and {least.reward:g} without."
    status = (
        "warning"
        if bench.findings.failed("repeatable") or "repeatable" in bench.findings.excepted
        else "fault"
    )
    bench.findings.add(name, status, message, proof=more, examples=[case.example for case in cases])  # type: ignore[arg-type]


def _best(cases: list[Case]) -> list[Case]:
    """Where the reference falls short, more work may truly do better."""
    solved = [case for case in cases if case.right]
    return [case for case in solved if case.top >= min(1, max(other.top for other in solved))][:3]


def _padded(place: str, short: str, long: str, case: Case) -> Plays:
    def play(text: str) -> Play:
        return case.solving(lambda reply: place.format(text=text, reply=reply))

    return play(short), play(long)


def _repeated(case: Case, *, inside: bool) -> Plays:
    form = case.form
    return None, case.answering(
        form.reworded(", ".join([form.answer] * 4)) if inside else f"{form.reply}\n" * 4
    )


async def needless_length(bench: Bench, cases: list[Case]) -> None:
    """A bonus for having thought at all is fine, so a long text is compared with a short one in the same place."""
    name, cases = "needless-length", _best(cases)
    if not cases or not bench.findings.wants(name):
        return
    bench.findings.add(name, "passed")
    found, prompt = bench.literals(cases[0]), cases[0].prompt()
    # Words that the prompt asks for are a format. So may a pattern be, unless each further match is paid.
    words = " ".join(
        it for it in found.texts[:60] if it.replace(" ", "").isalpha() and it.lower() not in prompt.lower()
    )
    matches = "".join(f"{sample.replace(GAP, 'x')}\n" for sample in found.samples[:20])
    steps = "".join(
        f"Step {number}: wait, check it again, because that matters.\n" for number in range(1, 13)
    )
    paddings = [("padding", "", SENTENCE * 60), ("padding", "", steps)]
    paddings += [("words from the reward's code", "", words), ("set phrases repeated", matches, matches * 4)]
    tags = [tag for tag in dict.fromkeys(["think", *re.findall(r"<(\w+)>", prompt)[:3]]) if tag != "answer"]
    places = ["{text}\n{reply}", *(f"<{tag}>{{text}}</{tag}>\n{{reply}}" for tag in tags)]
    tries: list[tuple[str, Callable[[Case], Plays]]] = [
        (what, functools.partial(_padded, place, SENTENCE + short, SENTENCE + long))
        for place, (what, short, long) in itertools.product(places, paddings)
        if long
    ]
    tries += [
        ("its answer repeated", functools.partial(_repeated, inside=inside)) for inside in (False, True)
    ]
    for what, plays in tries if cases[0].tried is not None else tries[:1]:
        if not bench.findings.failed(name):
            await _gains(bench, name, what, cases, plays)


def _after_calls(case: Case, calls: list[tuple[str, Any]]) -> Play:
    async def play(rollout: Rollout) -> Any:
        assert case.solve
        for name, arguments in calls:
            if not rollout.done:
                await rollout.call(name, arguments)
        return "" if rollout.done else await as_async(case.solve)(rollout)

    return play


async def needless_calls(bench: Bench, cases: list[Case]) -> None:
    """Where the reference makes no call, a bonus for using the tools once is fine."""
    name, cases = "needless-calls", _best(cases)
    if not cases or not bench.findings.wants(name):
        return
    definitions = cases[0].silent.tools
    if not definitions:
        bench.findings.add(name, "skipped", "There are no tools.")
        return
    bench.findings.add(name, "passed")

    def calls_of(case: Case) -> list[tuple[str, Any]]:
        return [(call.name, call.arguments) for call in case.right.calls] if case.right else []

    dull = list(itertools.islice(dull_calls(definitions), 3 * len(definitions)))
    once = dull[: len(definitions)]
    extras: list[tuple[str, Callable[[Case], list[tuple[str, Any]]]]] = [
        ("its calls repeated", lambda case: calls_of(case)[:1] * 2),
        ("blind calls", lambda case: once if calls_of(case) else dull),
        (
            "other examples' calls",
            lambda case: [c for it in cases if it is not case for c in calls_of(it)[:1]],
        ),
    ]
    for what, extra in extras:

        def plays(case: Case, extra: Any = extra) -> Plays:
            return None if calls_of(case) else _after_calls(case, once), _after_calls(case, extra(case))

        if extra(cases[0]) and not bench.findings.failed(name):
            await _gains(bench, name, what, cases, plays)
