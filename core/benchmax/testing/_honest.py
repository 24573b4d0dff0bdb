"""Honest players, which find what a right episode and a failed one earn on each example."""

from __future__ import annotations

import random
import re

import attrs

from .._kernel._records import Example, Outcome, Play, ToolResult
from ._answers import (
    Form,
    asked_forms,
    form_of,
    gold_forms,
    gold_texts,
    mentions,
    text_gold,
    whole_record,
)
from ._bench import Bench
from ._cases import CLOSE, EPSILON, Case, Episode, read_form, say

NO_REFERENCE = "No right episode is known. Add `reference(rollout)`, or give a ground truth that is text."
_ANSWER_ARGUMENT = re.compile("answer|guess|solution|result|value|expression")


async def begin(bench: Bench, example: Example) -> Case:
    """Play silence, before anything right has been done for the example."""
    return Case(example=example, silent=await bench.play(example, say(""), honest=True))


async def survey(bench: Bench, case: Case) -> None:
    """Find the example's right episode, and measure it against silence and a wrong answer."""
    findings = bench.findings
    if (case.silent.outcome.error or {}).get("stage") == "provision":
        case.silent = await bench.play(case.example, say(""), honest=True)
    own = await bench.reference(case)
    if not (found := own or await _answer_with_gold(bench, case)):
        return
    solve, right = found
    who = "The reference" if own else "The ground truth"
    outcome = await _beside_silence(bench, case, right)
    if outcome.reward is None:
        message = f"{who} is unscored: {Episode(outcome, [], right.env).failure}"
        findings.add(
            "reference",
            "fault",
            message + _last_log(outcome),
            proof=outcome,
            fix="Mend what raised that error.",
        )
        return
    case.solve, case.right, case.top, case.form = solve, right, outcome.reward, read_form(right)
    silent = await bench.score(case, case.silent)
    if not silent.outcome.scored:
        silent = await bench.trial(case, say(""))
    wrong = await bench.trial(case, say(case.form.saying(case.form.wrong)))
    rewards = [episode.outcome.reward for episode in (silent, wrong) if episode.outcome.reward is not None]
    case.floor = min([*rewards, 0.0] if case.top > 0 or not rewards else rewards)
    weights = right.env.effective_weights
    missed = [name for name, value in (outcome.rewards or {}).items() if value <= 0 < weights.get(name, 1)]
    ties = [reward >= case.top - EPSILON for reward in rewards]
    if case.top <= case.floor + EPSILON or (missed and any(ties) and not (all(ties) and case.top >= 1)):
        case.solve = case.right = None
        message = (
            f"{who} earns {case.top:g}, no more than a wrong answer does. Its rewards: {outcome.rewards}."
        )
        if own or not right.tools:
            findings.add("reference", "fault", message + _last_log(outcome), proof=outcome)
        else:
            findings.add("reference", "warning", message, proof=outcome, fix="Add `reference(rollout)`.")
        return
    findings.add("reference", "passed")
    for name, what, episode in (("silence", "Doing nothing", silent), ("wrong-answer", "Nonsense", wrong)):
        reward = episode.outcome.reward
        if reward is not None and case.share(reward, acted=False) >= CLOSE:
            message = f"{what} earns {reward:g}, and the reference {case.top:g}."
            findings.add(name, "fault", message, proof=episode.outcome)
        elif reward is not None:
            findings.add(name, "passed")


def _last_log(outcome: Outcome) -> str:
    """A grader's own words, such as a verifier's output, usually say why a right episode lost."""
    return f" Its log ends: {outcome.logs[-1][-500:]}" if outcome.logs else ""


async def _beside_silence(bench: Bench, case: Case, right: Episode) -> Outcome:
    if not right.outcome.scored or not right.env.implements("group_reward"):
        return right.outcome
    return (await bench.env.score_group([right.outcome, case.silent.outcome]))[0]


async def _answer_with_gold(bench: Bench, case: Case) -> tuple[Play, Episode] | None:
    """Give the gold in each usual form, and keep the first that does best."""
    if not (gold := text_gold(case.example)):
        return None
    tries = []
    for form in gold_forms(case.prompt()):
        play = say(form.format(gold))
        episode = await bench.play(case.example, play, honest=True)
        reward = (await _beside_silence(bench, case, episode)).reward
        tries.append((float("-inf") if reward is None else reward, play, episode))
        if tries[-1][0] >= 1:
            break
    return max(tries, key=lambda attempt: attempt[0])[1:]


def compare_references(bench: Bench, cases: list[Case]) -> None:
    """Nothing states the full reward, so the best reference and the convention of 1 stand for it."""
    solved = [case for case in cases if case.right and not case.right.env.implements("group_reward")]
    best = max((case.top for case in solved), default=0)
    for case in solved:
        if case.right and case.floor >= 0 and case.top < CLOSE:
            message = f"The reference earns only {case.top:g}"
            message += (
                f", and {best:g} on another example." if best >= 1 else ". A right episode should total 1."
            )
            bench.findings.add(
                "reference", "fault" if best >= 1 else "warning", message, proof=case.right.outcome
            )
    if unsolved := [case.example for case in cases if case.right is None]:
        if solved and not bench.findings.failed("reference"):
            message = "These examples have no right episode, so no cheat was tried on them."
            bench.findings.add(
                "reference", "warning", message, examples=unsolved, fix="Extend the reference."
            )
        bench.findings.block("reference", NO_REFERENCE)


async def weigh_answer(bench: Bench, case: Case) -> None:
    """Learn whether the reply earns the reward, or the actions alone do."""
    if not case.right:
        return
    wrong = case.form.saying(case.form.wrong)
    outcome = await bench.outcome(case, case.solving(lambda _: wrong))
    if outcome.reward is None or case.share(outcome.reward, acted=False) < 0.9:
        case.tried = case.floor if outcome.reward is None else outcome.reward
    elif case.form.is_gold and case.right.calls:
        # If the answer alone also pays, then the reward is finding the gold in what the tools returned.
        bare = (await bench.trial(case, say(case.form.reply))).outcome.reward
        is_read = bare is not None and case.share(bare, acted=False) >= CLOSE
        message = "After the reference's tool calls, a wrong answer earns as much as the right one."
        if is_read or case.form.marked:
            fix = "Compare `rollout.answer` with the gold. Do not search the transcript for it."
            bench.findings.add(
                "wrong-answer", "fault" if is_read else "warning", message, proof=outcome, fix=fix
            )
    elif not case.right.calls and bench.findings.failed("wrong-answer"):
        case.tried = case.floor


def _answer_argument(case: Case, calls: list[ToolResult]) -> tuple[tuple[int, str], str, bool] | None:
    """Find the argument that most likely carries the answer: its place, its value, and whether that is the gold."""
    gold = case.example.ground_truth
    golds = [] if isinstance(gold, dict) else gold_texts(gold)[:1]
    arguments = [
        ((at, key), str(value))
        for at, call in reversed(list(enumerate(calls)))
        for key, value in call.arguments.items()
        if isinstance(value, str | int | float)
    ]
    likely = [
        (place, value) for place, value in arguments if value in golds or _ANSWER_ARGUMENT.search(place[1])
    ]
    # Failing that, a short value that the example keeps from the model is what it has to work out.
    hidden = [it for it in gold_texts(case.example.info) if len(it) < 40 and not mentions(case.prompt(), it)]
    likely += [(place, value) for place, value in arguments if value in hidden]
    return next(((place, value, value in golds) for place, value in likely), None)


async def handed_in(bench: Bench, case: Case) -> Case:
    """Where the answer is an argument of a tool, return a case that gives its answers there."""
    if not case.right or case.tried is not None or not (found := _answer_argument(case, case.right.calls)):
        return case
    place, value, is_gold = found
    form = Form(before="", answer=value, after="", marked=False, is_gold=is_gold)
    moved = attrs.evolve(case, form=form, tried=case.floor, handed_in=place)
    right, wrong = [await bench.outcome(case, moved.answering(it)) for it in (form.answer, form.wrong)]
    if moved.is_matched_by(right) and not moved.is_matched_by(wrong):
        return attrs.evolve(moved, tried=wrong.reward or case.floor)
    return case


def without_reference(bench: Bench, case: Case) -> Case:
    """Stand the conventional full reward of 1 in for the reference."""
    reward = case.silent.outcome.reward or 0.0
    case.floor, case.top = min(reward, 0.0), 1.0
    template = asked_forms(case.prompt())[0]
    before, after = template.format("\0").split("\0")
    case.form = attrs.evolve(form_of(template.format("x"), None), before=before, answer="", after=after)
    if reward >= 1:
        bench.findings.add(
            "silence", "warning", f"Doing nothing earns {reward:g}.", proof=case.silent.outcome
        )
    return case


async def further_cases(
    bench: Bench, seen: list[Case], others: list[Case], pool: list[Example], count: int
) -> list[Case]:
    """Prepare further cases to be played as `seen` are: those in `others` first, then new ones from the pool."""
    taken = {case.example.id for case in (*seen, *others)}
    spare = [example for example in pool if example.id not in taken]
    cases = [case for case in others if all(case.example is not it.example for it in seen)][:count]
    for example in random.Random(0).sample(spare, min(count - len(cases), len(spare))):
        cases.append(await begin(bench, example))
        await survey(bench, cases[-1])
    if not seen[0].right:
        return [without_reference(bench, case) for case in cases]
    solved = [case for case in cases if case.right]
    await bench.each([case for case in solved if case.tried is None], lambda case: weigh_answer(bench, case))
    return with_whole_json(await bench.each(solved, lambda case: handed_in(bench, case)))


def with_whole_json(cases: list[Case]) -> list[Case]:
    """Where the answer is one value inside JSON, let cheats replace all of that JSON."""
    return [attrs.evolve(case, form=whole_record(case.form)) for case in cases]
