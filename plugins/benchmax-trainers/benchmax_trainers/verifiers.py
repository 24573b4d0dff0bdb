"""Any environment as a verifiers task set. verifiers finds these classes under the id `benchmax-taskset`."""

from __future__ import annotations

import json
import os
import urllib.parse
from collections.abc import Iterator
from typing import Any

import verifiers.v1 as vf
from verifiers.v1.configs.client import PRIME_INFERENCE_HOST
from verifiers.v1.dialects.chat import parse_message

import benchmax
from benchmax import (
    ContextExceeded,
    Endpoint,
    EndpointError,
    Example,
    Outcome,
    Reply,
    Request,
    UsageError,
    play,
)

from ._host import hosted, open_spec
from ._rows import portable_spec, to_json
from ._signals import metrics, refuse_group_rewards, refuse_roles

__all__ = ["BenchmaxEnv", "BenchmaxHarness", "BenchmaxTaskset"]

_SCORES_ALONE = "it plays and scores each episode on its own"


class BenchmaxTasksetConfig(vf.TasksetConfig):  # type: ignore[misc]
    name_or_path: str = ""
    """The benchmax environment: an installed name, `file.py[:Class]` or a bundle."""
    data: str | None = None
    """A file, folder or hub name, in place of the environment's own rows."""
    split: str | None = None
    """`eval` by default."""
    plugins: list[str] = []
    options: dict[str, Any] = {}
    allow_hosted_model: bool = False
    """Accept verifiers' default model URL, which sends every prompt to its vendor."""


class BenchmaxData(vf.TaskData):  # type: ignore[misc]
    benchmax_spec: str
    benchmax_example: str
    allow_hosted_model: bool = False


class BenchmaxTask(vf.Task[BenchmaxData]):  # type: ignore[misc]
    @property
    def key(self) -> str:
        return str(self.data.id)


class BenchmaxTaskset(vf.Taskset[BenchmaxTask, BenchmaxTasksetConfig]):  # type: ignore[misc]
    """An environment's examples. Loading it turns off `vf-eval`'s upload, unless PRIME_RUNS_MODE is set."""

    system_prompt: str | None

    def __init__(self, config: BenchmaxTasksetConfig) -> None:
        super().__init__(config)
        os.environ.setdefault("PRIME_RUNS_MODE", "disabled")
        if not config.name_or_path:
            raise UsageError("Name a benchmax environment with --env.taskset.name-or-path.")
        options = dict(config.options)
        if self.system_prompt is not None:
            options["system_prompt"], self.system_prompt = self.system_prompt, None
        self._env = benchmax.make(
            config.name_or_path, data=config.data, plugins=config.plugins, options=options
        )
        refuse_group_rewards(self._env, "verifiers", _SCORES_ALONE)
        refuse_roles(self._env, "verifiers")
        self._spec = portable_spec(self._env)

    def load(self) -> Iterator[BenchmaxTask]:
        for example in self._env.examples(self.config.split):
            data = BenchmaxData(
                id=example.id,
                name=example.source_id,
                prompt=[parse_message(message) for message in self._env.initial_messages(example)],
                benchmax_spec=self._spec,
                benchmax_example=to_json(example.to_json()),
                allow_hosted_model=self.config.allow_hosted_model,
            )
            yield BenchmaxTask(data, self.config.task)


class BenchmaxHarness(vf.Harness[vf.HarnessConfig]):  # type: ignore[misc]
    """Runs the shared loop in this process, against the endpoint where verifiers records the model's turns."""

    NEEDS_CONTAINER = False
    EXECUTES_CODE = False  # Not in verifiers' runtime: the environment confines the model's code itself.

    async def launch(
        self,
        ctx: Any,
        trace: Any,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: Any,
    ) -> Any:
        host = urllib.parse.urlsplit(ctx.client.base_url).hostname or ""
        if f".{host}".endswith(f".{PRIME_INFERENCE_HOST}") and not data.allow_hosted_model:
            raise UsageError(
                "The model's URL is verifiers' hosted default. Set --client.base-url and --client.api-key-var, "
                "or --env.taskset.allow-hosted-model."
            )
        spec, example = data.benchmax_spec, Example.from_json(json.loads(data.benchmax_example))
        model = Endpoint(ctx.model, base_url=endpoint, auth=benchmax.StaticBearerAuth(secret))
        outcome, weights = await hosted(_play(spec, example, model, trace))
        trace.info["benchmax"] = {
            name: getattr(outcome, name) for name in ("rollout_id", "stop_reason", "error")
        }
        if error := outcome.error:
            # A trace with an error and no reward is verifiers' own way to say unscored.
            raise vf.HarnessError(f"Unscored ({error['stage']}): {error['type']}: {error['message']}")
        for name, value in (outcome.rewards or {}).items():
            trace.record_reward(name, value, weights.get(name, 1.0))
        trace.record_metrics(
            {name: v for name, v in metrics(outcome).items() if not name.startswith("rewards/")}
        )
        return vf.ProgramResult(0, "", "")


async def _play(spec: str, example: Example, model: Endpoint, trace: Any) -> tuple[Outcome, dict[str, float]]:
    async def policy(request: Request) -> Reply:
        try:
            return await model(request)
        except (EndpointError, UsageError) as error:
            if trace.stop_condition is None:
                raise
            raise ContextExceeded(f"verifiers stopped the episode: {trace.stop_condition}") from error

    env = await open_spec(spec)
    async with model:
        outcome = await play(env, example, policy)
    part = benchmax.part_for(env, example)
    return (await env.score_group([outcome]))[0], part.effective_weights


class BenchmaxEnvConfig(vf.SingleAgentEnvConfig):  # type: ignore[misc]
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class BenchmaxEnv(vf.Env[BenchmaxEnvConfig]):  # type: ignore[misc]
    """One agent, which runs on this machine where verifiers would default to a hosted sandbox."""

    async def run(self, task: Any, agents: Any) -> None:
        await agents.agent.run(task)
