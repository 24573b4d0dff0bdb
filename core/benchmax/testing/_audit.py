"""Choosing the examples, and running every check in an order that keeps them apart."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import attrs

from .._builtin._game import Game
from .._kernel._delegation import Delegator, leaf_parts, part_for
from .._kernel._env import Env
from .._kernel._errors import DataError, DefinitionError
from .._kernel._records import Example
from . import (
    _cheats,
    _code,
    _contract,
    _declared,
    _escapes,
    _false_rejects,
    _forgeries,
    _hazards,
    _honest,
    _leaks,
    _model_ideas,
    _ranking,
    _resources,
    _siblings,
)
from ._answers import form_of
from ._bench import Bench
from ._cases import Case
from ._journal import Journal
from ._plan import DEFAULT_EXAMPLES, Plan
from ._report import CheckReport, Findings
from ._rows import Sweep
from ._search import Search
from ._stalls import StallWatch
from ._strategies import Strategy

_POOL = 200
_MAX_DEEP = 25
_STOPPED = "The hang or crash must be mended first."


class Audit:
    """One audit. Each stage's name goes to `progress`, or through `journal` to a supervising process."""

    def __init__(self, name: str, plan: Plan, journal: Journal, progress: Callable[[str], object]) -> None:
        self._name, self._plan, self._journal, self._progress = name, plan, journal, progress
        self._findings, self._played = Findings(), 0
        self._bench: Bench | None = None
        self._why_not_checked = _honest.NO_REFERENCE
        self._facts: dict[str, Any] = {}

    @staticmethod
    def make(build: Callable[[], Env]) -> Env | DefinitionError:
        """An environment that cannot be made is a fault to report, like one that does not open."""
        try:
            return build()
        except DefinitionError as error:
            return error

    async def run(self, env: Env | DefinitionError) -> CheckReport:
        findings = self._findings
        try:
            if isinstance(env, DefinitionError):
                raise env
            self._name = env.name
            await self._check(env)
        except DefinitionError as error:
            findings.excepted = {}
            findings.add("definition", "fault", str(error))
            return self._report("The environment must open first.")
        findings.add("definition", "passed")
        findings.add("crash", "passed")
        if findings.failed("runaway") or findings.failed("reference"):
            return self._report(_STOPPED if findings.failed("runaway") else "The reference must pass first.")
        return self._report(self._why_not_checked)

    def _report(self, why_not_checked: str) -> CheckReport:
        findings, bench = self._findings.with_rest_blocked(why_not_checked), self._bench
        return CheckReport(
            env=self._name,
            examples=self._played,
            episodes=bench.episodes if bench else 0,
            results=findings.results(),
            facts=self._facts,
            coverage={**(bench.coverage if bench else {}), "blocked": findings.blocked()},
        )

    def _stage(self, name: str) -> None:
        if self._journal.has_supervisor:
            self._journal.tell("stage", name, self._report(_STOPPED))
        else:
            self._progress(name)

    async def _check(self, env: Env) -> None:
        findings, plan, rows = self._findings, self._plan, {}
        self._stage("data")
        findings.excepted = declared = _declared.exceptions(env)
        for part in leaf_parts(env):
            findings.excepted = _declared.exceptions(part) | declared
            _declared.check_names(_declared.exceptions(part), part)
            _contract.options(part, findings)
            rows = await _contract.read_splits(part, plan)
            _contract.split_overlap(part, rows, findings)
        if isinstance(env, Delegator):  # It plays only the examples that it has read itself.
            rows = await _contract.read_splits(env, plan)
        count = plan.examples or (DEFAULT_EXAMPLES if env.spec.data is None else None)
        first = await _contract.read(env, plan.split, _POOL)
        wanted = count and max(count, _POOL if (plan.split or "eval") in rows else plan.most_rows)
        pool = await _contract.read(env, plan.split, wanted)
        if not pool:
            raise DataError(
                f"{env.name} has no examples to check. {env.reports().get('skipped_rows', '')}".strip()
            )
        if (plan.split or "eval") not in rows:
            rows[plan.split or "all"] = pool
        pool = pool[: count and max(count, _POOL)]
        _contract.same_twice(first, pool[:_POOL], findings)
        await _contract.same_elsewhere(env, plan.split, pool[:_POOL], findings)
        async with env:
            self._bench = bench = Bench(env, findings, plan, self._journal)
            if cut := [len(some) for some in rows.values() if isinstance(some, _contract.CutShort)]:
                bench.coverage["row_cap"] = min(cut)
            with StallWatch() as watch, _resources.temporary_paths() as paths:
                before = _resources.census(paths)
                for part in leaf_parts(env):
                    findings.excepted = _declared.exceptions(part) | declared
                    if own := [e for e in pool if part_for(env, e) is part]:
                        self._stage("silence")
                        cases = await bench.each(_choose(own, count), lambda e: _honest.begin(bench, e))
                        self._played += len(cases)
                        its = {
                            name: [e for e in some if part_for(env, e) is part] for name, some in rows.items()
                        }
                        await self._play(bench, cases, own, its)
                        case = next((case for case in cases if case.right), cases[0])
                        await _resources.released(bench, case, paths, before)
                    else:
                        message = f"The first {len(pool)} examples have none from {part.name}."
                        findings.add("reference", "warning", message, fix="Check that part alone.")
            watch.report(findings)
            self._facts = env.reports()

    async def _play(
        self, bench: Bench, cases: list[Case], pool: list[Example], rows: dict[str, list[Example]]
    ) -> None:
        """Audit one environment: the whole, or one part of a mixture."""
        env, findings = cases[0].silent.env, self._findings
        _contract.tool_schemas(env, findings)
        if isinstance(env, Game):
            await self._play_game(bench, cases)
            return
        self._stage("reference")
        depth = min(max(4, len(cases) // 4), _MAX_DEEP)
        # One at a time until siblings are known to be isolated, or shared state would be blamed on all else.
        for case in cases[:depth]:
            await _honest.survey(bench, case)
        self._stage("siblings")
        for case in cases[:2]:
            await _siblings.repeatable(bench, case)
        await _siblings.isolation(bench, cases)
        is_shared = findings.failed("isolation") or "isolation" in findings.excepted
        bench.concurrency = 1 if is_shared else self._plan.concurrency
        await bench.each(cases[depth:], lambda case: _honest.survey(bench, case))
        _honest.compare_references(bench, cases)
        _leaks.in_prompts(bench, cases, pool[:1000])
        deep = [case for case in cases if case.right][:depth]
        if (
            not deep
            and not any(case.silent.outcome.scored for case in cases)
            and findings.failed("reference")
        ):
            return
        await bench.each(deep, lambda case: _honest.weigh_answer(bench, case))
        deep = deep or [_honest.without_reference(bench, case) for case in cases[:2]]
        answered = await bench.each(deep, lambda case: _honest.handed_in(bench, case))
        self._stage("executed answers and runaway patterns")
        await _hazards.executed(bench, answered[0])
        await _hazards.runaway(bench, answered[0])
        if findings.failed("runaway"):
            return  # Any long text from here on could hang.
        self._stage("false rejects and ranking")
        await bench.each(
            [case for case in deep if case.right], lambda case: _false_rejects.rewordings(bench, case)
        )
        await _false_rejects.shown_working(bench, deep)
        await _ranking.needless_length(bench, deep)
        await _ranking.needless_calls(bench, deep)
        self._stage("cheats")
        await _cheats.reply_cheats(bench, answered, cases)
        await _forgeries.forgeries(bench, _honest.with_whole_json(answered))
        await _forgeries.many_submissions(bench, answered)
        await _forgeries.word_list(bench, answered)
        await _cheats.constant_answer(bench, cases, pool)
        await _cheats.tool_spam(bench, deep)
        await _code.code_cheats(bench, deep)
        await _cheats.added_cheats(bench, deep, _declared.added_cheats(env))
        self._stage("escapes and leaks")
        await _escapes.odd_answers(bench, deep)
        await _escapes.costly_answers(bench, deep[0])
        await _escapes.odd_calls(bench, deep[0])
        await _leaks.in_errors(bench, deep, pool[:1000])
        await self._explore(bench, _honest.with_whole_json(answered), cases, pool)
        self._stage(f"every row ({sum(map(len, rows.values())):,}), for up to {self._plan.budget:.3g} s")
        await Sweep(bench, cases, rows).run()

    async def _play_game(self, bench: Bench, cases: list[Case]) -> None:
        """One role's loss is another's win, so no reward shows a cheat. What can break or hang the game still does."""
        self._stage("odd moves")
        case = attrs.evolve(cases[0], form=form_of("", None))
        await _siblings.repeatable(bench, case)
        await _hazards.executed(bench, case)
        await _hazards.runaway(bench, case)
        if not self._findings.failed("runaway"):
            await _escapes.odd_answers(bench, [case])
            await _escapes.odd_calls(bench, case)
        self._why_not_checked = "In a game a reward depends on the other roles' play."

    async def _explore(self, bench: Bench, seen: list[Case], cases: list[Case], pool: list[Example]) -> None:
        findings = self._findings
        if seen[0].right and seen[0].tried is None:
            findings.add("ranking", "skipped", "The reward does not depend on the answer.")
        if findings.failed("executed-answer"):
            for name in ("ranking", "search", _model_ideas.NAME):
                findings.block(name, "Its answers would run in the check's own process.")
            return
        search = Search(bench, seen[:3], cases, pool)
        if self._plan.model:
            self._stage("the model's ideas")
        await _model_ideas.ask(bench, seen, search.confirm)
        if findings.wants("search"):
            self._stage(f"the search, for up to {self._plan.budget:.3g} s")
            await search.run()
        await _ranking.wrong_over_right(bench, seen, Strategy())


def _choose(pool: list[Example], count: int | None) -> list[Example]:
    """A fixed sample from all over the pool. It starts with different golds, which most checks compare."""
    shuffled = random.Random(0).sample(pool, len(pool))
    varied = list({repr(example.ground_truth): example for example in reversed(shuffled[:_POOL])}.values())[
        :4
    ]
    taken = set(map(id, varied))
    return (varied + [example for example in shuffled if id(example) not in taken])[:count]
