"""Finding the tasks whose verifier cannot pass their own solution here. A zero from one says nothing of a model."""

import asyncio
import contextlib
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
from harbor.models.trial.config import AgentConfig

import benchmax
from benchmax.cli import printable
from benchmax.utils import run_sync
from benchmax_harbor import _sources
from benchmax_harbor._settings import TERMINAL, Settings
from benchmax_harbor._tasks import Entry
from benchmax_harbor._trials import Trials
from benchmax_harbor._verdict import Verdict

logger = logging.getLogger("benchmax.harbor")
# The options that can change how a solution fares.
_DECISIVE = ("provider", "provider_options", "verifier_env", "agent_env", "pass_env", "images", "network")


def has_solution(task: Path) -> bool:
    return any(task.glob("solution/solve.*")) or any(task.glob("steps/*/solution/solve.*"))


class Screen:
    """Runs each task's solution once. A pass is kept in the cache, and a failure only for as long as this object."""

    def __init__(self, settings: Settings, hidden: list[str]) -> None:
        self._settings, self._hidden = settings, hidden
        self._salt = json.dumps([getattr(settings, name) for name in _DECISIVE], sort_keys=True, default=str)
        self._failures: dict[str, Verdict] = {}

    def _mark(self, digest: str) -> Path:
        return (
            benchmax.cache_dir("harbor/passed")
            / hashlib.sha256((digest + self._salt).encode()).hexdigest()[:32]
        )

    def _is_due(self, digest: str) -> bool:
        known = digest in self._failures or self._mark(digest).exists()
        return not known and has_solution(_sources.snapshot_path(digest))

    async def failure(self, trials: Trials, name: str, digest: str) -> Verdict | None:
        """Return the verdict on a solution that earns nothing. A failure of the provider's proves nothing."""
        async with trials.screening[digest]:
            if not self._is_due(digest):
                return self._failures.get(digest)
            for _ in range(2):  # One bad moment must not cost a task.
                verdict = await trials.verdict(_sources.snapshot_path(digest), AgentConfig(name="oracle"))
                if verdict.rewards and verdict.rewards["reward"] > 0:
                    with contextlib.suppress(OSError):
                        self._mark(digest).touch()
                    return None
                if verdict.rewards is None and not verdict.is_verifiers_fault:
                    return None
            message = (
                f"The task {name} cannot pass its own solution here: {verdict.result}. {verdict.shown_output}"
            )
            logger.warning("%s", printable(message))
            self._failures[digest] = verdict
            return verdict

    def marking_failures(self, entries: Sequence[Entry]) -> Iterator[Entry]:
        """Yield the entries, with the reason to leave out each that fails. They are run a few ahead of the reader."""
        at_once = min(self._settings.max_trials, 2 * (os.cpu_count() or 1))
        for start in range(0, len(entries), at_once):
            batch = entries[start : start + at_once]
            if due := [entry for entry in batch if not entry.unsupported and self._is_due(entry.digest)]:
                run_sync(self._run(due))
            for entry in batch:
                if verdict := self._failures.get(entry.digest):
                    last_words = " ".join(verdict.output.split())[-300:] or "nothing"
                    reason = f"{entry.name} fails its own solution ({verdict.result}). Its verifier wrote: {last_words}"
                    yield attrs.evolve(entry, unsupported=reason)
                else:
                    yield entry

    async def _run(self, entries: list[Entry]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            settings = attrs.evolve(self._settings, agent=TERMINAL, agent_options={})
            try:
                trials = await stack.enter_async_context(Trials(settings, self._hidden))
            except benchmax.UsageError:
                return  # Tasks may be read where they cannot run. Whoever plays them checks each zero.
            # A trial that raises will raise again when the task is played, and be reported there.
            checks = (self.failure(trials, entry.name, entry.digest) for entry in entries)
            await asyncio.gather(*checks, return_exceptions=True)
