"""The `harbor` environment. Importing it needs no Harbor, so that Python 3.11 gets a message."""

import contextlib
import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import benchmax
from benchmax.utils import in_thread, run_sync
from benchmax_harbor import _cheats, _reference, _sources
from benchmax_harbor._settings import TERMINAL, Settings

if TYPE_CHECKING:
    from benchmax_harbor._episode import Episode
    from benchmax_harbor._screening import Screen
    from benchmax_harbor._tasks import Catalog, Entry
    from benchmax_harbor._trials import Trials

# Harbor's own limits apply instead of the environment's: each task has timeouts for its agent and its verifier.
_UNBOUNDED_SECONDS = 30 * 86400


class Harbor(benchmax.Env):
    """Terminal tasks in Harbor's format, run and graded by Harbor trials.

    The data is a folder of tasks, `git+URL[@REF][#FOLDER]` or `registry:NAME[@VERSION]`.

    Args:
        agent: `terminal` is a bash tool on benchmax's own loop. Otherwise one of Harbor's agents by name, or your
            own as `file.py:Class`, `module:Class` or a class.
        agent_options: Keyword arguments for the agent.
        agent_env: Variables for the agent. Write a secret as `${NAME}`.
        agent_url: The address at which an agent in a remote sandbox reaches `listen`.
        listen: `HOST:PORT` of the endpoint that records an agent's model calls. Port 0 takes a free one.
        provider: `local` needs no container engine. Otherwise one of Harbor's by name, or `module:Class`.
        provider_options: Keyword arguments for the provider. Write a secret as `${NAME}`.
        verifier_env: Variables for the verifier alone. Write a secret as `${NAME}`.
        pass_env: Host variables that the tasks' own `task.toml` may ask for.
        images: For `local`, what stands for each image: `host`, or a folder or tar file of its root file
            system. A key may be a pattern such as `python:*`.
        network: For `local`. `task` gives the host's network to tasks that declare `network_mode = "public"`,
            `on` also to those that declare nothing, and `off` to none.
        skip_unsupported: Leave out the tasks that cannot run as configured, instead of refusing the data.
        screen: Run each task's own solution first, and leave out those that the verifier does not pass here.
        eval_data: Tasks for the `eval` split. They are left out of `train`.
        eval_ratio: Split the data by a hash of each task's content, with this share in `eval`.
        registry: A registry's URL or file, instead of Harbor's.
        max_trials: Trials that run at once. The rest wait.
        stall_seconds: A wait is an error once a trainer has left every open trial unused for this long.
        max_turns: Replies that the model may give.
        command_timeout_seconds: How long one command of the `terminal` agent runs, unless the model asks for more.
        trials_dir: Keep Harbor's folder of logs for each trial here.
    """

    timeout_seconds = reward_timeout_seconds = _UNBOUNDED_SECONDS
    reward_weights = {"reward": 1.0, "partial_credit": 0.0}

    def __init__(
        self,
        *,
        agent: str | type = TERMINAL,
        agent_options: Mapping[str, Any] | None = None,
        agent_env: Mapping[str, str] | None = None,
        agent_url: str | None = None,
        listen: str = "127.0.0.1:0",
        provider: str = "local",
        provider_options: Mapping[str, Any] | None = None,
        verifier_env: Mapping[str, str] | None = None,
        pass_env: Sequence[str] = (),
        images: Mapping[str, str] | None = None,
        network: Literal["task", "on", "off"] = "task",
        skip_unsupported: bool = False,
        screen: bool = True,
        eval_data: str | None = None,
        eval_ratio: float | None = None,
        registry: str | None = None,
        max_trials: int = 64,
        stall_seconds: float = 300,
        max_turns: int = 50,
        command_timeout_seconds: float = 120,
        trials_dir: str | None = None,
    ) -> None:
        if eval_data is not None and eval_ratio is not None:
            raise benchmax.UsageError("Give eval_data or eval_ratio, not both.")
        self._own_agent = _own_agent(agent)
        if self._own_agent is not None:
            agent = self._own_agent
            # A bundle carries the source of a class among the options, and the files that the source names.
            cast(dict[str, Any], self.spec.options)["agent"] = agent
        self._settings = Settings(
            agent=agent if isinstance(agent, str) else f"{agent.__module__}:{agent.__qualname__}",
            agent_options=dict(agent_options or {}),
            agent_env=dict(agent_env or {}),
            agent_url=agent_url,
            listen=listen,
            provider=provider,
            provider_options=dict(provider_options or {}),
            verifier_env=dict(verifier_env or {}),
            pass_env=list(pass_env),
            images=dict(images or {}),
            network=network,
            max_trials=max_trials,
            stall_seconds=stall_seconds,
            command_timeout_seconds=command_timeout_seconds,
            trials_dir=trials_dir,
        )
        self._skip_unsupported = skip_unsupported
        self._screens = screen
        self._eval_data = eval_data
        self._registry = registry
        self._catalog: Catalog | None = None
        self.eval_ratio = eval_ratio
        self.max_turns = max_turns
        self._weights: dict[str, float] = {}
        if agent == TERMINAL:
            self.system_prompt = (
                "You work in a Linux terminal through the bash tool. Carry out the task there. "
                "When it is done, reply without calling a tool."
            )

    @property
    def effective_weights(self) -> dict[str, float]:
        """One live mapping: a verifier's other names are known only once it has run, and join it as metrics."""
        self._weights.update(super().effective_weights)
        return self._weights

    def _tasks(self, source: str, split: str | None = None) -> "list[Entry]":
        _load_harbor()
        from benchmax_harbor._tasks import Catalog

        self._catalog = self._catalog or Catalog(self._settings, self._registry, self._skip_unsupported)
        return self._catalog.entries(source, split)

    def rows(self, split: str) -> Iterator[dict[str, Any]]:
        return self.read(str(_sources.OWN_TASKS), None if self.eval_ratio is not None else split)

    def read(self, data: str, split: str | None) -> Iterator[dict[str, Any]]:
        if self._eval_data is not None and split == "eval":
            return self._rows(self._eval_data, self._tasks(self._eval_data))
        held_out = (
            {entry.digest for entry in self._tasks(self._eval_data)} if self._eval_data and split else set()
        )
        return self._rows(data, [entry for entry in self._tasks(data, split) if entry.digest not in held_out])

    def _rows(self, source: str, entries: "list[Entry]") -> Iterator[dict[str, Any]]:
        # Leaving out an only task would leave nothing to look at, so that one is screened at its first zero.
        if self._screen and len(entries) > 1 and source != str(_sources.OWN_TASKS):
            return (entry.row() for entry in self._screen.marking_failures(entries))
        return (entry.row() for entry in entries)

    @property
    def _hidden(self) -> list[str]:
        sources = [self.spec.data, self._eval_data, _sources.OWN_TASKS]
        return [os.path.abspath(path) for path in sources if isinstance(path, str | os.PathLike)]

    @functools.cached_property
    def _screen(self) -> "Screen | None":
        from benchmax_harbor._screening import Screen

        return Screen(self._settings, self._hidden) if self._screens else None

    def preprocess(self, row: Mapping[str, Any]) -> None:
        if "digest" not in row:
            raise benchmax.DataError("The harbor environment reads folders of tasks, not rows.")
        if row.get("unsupported"):
            raise benchmax.SkipExample(row["unsupported"])

    async def lifespan(self) -> "AsyncIterator[Trials]":
        await in_thread(_load_harbor)
        from benchmax_harbor._trials import Trials

        async with Trials(self._settings, self._hidden) as self._trials:
            yield self._trials

    async def provision(self, rollout: benchmax.Rollout) -> "AsyncIterator[Episode]":
        from benchmax_harbor._episode import Episode

        folder = _sources.snapshot_path(rollout.example.info["digest"])
        if not folder.is_dir():  # The example was read on another host.
            for source in filter(None, [self.spec.data or _sources.OWN_TASKS, self._eval_data]):
                await in_thread(self._tasks, os.fspath(source))
        if not folder.is_dir():
            raise benchmax.DataError(
                f"The data no longer holds the task {rollout.example.info['task']} as it was."
            )
        async with (
            self._trials.slots.hold(),
            contextlib.aclosing(Episode(self._trials, rollout, folder, self._screen)) as episode,
        ):
            rollout.state["harbor"] = episode
            if self._settings.agent == TERMINAL:
                await episode.open_terminal()
            yield episode

    def tools(self) -> list[Callable[..., Any]]:
        return [bash]

    async def drive(self, rollout: benchmax.Rollout, policy: benchmax.Policy) -> None:
        with self._trials.slots.working():
            if self._settings.agent == TERMINAL:
                await super().drive(rollout, policy)
            else:
                await rollout.state["harbor"].run_agent(policy)

    async def respond(self, rollout: benchmax.Rollout) -> str | None:
        """Give the next instruction of a task with several steps."""
        episode: Episode = rollout.state["harbor"]
        return await episode.next_step()

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        episode: Episode = rollout.state["harbor"]
        rewards = await episode.grade()
        for name in rewards:
            self._weights.setdefault(name, 0.0)
        return rewards

    async def reference(self, rollout: benchmax.Rollout) -> str | None:
        return await _reference.play(rollout, rollout.state["harbor"])

    def report(self) -> dict[str, Any]:
        return {"harbor": {"agent": self._settings.agent, "provider": self._settings.provider}}

    def source_paths(self) -> list[str]:
        """Local files that decide the rewards, for a run's digest and for bundles."""
        paths = [self._eval_data, inspect.getsourcefile(self._own_agent) if self._own_agent else None]
        return [path for path in paths if path and os.path.exists(path) and "site-packages" not in path]

    def cheats(self) -> list[benchmax.Cheat]:
        return _cheats.cheats()

    def diagnose(self) -> list[benchmax.Diagnosis]:
        try:
            _load_harbor()
        except benchmax.UsageError as error:
            return [benchmax.Diagnosis(name="harbor", ok=False, detail=str(error))]
        from benchmax_harbor._images import why_no_machines

        reason = run_sync(why_no_machines())
        return [
            benchmax.Diagnosis(name="harbor without Docker", ok=not reason, detail=reason or "it works here")
        ]


async def bash(rollout: benchmax.Rollout, command: str, timeout_seconds: float | None = None) -> str:
    """Run a command in a new bash shell and return its output. Files and background processes stay.

    Args:
        command: The command line.
        timeout_seconds: How long it may run, if it needs long.
    """
    episode: Episode = rollout.state["harbor"]
    return await episode.run_command(command, timeout_seconds)


def _own_agent(agent: str | type) -> type | None:
    """Import a user's agent. Harbor's own are names."""
    if not isinstance(agent, str):
        return agent
    place, _, name = agent.strip("<>").rpartition(":")  # A stored run shows a class as <module:Class>.
    if not place or place == "acp":
        return None
    _load_harbor()
    folder, module = os.path.split(place.removesuffix(".py")) if place.endswith(".py") else ("", place)
    if (folder := os.path.abspath(folder)) not in sys.path:
        sys.path.append(folder)
    try:
        return cast(type, getattr(importlib.import_module(module), name))
    except (AttributeError, ImportError) as error:
        raise benchmax.UsageError(f"Cannot import the agent {agent}: {error}") from error


def _load_harbor() -> None:
    if sys.version_info < (3, 12):
        raise benchmax.UsageError(
            "Harbor needs Python 3.12 or later: install benchmax-harbor in a new `uv venv --python 3.12`."
        )
    if importlib.util.find_spec("harbor") is None:
        raise benchmax.UsageError("Harbor is not installed: run `pip install 'harbor>=0.26'`.")
    os.environ["HARBOR_TELEMETRY"] = "off"
    os.environ.setdefault(
        "LITELLM_LOCAL_MODEL_COST_MAP", "True"
    )  # Otherwise importing it fetches a price list.
    for module in ("harbor.trial.single_step", "benchmax_harbor._episode", "benchmax_harbor._provider"):
        importlib.import_module(module)
