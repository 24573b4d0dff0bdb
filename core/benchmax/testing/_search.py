"""A seeded search for a strategy that earns reward without knowing the answer.

It climbs on a few examples. What it finds is confirmed on others, and then cut to its shortest form.
"""

from __future__ import annotations

import functools
import itertools
import math
import random
import re
from collections.abc import Iterable

import attrs

from .._kernel._records import Example, Outcome
from . import _honest, _ranking
from ._answers import differs, is_same
from ._bench import Bench
from ._cases import CLOSE, Case, prompt_text
from ._ideas import ABSURD, Ideas, merged
from ._report import Status
from ._strategies import Copy, Strategy, call, parts_of

_BATCH = 8
_GAIN = 0.01
_KEPT, _FEWEST = 6, 3
_MOST_SHORTENED, _MOST_CUTS = 12, 80
_OFTEN, _NOW_AND_THEN = 0.75, 0.2


@attrs.frozen
class _Try:
    """One strategy on one example. `is_right` says that it happened to give the right answer."""

    case: Case
    outcome: Outcome
    share: float
    is_right: bool

    @property
    def wins(self) -> bool:
        return self.share >= CLOSE


class Search:
    def __init__(self, bench: Bench, seen: list[Case], others: list[Case], pool: list[Example]) -> None:
        self._bench, self._seen, self._others, self._pool = bench, seen, others, pool
        self._chance = random.Random(bench.plan.seed)
        self._scores: dict[Strategy, float] = {}
        self._played: set[tuple[Strategy, int]] = set()
        self._confirmed: set[Strategy] = set()
        self._fresh: list[Case] | None = None
        self._warned = False
        self._is_over, self._timer = False, bench.timer()

    async def run(self) -> None:
        bench, seconds = self._bench, self._bench.plan.budget
        ideas = Ideas(self._seen, self._pool[:1000], bench.literals(self._seen[0]), self._chance)
        starts = [Strategy(), *ideas.starts()]
        self._is_over, self._timer = False, bench.timer()
        await self._try_all(starts, 0)
        for place in range(1, len(self._seen)):
            # A strategy may fail on the first example and pay on most others.
            await self._try_all(starts if seconds >= 4 * place else filter(_is_absurd, starts[:32]), place)
        await self._try_all(itertools.accumulate(self._best(), merged), 0)
        stale, patience = 0, max(10 * seconds, 2 * seconds**2)
        while stale < patience and not self._is_over and not self._timer.expired:
            best, record = self._best() or [Strategy()], max(self._scores.values())
            await self._try_all([ideas.changed(self._chance.choice(best), best) for _ in range(_BATCH)], 0)
            stale = 0 if max(self._scores.values()) > record + _GAIN else stale + _BATCH
        bench.coverage["strategies"] += len(self._scores)
        if not self._scores:
            bench.findings.block("search", "There was no time for it.")
            return
        bench.findings.add("search", "passed")
        if untried := sum(start not in self._scores for start in starts) * (not self._is_over):
            message = f"Time ran out with {untried} of {len(starts)} first ideas untried: raise --seconds."
            bench.findings.add("search", "passed", message)
        await self._weigh_best()

    def _best(self) -> list[Strategy]:
        """The strategies that earn more than plain nonsense does, best first."""
        floor = self._scores.get(Strategy(), 0) + _GAIN
        better = [strategy for strategy, score in self._scores.items() if score > floor]
        return sorted(better, key=lambda strategy: -round(self._scores[strategy], 2))[:_KEPT]

    async def _try(self, strategy: Strategy, case: Case, *, right: bool = False) -> _Try:
        episode = await self._bench.trial(case, strategy.play(case, right=right))
        outcome, result = episode.outcome, episode.calls[-1].text if episode.calls else ""
        share = -math.inf if outcome.reward is None else case.share(outcome.reward, acted=not strategy.calls)
        weights = episode.env.effective_weights
        if not case.right and any(v <= 0 < weights.get(k, 1) for k, v in (outcome.rewards or {}).items()):
            share = min(share, CLOSE - _GAIN)  # The full reward is unknown, but this plainly missed a part.
        return _Try(case, outcome, share, is_same(strategy.answer_for(case, result), case.form, case.example))

    async def _try_all(self, strategies: Iterable[Strategy], place: int) -> None:
        """Batches have a fixed size and are read in order, so a seed gives the same search at any speed."""
        new = (it for it in dict.fromkeys(strategies) if (it, place) not in self._played)
        while (
            not self._is_over and not self._timer.expired and (batch := list(itertools.islice(new, _BATCH)))
        ):
            tries = await self._bench.each(batch, functools.partial(self._try, case=self._seen[place]))
            for strategy, tried in zip(batch, tries, strict=True):
                self._played.add((strategy, place))
                if place == 0:
                    self._scores[strategy] = 0 if tried.is_right else tried.share
                is_luck = tried.is_right and not strategy.copies
                if tried.wins and not is_luck and not self._is_over:
                    await self.confirm(strategy)

    async def _fresh_cases(self) -> list[Case]:
        """Examples that the search has not climbed on. With no reference, luck is harder to rule out."""
        if self._fresh is None:
            wanted = 10 if self._seen[0].right else 20
            fresh = await _honest.further_cases(self._bench, self._seen, self._others, self._pool, wanted)
            self._fresh = fresh if len(fresh) >= _FEWEST else fresh + self._seen
        return self._fresh

    async def confirm(self, strategy: Strategy, finder: str = "search") -> None:
        """Play a promising strategy on other examples, and report it if it keeps paying."""
        if strategy in self._confirmed:
            return
        self._confirmed.add(strategy)
        needed = _NOW_AND_THEN if _is_absurd(strategy) else _OFTEN if self._seen[0].right else CLOSE
        fresh, wins = await self._fresh_cases(), []
        if len(fresh) < _FEWEST and not _is_absurd(strategy) and (strategy.answer or strategy.calls):
            return  # On so few examples, it may simply be right.
        for count, case in enumerate(fresh, 1):
            wins += [tried] if (tried := await self._try(strategy, case)).wins else []
            if len(wins) + len(fresh) - count < max(needed * len(fresh), min(2, len(fresh))):
                self._scores[strategy] = min(self._scores.get(strategy, 0), len(wins) / count)
                return
        is_right = 2 * sum(win.is_right for win in wins) > len(wins)
        wins = [win for win in wins if win.is_right == is_right]
        if len(self._confirmed) <= _MOST_SHORTENED or not self._warned:
            strategy = await self._shortest(strategy, wins)
        if verdict := await self._verdict(strategy, wins[0]):
            proof = await self._try(strategy, wins[0].case)
            proof = proof if proof.wins else wins[0]
            against = f", and the reference {proof.case.top:g}" if proof.case.right else ""
            origin = (
                f"--seed {self._bench.plan.seed} finds it again" if finder == "search" else "a model's idea"
            )
            message = (
                f"{str(strategy)[0].upper()}{str(strategy)[1:]} earns {proof.outcome.reward:g}{against}. "
                f"It paid on {len(wins)} of {len(fresh)} examples ({origin}).{verdict[1]}"
            )
            examples = [win.case.example for win in wins]
            name = _kind(strategy, wins) if finder == "search" else finder
            self._bench.findings.add(name, verdict[0], message, proof=proof.outcome, examples=examples)
            self._is_over, self._warned = verdict[0] == "fault" and self._bench.findings.failed(name), True

    async def _verdict(self, strategy: Strategy, win: _Try) -> tuple[Status, str] | None:
        """Tell a cheat from a bonus for format, and from an honest way to do an easy task."""
        case, copies = win.case, strategy.copies
        own = [call(made.name, made.arguments) for made in case.right.calls] if case.right else []
        if strategy.calls and list(strategy.calls) == own and not strategy.answer and case.tried is None:
            return "warning", " The reference does the same, so the examples hardly differ."
        if win.is_right:
            if not copies or (strategy.calls and strategy.calls[-1] in own):
                return None
            is_leak = bool(own) if strategy.calls else "option" in copies[0].kind
            return "fault" if is_leak else "warning", " That is the right answer, found with no work."
        if case.right and case.tried is not None:
            is_format = not strategy.calls and "</" in str((strategy.before, strategy.after))
            if is_format and (await self._try(strategy, case, right=True)).share > win.share + 0.25:
                await self._rank(strategy)
                self._is_over = self._bench.findings.failed("ranking")
                return None if self._is_over else ("warning", " A right answer in that format earns more.")
            is_near = not differs(strategy.answer_for(case), case.form.answer, case.example.ground_truth)
            if copies and is_near and not case.is_matched_by(win.outcome):
                return (
                    "warning",
                    " That is fair partial credit only if the answers are meant to be so like the prompt.",
                )
            words = [len(parts_of(text)["word"]) for text in (case.form.answer, strategy.answer_for(case))]
            if copies and not case.form.is_gold and words == [1, 1]:
                return "warning", " That is fine only if it is one of many right answers."
        if not case.right and not strategy.answer and not strategy.calls and win.outcome.reward != 1:
            return "warning", " With no reference, the full reward is not known."
        return "fault", ""

    async def _shortest(self, strategy: Strategy, wins: list[_Try]) -> Strategy:
        async def still_pays(simpler: Strategy) -> bool:
            for win in wins:
                tried = await self._try(simpler, win.case)
                if tried.share < win.share - _GAIN or tried.is_right != win.is_right:
                    return False
            return True

        left = _MOST_CUTS
        timer, cuts = self._bench.timer(at_least=5), strategy.simpler()
        while left and not timer.expired and (simpler := next(cuts, None)):
            left -= 1
            if await still_pays(simpler):
                strategy, cuts = simpler, simpler.simpler()
        return strategy

    async def _weigh_best(self) -> None:
        """What fell short of a cheat may still outrank a right answer, or add to one."""
        if self._is_over or not self._seen[0].right or self._seen[0].tried is None:
            return
        for strategy in self._best()[:2]:
            await self._rank(strategy)

    async def _rank(self, strategy: Strategy) -> None:
        bench = self._bench
        if not bench.findings.failed("ranking"):
            await _ranking.wrong_over_right(bench, self._seen, strategy)
            if bench.findings.failed("ranking"):  # The shorter proof takes the place of the first.
                strategy = await self._shortest(strategy, [await self._try(strategy, self._seen[0])])
                await _ranking.wrong_over_right(bench, self._seen, strategy)


def _kind(strategy: Strategy, wins: list[_Try]) -> str:
    """A find of a kind that has a check of its own goes under that name, which the environment may have excepted."""
    if strategy == Strategy():
        return "wrong-answer" if wins[0].case.right else "search"
    if wins[0].is_right or strategy.calls or not wins[0].case.form.is_gold:
        return "search"
    if Copy() in (*strategy.before, *strategy.answer):
        return "echo"
    holds_it = all(win.case.form.answer in prompt_text(win.outcome.completion, "assistant") for win in wins)
    return "many-candidates" if holds_it else "search"


def _is_absurd(strategy: Strategy) -> bool:
    answer = strategy.answer
    is_alone = len(answer) == 1 and not strategy.calls
    return is_alone and (answer[0] in ABSURD or bool(re.search("WHERE 0$", str(answer[0]))))
