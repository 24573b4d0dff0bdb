"""The `code` environment."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs

import benchmax
from benchmax.utils import in_thread, last_fenced_block
from benchmax_code import _rows
from benchmax_code._cheats import CHEATS
from benchmax_code._grader import PRELOAD, Verdict, run_tests
from benchmax_code._screening import Screen
from benchmax_code._suite import Suite, SuiteError, compile_tests
from benchmax_code._tasks import generate
from benchmax_code._visible import visible_tests
from benchmax_sandbox import Sandbox, Workspace

_LANGUAGES = ("python", "python3", "py")
_SIGN_OF_CODE = re.compile(r"\b(def|return|lambda|import)\b|\w\(")
_MAX_PROGRAM_CHARS = 1 << 20


def find_program(tagged: str | None, reply: str) -> str | None:
    """Return the last fenced block or the `<answer>`, given `rollout.answer` and `rollout.reply`.

    Of the two, the later one counts. An answer with no code in it, such as "see above", does not.
    """
    block = last_fenced_block(reply, _LANGUAGES)
    if not tagged or (
        block and (reply.rfind("```") > reply.rfind(tagged) or not _SIGN_OF_CODE.search(tagged))
    ):
        return block
    return last_fenced_block(tagged, _LANGUAGES) or tagged


class Code(benchmax.Env):
    """Python programs graded by hidden tests: generated tasks, or HumanEval, MBPP and APPS given as data.

    Args:
        tool: Offer `run_examples`, which runs code against the examples in the prompt.
        cpu_seconds: Processor time for one case on standard input, or for all of a function's tests.
        max_output_mb: What a program may print in that time.
        tolerance: How far a decimal in a case's output may be off, absolutely or relatively.
        screen: Run each task's own solution when the data is read, and skip the task if it fails.
        train_size: How many tasks the generated `train` split has.
        seed: Picks the generated `train` tasks. `eval` never changes.
    """

    name = "code"
    system_prompt = "Solve the task in Python 3. End your reply with the code, in one fenced block."
    max_turns = 6
    reward_weights = {"tests_passed": 0}
    plugins = [("sandbox", {"preload": PRELOAD, "memory_mb": 1024})]

    def __init__(
        self,
        *,
        tool: bool = True,
        cpu_seconds: float = 10.0,
        max_output_mb: float = 8.0,
        tolerance: float = 1e-6,
        screen: bool = True,
        train_size: int = 10_000,
        seed: int = 0,
    ) -> None:
        if not (0.1 <= cpu_seconds <= 600 and 0.01 <= max_output_mb <= 1024 and 0 <= tolerance < 1):
            raise benchmax.UsageError(
                "cpu_seconds must be from 0.1 to 600, max_output_mb from 0.01 to 1024, and tolerance from 0 to 1."
            )
        if train_size < 1:
            raise benchmax.UsageError("train_size must be above 0.")
        self.tool, self.screen, self.train_size, self.seed = tool, screen, train_size, seed
        self._limits: dict[str, Any] = {
            "cpu_seconds": cpu_seconds,
            "max_output_bytes": int(max_output_mb * 2**20),
            "tolerance": tolerance,
        }
        self._screen = Screen(lambda: self.plugin(Sandbox), self._limits)
        self._given_away: set[str] = set()

    def rows(self, split: str) -> Iterator[dict[str, Any]]:
        if split not in ("train", "eval"):
            raise benchmax.UsageError(f"code generates the splits 'train' and 'eval', not {split!r}.")
        return generate(split, size=self.train_size, seed=self.seed)

    def read(self, data: str, split: str | None) -> Iterable[Any]:
        for folder in (Path(data, "test" if split in (None, "eval") else str(split)), Path(data)):
            if any(folder.expanduser().glob("*/question.txt")):
                return _rows.apps_folder(folder.expanduser())
        return super().read(data, split)

    def preprocess(self, row: dict[str, Any], example: benchmax.Example) -> benchmax.Example | None:
        if isinstance(example.ground_truth, dict) and "suite" in example.ground_truth:
            return None  # A generated task, or a line of a run's examples.jsonl.
        row = {re.sub("[ -]", "_", str(key).strip().lower()): value for key, value in row.items()}
        if "answer" in self.spec.columns:  # A task's gold is its tests.
            row[_rows.TESTS[0]] = row.get("answer")
        name = next((str(row[key]) for key in ("task_id", "problem_id") if key in row), example.source_id)
        text = next((row[key] for key in _rows.PROMPTS if row.get(key) and isinstance(row[key], str)), "")
        earlier = []
        if example.messages and (self.spec.prompt_template or not text):
            earlier, text = example.messages[:-1], benchmax.visible_text(example.messages[-1]["content"])
        if not text.strip():
            if not example.messages:
                return None  # The core says what is wrong with the prompt's column.
            raise benchmax.DataError("the prompt has no text")
        label, solutions = name or repr(text.strip()[:40]), _rows.solutions_of(row)
        try:
            prompt, suite = _rows.read_task(row, text)
            if solutions and self.screen:
                solutions = [self._screen.passing(solutions, suite)]
            elif suite.source:
                compile_tests(suite.source, suite.function, suite.starter)
        except SuiteError as error:
            raise benchmax.SkipExample(f"{label}: {error}") from error
        if suite.cases and visible_tests(prompt, suite) == suite:
            self._given_away.add(label)
        return benchmax.Example(
            source_id=name,
            messages=[*earlier, {"role": "user", "content": prompt}],
            ground_truth={"suite": attrs.asdict(suite), "solution": next(iter(solutions), None)},
            info={k: v for k, v in example.info.items() if k not in (*_rows.TESTS, *_rows.SOLUTIONS)},
        )

    def lifespan(self) -> Iterator[None]:
        yield
        self._screen.close()

    def tools(self) -> list[Callable[..., Any]]:
        return [self.run_examples] if self.tool else []

    async def run_examples(self, code: str, rollout: benchmax.Rollout) -> str:
        """Try Python code on the examples that the task shows. The final tests go further.

        Args:
            code: The code, as you would hand it in.
        """
        prompt, suite = (
            rollout.example.messages[-1]["content"],
            Suite(**rollout.example.ground_truth["suite"]),
        )
        if not (visible := await in_thread(visible_tests, prompt, suite)):
            raise benchmax.ToolError("This task shows no example that can be run.")
        try:
            verdict = await self._run(rollout, last_fenced_block(code, _LANGUAGES) or code, visible)
        except SuiteError as error:
            raise benchmax.ToolError("This task's examples cannot be run.") from error
        return f"{verdict.passed} of {verdict.total} examples passed.\n{verdict.failure}".strip()

    async def reward(self, rollout: benchmax.Rollout) -> dict[str, float]:
        program = find_program(rollout.answer, rollout.reply)
        if not program or len(program) > _MAX_PROGRAM_CHARS:
            return {"correct": 0.0, "tests_passed": 0.0}
        suite = Suite(**rollout.example.ground_truth["suite"])
        if rollout.calls:
            verdict = await self._run(rollout, program, suite)
        else:  # No code has run in the rollout's own workspace, so it is as good as a new one.
            verdict = await run_tests(rollout.resource(Workspace), program, suite, **self._limits)
        if verdict.failure:
            rollout.info.setdefault("reasons", {})["correct"] = verdict.failure
        return {"correct": float(verdict.correct), "tests_passed": verdict.passed / verdict.total}

    async def _run(self, rollout: benchmax.Rollout, program: str, suite: Suite) -> Verdict:
        with rollout.waiting():  # The program has limits of its own, which leave out time spent queueing.
            async with self.plugin(Sandbox).workspace() as workspace:
                return await run_tests(workspace, program, suite, **self._limits)

    async def reference(self, rollout: benchmax.Rollout) -> str:
        if not (solution := rollout.example.ground_truth["solution"]):
            raise benchmax.SkipExample("This row has no solution for the reference to hand in.")
        if self.spec.data is not None:
            rollout.info["privileged"] = True
        return f"```python\n{solution}\n```"

    def cheats(self) -> list[benchmax.Cheat]:
        return CHEATS

    def report(self) -> dict[str, Any]:
        """Name the tasks on which a program that only repeats the prompt's examples would pass."""
        names = sorted(self._given_away)
        return {"no_hidden_test": {"tasks": len(names), "first": names[:20]}} if names else {}
