"""verifiers' task sets."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import AsyncIterator, Iterator
from typing import Any

import benchmax
from benchmax.utils import in_thread

from ._peer_loop import Ask, PeerLoopEnv, Verdict


class Verifiers(PeerLoopEnv):
    """A verifiers task set. verifiers runs each episode against our policy, and gives its weighted rewards.

    Args:
        taskset: An installed task set's id, or `file.py`.
        config: The task set's settings, as `--env.taskset.*` gives them.
        unconfined: Run rewards that need a runtime on this machine, with your access. They may run the model's code.
        eval_size: Of a task set with no end, how many tasks are the `eval` split. They come first.
        train_size: How many of those that follow are the `train` split.
    """

    name = "verifiers"

    def __init__(
        self,
        *,
        taskset: str,
        config: dict[str, Any] | None = None,
        unconfined: bool = False,
        eval_size: int = 100,
        train_size: int = 1000,
    ) -> None:
        self._require("verifiers")
        if min(eval_size, train_size) < 1:
            raise benchmax.UsageError("eval_size and train_size must be above 0.")
        self._label, self._unconfined = f"The task set {taskset}", unconfined
        self._splits = {"eval": (0, eval_size), "train": (eval_size, eval_size + train_size)}
        self._env = self._load(self._module_name(taskset), config or {})

    def _module_name(self, taskset: str) -> str:
        if not (file := self._import_file("taskset", taskset)):
            return taskset
        for value in vars(file.module).values():
            if (
                inspect.isclass(value)
                and hasattr(value, "TOOL_PREFIX")
                and value.__module__ == file.module.__name__
            ):
                raise benchmax.UsageError(
                    f"verifiers starts {value.__name__} by its module's name. Install the task set, and give its id."
                )
        return file.module.__name__

    def _load(self, name: str, config: dict[str, Any]) -> Any:
        import verifiers.v1 as vf
        from verifiers.v1.configs.agent import agent_config_fields
        from verifiers.v1.utils.loaders import import_taskset

        from ._verifiers_episode import HARNESS_ID

        try:
            module = import_taskset(name)
        except ImportError as error:
            raise benchmax.UsageError(
                f"{self._label} cannot be imported: {error.__cause__ or error}."
            ) from error
        if hasattr(module, "load_environment") and not hasattr(module, "__all__"):
            raise benchmax.UsageError(
                f"{self._label} was written for verifiers before 0.4, which is not supported."
            )
        self._imports += () if self._file else (module.__name__,)
        settings = {"taskset": {**config, "id": name}}
        resolved = vf.resolve_env_config(settings)
        agents, harnesses = agent_config_fields(resolved), resolved.agent_harnesses()
        if len(agents) != 1:
            raise benchmax.UsageError(
                f"{self._label} has the agents {', '.join(agents)}, and only one can play."
            )
        [(role, agent)] = agents.items()
        # `bash` is what verifiers gives a task set that asks for no harness.
        if harnesses[role].id != "null" and (agent.harness is not None or harnesses[role].id != "bash"):
            raise benchmax.UsageError(
                f"{self._label} needs the harness {harnesses[role].id!r}, and benchmax plays a plain chat with tools."
            )
        ours = {
            "harness": {"id": HARNESS_ID},
            "runtime": {"type": "subprocess"},
            "model": None,
            "client": None,
        }
        return vf.load_environment(vf.resolve_env_config(settings | {role: ours}))

    def rows(self, split: str) -> Iterator[Any]:
        """A task set that ends is given whole for any split. Its own settings may choose one."""
        tasks = iter(self._env.taskset)
        if not self._env.taskset.bounded:
            if split not in self._splits:
                raise benchmax.UsageError(f"{self._label} has the splits 'train' and 'eval', not {split!r}.")
            tasks = itertools.islice(tasks, *self._splits[split])
        return map(self._example_of, tasks)

    def preprocess(self, example: benchmax.Example) -> None:
        if "task_data" not in example.info:
            raise ValueError("a task set reads its own data. Choose that with -o config")

    def _example_of(self, task: Any) -> benchmax.Example:
        self._require_playable(task)
        data = task.data
        gold = getattr(data, "answer", None)
        return benchmax.Example(
            source_id=data.id or task.key[:20],
            messages=[{"role": "user", "content": data.prompt_text or data.name or f"Task {data.idx}"}],
            ground_truth=gold if isinstance(gold, str | int | float) else None,
            info={
                "task_class": type(task).__name__,
                "task_data": data.model_dump(mode="json", exclude_unset=True),
            },
        )

    def _require_playable(self, task: Any) -> None:
        import verifiers.v1 as vf

        data = task.data
        restricts_network = "*" not in data.network_allow or data.network_block
        if task.NEEDS_CONTAINER or data.image or data.agent_user or data.skills or restricts_network:
            raise benchmax.UsageError(
                f"{self._label} needs a container, which benchmax does not start for verifiers. Try harbor."
            )
        scorers = [
            *task.hooks("metric"),
            *task.hooks("reward"),
            *(judge.score for judge in task.plugged_judges()),
        ]
        if type(task).finalize is not vf.Task.finalize:
            scorers.append(task.finalize)
        needy = [scorer.__name__ for scorer in scorers if "runtime" in inspect.signature(scorer).parameters]
        if needy and not self._unconfined:
            raise benchmax.UsageError(
                f"{self._label} needs a runtime for {needy[0]!r}, which may run the model's code there. "
                "To allow that on this machine, with your access, add -o unconfined=true."
            )

    def _task_of(self, example: benchmax.Example) -> Any:
        """Rebuild a task from its stored data, so that every process plays the same one."""
        family = [self._env.taskset.task_type()]
        for cls in family:
            family += cls.__subclasses__()
        cls = next(cls for cls in family if cls.__name__ == example.info["task_class"])
        task = cls(cls.data_type().model_validate(example.info["task_data"]), self._env.taskset.config.task)
        self._require_playable(task)
        return task

    async def lifespan(self) -> AsyncIterator[Any]:
        from ._verifiers_episode import Episodes

        first = await in_thread(lambda: next(self.rows("eval"), None))
        self._episodes = Episodes(self._env)
        async with self._episodes.serving():
            if first is not None:
                await self._try_one_episode(first)
            yield

    async def _play(self, example: benchmax.Example, ask: Ask) -> Verdict:
        return await self._episodes.play(self._task_of(example), ask)
