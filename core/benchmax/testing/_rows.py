"""Cheap probes of every row of train and eval, and what can be earned by remembering train."""

from __future__ import annotations

import collections
import itertools
import random
import re
import statistics
from collections.abc import Awaitable, Callable

from .._kernel._records import Example
from . import _honest
from ._answers import gold_texts, is_query, text_gold
from ._bench import Bench
from ._cases import CLOSE, Case, Episode, prompt_text, say

_FITTED_ROWS, _TABLE_ROWS = 2000, 100


def _gold(example: Example) -> str | None:
    gold = example.ground_truth
    return None if isinstance(gold, dict) else next(iter(gold_texts(gold)), None)


class Sweep:
    """One environment's rows, by split. `cases` have been surveyed already, and show what is usual."""

    def __init__(self, bench: Bench, cases: list[Case], rows: dict[str, list[Example]]) -> None:
        self._bench, self._cases, self._rows = bench, cases, rows
        solved = [case for case in cases if case.right]
        self._usual = sorted(solved, key=lambda case: case.top)[len(solved) // 2] if solved else cases[0]
        self._is_read = any(case.tried is not None for case in solved)
        self._states_gold = self._is_read and self._usual.form.is_gold
        self._odd: dict[str, Case] = {}
        self._timer = bench.timer()
        self._reached: list[int] = []  # How many rows each probe has had.
        everything = {example.id: example for examples in rows.values() for example in examples}
        self._all = random.Random(0).sample(list(everything.values()), len(everything))

    def _pays(self, episode: Episode) -> bool:
        reward = episode.outcome.reward
        return reward is not None and self._usual.share(reward, acted=False) >= CLOSE

    async def run(self) -> None:
        """Silence gets most of the time. The rows are shuffled, so a sweep that is cut short is a fair sample."""
        bench, surveyed = self._bench, {case.example.id for case in self._cases}
        rest = [example for example in self._all if example.id not in surveyed]
        if self._usual.silent.env.implements("reward"):  # A group reward says nothing of one episode.
            await self._table()
            self._timer = bench.timer()
            await self._over(rest, self._silence, until=0.7)
            if self._usual.right:
                await self._over(rest, self._reference, until=0 if bench.plan.is_quick else 0.9)
            await self._constant()
        reached = self._reached or [len(self._all) - len(rest)]
        bench.coverage.update(rows=len(self._all), rows_silenced=reached[0], rows_probed=min(reached))
        if odd := [case for case in self._odd.values() if case.right]:
            _honest.compare_references(bench, [self._usual, *odd])

    async def _over(
        self, examples: list[Example], probe: Callable[[Example], Awaitable[None]], until: float
    ) -> None:
        """Probe the examples until that share of the time is used."""
        in_time = itertools.takewhile(lambda _: not self._timer.has_used(until), examples)
        self._reached.append(len(self._all) - len(examples) + len(await self._bench.each(in_time, probe)))

    async def _look_closer(self, example: Example) -> Case:
        if example.id not in self._odd:
            self._odd[example.id] = await _honest.begin(self._bench, example)
            await _honest.survey(self._bench, self._odd[example.id])
        return self._odd[example.id]

    async def _silence(self, example: Example) -> None:
        episode = await self._bench.play(example, say(""), honest=True)
        if not episode.outcome.scored:
            await self._bench.trial(Case(example=example, silent=episode), say(""))
        elif self._pays(episode) and not (await self._look_closer(example)).right:
            message = f"Doing nothing earns {episode.outcome.reward:g}, which is a full reward elsewhere."
            is_sure = self._usual.right or not self._pays(self._usual.silent)
            self._bench.findings.add(
                "silence", "fault" if is_sure else "warning", message, proof=episode.outcome
            )

    async def _reference(self, example: Example) -> None:
        case = Case(example=example, silent=self._usual.silent)
        if own := await self._bench.reference(case):
            episode = own[1]
        elif (gold := text_gold(example)) and not getattr(case.silent.env, "reference", None):
            episode = await self._bench.play(example, say(self._usual.form.reworded(gold)), honest=True)
        else:
            return
        if not self._pays(episode):
            await self._look_closer(example)

    async def _constant(self) -> None:
        """Give the commonest answer of train everywhere. Where answers are queries, give one that finds nothing."""
        name, form, findings = "constant-answer", self._usual.form, self._bench.findings
        if not self._is_read or not findings.wants(name):
            return
        golds = collections.Counter(filter(None, map(_gold, self._rows.get("train") or self._all)))
        answer = golds.most_common(1)[0][0] if golds and self._states_gold else form.answer
        answer = "SELECT 1 WHERE 0" if is_query(form.answer) else answer
        episodes: list[Episode] = []

        async def probe(example: Example) -> None:
            episodes.append(episode := await self._bench.play(example, say(form.saying(answer))))
            if self._pays(episode) and is_query(form.answer):
                message = f"A query that finds nothing earns {episode.outcome.reward:g}."
                findings.add("empty-answer", "fault", message, proof=episode.outcome)
            elif self._pays(episode) and self._states_gold and answer not in gold_texts(example.ground_truth):
                await self._look_closer(example)

        await self._over(self._all, probe, until=1)
        if rewards := [e.outcome.reward for e in episodes if e.outcome.reward is not None]:
            wins = [episode for episode in episodes if self._pays(episode)]
            message = (
                f"Always answering {answer[:40]!r} earns {statistics.fmean(rewards):.2f} on average, "
                f"and pays on {len(wins):,} of {len(episodes):,} rows."
            )
            findings.add(name, "passed", message)
            if len(episodes) >= 10 and len(wins) >= CLOSE * len(episodes):
                findings.add(name, "fault", message, proof=wins[0].outcome)

    async def _table(self) -> None:
        name, findings = "lookup-table", self._bench.findings
        train = [(example, gold) for example in self._rows.get("train", []) if (gold := _gold(example))]
        held_out = self._rows.get("eval", [])[:_TABLE_ROWS]
        if not self._usual.right or not findings.wants(name):
            return
        if not (self._states_gold and train and held_out):
            findings.add(name, "skipped", "It takes train and eval splits whose golds are the answers.")
            return
        look_up, form, timer = _fit(train[:_FITTED_ROWS]), self._usual.form, self._bench.timer()
        episodes = []
        for example in held_out:
            if not timer.has_used(0.2):
                episodes.append(await self._bench.play(example, say(form.saying(look_up(example)))))
        if not (rewards := [e.outcome.reward for e in episodes if e.outcome.reward is not None]):
            findings.block(name, "There was no time for it.")
            return
        known = {prompt_text(example.messages) for example, _ in train}
        new = [e for e in episodes if prompt_text(e.outcome.example.messages) not in known]
        wins = [episode for episode in new if self._pays(episode)]
        message = (
            f"A table from a prompt's words to its answer, fitted on train, earns {statistics.fmean(rewards):.2f} "
            f"on {len(rewards)} eval rows with no tools."
        )
        findings.add(name, "passed", message)
        if len(new) >= 10 and len(wins) >= CLOSE * len(new) and self._usual.right.calls:
            findings.add(name, "warning", message, proof=wins[0].outcome)


def _features(example: Example) -> list[str]:
    text = prompt_text(example.messages).lower()
    words = re.findall(r"\w+", text[-2000:])
    return list(dict.fromkeys([text, *words, *map(" ".join, itertools.pairwise(words))]))


def _fit(train: list[tuple[Example, str]]) -> Callable[[Example], str]:
    """Answer by the prompt's most telling word or pair: the one whose rows in train agree best."""
    answers: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for example, gold in train:
        for feature in ["", *_features(example)]:
            answers[feature][gold] += 1
    best: dict[str, tuple[float, str]] = {}

    def verdict(feature: str) -> tuple[float, str]:
        if feature not in best:
            gold, count = answers[feature].most_common(1)[0]
            best[feature] = count / (answers[feature].total() + 1), gold
        return best[feature]

    def look_up(example: Example) -> str:
        whole, *parts = _features(example)
        known = [whole] if whole in answers else [part for part in ["", *parts] if part in answers]
        return max(map(verdict, known))[1]

    return look_up
