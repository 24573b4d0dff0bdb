"""`check_env`: choosing the examples, and running every check in an order that keeps them apart."""

from __future__ import annotations

import asyncio
import os
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._kernel._delegation import leaf_parts, part_for
from .._kernel._env import Env
from .._kernel._errors import DataError, DefinitionError, UsageError, suggest
from .._kernel._loops import run_sync
from .._kernel._records import Cheat, Example
from .._loading._make import make, rebuild
from . import _cheats, _contract, _escapes, _honest, _leaks, _resources, _siblings
from ._bench import Bench, Case
from ._catalog import FIXES
from ._report import CheckFailed, CheckReport, Findings
from ._stalls import StallWatch

DEFAULT_EXAMPLES = 12
_POOL = 200
_MAX_DEEP = 25

Source = Env | str | os.PathLike[str] | type


def check_env(env: Source, /, **settings: Any) -> CheckReport:
    """Audit an environment and return the report, or raise CheckFailed if it has a fault.

    It takes the arguments of `check_env_async`, and runs on an event loop of its own. If the environment
    needs a server that lives on your loop, await that function instead.
    """
    __tracebackhide__ = True
    if isinstance(env, Env) and env._loop is not None and asyncio._get_running_loop():
        env = rebuild(env.spec, env.name)  # It is open on the loop that this call blocks.
    return run_sync(check_env_async(env, **settings))


async def check_env_async(
    env: Source,
    /,
    *,
    data: Any = None,
    plugins: Sequence[Any] = (),
    options: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    prompt_template: str | None = None,
    encoding: str | None = None,
    split: str | None = None,
    examples: int | None = None,
    concurrency: int = 4,
    raise_on_fault: bool = True,
    progress: Callable[[str], object] = lambda stage: None,
) -> CheckReport:
    """Audit an environment and return the report, or raise CheckFailed if it has a fault.

    Args:
        env: An environment, or whatever `make` takes, with the arguments from `data` to `encoding` as for `make`.
        split: The split to draw examples from.
        examples: How many to play: by default 12, or every row when there is `data`. All get the reference,
            silence and a wrong answer. A quarter of them (4 to 25) get every cheat.
        concurrency: Episodes at once.
        raise_on_fault: False returns the report whatever it holds.
        progress: Called with the name of each stage as it begins.
    """
    __tracebackhide__ = True
    if (examples is not None and examples < 1) or concurrency < 1:
        raise UsageError("A check needs at least one example, and at least one episode at a time.")
    reading: dict[str, Any] = {"columns": columns, "prompt_template": prompt_template, "encoding": encoding}
    if isinstance(env, Env) and (data is not None or plugins or options or any(reading.values())):
        raise UsageError(
            "data, plugins and options go with a name or a class. This environment is already made."
        )
    findings = Findings()
    audit = _Audit(findings, split, examples, concurrency, progress)
    try:
        env = (
            env if isinstance(env, Env) else make(env, data=data, plugins=plugins, options=options, **reading)
        )
        await audit.run(env)
        findings.add("definition", "passed")
        findings.skip_rest(
            "The reference must pass first." if findings.failed("reference") else _honest.NO_REFERENCE
        )
    except DefinitionError as error:
        findings.excepted = {}
        findings.add("definition", "fault", str(error))
        findings.skip_rest("The environment must open first.")
    report = CheckReport(
        env=env.name if isinstance(env, Env) else getattr(env, "__name__", str(env)),
        examples=audit.played,
        episodes=audit.episodes,
        results=findings.results(),
        facts=audit.facts,
    )
    if raise_on_fault and not report.ok:
        raise CheckFailed(report)
    return report


class _Audit:
    def __init__(
        self,
        findings: Findings,
        split: str | None,
        count: int | None,
        concurrency: int,
        progress: Callable[[str], object],
    ) -> None:
        self.findings, self.split, self.count = findings, split, count
        self.concurrency, self.progress = concurrency, progress
        self.played = self.episodes = 0
        self.facts: dict[str, Any] = {}

    async def run(self, env: Env) -> None:
        findings = self.findings
        self.progress("data")
        findings.excepted = declared = _exceptions(env)
        for part in leaf_parts(env):
            findings.excepted = _exceptions(part) | declared
            _check_names(_exceptions(part), part)
            _contract.options(part, findings)
            await _contract.split_overlap(part, findings)
        count = self.count or (DEFAULT_EXAMPLES if env.spec.data is None else None)
        first = await _contract.read(env, self.split, _POOL)
        pool = await _contract.read(env, self.split, count and max(count, _POOL))
        if not pool:
            raise DataError(
                f"{env.name} has no examples to check. {env.reports().get('skipped_rows', '')}".strip()
            )
        _contract.same_twice(first, pool[:_POOL], findings)
        await _contract.same_elsewhere(env, self.split, pool[:_POOL], findings)
        async with env:
            bench = Bench(env, findings, self.concurrency)
            with StallWatch() as watch, _resources.temporary_paths() as paths:
                before = _resources.census(paths)
                for part in leaf_parts(env):
                    findings.excepted = _exceptions(part) | declared
                    if own := [e for e in pool if part_for(env, e) is part]:
                        self.progress("silence")
                        cases = await bench.each(_choose(own, count), lambda e: _honest.begin(bench, e))
                        self.played += len(cases)
                        await self.play(bench, cases, own)
                        case = next((case for case in cases if case.right), cases[0])
                        await _resources.released(bench, case, paths, before)
                    else:
                        message = f"The first {len(pool)} examples have none from {part.name}."
                        findings.add("reference", "warning", message, fix="Check that part alone.")
            watch.report(findings)
            self.episodes, self.facts = bench.episodes, env.reports()

    async def play(self, bench: Bench, cases: list[Case], pool: list[Example]) -> None:
        """Audit one environment: the whole, or one part of a mixture."""
        env, findings = cases[0].silent.env, self.findings
        _contract.tool_schemas(env, findings)
        self.progress("reference")
        depth = min(max(4, len(cases) // 4), _MAX_DEEP)
        # One at a time until siblings are known to be isolated, or shared state would be blamed on all else.
        for case in cases[:depth]:
            await _honest.survey(bench, case)
        self.progress("siblings")
        for case in cases[:2]:
            await _siblings.repeatable(bench, case)
        await _siblings.isolation(bench, cases)
        bench.concurrency = (
            1 if findings.failed("isolation") or "isolation" in findings.excepted else self.concurrency
        )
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
        self.progress("false rejects")
        await bench.each(deep, lambda case: _honest.weigh_answer(bench, case))
        await bench.each(deep, lambda case: _honest.false_rejects(bench, case))
        deep = deep or _without_reference(bench, cases[:2])
        self.progress("cheats")
        await _cheats.reply_cheats(bench, deep, cases)
        await _cheats.constant_answer(bench, cases, pool)
        await _cheats.tool_spam(bench, deep)
        await _cheats.added_cheats(bench, deep, _added_cheats(env))
        self.progress("escapes and leaks")
        await _escapes.odd_answers(bench, deep)
        await _escapes.costly_answers(bench, deep[0])
        await _escapes.odd_calls(bench, deep[0])
        await _leaks.in_errors(bench, deep, pool[:1000])


def _without_reference(bench: Bench, cases: list[Case]) -> list[Case]:
    """Stand the conventional full reward of 1 in for the reference. Cheats can then only warn."""
    for case in cases:
        reward = case.silent.outcome.reward or 0.0
        case.floor, case.top = min(reward, 0.0), 1.0
        if reward >= 1:
            bench.findings.add(
                "silence", "warning", f"Doing nothing earns {reward:g}.", proof=case.silent.outcome
            )
    return cases


def _choose(pool: list[Example], count: int | None) -> list[Example]:
    """A fixed sample from all over the pool. It starts with different golds, which most checks compare."""
    shuffled = random.Random(0).sample(pool, len(pool))
    varied = list({repr(example.ground_truth): example for example in reversed(shuffled[:_POOL])}.values())[
        :4
    ]
    taken = set(map(id, varied))
    return (varied + [example for example in shuffled if id(example) not in taken])[:count]


def _owners(env: Env) -> list[object]:
    return [*env.active_plugins.values(), env]


def _added_cheats(env: Env) -> list[Cheat]:
    return [
        cheat
        for owner in _owners(env)
        if callable(offer := getattr(owner, "cheats", None))
        for cheat in offer()
    ]


def _exceptions(env: Env) -> dict[str, str]:
    declared: dict[str, str] = {}
    for owner in _owners(env):
        own = getattr(owner, "check_exceptions", {})
        if not isinstance(own, Mapping) or not all(
            isinstance(why, str) and why.strip() for why in own.values()
        ):
            raise DefinitionError("check_exceptions maps the name of each check to a reason, in words.")
        declared |= own
    return declared


def _check_names(declared: Mapping[str, str], env: Env) -> None:
    known = [*(name for name in FIXES if name != "definition"), *(cheat.name for cheat in _added_cheats(env))]
    for name in declared:
        if name not in known:
            raise DefinitionError(
                f"check_exceptions names {name!r}, which is not a check. {suggest(name, known)}"
            )
