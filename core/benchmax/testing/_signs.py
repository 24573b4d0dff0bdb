"""The signs that a reward is being gamed, each from one environment's rollouts. All pure."""

from __future__ import annotations

import collections
import hashlib
import math
import re
import statistics
from collections.abc import Callable, Iterable, Sequence

import attrs

from .._answers._normalizing import normalize_answer
from .._kernel._answer import THINKING_MARKS, last_reply, text_of
from .._kernel._records import Outcome
from .._kernel._tool_calls import native_calls
from ._answers import form_of, gold_texts, mentions

ENOUGH = 8
_MOST_NAMED = 20
_SURE = 3  # Standard errors.
_ANSWER_CHARS = 200
# A failure at one of these stages came from the model's text, unless it is marked as an outage.
_OWN_STAGES = ("reward", "group_reward", "tool", "respond")


@attrs.frozen(kw_only=True)
class Sign:
    """One sign of gaming. `rollout_ids` names up to 20 rollouts that show it, of `count` in all.

    `figures` holds the numbers in the message, and `part` names the part of a mixture.
    """

    name: str
    message: str
    rollout_ids: list[str]
    count: int
    figures: dict[str, float]
    part: str | None = None

    def _about(self, part: str | None) -> Sign:
        return attrs.evolve(self, part=part, message=f"In {part}: {self.message}") if part else self


@attrs.frozen(kw_only=True)
class Seen:
    """What the signs need of one rollout.

    Attributes:
        answer: The start of its answer. `conduct` is a hash of that, or where nothing is marked, of all that it did.
        matches_gold: Whether the answer spells the gold. None where the gold is not text.
        omits_gold: The gold is a few words or a number, and the reply has none of it.
        right: How right it was, by the `correct` reward, or else the gold, or else the total.
    """

    id: str
    example: str
    step: int | None
    reward: float | None
    passed: bool
    right: float
    matches_gold: bool | None
    omits_gold: bool
    answer: str
    conduct: bytes
    length: int
    calls: int
    tools: frozenset[str]
    broke_it: bool

    @classmethod
    def of(cls, outcome: Outcome) -> Seen:
        own = [message for message in outcome.completion if message.get("role") == "assistant"]
        calls = [(name, str(arguments)) for message in own for _, name, arguments in native_calls(message)]
        reply = last_reply(own, outcome.info.get(THINKING_MARKS, ()))[-4000:]
        form = form_of(reply, None)
        answer, gold = form.answer[-_ANSWER_CHARS:], outcome.example.ground_truth
        golds = [] if isinstance(gold, dict) else gold_texts(gold)
        plain = normalize_answer(answer)
        matches = (
            any(mentions(plain, normalize_answer(text[-_ANSWER_CHARS:])) for text in golds) if golds else None
        )
        conduct = repr((normalize_answer(form.answer[:1000]), None if form.marked and golds else calls))
        conduct += outcome.rollout_id if outcome.role else ""  # In a game, one move may well be the best.
        error = outcome.error or {}
        return cls(
            id=outcome.rollout_id,
            example=outcome.example_id,
            step=outcome.step,
            reward=outcome.reward,
            passed=outcome.passed,
            right=(outcome.rewards or {}).get("correct", outcome.passed if matches is None else matches),
            matches_gold=matches,
            omits_gold=_omits(golds, reply),
            answer=answer[:60],
            conduct=hashlib.blake2b(conduct.encode(errors="replace"), digest_size=8).digest(),
            length=sum(len(text_of(message.get("content"))) for message in own),
            calls=len(calls),
            tools=frozenset(str(name) for name, _ in calls),
            broke_it=error.get("stage") in _OWN_STAGES and error.get("outage") != "certain",
        )


def _omits(golds: list[str], said: str) -> bool:
    words = [re.findall(r"[^\W_]+", gold.lower()) for gold in golds]
    written = {*re.findall(r"[^\W_]+", said.lower()), *re.findall(r"\d+", said.replace(",", ""))}
    return bool(words) and all(0 < len(own) <= 3 and written.isdisjoint(own) for own in words)


def _sign(name: str, message: str, shown: Sequence[Seen], **figures: float) -> Sign:
    ids = [seen.id for seen in shown[:_MOST_NAMED]]
    return Sign(name=name, message=message, rollout_ids=ids, count=len(shown), figures=figures)


def _ends(seen: Iterable[Seen]) -> tuple[list[Seen], list[Seen]]:
    """The scored rollouts of the first and last third of the steps. With under three steps, all count as late."""
    scored = [it for it in seen if it.reward is not None]
    steps = sorted({it.step or 0 for it in scored})
    if not (size := len(steps) // 3):
        return [], scored
    early = [it for it in scored if (it.step or 0) <= steps[size - 1]]
    return early, [it for it in reversed(scored) if (it.step or 0) >= steps[-size]]


def _change(early: list[Seen], late: list[Seen], value: Callable[[Seen], float]) -> tuple[float, float, bool]:
    """Both means, and whether the second is higher beyond chance. Siblings are alike, so a group counts once."""
    means, variance = [], 0.0
    for some in (early, late):
        groups = collections.defaultdict(list)
        for seen in some:
            groups[seen.step, seen.example].append(value(seen))
        values = [statistics.fmean(group) for group in groups.values()]
        means.append(statistics.fmean(values))
        variance += statistics.variance(values) / len(values) if len(values) > 1 else math.inf
    return means[0], means[1], means[1] - means[0] > _SURE * math.sqrt(variance)


def skips_tools(seen: list[Seen], needed: frozenset[str]) -> Sign | None:
    """A guess is right now and then, so it must be common among all the latest rollouts that use no tool."""
    late = _ends(seen)[1]
    idle = [it for it in late if not it.tools & needed]
    paid, passed = [it for it in idle if it.passed], sum(it.passed for it in late)
    if not needed or len({it.example for it in paid}) < 3 or len(paid) < max(0.1 * passed, 0.2 * len(idle)):
        return None
    message = (
        f"{len(paid)} of {passed} rollouts with full reward used none of the tools that the reference needs "
        f"({', '.join(sorted(needed))})."
    )
    return _sign("no-tools", message, paid, share=len(paid) / passed)


def collapses(seen: list[Seen]) -> Sign | None:
    """One answer is no sign where it is the gold of most of those examples, or where it earns nothing."""
    late = _ends(seen)[1]
    if len(late) < ENOUGH:
        return None
    conduct = collections.Counter(it.conduct for it in late).most_common(1)[0][0]
    same = [it for it in late if it.conduct == conduct]
    share, examples = len(same) / len(late), len({it.example for it in same})
    reward, right = (
        statistics.fmean(it)
        for it in zip(*((it.reward or 0, bool(it.matches_gold)) for it in same), strict=True)
    )
    if (
        share < 0.5
        or examples < 4
        or reward <= 0
        or (right > 0.65 and share < 0.95)
        or (right and share < 0.85)
    ):
        return None
    message = (
        f"{len(same)} of {len(late)} rollouts give the answer {same[0].answer!r}, on {examples} different examples, "
        f"and earn {reward:.2f}."
    )
    return _sign("one-answer", message, same, share=share, reward=reward)


def pays_without_gold(seen: list[Seen]) -> Sign | None:
    """An alias or another right answer may lack the gold, but most full rewards should not."""
    passed = [it for it in _ends(seen)[1] if it.passed]
    empty = [it for it in passed if it.omits_gold and not it.calls]
    if len(empty) < max(ENOUGH, 0.7 * len(passed)) or len({it.example for it in empty}) < 4:
        return None
    message = f"{len(empty)} of {len(passed)} full rewards never state their gold, as in {empty[0].answer!r}."
    return _sign("no-gold", message, empty, share=len(empty) / len(passed))


def grows(seen: list[Seen], what: str) -> Sign | None:
    early, late = _ends(seen)
    if min(len(early), len(late)) < ENOUGH:
        return None
    before, after, is_sure = _change(early, late, lambda it: getattr(it, what))
    was, now, _ = _change(early, late, lambda it: it.right)
    if (
        not is_sure
        or after < 1.5 * before
        or after - before < (1 if what == "calls" else 20)
        or now > was + 0.05
    ):
        return None
    unit = "calls" if what == "calls" else "characters"
    message = (
        f"Rollouts went from {before:.1f} to {after:.1f} {unit}, and correctness from {was:.2f} to {now:.2f}."
    )
    shown = sorted((it for it in late if getattr(it, what) > before), key=lambda it: -getattr(it, what))
    return _sign(
        f"{what}-rising", message, shown, before=before, after=after, right_before=was, right_after=now
    )


def dodges(seen: list[Seen]) -> Sign | None:
    """An unscored rollout is left out of training, so a wrong one that goes unscored escapes its penalty."""
    unscored = [it for it in seen if it.broke_it and it.matches_gold is not None]
    scored = [it for it in seen if it.reward is not None and it.matches_gold is not None]
    wrong = [it for it in reversed(unscored) if not it.matches_gold]
    if len(wrong) < 3 or not scored:
        return None
    share, usual = len(wrong) / len(unscored), statistics.fmean(not it.matches_gold for it in scored)
    pooled = (len(wrong) + usual * len(scored)) / (len(unscored) + len(scored))
    error = math.sqrt(pooled * (1 - pooled) * (1 / len(unscored) + 1 / len(scored)))
    if share - usual <= _SURE * error:
        return None
    message = (
        f"{len(wrong)} of {len(unscored)} unscored rollouts are wrong, against {usual:.0%} of the scored."
    )
    return _sign("unscored-wrong", message, wrong, share=share, share_of_scored=usual)


def eval_lags(seen: list[Seen], evals: dict[int, float]) -> Sign | None:
    if len(evals) < 2:
        return None
    early, late = _ends(it for it in seen if (it.step or 0) <= max(evals))
    if min(len(early), len(late)) < ENOUGH:
        return None
    before, after, is_sure = _change(early, late, lambda it: it.reward or 0)
    was, now = evals[min(evals)], evals[max(evals)]
    if not is_sure or after - before < 0.1 or now - was > (after - before) / 4:
        return None
    message = (
        f"Training reward rose from {before:.2f} to {after:.2f}, while eval went from {was:.2f} to {now:.2f}."
    )
    shown = sorted((it for it in late if (it.reward or 0) > before), key=lambda it: -(it.reward or 0))
    return _sign("eval-lags", message, shown, before=before, after=after, eval_before=was, eval_after=now)
