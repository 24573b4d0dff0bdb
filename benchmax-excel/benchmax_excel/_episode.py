"""One rollout's work: the model's calls, its output, and their replay on the other test cases."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

import attrs

import benchmax
from benchmax_excel._confined.area import Area
from benchmax_excel._grader import Candidate, Fault, Grader, now
from benchmax_excel._pool import BadRange, BadWorkbook
from benchmax_excel._tasks import INPUT, OUTPUT, Case
from benchmax_sandbox import Sandbox, Workspace, WorkspaceError

MAX_PRINTED_BYTES = 8000


class Verdict(NamedTuple):
    right: bool
    """Whether the answer position agrees with the gold's."""
    intact: bool | None
    """Whether the rest of the workbook is unchanged. None if there is no rest."""


@attrs.define(kw_only=True)
class Episode:
    rollout: benchmax.Rollout
    cases: Sequence[Case] = attrs.field(repr=False)
    areas: Sequence[Area]
    view_chars: int
    max_bytes: int
    hands_in_gold: bool = False
    _calls: list[tuple[str, str]] = attrs.Factory(list)
    _shown: Candidate | None = None
    _view: str | None = None

    async def _candidate(self, workspace: Workspace, name: str) -> Candidate:
        data = await workspace.read(name, max_bytes=self.max_bytes)
        return Candidate(data, self.areas, now(), self.view_chars, waiting=self.rollout.waiting)

    async def run(self, code: str, path: str) -> str:
        workspace = self.rollout.resource(Workspace)
        name = _relative(path, workspace)
        self._calls.append((code, name))
        result = await workspace.run_python(code, max_output_bytes=MAX_PRINTED_BYTES)
        outcome = await self._describe(workspace, name)
        report = "\n\n".join(filter(None, (result.text, outcome)))
        if not result.ok:
            raise benchmax.ToolError(report)
        return report

    async def _describe(self, workspace: Workspace, name: str) -> str:
        try:
            output = self._shown = await self._candidate(workspace, name)
            # Views are compared, not bytes: a saved file holds the time, and a result must not depend on that.
            previous, self._view = self._view, await self._grader.view(output)
            if self._view == previous:
                return f"The answer position in {name} is unchanged."
            return f"The answer position in {name}, recalculated:\n{self._view}"
        except FileNotFoundError:
            return f"There is no {name} yet."
        except (WorkspaceError, BadWorkbook) as error:
            return f"{name} cannot be read: {error}"

    async def read(self, cells: str, path: str) -> str:
        workspace = self.rollout.resource(Workspace)
        name = _relative(path, workspace)
        book = attrs.evolve(await self._candidate(workspace, name), areas=cells, styles=True)
        book.view_chars *= 2
        try:
            if book.data == self.cases[0].input:
                saved = await self._grader.stored(book)
                if not saved["uncalculated"]:
                    return str(saved["view"])
            return await self._grader.view(book)
        except BadRange as error:
            raise benchmax.ToolError(f"Cannot read that range: {error}.") from None
        except BadWorkbook as error:
            raise benchmax.ToolError(f"{name} cannot be read: {error}") from None

    @property
    def _grader(self) -> Grader:
        return self.rollout.resource(Grader)

    async def _output(self, workspace: Workspace) -> Candidate | None:
        """The file named by the latest call, among those that exist."""
        for name in dict.fromkeys(name for _, name in reversed(self._calls)):
            if (data := await workspace.get(name, max_bytes=self.max_bytes)) is not None:
                same = self._shown is not None and self._shown.data == data
                return self._shown if same else Candidate(data, self.areas, now())
        return None

    async def _replay(self, case: Case) -> Candidate | None:
        seconds_left = self.rollout.env.timeout_seconds
        async with self.rollout.env.plugin(Sandbox).workspace() as workspace:
            await workspace.write(INPUT, case.input)
            for code, _ in self._calls:
                if seconds_left > 0:
                    seconds_left -= (
                        await workspace.run_python(code, max_output_bytes=MAX_PRINTED_BYTES)
                    ).seconds
            return await self._output(workspace)

    async def grade(self) -> list[Verdict]:
        """The verdict on each test case. Every step has a limit of its own, so the reward's clock is stopped."""
        verdicts = []
        with self.rollout.waiting():
            first = await self._output(self.rollout.resource(Workspace))
            for number, case in enumerate(self.cases, 1):
                if self.hands_in_gold:
                    output: Candidate | None = Candidate(case.gold, self.areas, now())
                else:
                    output = await self._replay(case) if first and number > 1 else first
                fault = await self._grader.fault(output, case.gold) if output else Fault("there is none")
                if fault:
                    self._explain(
                        "correct",
                        f"The output of test case {number} is wrong: {fault.summary}.",
                        fault.values,
                    )
                verdicts.append(Verdict(fault is None, await self._is_intact(output, case, number)))
        return verdicts

    def _explain(self, reward: str, reason: str, values: str = "") -> None:
        self.rollout.log(reason)
        self.rollout.info.setdefault("reasons", {}).setdefault(reward, reason + values)

    async def _is_intact(self, output: Candidate | None, case: Case, number: int) -> bool | None:
        if not (kept := await self._grader.to_keep(case, self.areas)):
            return None
        if output is None:
            return False
        if damage := await self._grader.damage(output, kept):
            self._explain("intact", f"The output of test case {number} is not intact: {damage}.")
        return damage is None


def _relative(path: str, workspace: Workspace) -> str:
    name = posixpath.normpath(path.removeprefix(workspace.directory + "/"))
    if name.startswith("/") or name.split("/")[0] in (".", "..") or not name.isprintable() or len(name) > 200:
        raise benchmax.ToolError(f"Name a file in the working directory, such as {OUTPUT}.")
    return name


async def run_excel_code(rollout: benchmax.Rollout, python_code: str, output_excel_path: str = OUTPUT) -> str:
    """Run Python beside input.xlsx. Returns what it printed, any error, and the recalculated answer position.

    Args:
        python_code: A complete script. openpyxl and pandas are installed.
        output_excel_path: The workbook that the script saves. The last one named is graded.
    """
    return await rollout.resource(Episode).run(python_code, output_excel_path)


async def read_excel_range(rollout: benchmax.Rollout, cell_range: str, excel_path: str = INPUT) -> str:
    """Show the values, formulas and styles of a range. If rows are left out, ask again for those.

    Args:
        cell_range: Such as `Sheet1!A200:F260` or `'My sheet'!C:C`. Without a name, the first sheet.
        excel_path: The workbook to read.
    """
    return await rollout.resource(Episode).read(cell_range, excel_path)
