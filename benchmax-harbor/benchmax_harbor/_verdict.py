"""From a finished trial to named rewards, or to whose fault it is that there are none."""

import contextlib
import json
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

_MAX_DETAILS_BYTES = 16 << 20
_OUTPUT_CHARS = 2000
# On a provider of Harbor's, any other failure may be the provider's own.
_VERIFIER_FAULTS = {
    "VerifierTimeoutError",
    "RewardFileNotFoundError",
    "RewardFileEmptyError",
    "VerifierOutputParseError",
}


class TrialError(RuntimeError):
    """A trial failed, and not by the model's doing."""


@attrs.frozen(kw_only=True)
class Verdict:
    """Either `rewards`, or the `kind` and `message` of what prevented them. `output` is the end of the verifier's."""

    rewards: dict[str, float] | None = None
    criteria: list[dict[str, Any]] = attrs.Factory(list)
    kind: str = ""
    message: str = ""
    output: str = ""

    @property
    def failure(self) -> str:
        return f"{self.kind}: {self.message}"

    @property
    def result(self) -> str:
        return self.kind if self.rewards is None else f"reward {self.rewards['reward']:g}"

    @property
    def shown_output(self) -> str:
        return f"The verifier wrote:\n{self.output}" if self.output else "The verifier wrote nothing."

    @property
    def is_verifiers_fault(self) -> bool:
        return self.kind in _VERIFIER_FAULTS

    def model_may_be_to_blame(self, *, local: bool) -> bool:
        if local:
            return self.kind not in (
                "SandboxError",
                "JudgeError",
                "EnvironmentStartTimeoutError",
                "SandboxBuildFailedError",
            )
        return self.is_verifiers_fault or "Failed to remove verifier reward files" in self.message


def read(result: Any, config: Any, folder: Path) -> Verdict:
    """Any recorded exception voids the reward, although Harbor still reports one after most."""
    if exceptions := result.recorded_exceptions():
        return Verdict(kind=exceptions[0].exception_type, message=exceptions[0].exception_message)
    if result.verifier_result is None or not result.verifier_result.rewards:
        return Verdict(kind="RewardFileEmptyError", message="The verifier named no reward.")
    rewards = {str(name): float(value) for name, value in result.verifier_result.rewards.items()}
    rewards.setdefault("reward", statistics.fmean(rewards.values()))

    files = [
        *folder.glob("verifier/reward-details.json"),
        *sorted(folder.glob("steps/*/verifier/reward-details.json")),
    ]
    criteria = [criterion for path in files for criterion in _criteria(_load(path))]
    if failed := next((criterion for criterion in criteria if criterion.get("error")), None):
        # RewardKit scores a criterion 0 when its judge times out.
        return Verdict(kind="JudgeError", message=f"{failed.get('name')}: {failed['error']}")
    criteria = [{key: criterion.get(key, 1) for key in ("name", "value", "weight")} for criterion in criteria]
    weighted = [
        (c["value"], c["weight"])
        for c in criteria
        if all(isinstance(c[k], int | float) for k in ("value", "weight"))
    ]
    if 0 < (total := sum(weight for _, weight in weighted if weight > 0)) < float("inf"):
        earned = sum(value * weight for value, weight in weighted) / total
        rewards.setdefault("partial_credit", min(earned, 1.0) if earned > 0 else 0.0)
    share = _share_reached(result, config)
    return Verdict(rewards={name: value * share for name, value in rewards.items()}, criteria=criteria[:200])


def verifier_output(folder: Path, secrets: list[str]) -> str:
    """Return the end of what a trial's verifiers printed, without the secrets that they were given."""
    text = ""
    for path in [
        *folder.glob("verifier/test-std*.txt"),
        *sorted(folder.glob("steps/*/verifier/test-std*.txt")),
    ]:
        # The tests may run the agent's code, which could leave a link to a file of the host's here.
        if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
            with contextlib.suppress(OSError), path.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 8 * _OUTPUT_CHARS))
                text += file.read().decode(errors="replace")
    for secret in secrets:
        text = text.replace(secret, "<redacted>") if len(secret) >= 6 else text
    return text.strip()[-_OUTPUT_CHARS:]


def _share_reached(result: Any, config: Any) -> float:
    """Harbor leaves out the steps after one below its `min_reward`, so failing early could beat going on."""
    share = len(result.step_results) / len(config.steps) if config.steps else 1.0
    return float(share == 1) if config.multi_step_reward_strategy == "final" else share


def _load(path: Path) -> Any:
    try:
        return (
            json.loads(path.read_bytes())
            if path.is_file() and path.stat().st_size < _MAX_DETAILS_BYTES
            else None
        )
    except (ValueError, RecursionError):
        return None


def _criteria(details: Any) -> Iterator[dict[str, Any]]:
    """RewardKit nests groups of criteria to any depth."""
    pending = [details]
    for node in pending:
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict) and isinstance(node.get("criteria"), list):
            yield from (
                criterion
                for criterion in node["criteria"]
                if isinstance(criterion, dict) and "value" in criterion
            )
            if isinstance(guard := node.get("guard"), dict) and guard.get("error"):
                yield {"name": "guard", "error": guard["error"]}
        elif isinstance(node, dict):
            pending += node.values()
