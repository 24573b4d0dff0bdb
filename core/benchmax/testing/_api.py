"""`check_env`: the audit as a function."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from .._kernel._env import Env
from .._kernel._errors import UsageError
from .._kernel._records import Policy
from .._loading._make import make, rebuild
from .._plumbing._loops import run_sync
from ._audit import Audit
from ._journal import Journal
from ._plan import Plan
from ._report import CheckFailed, CheckReport
from ._supervisor import can_fork, supervised

Source = Env | str | os.PathLike[str] | type


def check_env(env: Source, /, **settings: Any) -> CheckReport:
    """Audit an environment and return the report, or raise CheckFailed if it has a fault.

    It takes the arguments of `check_env_async`, and runs on an event loop of its own. If the environment
    needs a server that lives on your loop, await that function instead.

    An environment that is given by name is checked in a child process, where forking is safe, so that a crash or
    a hang is a finding. Your own objects stay in your process.
    """
    __tracebackhide__ = True
    if isinstance(env, Env) and env._loop is not None and asyncio._get_running_loop():
        env = rebuild(env.spec, env.name)  # It is open on the loop that this call blocks.
    is_named = isinstance(env, str | os.PathLike) and _is_plain(
        [v for k, v in settings.items() if k != "progress"]
    )
    if is_named and not asyncio._get_running_loop() and can_fork():
        request = _Request.of(env, **settings)
        report = supervised(
            lambda plan, journal: run_sync(request.run(plan, journal)), request.plan, request.progress
        )
        if report:
            return request.checked(report)
    return run_sync(check_env_async(env, **settings))


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | os.PathLike)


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
    seconds: float | None = None,
    seed: int = 0,
    model: Policy | None = None,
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
        seconds: The most that the search may take, and the probes of every row as much again. It is 2 by default,
            and less with under 12 `examples`.
        seed: The same seed gives the same search.
        model: A policy that is asked to earn reward without doing the task.
        raise_on_fault: False returns the report whatever it holds.
        progress: Called with the name of each stage as it begins.
    """
    __tracebackhide__ = True
    request = _Request.of(
        env,
        data=data,
        plugins=plugins,
        options=options,
        columns=columns,
        prompt_template=prompt_template,
        encoding=encoding,
        split=split,
        examples=examples,
        concurrency=concurrency,
        seconds=seconds,
        seed=seed,
        model=model,
        raise_on_fault=raise_on_fault,
        progress=progress,
    )
    return request.checked(await request.run(request.plan, Journal()))


@attrs.frozen
class _Request:
    """The arguments of a check, sorted by who needs them."""

    env: Source
    making: dict[str, Any]
    plan: Plan
    raise_on_fault: bool
    progress: Callable[[str], object]

    @classmethod
    def of(
        cls, env: Source, raise_on_fault: bool = True, progress: Any = lambda stage: None, **settings: Any
    ) -> _Request:
        planned = {name: settings.pop(name) for name in attrs.fields_dict(Plan) if name in settings}
        if isinstance(env, Env) and (settings.pop("data", None) is not None or any(settings.values())):
            raise UsageError(
                "data, plugins and options go with a name or a class. This environment is already made."
            )
        return cls(env, settings, Plan(**planned), raise_on_fault, progress)

    async def run(self, plan: Plan, journal: Journal) -> CheckReport:
        env = self.env
        audit = Audit(getattr(env, "__name__", str(env)), plan, journal, self.progress)
        return await audit.run(env if isinstance(env, Env) else audit.make(lambda: make(env, **self.making)))

    def checked(self, report: CheckReport) -> CheckReport:
        __tracebackhide__ = True
        if self.raise_on_fault and not report.ok:
            raise CheckFailed(report)
        return report
