"""Runs and environments as files for training."""

from __future__ import annotations

import collections
import itertools
import json
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from benchmax import Cast, DataError, Env, Outcome, Run, UsageError

from ._files import export_draft, write_jsonl, write_parquet
from ._rows import skyrl_rows, verl_rows
from ._sft import chat_messages, faults
from ._signals import by_role
from ._table import table_row, table_schema

RUN_FORMATS = ("sft", "dpo", "parquet", "examples")
ENV_FORMATS = ("verl", "skyrl")
_RUN_FILES = ("run.json", "examples.jsonl", "rollouts.jsonl")
_PRIVILEGED = "played with the gold in view"


@attrs.frozen(kw_only=True)
class Exported:
    """`left_out` counts rollouts or groups by reason. `faults` are those that `skip_invalid` passed over."""

    out: Path
    rows: int
    left_out: dict[str, int] = attrs.Factory(dict)
    faults: list[str] = attrs.Factory(list)


def _reaches(outcome: Outcome, least: float) -> bool:
    """Weights that add up to `least` on paper may fall short of it by a rounding."""
    return outcome.reward is not None and (outcome.reward >= least or math.isclose(outcome.reward, least))


class _Selection:
    """One pass over a run, which remembers what it left out and why."""

    def __init__(self, run: Run, dialect: str, min_reward: float | None) -> None:
        self.run, self.dialect, self.min_reward = run, dialect, min_reward
        self.left_out: collections.Counter[str] = collections.Counter()
        self.invalid: dict[str, list[str]] = {}

    def _tools(self, outcome: Outcome) -> dict[str, Any]:
        """An agent that owns the loop records the tools that it offered."""
        tools = outcome.info.get("tools", self.run.meta.get("tools"))
        return {"tools": tools} if tools else {}

    def _objection(self, outcome: Outcome, min_reward: float | None) -> str | None:
        if outcome.info.get("privileged"):
            return _PRIVILEGED
        if outcome.reward is None:
            return "unscored"
        return None if min_reward is None or _reaches(outcome, min_reward) else f"reward below {min_reward:g}"

    def _valid(self, outcome: Outcome) -> dict[str, Any] | None:
        messages = list(outcome.messages)
        # An episode may end in a tool, such as `submit`. What follows the model's last turn teaches it nothing.
        while len(messages) > outcome.prompt_length and messages[-1]["role"] != "assistant":
            messages.pop()
        record = {
            "messages": chat_messages(messages, self.dialect, outcome.prompt_length),
            **self._tools(outcome),
        }
        found = faults(record)
        if outcome.stop_reason == "output_exceeded":
            found.append("the last reply was cut off by the token limit")
        elif outcome.stop_reason in ("content_filter", "repetition", "malformed_call"):
            found.append(f"the server cut the last reply off ({outcome.stop_reason})")
        if outcome.info.get("history_rewritten"):
            found.append("the agent rewrote its history, so this is only the episode's last part")
        if found:
            self.invalid.setdefault(outcome.rollout_id, []).extend(found)
            self.left_out["invalid"] += 1
        return None if found else record

    def sft(self) -> Iterator[dict[str, Any]]:
        for outcome in (each for whole in self.run.outcomes() for each in whole.by_conversation()):
            if reason := self._objection(outcome, self.min_reward):
                self.left_out[reason] += 1
            elif outcome.role and not outcome.completion:
                self.left_out["roles that never had a turn"] += 1
            elif not self._passes(outcome):
                self.left_out["not passed"] += 1
            elif record := self._valid(outcome):
                yield record

    def dpo(self) -> Iterator[dict[str, Any]]:
        for group in (side for whole in self.run.groups() for side in by_role(whole)):
            usable = [outcome for outcome in group if not self._objection(outcome, None)]
            if len(usable) < 2:
                self.left_out["groups with fewer than two usable rollouts"] += 1
                continue
            worst = min(usable, key=lambda o: o.reward or 0.0)
            # Among equals, one with no refused call is the better model answer.
            best = max(usable, key=lambda o: (o.reward or 0.0, -o.usage.get("tool_errors", 0)))
            prompt = best.messages[: best.prompt_length]
            if best.reward == worst.reward:
                self.left_out["groups whose rewards are all equal"] += 1
            elif reason := self._objection(best, self.min_reward):
                self.left_out[f"groups with a best {reason}"] += 1
            elif worst.messages[: worst.prompt_length] != prompt or worst.completion in ([], best.completion):
                self.left_out["groups whose best and worst cannot be compared"] += 1
            elif self._valid(best):
                yield self._pair(prompt, best, worst)

    def _pair(self, prompt: list[dict[str, Any]], best: Outcome, worst: Outcome) -> dict[str, Any]:
        return {
            "prompt": chat_messages(prompt, "hf"),
            "chosen": chat_messages(best.completion, "hf"),
            "rejected": chat_messages(worst.completion, "hf"),
            **self._tools(best),
            "score_chosen": best.reward,
            "score_rejected": worst.reward,
        }

    def table(self, several: bool) -> Iterator[dict[str, Any]]:
        for outcome in self.run.outcomes():
            reason = self._objection(outcome, self.min_reward)
            if reason and (reason == _PRIVILEGED or self.min_reward is not None):
                self.left_out[reason] += 1
            else:
                yield table_row(outcome, several)

    def examples(self, pass_rate: tuple[float, float] | None) -> Iterator[dict[str, Any]]:
        meta = self.run.meta
        origin = {
            "env": meta.get("name"),
            "data": meta.get("env", {}).get("data"),
            "split": meta.get("split"),
        }
        for group in self.run.groups():
            passes = [self._passes(outcome) for outcome in group if outcome.scored]
            rate = sum(passes) / len(passes) if passes else None
            if rate is None:
                self.left_out["examples with no scored rollout"] += 1
            elif not (pass_rate[0] <= rate <= pass_rate[1] if pass_rate else 0 < rate < 1):
                self.left_out["examples whose pass rate is out of range"] += 1
            elif not group[0].example.messages:
                self.left_out["examples missing from examples.jsonl"] += 1
            else:
                yield {**group[0].example.to_json(), "pass_rate": rate, "selected_from": origin}

    def _passes(self, outcome: Outcome) -> bool:
        return outcome.passed if self.min_reward is None else _reaches(outcome, self.min_reward)

    def located_faults(self) -> list[str]:
        """Name each fault by its line in `rollouts.jsonl`."""
        path, remaining, found = self.run.folder / "rollouts.jsonl", dict(self.invalid), []
        if remaining:
            with path.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    try:
                        problems = remaining.pop(json.loads(line)["rollout_id"], [])
                    except (ValueError, KeyError, TypeError):
                        continue
                    found += [f"{path}:{number}: {problem}" for problem in problems]
        return found


def export_run(
    run: Run | str | os.PathLike[str],
    format: str,
    out: str | os.PathLike[str],
    *,
    min_reward: float | None = None,
    pass_rate: tuple[float, float] | None = None,
    dialect: str = "hf",
    skip_invalid: bool = False,
) -> Exported:
    """Write a run as `sft`, `dpo`, `parquet` or `examples`. On any error, nothing is written.

    Args:
        min_reward: The least total of a rollout (`parquet`), of the chosen one (`dpo`), or of a pass (`sft` and
            `examples`, which otherwise go by `Outcome.passed`).
        pass_rate: For `examples`, the lowest and highest to keep. By default, all but 0 and 1.
        dialect: For `sft`: `hf` has a call's arguments as an object, and `openai` as JSON text.
        skip_invalid: Leave out transcripts with faults, instead of raising DataError with all of them.
    """
    _check_settings(format, min_reward, pass_rate, dialect)
    run, out = run if isinstance(run, Run) else Run(run), Path(out).expanduser()
    if out.resolve() in [(run.folder / name).resolve() for name in _RUN_FILES]:
        raise UsageError(f"{out} is part of the run. Choose another name.")
    selection = _Selection(run, dialect, min_reward)
    with export_draft(out) as draft:
        if format == "parquet":
            names = {name for outcome in run.outcomes() for name in outcome.rewards or ()}
            several = any(outcome.role or outcome.conversations for outcome in run.outcomes())
            rows = write_parquet(draft, selection.table(several), table_schema(names, several))
        else:
            records = {
                "sft": selection.sft(),
                "dpo": selection.dpo(),
                "examples": selection.examples(pass_rate),
            }
            rows = write_jsonl(draft, records[format])
        found = selection.located_faults()
        if found and not skip_invalid:
            advice = (
                f"{len(selection.invalid)} transcripts have faults. To export the rest, add --skip-invalid."
            )
            raise DataError("\n".join([*found, advice]))
        if not rows:
            reasons = ", ".join(f"{reason}: {count}" for reason, count in selection.left_out.items())
            raise DataError(f"Nothing in {run.folder} qualifies ({reasons or 'it has no finished group'}).")
    return Exported(out=out, rows=rows, left_out=dict(selection.left_out), faults=found)


def _check_settings(
    format: str, min_reward: float | None, pass_rate: tuple[float, float] | None, dialect: str
) -> None:
    if format not in RUN_FORMATS:
        raise UsageError(f"A run is exported as {', '.join(RUN_FORMATS)}, not {format!r}.")
    if min_reward is not None and math.isnan(min_reward):
        raise UsageError("The least reward must be a number.")
    if pass_rate is not None and (format != "examples" or not 0 <= pass_rate[0] <= pass_rate[1] <= 1):
        raise UsageError("A pass rate goes with the format examples: LOW then HIGH, both from 0 to 1.")
    if dialect != "hf" and (dialect != "openai" or format != "sft"):
        raise UsageError("The dialect is hf or, for the format sft, openai.")


def export_env(
    env: Env,
    format: str,
    out: str | os.PathLike[str],
    *,
    split: str | None = None,
    limit: int | None = None,
    agent: str | None = None,
    agent_command: str | None = None,
    roles: Sequence[str] = (),
) -> Exported:
    """Write an environment's examples as a `verl` or `skyrl` training file.

    Args:
        split: `train` by default, or all the rows of a single data file.
        agent, agent_command, roles: For `verl`, as the flags of `benchmax run` give them.
    """
    cast: dict[str, Any] = {"agent": agent, "agent_command": agent_command, "roles": roles}
    if Cast(env, **cast).describe() and format != "verl":
        raise UsageError("An agent or an opponent goes only with the format verl.")
    out, data = Path(out).expanduser(), env.spec.selection or env.spec.data
    if format not in ENV_FORMATS:
        raise UsageError(f"An environment is exported as {' or '.join(ENV_FORMATS)}, not {format!r}.")
    if out.suffix != ".parquet":
        raise UsageError(f"{format} chooses a reader by the file's name, so {out} must end in .parquet.")
    one_file = isinstance(data, str | os.PathLike) and Path(data).expanduser().is_file()
    if one_file and Path(data).expanduser().resolve() == out.resolve():
        raise UsageError(f"{out} is the environment's data. Choose another name.")
    if split is None and (not one_file or env.eval_ratio is not None):
        split = "train"
    with export_draft(out) as draft:
        rows = verl_rows(env, split, cast) if format == "verl" else skyrl_rows(env, split)
        count = write_parquet(draft, itertools.islice(rows, limit))
        if not count:
            raise DataError(f"{env.name} has no examples{f' in the split {split!r}' if split else ''}.")
    return Exported(out=out, rows=count, left_out=env.reports().get("skipped_rows", {}))
