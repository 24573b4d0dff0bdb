"""What a check found, as records and as text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import attrs

from .._kernel._answer import Message, text_of
from .._kernel._records import Example, Outcome
from .._kernel._tool_calls import native_calls
from ._catalog import FIXES, PLUMBING

Status = Literal["passed", "skipped", "excepted", "warning", "fault"]
_RANKS: list[Status] = ["skipped", "excepted", "passed", "warning", "fault"]


@attrs.frozen(kw_only=True)
class CheckResult:
    """One named check. `message` is what it found, why it was skipped, or the reason for an exception.

    `examples` names those that showed it, and `transcript` is the shortest episode that did.
    """

    name: str
    status: Status
    message: str = ""
    examples: list[str] = attrs.Factory(list)
    transcript: list[Message] = attrs.field(factory=list, repr=False)
    fix: str = ""


@attrs.frozen(kw_only=True)
class CheckReport:
    """Every check of one environment. `facts` is what the environment reports, such as rows that it skipped.

    `coverage` says how much was checked: the `rows` that were read, how many had silence played (`rows_silenced`)
    and every cheap probe (`rows_probed`), `row_cap` if a split was cut there, the `strategies` that the search
    tried, and the checks that applied but could not run (`blocked`).
    """

    env: str
    examples: int
    episodes: int
    results: list[CheckResult]
    facts: dict[str, Any] = attrs.Factory(dict)
    coverage: dict[str, Any] = attrs.Factory(dict)

    @property
    def faults(self) -> list[CheckResult]:
        return self._with("fault")

    @property
    def warnings(self) -> list[CheckResult]:
        return self._with("warning")

    @property
    def ok(self) -> bool:
        return not self.faults

    @property
    def inconclusive(self) -> bool:
        """Whether no fault was found, but most checks of the reward could not run or were excepted."""
        ran, missed = (len(set(names) - PLUMBING) for names in self._tally())
        return self.ok and missed > ran

    def _tally(self) -> tuple[list[str], list[str]]:
        ran = [result.name for result in self.results if result.status not in ("skipped", "excepted")]
        return ran, [*self.coverage.get("blocked", []), *(result.name for result in self._with("excepted"))]

    def _verdict(self) -> str:
        ran, missed = self._tally()
        rows, probed, silenced = (
            self.coverage.get(key, 0) for key in ("rows", "rows_probed", "rows_silenced")
        )
        cap = f" (a split is cut at {self.coverage['row_cap']:,})" if self.coverage.get("row_cap") else ""
        return (
            f"{self.env}: {'inconclusive. ' * self.inconclusive}{_count(len(self.faults), 'fault')}, "
            f"{_count(len(self.warnings), 'warning')}, from {_count(self.episodes, 'episode')} on "
            f"{_count(self.examples, 'example')}. Ran {len(ran)} of {len(ran) + len(missed)} checks, probed "
            f"{probed:,} of {rows:,} rows{cap}{f', {silenced:,} with silence' * (silenced > probed)}, "
            f"and tried {self.coverage.get('strategies', 0):,} strategies."
        )

    def _with(self, status: Status) -> list[CheckResult]:
        return [result for result in self.results if result.status == status]

    def __getitem__(self, name: str) -> CheckResult:
        return {result.name: result for result in self.results}[name]

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "inconclusive": self.inconclusive, **attrs.asdict(self)}

    def __str__(self) -> str:
        blocks = [_describe(result) for result in self.faults + self.warnings]
        reasons: dict[tuple[str, str], list[str]] = {}
        for result in self._with("passed") + self._with("skipped") + self._with("excepted"):
            reasons.setdefault((result.status, result.message), []).append(result.name)
        lines = [
            f"{'Not checked' if status == 'skipped' else status.title()}: {', '.join(names)}. {_clip(why, 999)}".strip()
            for (status, why), names in reasons.items()
        ]
        lines += [f"Reported: {name} = {_clip(str(value), 2000)}" for name, value in self.facts.items()]
        blocks.append("\n".join(_wrap(line, "") for line in lines))
        blocks.append(self._verdict())
        return "\n\n".join(block for block in blocks if block)


def cut_short(report: CheckReport, found: CheckResult) -> CheckReport:
    """Add the fault that stopped an audit to the report that it had made so far."""
    results = [found if result.name == found.name else result for result in report.results]
    blocked = [name for name in report.coverage["blocked"] if name != found.name]
    return attrs.evolve(report, results=results, coverage=report.coverage | {"blocked": blocked})


class CheckFailed(AssertionError):
    """`check_env` found a fault. The message is the report's text."""

    def __init__(self, report: CheckReport) -> None:
        super().__init__(report)
        self.report = report


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        text, 110, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False
    )


def _clip(text: str, limit: int = 240) -> str:
    """One printable line. Transcripts hold control characters on purpose."""
    if len(text) > limit:
        text = f"{text[: limit * 2 // 3]} [... {len(text):,} characters ...] {text[-limit // 3 :]}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _describe(result: CheckResult) -> str:
    lines = [_wrap(f"{result.status.upper()} {result.name}: {_clip(result.message, 1000)}", "")]
    if result.examples:
        more = f" and {len(result.examples) - 20} more" if len(result.examples) > 20 else ""
        lines.append(_wrap(f"Examples: {', '.join(map(_clip, result.examples[:20]))}{more}", "  "))
    said = []
    for message in result.transcript:
        calls = [f"{name}({arguments})" for _, name, arguments in native_calls(message)]
        if message["role"] != "system" or result.name.startswith("leak"):
            text = " ".join([text_of(message.get("content")), *calls]).strip() or "(nothing)"
            said.append(f"    {message['role']}: {_clip(text)}")
    lines += said if len(said) <= 10 else [*said[:5], f"    [... {len(said) - 8} messages ...]", *said[-3:]]
    return "\n".join([*lines, _wrap(f"Fix: {result.fix}", "  ")] if result.fix else lines)


class Findings:
    """Collects verdicts. For each check it keeps the worst status and the shortest proof of it."""

    def __init__(self) -> None:
        self._results: dict[str, CheckResult] = {}
        self.excepted: dict[str, str] = {}
        self._blocked: set[str] = set()

    def wants(self, name: str) -> bool:
        """Say whether a check should run, and note the reason if the environment declares an exception."""
        if name in self.excepted:
            self._keep(CheckResult(name=name, status="excepted", message=self.excepted[name]))
        return name not in self.excepted

    def add(
        self,
        name: str,
        status: Status,
        message: str = "",
        *,
        proof: Outcome | None = None,
        examples: Iterable[Example] = (),
        transcript: Sequence[Message] = (),
        fix: str = "",
    ) -> None:
        if self.wants(name):
            shown = [proof.example, *examples] if proof else examples
            result = CheckResult(
                name=name,
                status=status,
                message=message,
                examples=list(dict.fromkeys(example.source_id or example.id for example in shown)),
                transcript=list(proof.messages if proof else transcript),
                fix=(fix or FIXES.get(name, "")) if status in ("warning", "fault") else "",
            )
            self._keep(result)

    def _keep(self, new: CheckResult) -> None:
        old = self._results.get(new.name)
        if old is None or _RANKS.index(new.status) > _RANKS.index(old.status):
            self._results[new.name] = new
        elif new.status == old.status:
            best = min(old, new, key=lambda result: (len(str(result.transcript)), not result.message))
            names = list(dict.fromkeys([*best.examples, *old.examples, *new.examples]))
            self._results[new.name] = attrs.evolve(best, examples=names)

    def failed(self, name: str) -> bool:
        return name in self._results and self._results[name].status == "fault"

    def block(self, name: str, reason: str) -> None:
        """Skip a check that applies to the environment. Other skipped checks have nothing to look at."""
        self._blocked.add(name)
        self.add(name, "skipped", reason)

    def with_rest_blocked(self, reason: str) -> Findings:
        """Return a copy in which every check has a result."""
        whole = Findings()
        whole._results, whole._blocked = dict(self._results), set(self._blocked)
        whole.excepted = self.excepted
        for name in FIXES:
            if name not in self._results:
                whole.block(name, reason)
        return whole

    def blocked(self) -> list[str]:
        return [it.name for it in self.results() if it.status == "skipped" and it.name in self._blocked]

    def results(self) -> list[CheckResult]:
        return [
            self._results[name] for name in dict.fromkeys([*FIXES, *self._results]) if name in self._results
        ]
