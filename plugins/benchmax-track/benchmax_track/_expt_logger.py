"""The `expt-logger` plugin. It uses the package's `APIClient` alone: `init()` takes over signals."""

from __future__ import annotations

import functools
import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

import benchmax
from benchmax_track._content import (
    MAX_MESSAGE_CHARS,
    as_texts,
    configuration,
    cut,
    prompt_text,
    within_limits,
)
from benchmax_track._outbox import Job, LogLine, Rejected, Service
from benchmax_track._tracker import Tracker

_REQUEST_BYTES = 900_000  # The vendor's client keeps requests under 1 MB.
_PREFIX = "env/"
_Prepared = tuple[bytes, dict[str, Any] | None]  # A rollout's JSON, and its error.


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

    def prepare(self, outcome: benchmax.Outcome) -> _Prepared:
        texts = as_texts(outcome.messages)
        rollout = {
            "id": outcome.rollout_id,
            "promptText": prompt_text(outcome),
            "messages": texts,
            "rewards": _rewards(outcome),
        }
        # Encoding is the quickest way to learn that nothing needs cutting or repair, as is usual.
        try:
            encoded = msgspec.json.encode(rollout)
        except (UnicodeEncodeError, TypeError):
            encoded = b""
        if not 0 < len(encoded) <= MAX_MESSAGE_CHARS:
            encoded = _encode(rollout | {"messages": [*map(msgspec.structs.asdict, within_limits(texts))]})
        return encoded, _error(outcome.rollout_id, outcome.error) if outcome.error else None

    def jobs(
        self, means: dict[str, float], rollouts: Sequence[_Prepared], logs: Sequence[LogLine]
    ) -> Iterator[Job]:
        self._step += len(rollouts)
        place = {"step": self._step, "mode": self._mode}
        if rollouts:
            yield Job(self._scalars(self._step, means))
            # Only now is the step known. It is put at the start of each rollout's JSON.
            start = _encode(place)[:-1] + b","
            yield from self._requests("rollouts", [start + rollout[1:] for rollout, _ in rollouts])
        if errors := [_encode(error | place) for _, error in rollouts if error]:
            yield Job(functools.partial(self._post, "errors", errors))
        lines = [_encode({"rolloutId": name, "content": cut(line, MAX_MESSAGE_CHARS)}) for name, line in logs]
        yield from self._requests("env-logs", lines)

    def step_job(self, step: int, metrics: dict[str, float]) -> Job:
        return Job(self._scalars(step, metrics), 1)

    def _scalars(self, step: int, metrics: dict[str, float]) -> Callable[[], None]:
        scalars = [
            _encode({"name": _PREFIX + name, "value": float(value), "step": int(step), "mode": self._mode})
            for name, value in metrics.items()
            if math.isfinite(value)
        ]
        return functools.partial(self._post, "scalars", scalars)

    def _requests(self, route: str, items: list[bytes]) -> Iterator[Job]:
        start = total = 0
        for end, size in enumerate([*map(len, items), _REQUEST_BYTES + 1]):
            if total + size > _REQUEST_BYTES and end > start:
                yield Job(functools.partial(self._post, route, items[start:end]), end - start)
                start, total = end, 0
            total += size

    def _post(self, route: str, items: list[bytes]) -> None:
        """Send what the client's `log_*` methods would. They take no JSON that is already encoded."""
        response = self._client.session.post(
            f"{self._client.base_url}/api/experiments/{self._id}/{route}",
            data=b'{"%b":[%b]}' % (route.removeprefix("env-").encode(), b",".join(items)),
            headers={"Content-Type": "application/json"},
            timeout=self._client.timeout,
        )
        if (status := response.status_code) >= 400:
            is_final = status < 500 and status not in (401, 408, 429)
            raise (Rejected if is_final else ConnectionError)(f"HTTP {status}. {response.text}")

    def finish(self, summary: dict[str, Any] | None) -> None:
        # An experiment that someone else began may still be running.
        if self._ours:
            self._client.update_experiment(self._id, status="complete")

    def release(self) -> None:
        self._client.close()


def _encode(item: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(item)
    except (UnicodeEncodeError, TypeError):  # Such as a lone surrogate in a name, or one of NumPy's numbers.
        return json.dumps(item, default=float).encode()


def _rewards(outcome: benchmax.Outcome) -> list[dict[str, Any]]:
    numbers = {"reward": outcome.reward, "advantage": outcome.advantage if outcome.group_size > 1 else None}
    for name, value in (outcome.rewards or {}).items():
        numbers[f"rewards/{name}" if name in ("reward", "advantage") else name] = value
    return [{"name": name, "value": value} for name, value in numbers.items() if value is not None]


def _error(rollout_id: str, error: dict[str, str]) -> dict[str, Any]:
    message = cut(f"Rollout {rollout_id} failed in {error['stage']}: {error['message']}", 4000)
    return {"message": message, "error_type": error["type"], "traceback": None}
