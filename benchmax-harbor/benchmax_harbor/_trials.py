"""Configuring and running Harbor trials, and leaving nothing of them behind."""

import asyncio
import collections
import contextlib
import contextvars
import importlib
import logging
import os
import shutil
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, Self

import attrs
import filelock
from harbor.agents.factory import AgentFactory
from harbor.environments.factory import EnvironmentFactory
from harbor.models.model_api_format import ModelApiFormat
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig, VerifierConfig
from harbor.trial.trial import Trial

import benchmax
from benchmax.utils import in_thread
from benchmax_agents import Gateway
from benchmax_harbor import _verdict
from benchmax_harbor._images import why_no_machines
from benchmax_harbor._settings import LOCAL, TERMINAL, Settings, resolve
from benchmax_harbor._slots import Slots

# The episode keeps the agent's clock itself, since Harbor's would count the time spent waiting for the model.
_NEVER_SECONDS = 365 * 86400
_STOP_SECONDS = 300
_trial_name: contextvars.ContextVar[str] = contextvars.ContextVar("trial")
_LOCAL_OPTIONS = {"readable", "build_env", "max_processes"}


class Trials:
    """What the trials of an open environment share."""

    def __init__(self, settings: Settings, hidden: list[str]) -> None:
        self.settings = settings
        self.slots = Slots(settings.max_trials, settings.stall_seconds)
        self.gateway = Gateway(settings.listen, settings.agent_url)
        # A lock for each task's digest, so that rollouts which need it screened share one trial.
        self.screening: dict[str, asyncio.Lock] = collections.defaultdict(asyncio.Lock)
        self._hidden = hidden
        self._exit = contextlib.AsyncExitStack()
        self._takes_base_url = False

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            await in_thread(self._check_names)
            if self.settings.provider == LOCAL and (reason := await why_no_machines()):
                raise benchmax.UsageError(
                    f"The local provider cannot run here: {reason}. Choose another provider."
                )
            self._folder = await in_thread(_claim_folder, stack)
            if self.settings.agent != TERMINAL:
                await stack.enter_async_context(self.gateway)
            self._exit = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit.aclose()

    def _check_names(self) -> None:
        settings = self.settings
        settings.secrets()
        if settings.provider == LOCAL and (unknown := set(settings.provider_options) - _LOCAL_OPTIONS):
            raise benchmax.UsageError(
                f"The local provider has no option {min(unknown)!r}. It has: {', '.join(sorted(_LOCAL_OPTIONS))}."
            )
        for path in settings.provider_options.get("readable", ()) if settings.provider == LOCAL else ():
            if not os.path.isabs(path) or not os.path.exists(path):
                raise benchmax.UsageError(
                    f"readable is a list of absolute paths that exist, and {path!r} is not one."
                )
        try:
            provider = self._provider()
            EnvironmentFactory.run_preflight(provider.type, provider.import_path, provider.kwargs)
        except (Exception, SystemExit) as error:
            raise benchmax.UsageError(f"The provider {settings.provider} cannot be used: {error}") from error
        if settings.agent == TERMINAL:
            return
        importlib.import_module("litellm")  # Harbor would, on the event loop, and it takes seconds.
        try:
            agent = AgentFactory.get_agent_class_from_config(AgentConfig(name=settings.agent))
            agent.preflight(kwargs=resolve(settings.agent_options), env=resolve(settings.agent_env))
        except Exception as error:
            raise benchmax.UsageError(f"The agent {settings.agent} cannot be used: {error}") from error
        if (connection := agent.MODEL_CONNECTION) is not None:
            formats = connection.supported_api_formats
            if not agent.capabilities.base_url or (
                formats and ModelApiFormat.OPENAI_CHAT_COMPLETIONS not in formats
            ):
                raise benchmax.UsageError(
                    f"The agent {settings.agent} cannot be pointed at a Chat Completions endpoint."
                )
            self._takes_base_url = True
            self._api_format = ModelApiFormat.OPENAI_CHAT_COMPLETIONS if formats else None

    def _provider(self) -> Any:
        settings, options = self.settings, resolve(self.settings.provider_options)
        if settings.provider == LOCAL:
            options |= {"images": settings.images, "network": settings.network, "hidden": self._hidden}
            return EnvironmentConfig(import_path="benchmax_harbor._provider:LocalEnvironment", kwargs=options)
        return EnvironmentConfig(
            **{"import_path" if ":" in settings.provider else "type": settings.provider}, kwargs=options
        )

    def terminal_agent(self) -> Any:
        return AgentConfig(
            import_path="benchmax_harbor._agent:TerminalAgent",
            env=self.settings.agent_env,
            override_timeout_sec=_NEVER_SECONDS,
        )

    def outside_agent(self, model: str, variables: dict[str, str]) -> Any:
        """The configured agent. It gets the gateway's address and a key for one rollout, never the real key."""
        url, key = variables["OPENAI_BASE_URL"], variables["OPENAI_API_KEY"]
        connection = {"base_url": url, "model_api_format": self._api_format} if self._takes_base_url else {}
        return AgentConfig(
            name=self.settings.agent,
            model_name=f"openai/{model}",
            kwargs=resolve(self.settings.agent_options),
            env=self.settings.agent_env
            | {"OPENAI_BASE_URL": url, "OPENAI_API_BASE": url, "OPENAI_API_KEY": key},
            override_timeout_sec=_NEVER_SECONDS,
            **connection,
        )

    async def verdict(
        self, task: Path, agent: Any, prepare: Callable[[Any], None] = lambda trial: None
    ) -> _verdict.Verdict:
        """Run a trial to its end. `prepare` gets it first."""
        async with self._trial(task, agent) as trial:
            prepare(trial)
            result, folder = await trial.run(), trial.paths.trial_dir
            verdict = await in_thread(_verdict.read, result, trial.task.config, folder)
            secrets = [
                *self.settings.secrets(),
                *(os.environ.get(name, "") for name in self.settings.pass_env),
            ]
            return attrs.evolve(verdict, output=await in_thread(_verdict.verifier_output, folder, secrets))

    @contextlib.asynccontextmanager
    async def _trial(self, task: Path, agent: Any) -> AsyncIterator[Any]:
        """Yield a trial that has yet to run. Its folder lasts until the block ends."""
        name = f"{task.name[:17]}__{os.urandom(8).hex()}"
        config = TrialConfig(
            task=TaskConfig(path=task),
            trial_name=name,
            trials_dir=self._folder,
            agent=agent,
            environment=self._provider(),
            verifier=VerifierConfig(env=self.settings.verifier_env),
            override_error_policy={"SandboxWrecked": {"should_grade": False}},
        )
        _trial_name.set(name)
        try:
            yield await Trial.create(config)
        finally:
            await _await_stops(name)
            _forget_loggers(name)
            await in_thread(self._dispose, self._folder / name)

    def _dispose(self, folder: Path) -> None:
        if self.settings.trials_dir and folder.exists():
            secrets = [secret.encode() for secret in self.settings.secrets() if len(secret) >= 6]
            for path in folder.glob("*.*") if secrets else ():  # Harbor writes the provider's options out.
                content = path.read_bytes()
                for secret in secrets:
                    content = content.replace(secret, b"<redacted>")
                path.write_bytes(content)
            shutil.copytree(folder, Path(self.settings.trials_dir, folder.name), symlinks=True)
        shutil.rmtree(folder, ignore_errors=True)


def _claim_folder(stack: contextlib.AsyncExitStack) -> Path:
    """Make a folder for this process's trials, and remove those of processes that were killed."""
    (parent := benchmax.cache_dir("harbor") / "trials").mkdir(mode=0o700, exist_ok=True)
    with filelock.FileLock(parent.with_suffix(".lock")):
        for other in parent.iterdir():
            with (
                contextlib.suppress(filelock.Timeout, OSError),
                filelock.FileLock(other / "owner", blocking=False),
            ):
                shutil.rmtree(other, ignore_errors=True)
        (folder := parent / os.urandom(8).hex()).mkdir()
        stack.enter_context(filelock.FileLock(folder / "owner", thread_local=False))
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    return folder


async def _await_stops(name: str) -> None:
    """Cancelled while a sandbox stops, Harbor leaves that to a task, which our exit would cut short."""
    tasks: set[Any] = asyncio.all_tasks()
    ours = [task for task in tasks if task.get_context().get(_trial_name) == name]
    if stops := [task for task in ours if getattr(task.get_coro(), "__name__", "") == "stop"]:
        await asyncio.wait(stops, timeout=_STOP_SECONDS)


def _forget_loggers(trial_name: str) -> None:
    """Harbor names loggers after each trial, and `logging` keeps every logger for ever."""
    loggers = logging.root.manager.loggerDict
    gone = [loggers.pop(name) for name in list(loggers) if trial_name in name]
    for holder in list(loggers.values()):
        if isinstance(holder, logging.PlaceHolder):
            for logger in gone:
                holder.loggerMap.pop(logger, None)  # type: ignore[arg-type]
