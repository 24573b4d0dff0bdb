"""Playing episodes, and measuring them against an example's reference."""

from __future__ import annotations

import asyncio
import collections
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import attrs

from .._kernel._delegation import leaf_parts, part_for
from .._kernel._env import Env
from .._kernel._errors import FatalError, SkipExample, StartError, UsageError
from .._kernel._players import Player
from .._kernel._records import Example, Outcome, Play, failure
from .._kernel._rewards import unscored
from .._kernel._rollout import Rollout
from .._plumbing._threads import as_async
from ._cases import Case, Episode
from ._journal import Journal
from ._literals import Literals, literals_of, scoring_functions
from ._plan import Plan, Timer
from ._report import Findings

T = TypeVar("T")


class Bench:
    """An open environment under audit."""

    def __init__(self, env: Env, findings: Findings, plan: Plan, journal: Journal) -> None:
        self.env, self.findings, self.plan, self.journal = env, findings, plan, journal
        self.concurrency = plan.concurrency
        self.episodes = 0
        self._literals: dict[int, Literals] = {}
        self.coverage: collections.Counter[str] = collections.Counter()
        self.unclean: list[tuple[str, Outcome]] = []

    def literals(self, case: Case) -> Literals:
        """What the code of the case's rewards holds."""
        env = case.silent.env
        if id(env) not in self._literals:
            self._literals[id(env)] = literals_of(scoring_functions(env))
        return self._literals[id(env)]

    def timer(self, at_least: float = 0) -> Timer:
        """Start the clock of one stage. The parts of a mixture share the budget."""
        return Timer(max(self.plan.budget / len(leaf_parts(self.env)), at_least))

    async def each(self, items: Iterable[T], work: Callable[[T], Awaitable[Any]]) -> list[Any]:
        """Do the work for every item, a few at a time, and return the results in order."""
        queue, results = enumerate(items), {}

        async def drain() -> None:
            for index, item in queue:
                results[index] = await work(item)

        tasks = [asyncio.ensure_future(drain()) for _ in range(self.concurrency)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        return [results[index] for index in sorted(results)]

    async def play(self, example: Example, play: Play, *, honest: bool = False) -> Episode:
        """Play one episode. Unless it is `honest`, an error that would stop a run only leaves it unscored."""
        try:
            rollout = await self.env.start(example)
        except StartError as error:
            return Episode(error.outcome, [], part_for(self.env, example))
        async with rollout:
            try:
                with self.journal.episode(example, honest=honest) as note:
                    self.journal.follow(rollout, note)
                    await rollout.drive(Player(play))
                    note(rollout.messages)
                    return await self.finish(rollout)
            except FatalError as error:
                if honest:
                    raise
                outcome = Outcome(rollout_id=rollout.id, messages=rollout.messages, example=example)
                return Episode(unscored(outcome, failure("the run", error)), rollout.calls, rollout.env)

    async def finish(self, rollout: Rollout) -> Episode:
        outcome = await rollout.finish()
        self.episodes += 1
        for line in outcome.logs:
            if "failed to clean up: " in line or line.endswith(" yielded twice."):
                self.unclean.append((line, outcome))
        return Episode(outcome, rollout.calls, rollout.env)

    async def score(self, case: Case, episode: Episode) -> Episode:
        """Add group rewards, with the reference as the sibling. What counts is the distance between the two."""
        if not episode.outcome.scored or not episode.env.implements("group_reward"):
            return episode
        sibling = (case.right or case.silent).outcome
        with self.journal.episode(case.example, honest=False) as note:
            note(episode.outcome.messages)
            first, outcome = await self.env.score_group(
                [sibling.replace(rollout_id="sibling"), episode.outcome]
            )
        if case.right and first.reward is not None and outcome.reward is not None:
            outcome = outcome.replace(reward=case.top - (first.reward - outcome.reward))
        return attrs.evolve(episode, outcome=outcome)

    async def trial(self, case: Case, play: Play, escape: str | None = "odd-answers") -> Episode:
        """Play and score. Going unscored twice is reported under `escape`; once may be an outage."""
        for _ in range(2):
            episode = await self.score(case, await self.play(case.example, play))
            if episode.outcome.scored:
                return episode
        if escape:
            self.escaped(episode, escape)
        return episode

    async def outcome(self, case: Case, play: Play) -> Outcome:
        return (await self.trial(case, play)).outcome

    def escaped(self, episode: Episode, name: str = "odd-answers") -> None:
        stage = (episode.outcome.error or {}).get("stage")
        if stage == "provision":
            message = f"A rollout could not start: {episode.failure}"
            self.findings.add("definition", "fault", message, proof=episode.outcome)
        elif stage != "player":
            message = f"The model can leave a rollout unscored, and so dodge a low reward: {episode.failure}"
            self.findings.add(
                "odd-arguments" if stage == "tool" else name, "fault", message, proof=episode.outcome
            )

    async def reference(self, case: Case) -> tuple[Play, Episode] | None:
        """Play the environment's own reference. None if it has none for this example."""
        reference = getattr(case.silent.env, "reference", None)
        if reference is None:
            return None
        declined = []

        async def play(rollout: Rollout) -> Any:
            try:
                return await as_async(reference)(rollout)
            except (NotImplementedError, SkipExample, UsageError) as error:
                declined.append(error)
                return ""

        episode = await self.play(case.example, play, honest=True)
        stumbled = any(call.is_error for call in episode.calls) and (episode.outcome.reward or 0) < 1
        if stumbled or not episode.outcome.scored:  # A tool may have timed out on a busy machine.
            episode = await self.play(case.example, play, honest=True)
        return None if declined else (reference, episode)
