"""The `mcp` environment: a folder of servers, set-up and rewards."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

import filelock

from benchmax import Env, Example, Rollout, Tool, UsageError, cache_dir, read_rows
from benchmax.utils import in_thread

from . import _reward_file
from ._blame import is_models
from ._config import read_config
from ._parent import search_path
from ._settings import Settings, scratch_folder
from ._workspace import Workspace, remove_traps

if TYPE_CHECKING:
    from ._toolbox import Toolbox

_CONFIGS = ("mcp_config.yaml", "mcp_config.yml", "mcp_config.json")
_TASKS = ("tasks.jsonl", "tasks.json", "tasks.csv", "tasks.parquet")
_STANDARD_COLUMNS = ("prompt", "question", "problem", "task", "answer")


class WorkdirEnv(Env):
    """Runs a folder that holds `mcp_config.yaml`, `reward_fn.py` and, optionally, `setup.sh`.

    The folder is copied without its rows and earlier runs, and `${{ sync_workdir }}` is the copy. What `setup.sh`
    leaves running lasts until the environment closes. The rows may be `tasks.jsonl`, `.json`, `.csv` or `.parquet`.
    Reward functions are sync or async, and have `log_env` among their globals. If a server fails under one through
    no fault of the model's, the rollout is unscored even when the function catches that. Before they run, pipes and
    links to the folder, the data, other workspaces or `/proc` are removed from the workspace.

    Args:
        workdir: The folder. By default, a small example.
        allow: The tools that the model gets, by name or glob pattern. By default, all.
        on_reward_error: What a reward function that raises gives: `unscored` for the rollout, or `zero`.
        warm: Rollouts' worth of servers to keep started ahead of need.
        call_timeout_seconds: A server that takes longer over one call counts as hung.
        start_timeout_seconds: The time that a server has to start, a download included.
        setup_timeout_seconds: The time that `setup.sh` has.
    """

    name = "mcp"

    def __init__(
        self,
        *,
        workdir: Path | None = None,
        allow: list[str] | None = None,
        on_reward_error: Literal["unscored", "zero"] = "unscored",
        warm: int = 4,
        call_timeout_seconds: float = 120,
        start_timeout_seconds: float = 300,
        setup_timeout_seconds: float = 1800,
    ) -> None:
        self.workdir = Path(workdir or Path(__file__).with_name("example")).expanduser().resolve()
        self._given = workdir is not None
        if not self.workdir.is_dir():
            raise UsageError(f"The workdir {self.workdir} is not a folder.")
        self._config = next((name for name in _CONFIGS if (self.workdir / name).is_file()), _CONFIGS[0])
        for name in (self._config, "reward_fn.py"):
            if not (self.workdir / name).is_file():
                raise UsageError(f"The workdir {self.workdir} has no {name}.")
        self._zero_on_error, self._setup_timeout_seconds = on_reward_error == "zero", setup_timeout_seconds
        self._settings = Settings(
            allow=allow,
            warm=warm,
            call_timeout_seconds=call_timeout_seconds,
            start_timeout_seconds=start_timeout_seconds,
        )
        self._toolbox: Toolbox
        self._rewards: ModuleType

    def source_paths(self) -> list[Path]:
        return [self.workdir, self.workdir / self._config] if self._given else []

    def rows(self, split: str) -> Iterable[Mapping[str, Any]]:
        for name in _TASKS:
            if (self.workdir / name).is_file():
                return read_rows(str(self.workdir / name), split)
        raise UsageError(f"{self.workdir} has no {_TASKS[0]}. Add one, or give --data.")

    def preprocess(self, row: Mapping[str, Any], example: Example) -> Example:
        """Reward functions get every field of the row, so keep those that became the prompt and the gold."""
        return example.replace(info={key: row[key] for key in _STANDARD_COLUMNS if key in row} | example.info)

    async def lifespan(self) -> AsyncIterator[None]:
        from ._toolbox import open_toolbox  # fastmcp takes a second to import.

        with scratch_folder() as folder:
            synced = folder / "workdir"
            await in_thread(self._sync, synced)
            async with _set_up(synced, self._setup_timeout_seconds):
                configs = read_config(self.workdir / self._config, base=synced)
                with _reward_file.load_rewards(synced, self.workdir / "reward_fn.py") as self._rewards:
                    async with open_toolbox(
                        configs, self._settings, folder, search_path(synced)
                    ) as self._toolbox:
                        yield

    def _answer_files(self) -> list[Path]:
        data = [Path(self.spec.data).resolve()] if isinstance(self.spec.data, str | os.PathLike) else []
        return [*(self.workdir / name for name in _TASKS), *data]

    def _sync(self, synced: Path) -> None:
        """Copy the folder, so that a run never changes it, and leave the answers behind."""
        answers = self._answer_files()

        def skipped(folder: str, names: list[str]) -> list[str]:
            junk = (".git", ".venv", "__pycache__")
            runs = [
                n
                for n in names
                if os.path.isfile(Path(folder, n, "examples.jsonl"))
                and os.path.isfile(Path(folder, n, "run.json"))
            ]
            return runs + [n for n in names if n in junk or Path(folder, n) in (*answers, synced.parent)]

        try:
            shutil.copytree(self.workdir, synced, ignore=skipped, ignore_dangling_symlinks=True)
        except OSError as error:
            raise UsageError(f"Cannot copy the workdir {self.workdir}: {error}") from error
        if (self.workdir / ".venv").is_dir() and not (self.workdir / "setup.sh").exists():
            (synced / ".venv").symlink_to(self.workdir / ".venv")

    async def tools(self) -> list[Tool]:
        return self._toolbox.tools

    async def provision(self, rollout: Rollout) -> AsyncIterator[Workspace]:
        async with self._toolbox.provision(rollout) as workspace:
            for name, content in (rollout.example.info.get("workspace_files") or {}).items():
                if content is not None:  # Columnar files give every row every key.
                    await workspace.write(name, content)
            yield workspace

    async def reward(self, rollout: Rollout) -> dict[str, Any]:
        workspace = rollout.resource(Workspace)
        private = [self.workdir, self._toolbox.pool.folder, Path("/proc"), *self._answer_files()]
        await in_thread(remove_traps, workspace.path, private)
        # Reward files index the last message and treat its content as text.
        completion = [{**m, "content": m.get("content") or ""} for m in rollout.completion]
        stored = rollout.example.info | {
            "completion": completion or [{"role": "assistant", "content": ""}],
            "ground_truth": rollout.example.ground_truth,
        }
        live = {"mcp_client": workspace.client, "workspace": workspace.path, "rollout_id": rollout.id}
        rewards = {}
        for name, function in self._rewards.reward_functions.items():
            try:
                rewards[name] = await _reward_file.call(
                    function, copy.deepcopy(stored) | live, {"rollout": rollout}
                )
            except Exception as error:
                if not (self._zero_on_error or workspace.client._failure or await is_models(error, rollout)):
                    rollout.log(f"The reward {name} raised {error!r}")
                    raise
                rollout.log(f"The reward {name} is 0, having raised {error!r}")
                rewards[name] = 0.0
            if workspace.client._failure:
                raise workspace.client._failure
        return rewards

    async def reference(self, rollout: Rollout) -> Any:
        """Play the `reference(rollout)` of `reward_fn.py`, or else state the gold."""
        if callable(play := getattr(self._rewards, "reference", None)):
            return await _reward_file.run(functools.partial(play, rollout))
        return f"<answer>{rollout.example.ground_truth}</answer>"


@contextlib.asynccontextmanager
async def _set_up(folder: Path, timeout_seconds: float) -> AsyncIterator[None]:
    """Run `setup.sh`. What it leaves running, such as a database, lasts until the environment closes."""
    script = folder / "setup.sh"
    if not script.is_file():
        yield
        return
    source = script.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    script.unlink()
    script.write_bytes(source)
    env = os.environ | {"PATH": search_path(folder)}
    if sys.prefix != sys.base_prefix:
        env["VIRTUAL_ENV"] = sys.prefix
    # The wrapper reports the status, then ends the group when we let go of its input, even by dying.
    wrapper = "bash setup.sh </dev/null >&2; echo $?; read -r _; kill -KILL 0"
    with tempfile.TemporaryFile() as log, contextlib.ExitStack() as stack:
        # Hosts on one machine would otherwise install into the same place at once.
        async with filelock.AsyncFileLock(cache_dir("mcp") / "setup.lock", thread_local=False):
            process = subprocess.Popen(
                ["bash", "-c", wrapper],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
            stack.enter_context(process)
            stack.callback(_kill_group, process.pid)
            assert process.stdout is not None
            try:
                status = await asyncio.wait_for(in_thread(process.stdout.readline), timeout_seconds)
                problem = (
                    status.strip() != b"0" and f"ended with status {status.decode().strip() or 'unknown'}"
                )
            except TimeoutError:
                problem = f"ran past setup_timeout_seconds ({timeout_seconds:g})"
        if problem:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
            raise UsageError(f"setup.sh {problem}. It wrote:\n{log.read().decode(errors='replace').strip()}")
        yield


def _kill_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
