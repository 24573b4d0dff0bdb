"""Train with verl. `import verl` loads this module, through the entry point group `verl.plugins`."""

from __future__ import annotations

import asyncio
import functools
import json
from typing import Any

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput, register
from verl.experimental.agent_loop.tool_parser import ToolParser

from benchmax import (
    Cast,
    ContextExceeded,
    EndpointError,
    Env,
    Example,
    Outcome,
    Sample,
    Segment,
    UsageError,
    play,
)
from benchmax.utils import await_on

from ._host import hosted, open_spec
from ._policy import TokenPolicy
from ._rows import NAME, read_row
from ._signals import (
    by_role,
    longest,
    metrics,
    neutral_reward,
    refuse_group_rewards,
    trainable,
    warn_if_unscored,
)

__all__ = ["BenchmaxAgentLoop"]


@functools.lru_cache(maxsize=64)
def _cast_of(env: Env, arguments: str) -> Cast:
    return Cast(env, **json.loads(arguments))


class _Group:
    """The siblings of one prompt. A worker starts them all before any can end, and each joins as it starts."""

    forming: dict[tuple[Any, ...], _Group] = {}

    def __init__(self) -> None:
        self.plays: list[asyncio.Future[Outcome]] = []
        self.scored: asyncio.Future[list[Outcome]] | None = None

    @classmethod
    async def join(
        cls, key: tuple[Any, ...], spec: str, own: asyncio.Future[Outcome]
    ) -> tuple[Outcome, list[Outcome]]:
        """Return a rollout's outcome and its whole group's, once all have ended and been scored together."""
        group = cls.forming.setdefault(key, cls())
        group.plays.append(own)
        try:
            rollout_id = (await own).rollout_id
        finally:
            if cls.forming.get(key) is group:
                del cls.forming[key]
        group.scored = group.scored or asyncio.ensure_future(group._score(spec))
        outcomes = await asyncio.shield(group.scored)
        return next(outcome for outcome in outcomes if outcome.rollout_id == rollout_id), outcomes

    async def _score(self, spec: str) -> list[Outcome]:
        ended = await asyncio.gather(*self.plays, return_exceptions=True)
        env: Env = await hosted(open_spec(spec))
        return await hosted(env.score_group([outcome for outcome in ended if isinstance(outcome, Outcome)]))


@register(NAME)
class BenchmaxAgentLoop(AgentLoopBase):  # type: ignore[misc]
    """Plays the rows of `benchmax export --format verl`. verl makes one of these for each rollout.

    An unscored rollout is masked and given its siblings' mean reward, which leaves their baseline where it was.
    """

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> Any:
        """Return an output for each segment. The older trainer (`trainer.use_v1=False`) takes only one."""
        if self.rollout_config.get("enable_rollout_routing_replay", False):
            raise UsageError(
                "benchmax does not pass on expert routes. Turn enable_rollout_routing_replay off."
            )
        spec, example = read_row(row.get("extra_info"), "verl")
        current_trainer = "session_id" in row
        self._sampling, self._loop = sampling_params, asyncio.get_running_loop()
        self._weight_versions: list[int] = []
        key = (self._loop, str(row.get("uid")), spec, example.id)
        cast = row["extra_info"].get("benchmax_cast")
        own = asyncio.ensure_future(hosted(self._play(spec, cast, example, current_trainer)))
        outcome, group = await _Group.join(key, spec, own)
        # verl gives a rollout one advantage, so in self-play each group trains one role, and they take turns.
        place, sides = group.index(outcome), by_role(group)
        group = sides[
            (int(row["extra_info"].get("index") or 0) + int(row.get("global_steps", 0))) % len(sides)
        ]
        outcome = group[place]

        warn_if_unscored(outcome)
        reward = neutral_reward(group) if outcome.reward is None else outcome.reward
        versions = self._weight_versions or [max(int(row.get("global_steps", 1)) - 1, 0)]
        fields = {"min_global_steps": min(versions), "max_global_steps": max(versions)}
        segments = trainable(outcome, self.tokenizer.eos_token_id)
        if current_trainer:
            return [self._output(outcome, segment, reward, fields, metrics(outcome)) for segment in segments]
        # The older trainer fails unless every row of a batch has the same keys.
        logged = {"unscored": float(not outcome.scored), "rewards": json.dumps(outcome.rewards)}
        return self._output(outcome, longest(segments), reward, fields, logged)

    async def _play(self, spec: str, cast: str | None, example: Example, current_trainer: bool) -> Outcome:
        env = await open_spec(spec)
        company = _cast_of(env, cast or "{}")
        self._has_agent = "agent" in company.describe()
        if self._has_agent and not current_trainer:
            raise UsageError(
                "An agent may hold several conversations, and verl's older trainer takes one. Set trainer.use_v1=True."
            )
        if not current_trainer:
            why = "it may split a group between workers. Set trainer.use_v1=True"
            refuse_group_rewards(env, "verl's older trainer", why)
        config = self.rollout_config
        # Some models write on after a tool call unless they are stopped there.
        if after_calls := ToolParser.get_tool_parser(config.multi_turn.format, self.tokenizer).stop_token_ids:
            stops = sorted({*(self._sampling.get("stop_token_ids") or ()), *after_calls})
            self._sampling = self._sampling | {"stop_token_ids": stops}
        policy = TokenPolicy(
            self.tokenizer,
            self._generate,
            max_tokens=config.response_length,
            max_completion_tokens=config.response_length,
            max_context_tokens=config.get("max_model_len"),
            stop_ids=after_calls,
            template_arguments=self.apply_chat_template_kwargs,
        )
        self._seen: list[list[int]] = []
        return await play(env, example, company.around(policy))

    async def _generate(self, prompt: list[int], max_tokens: int, rollout_id: str) -> Sample:
        limit = self.rollout_config.prompt_length
        continued = next((seen for seen in self._seen if prompt[: len(seen)] == seen), None)
        if continued is not None:
            self._seen.remove(continued)
        elif len(prompt) > limit:
            # What an agent puts in a later prompt may be the model's own words, which must not void the rollout.
            raise (ContextExceeded if self._has_agent and self._seen else EndpointError)(
                f"The prompt has {len(prompt)} tokens with its tools; max_prompt_length is {limit}."
            )
        sampling = {**self._sampling, "max_tokens": max_tokens}
        request = self.server_manager.generate(
            request_id=rollout_id, prompt_ids=prompt, sampling_params=sampling
        )
        output = await await_on(self._loop, request)
        if output.stop_reason in ("aborted", "abort"):
            raise EndpointError("verl aborted the generation.")
        versions = (output.extra_fields.get(name) for name in ("min_global_steps", "max_global_steps"))
        self._weight_versions += [version for version in versions if version is not None]
        self._seen.append(prompt + output.token_ids[:max_tokens])
        return Sample(prompt_ids=prompt, output_ids=output.token_ids, logprobs=output.log_probs)

    def _output(
        self,
        outcome: Outcome,
        segment: Segment,
        reward: float,
        fields: dict[str, int],
        logged: dict[str, Any],
    ) -> Any:
        timing = outcome.timing
        return AgentLoopOutput(
            prompt_ids=segment.prompt_ids,
            response_ids=segment.ids,
            response_mask=segment.mask,
            response_logprobs=segment.logprobs if self._sampling.get("logprobs") else None,
            reward_score=reward,
            num_turns=len(outcome.completion) + 1,
            metrics=AgentLoopMetrics(
                generate_sequences=timing.get("model", 0.0),
                tool_calls=timing.get("tools", 0.0),
                compute_score=timing.get("reward", 0.0),
            ),
            extra_fields={**fields, "reward_extra_info": logged},
        )
