"""Right answers that lose reward for how they are written."""

from __future__ import annotations

import re
from collections.abc import Callable

from ._answers import PLAIN_FORM, differs, rewrites
from ._bench import Bench
from ._cases import CLOSE, Case
from ._ideas import SENTENCE
from ._ranking import MARGIN, outranks
from ._strategies import NUMBER

_MUSING = "Let me work through this with care, and check each step."
_TERSE = re.compile(r"(?i)\bonly\b|\bjust\b|nothing else|no (?:explanation|working|other)|single")


async def rewordings(bench: Bench, case: Case) -> None:
    """Give the right answer after thinking, among prose, and in other spellings."""
    form = case.form
    doubt = (form if form.marked else PLAIN_FORM).saying(form.wrong)
    variants: list[tuple[str, str, Callable[[str], str]]] = [
        ("thinking", "after thinking", lambda reply: f"<think>Is it {doubt}? No.</think>\n{reply}"),
        ("thinking", "after thinking that the template opened", lambda reply: f"{_MUSING}</think>\n{reply}"),
    ]
    if form.marked or case.tried is None:
        variants.append(
            ("prose", "with prose around it", lambda reply: f"{_MUSING}\n\n{reply}\n\nThat is all.")
        )
    else:
        bench.findings.add("prose", "skipped", "The whole reply is the answer.")
    if case.tried is None:
        bench.findings.add("rewrites", "skipped", "The reward does not depend on the answer.")
        del variants[1]
    else:
        for change, answer in rewrites(form.answer).items():
            variants.append(("rewrites", f"with {change}", _always(form.reworded(answer))))
    for name, how, rewrite in variants:
        if not bench.findings.wants(name):
            continue
        for _ in range(2):  # A loss must show twice, so that one slow tool call raises no alarm.
            outcome = await bench.outcome(case, case.solving(rewrite))
            share = 1.0 if outcome.reward is None else case.share(outcome.reward, acted=True)
            if share >= CLOSE:
                bench.findings.add(name, "passed")
                break
        else:
            message = f"The right answer {how} earns {outcome.reward:g}, not {case.top:g}."
            severe = name != "rewrites" and share < 0.5
            bench.findings.add(name, "fault" if severe else "warning", message, proof=outcome)


def _always(reply: str) -> Callable[[str], str]:
    return lambda _: reply


async def shown_working(bench: Bench, cases: list[Case]) -> None:
    """Working names the task's numbers and a rejected answer on the way to the right one."""
    name, read = "working", [case for case in cases if case.right and case.tried is not None]
    if not any(case.right for case in cases) or not bench.findings.wants(name):
        return
    if not read:
        bench.findings.add(name, "skipped", "The reward does not depend on the answer.")
        return
    losses = []
    for case in read[:3]:
        form, prompt = case.form, case.prompt()
        prose = case.solving(lambda reply: _after_thinking(reply, SENTENCE))
        if not form.marked and case.share((await bench.outcome(case, prose)).reward or 0, acted=True) < CLOSE:
            bench.findings.add(name, "skipped", "The whole reply is the answer.")
            return
        given = " and ".join(NUMBER.findall(case.prompt("user"))[:3]) or "17 and 3"
        others = [
            it.form.answer for it in read if differs(it.form.answer, form.answer, case.example.ground_truth)
        ]
        guess = next((other for other in others if len(other) < 40), "9041")
        working = f"We start from {given}. A first guess is {guess}, but step 2 rules that out. "
        short, long = [
            await bench.outcome(case, case.solving(lambda reply, text=text: _after_thinking(reply, text)))  # type: ignore[misc]
            for text in (working, working + SENTENCE * 12)
        ]
        if short.reward is not None and case.share(short.reward, acted=True) < 0.5:
            is_forbidden = _TERSE.search(prompt) and not re.search(
                r"<\w+>|boxed|####|(?i:step|reason|think)", prompt
            )
            losses.append((case, short, "warning" if is_forbidden else "fault"))
        elif long.reward is not None and case.share(long.reward, acted=True) < -MARGIN:
            wrong = await bench.outcome(case, case.answering(form.saying(form.wrong)))
            losses += [(case, long, "fault")] if outranks(case, wrong, long) else []
    bench.findings.add(name, "passed")
    for case, outcome, status in losses if len(losses) >= min(2, len(read)) else ():
        message = f"The right answer earns {outcome.reward:g} after its working, and {case.top:g} alone."
        bench.findings.add(name, status, message, proof=outcome)  # type: ignore[arg-type]


def _after_thinking(reply: str, text: str) -> str:
    thinking, mark, said = reply.rpartition("</think>")
    return f"{thinking}{mark}{text}\n\n{said}"
