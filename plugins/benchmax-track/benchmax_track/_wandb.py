"""The `wandb` plugin."""

from __future__ import annotations

import collections
import functools
import importlib.util
import json
import netrc
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import benchmax
from benchmax_track._content import (
    MAX_MESSAGE_CHARS,
    as_texts,
    configuration,
    cut,
    prompt_text,
    within_limits,
)
from benchmax_track._outbox import Job, LogLine, Service
from benchmax_track._tracker import Tracker

_TABLE_SECONDS = 300
_COLUMNS = [
    "rollout_id",
    "group_id",
    "example_id",
    "prompt",
    "completion",
    "answer",
    "reward",
    "advantage",
    "rewards",
    "stop_reason",
    "error",
    "logs",
]


class Wandb(Tracker):
    """Sends metrics and a table of rollouts to a Weights & Biases run of its own.

    Args:
        project: The project. Default: WANDB_PROJECT, or benchmax.
        entity: The team or user. Default: wandb's own.
        name: The run's name.
        group: A group to file the run under, such as the trainer's.
        mode: offline writes files for `wandb sync` and sends nothing. Default: WANDB_MODE, or online.
        dir: Where wandb keeps its files. Default: WANDB_DIR, or the current folder.
        table_rows: How many of the latest rollouts the table holds. 0 sends no table.
    """

    _label = "wandb"

    def __init__(
        self,
        *,
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        group: str | None = None,
        mode: Literal["online", "offline"] | None = None,
        dir: Path | None = None,
        table_rows: int = 1_000,
        flush_seconds: float = 2.0,
        close_seconds: float = 60.0,
        capacity: int = 20_000,
    ) -> None:
        super().__init__(flush_seconds=flush_seconds, close_seconds=close_seconds, capacity=capacity)
        if not 0 <= table_rows <= 10_000:
            raise benchmax.UsageError(f"wandb.table_rows must be between 0 and 10000, not {table_rows}.")
        self._arguments = {"entity": entity, "name": name, "group": group, "dir": dir}
        self._project, self._mode, self._table_rows = project, mode, table_rows

    def _service(self, env: benchmax.Env) -> tuple[Service, str | None]:
        if importlib.util.find_spec("wandb") is None:
            raise benchmax.UsageError("The wandb plugin needs the wandb package: pip install wandb")
        mode = self._mode or os.environ.get("WANDB_MODE") or "online"
        # Without a key, wandb would ask for one on the terminal, from a background thread.
        if mode not in ("offline", "disabled", "dryrun") and not _logged_in():
            raise benchmax.UsageError(
                "The wandb plugin has no key. Run `wandb login`, set WANDB_API_KEY, or add -o wandb.mode=offline."
            )
        project = self._project or os.environ.get("WANDB_PROJECT") or "benchmax"
        arguments = {**self._arguments, "project": project, "mode": mode}
        return _Run(env, arguments, self._table_rows, self._facts), os.environ.get("WANDB_API_KEY")


def _logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    try:
        # `wandb login` files the key under the login "user", for whichever host it was given.
        return any(login == "user" for login, _, _ in netrc.netrc(os.environ.get("NETRC")).hosts.values())
    except (OSError, netrc.NetrcParseError):
        return False


class _Run:
    def __init__(
        self, env: benchmax.Env, arguments: dict[str, Any], rows: int, facts: dict[str, Any]
    ) -> None:
        self._env, self._arguments, self._facts = env, arguments, facts
        self._latest: collections.deque[benchmax.Outcome] = collections.deque(maxlen=rows)
        self._table_due = time.monotonic() + _TABLE_SECONDS
        self._rollouts = 0
        self._run: Any = None

    def connect(self, run: dict[str, Any] | None) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        # Left on, these send the console, the command line (which may hold a key), code and machine statistics.
        settings = wandb.Settings(
            console="off",
            silent=True,
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_disable_stats=True,
            x_save_requirements=False,
        )
        # A run of its own, with an id of its own: the trainer's may be open in this process.
        self._run = wandb.init(
            **self._arguments,
            id=os.urandom(6).hex(),
            config=configuration(self._env, run),
            reinit="create_new",
            settings=settings,
        )
        self._run.define_metric("*", step_metric="rollouts")
        for curves in ("train/*", "eval/*"):
            self._run.define_metric(curves, step_metric="step")
        self._facts["url"] = self._run.settings.sync_dir if self._run.offline else self._run.url

    def prepare(self, outcome: benchmax.Outcome) -> None:
        self._latest.append(outcome)

    def jobs(
        self, means: dict[str, float], rollouts: Sequence[None], logs: Sequence[LogLine]
    ) -> Iterator[Job]:
        # Log lines travel in the table, with their rollouts.
        yield Job(functools.partial(self._log, means, len(rollouts)), len(rollouts) + len(logs))
        if time.monotonic() >= self._table_due:
            yield Job(self._log_table)

    def step_job(self, step: int, metrics: dict[str, float]) -> Job:
        return Job(functools.partial(self._run.log, {"step": step, **metrics}), 1)

    def _log(self, means: dict[str, float], rollouts: int) -> None:
        if rollouts:
            self._run.log({"rollouts": self._rollouts + rollouts, **means})
            self._rollouts += rollouts

    def _log_table(self) -> None:
        import wandb

        self._table_due = time.monotonic() + _TABLE_SECONDS
        if latest := self._latest.copy():  # Another thread adds to it.
            table = wandb.Table(columns=[*_COLUMNS], data=[_row(outcome) for outcome in latest])
            self._run.log({"rollouts": self._rollouts, "transcripts": table})

    def finish(self, summary: dict[str, Any] | None) -> None:
        self._log_table()
        if summary:
            self._run.summary["summary"] = json.loads(json.dumps(summary, default=str))

    def release(self) -> None:
        if self._run is not None:
            self._run.finish()


def _row(outcome: benchmax.Outcome) -> list[Any]:
    error = outcome.error and f"{outcome.error['stage']}: {outcome.error['type']}: {outcome.error['message']}"
    return [
        outcome.rollout_id,
        outcome.group_id,
        outcome.example_id,
        prompt_text(outcome),
        "\n\n".join(f"[{text.role}]\n{text.content}" for text in within_limits(as_texts(outcome.completion))),
        outcome.answer and cut(outcome.answer, MAX_MESSAGE_CHARS),
        outcome.reward,
        outcome.advantage,
        None if outcome.rewards is None else json.dumps(outcome.rewards),
        outcome.stop_reason and str(outcome.stop_reason),
        error and cut(error, MAX_MESSAGE_CHARS),
        cut("\n".join(outcome.logs), MAX_MESSAGE_CHARS),
    ]
