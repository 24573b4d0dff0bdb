"""The `expt-logger` plugin. It uses the package's `APIClient` alone: `init()` takes over signals."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

import benchmax
from benchmax_track._content import MAX_MESSAGE_CHARS, configuration, cut, flatten, metrics, prompt_text
from benchmax_track._outbox import Job, LogLine, Rejected, Service
from benchmax_track._tracker import Tracker

# Under the size at which the client splits a request, so that a retry repeats nothing.
_REQUEST_CHARS = 900_000
_PREFIX = "env/"


class ExptLogger(Tracker):
    """Sends scalars, rollouts, environment logs and errors to an expt-logger experiment.

    Args:
        experiment_id: An existing experiment to add to. Default: EXPT_LOGGER_EXPERIMENT_ID, or a new one.
        api_key: The key. Default: EXPT_LOGGER_API_KEY.
        base_url: The server. Default: EXPT_LOGGER_BASE_URL, or the vendor's service.
        name: The name of a new experiment. Default: the environment's.
        mode: The label that separates curves. Default: eval in a run, and train under a trainer.
    """

    _label = "expt-logger"

    def __init__(
        self,
        *,
        experiment_id: str | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        name: str | None = None,
        mode: str | None = None,
        flush_seconds: float = 2.0,
        close_seconds: float = 5.0,
        capacity: int = 20_000,
    ) -> None:
        super().__init__(flush_seconds=flush_seconds, close_seconds=close_seconds, capacity=capacity)
        self._experiment_id, self._api_key, self._base_url = experiment_id, api_key, base_url
        self._name, self._mode = name, mode

    def _service(self, env: benchmax.Env) -> tuple[Service, str]:
        from expt_logger.client import APIClient
        from expt_logger.env import get_base_url

        key = (self._api_key or os.environ.get("EXPT_LOGGER_API_KEY", "")).strip()
        if not key:
            raise benchmax.UsageError("The expt-logger plugin needs a key. Set EXPT_LOGGER_API_KEY.")
        if not key.isascii() or not key.isprintable():
            raise benchmax.UsageError("The expt-logger key holds characters that a header cannot.")
        base_url = get_base_url(self._base_url)
        parts = urlsplit(base_url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.password:
            raise benchmax.UsageError(
                "The expt-logger base_url must look like https://HOST, with no password."
            )
        # The outbox retries, between batches. The client's own retries would sleep through a close.
        client = APIClient(base_url, key, timeout=30, max_retries=1)
        existing = (self._experiment_id or os.environ.get("EXPT_LOGGER_EXPERIMENT_ID", "")).strip()
        return _Experiment(env, client, existing, self._name, self._mode, self._facts), key


class _Experiment:
    def __init__(
        self,
        env: benchmax.Env,
        client: Any,
        existing: str,
        name: str | None,
        mode: str | None,
        facts: dict[str, Any],
    ) -> None:
        self._env, self._client, self._name, self._mode, self._facts = env, client, name, mode, facts
        self._id, self._ours = quote(existing, safe=""), not existing
        self._step = 0

    def connect(self, run: dict[str, Any] | None) -> None:
        self._mode = self._mode or ("train" if run is None else "eval")
        if self._ours:
            created = self._client.create_experiment(
                self._name or self._env.name, configuration(self._env, run)
            )
            self._id = quote(str(created), safe="")
        else:
            self._client.get_experiment(self._id)
            self._step = self._last_step()
        self._facts["url"] = f"{self._client.base_url}/experiments/{self._id}"

    def _last_step(self) -> int:
        """Find where our curves end, so that a resumed run continues them."""
        try:
            points = self._client.get_scalars(self._id, self._mode)[f"{_PREFIX}unscored"]
            return max(int(point["step"]) for point in points)
        except Exception:  # There are none yet, or this key may only write.
            return 0

    def step_job(self, step: int, metrics: dict[str, float]) -> Job:
        place = {"step": step, "mode": self._mode}
        scalars = [{"name": _PREFIX + name, "value": value, **place} for name, value in metrics.items()]
        return Job(functools.partial(self._send, self._client.log_scalars, scalars), 1)

    def jobs(self, outcomes: Sequence[benchmax.Outcome], logs: Sequence[LogLine]) -> Iterator[Job]:
        self._step += len(outcomes)
        place = {"step": self._step, "mode": self._mode}
        if outcomes:
            scalars = [
                {"name": _PREFIX + name, "value": mean, **place} for name, mean in metrics(outcomes).items()
            ]
            yield Job(functools.partial(self._send, self._client.log_scalars, scalars))
        rollouts = [{**_rollout(outcome), **place} for outcome in outcomes]
        sizes = [
            len(r["promptText"]) + sum(len(m["content"]) + 40 for m in r["messages"]) + 200 for r in rollouts
        ]
        yield from self._requests(self._client.log_rollouts, rollouts, sizes)
        errors = [
            {
                "message": cut(
                    f"Rollout {o.rollout_id} failed in {o.error['stage']}: {o.error['message']}", 4000
                ),
                "error_type": o.error["type"],
                "traceback": None,
                **place,
            }
            for o in outcomes
            if o.error
        ]
        if errors:
            yield Job(functools.partial(self._send, self._client.log_errors, errors))
        lines = [{"rollout_id": name, "content": cut(line, MAX_MESSAGE_CHARS)} for name, line in logs]
        yield from self._requests(
            self._client.log_env_logs, lines, [len(line["content"]) + 80 for line in lines]
        )

    def _requests(self, method: Callable[..., None], items: list[Any], sizes: list[int]) -> Iterator[Job]:
        start = total = 0
        for end, size in enumerate([*sizes, _REQUEST_CHARS + 1]):
            if total + size > _REQUEST_CHARS and end > start:
                yield Job(functools.partial(self._send, method, items[start:end]), end - start)
                start, total = end, 0
            total += size

    def _send(self, method: Callable[..., None], items: list[Any]) -> None:
        try:
            method(self._id, items)
        except Exception as error:
            status = getattr(error, "status_code", None) or 0
            if 400 <= status < 500 and status not in (401, 408, 429):
                raise Rejected(f"HTTP {status}. {error}") from error
            raise

    def finish(self, summary: dict[str, Any] | None) -> None:
        # An experiment that someone else began may still be running.
        if self._ours:
            self._client.update_experiment(self._id, status="complete")

    def release(self) -> None:
        self._client.close()


def _rollout(outcome: benchmax.Outcome) -> dict[str, Any]:
    numbers = {"reward": outcome.reward, "advantage": outcome.advantage if outcome.group_size > 1 else None}
    for name, value in (outcome.rewards or {}).items():
        numbers[f"rewards/{name}" if name in ("reward", "advantage") else name] = value
    return {
        "id": outcome.rollout_id,
        "promptText": prompt_text(outcome),
        "messages": flatten(outcome.messages),
        "rewards": [{"name": name, "value": value} for name, value in numbers.items() if value is not None],
    }
