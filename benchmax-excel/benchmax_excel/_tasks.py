"""Tasks as examples: the prompt, and the ground truth that says where the workbooks come from."""

from __future__ import annotations

import functools
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import benchmax
from benchmax_excel import _generator
from benchmax_excel._confined.area import Area
from benchmax_excel._dataset import within
from benchmax_excel._generator.writer import workbook

INPUT, OUTPUT = "input.xlsx", "output.xlsx"

SYSTEM_PROMPT = f"""\
You solve spreadsheet tasks by writing Python. The workbook is {INPUT} in the working directory. Call \
run_excel_code with code that saves the finished workbook as {OUTPUT}; openpyxl and pandas are installed. Files \
last from call to call, and variables do not. Use read_excel_range for cells that the overview leaves out.

Each value in the answer position must be right. Leave the other cells and sheets as they are, unless the task \
asks to change them. Write values or formulas: formulas are \
calculated for you. One that works on arrays or fills several cells must be an \
openpyxl.worksheet.formula.ArrayFormula over those cells. When the result is right, reply without a tool call."""

_REPLAY = (
    f"Your calls will be run again on other copies of {INPUT} that hold different data, and must be right for "
    "those too. Compute the answer from the workbook; do not type it in."
)
_generating = threading.Lock()


class Case(NamedTuple):
    input: bytes
    gold: bytes


def make_example(
    source_id: str,
    instruction: str,
    kind: str,
    areas: Sequence[Area],
    view: str,
    truth: dict[str, Any],
    cases: int,
) -> benchmax.Example:
    position = ", ".join(map(str, areas))
    facts = [*([f"Instruction type: {kind}"] if kind else []), f"Answer position: {position}"]
    legend = f"Overview of {INPUT}. Empty cells are left out, and a formula follows its value in brackets."
    parts = [instruction, "\n".join(facts), *([_REPLAY] if cases > 1 else []), f"{legend}\n{view}"]
    return benchmax.Example(
        source_id=source_id,
        messages=[{"role": "user", "content": "\n\n".join(parts)}],
        ground_truth={"areas": [list(area) for area in areas], **truth},
        info={"instruction_type": kind, "answer_position": position, "test_cases": cases},
    )


def generated_example(series: str, index: int, cases: int, view_chars: int) -> benchmax.Example:
    # A workbook made here is no stranger's, so it need not be opened confined.
    from benchmax_excel._confined import book, view

    draft = _generator.draft(series, index, 0)
    overview = view.outline(book.Book(workbook(draft.before)), [draft.area], view_chars)
    truth = {"series": series, "index": index, "cases": cases}
    kind = _generator.instruction_type(index)
    example = make_example(f"{series}-{index}", draft.instruction, kind, [draft.area], overview, truth, cases)
    return example.replace(info=example.info | {"family": _generator.family(index).__name__})


@functools.lru_cache(maxsize=256)
def _generate(series: str, index: int, cases: int) -> list[Case]:
    drafts = [_generator.draft(series, index, case) for case in range(cases)]
    return [Case(workbook(draft.before), workbook(draft.before | draft.after)) for draft in drafts]


def generated_cases(truth: Mapping[str, Any]) -> list[Case]:
    with _generating:  # Siblings start together, and only the first should do the work.
        return _generate(truth["series"], truth["index"], truth["cases"])


def read_case(root: Path, names: Mapping[str, str], max_bytes: int) -> Case:
    paths = [within(root, names[role]) for role in Case._fields]
    for path in paths:
        if not path.is_file() or path.stat().st_size > max_bytes:
            raise ValueError(f"{path} is not a plain file of at most {max_bytes // 2**20} MB")
    return Case(*(path.read_bytes() for path in paths))
