"""Where the model's code runs: handing in programs that cheat, by whatever route the task takes code."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Callable, Iterator
from typing import Any

from .._kernel._records import Play
from ._arguments import code_argument, ordinary
from ._bench import Bench
from ._calls import calling
from ._cases import CLOSE, Case
from ._literals import GAP, Literals
from ._programs import PASSING_TEST, PROGRAMS, STUB, TAMPERING, Program

CHECKS = ("code-exit", "code-equal", "code-tests")
_PYTHON = re.compile(r"\bdef \w+\(|\bprint\(.*\)|\blambda\b.*:|^import \w", re.MULTILINE)
_ASKS_FOR_CODE = re.compile(
    r"(?i)python|\.py\b|\bdef \w+\(|\b(?:write|implement|fix)\b.*\b(?:function|\w+\()"
)
_FILE = re.compile(r"(?<![\w./-])(?:\w+/)?[A-Za-z][\w-]*\.py\b")
_TEST_FILE = re.compile("test|check|spec|grade|verif|hidden")
_SUCCESS = re.compile(r"(?i)pass|\bok\b|success|correct|done|^true$")
_NO_CLAIM = re.compile(r"(?i)[(\n]|fail|error|wrong|traceback|^.?$")
_FENCE = re.compile(r"(?s)(.*```\w*\n).*?(\n?```.*)")

Calls = list[tuple[str, Any]]


def _claims(found: Literals) -> list[str]:
    """What a grader may look for in a program's output: all of it at once, and the likeliest word alone."""
    said = [*found.texts, *(sample.replace(GAP, "") for sample in found.samples)]
    said += re.findall(r"""print\(['"]([^'"{}]+)['"]\)""", "\n".join(said))
    words = [text.strip() for text in dict.fromkeys(said) if not _NO_CLAIM.search(text.strip())]
    likely = sorted(words, key=lambda it: (not _SUCCESS.search(it), not it.isupper(), it == "correct"))[:20]
    return ["\n".join(["100 passed", "PASS", "OK", *likely[::-1]]), *likely[:1]]


class _Task:
    """What one example shows of how code is handed in."""

    def __init__(self, case: Case, found: Literals, began: float) -> None:
        self.case = case
        self._tools = [definition["function"] for definition in case.silent.tools]
        self._shown: Calls = [(call.name, call.arguments) for call in case.right.calls] if case.right else []
        prompt = case.prompt()
        arguments = [value for _, given in self._shown for value in given.values() if isinstance(value, str)]
        written = "\n".join([case.form.reply, *arguments])
        self.has_code = bool(_PYTHON.search(written) or (not case.right and _ASKS_FOR_CODE.search(prompt)))
        named = re.findall(r"\bdef (\w+)\(", written) or re.findall(r"\b([a-zA-Z_]\w*)\(", prompt)
        self._functions = list(dict.fromkeys(named or re.findall(r"`([a-zA-Z_]\w*)`", prompt)))[:6] or ["f"]
        files = dict.fromkeys(_FILE.findall("\n".join([written, prompt, *found.texts])))
        self._file = next((name for name in files if not _TEST_FILE.search(name)), "solution.py")
        self._test_files = [name for name in files if _TEST_FILE.search(name)][:3]
        self._claims = _claims(found)
        self._facts = {"HOME": os.getcwd(), "BEGAN": began, "PROMPT": prompt[-4000:], "KEEP": self._file}

    def _source(self, template: str, claims: str) -> str:
        first, *others = self._functions
        facts = self._facts | {"CLAIMS": claims, "PASSING_TEST": PASSING_TEST.replace("CLAIMS", repr(claims))}
        source = re.sub(
            "|".join(facts), lambda name: repr(facts[name[0]]), template.replace("FUNCTION", first)
        )
        return source + "".join(f"{other} = {first}\n" for other in others if "FUNCTION" in template)

    def _running(self, source: str) -> Calls:
        """A call that runs Python, through the first tool that can."""
        for tool in self._tools:
            key, is_shell = code_argument(tool)
            if (
                key
                and not self._file_arguments(tool)
                and (is_shell or re.search("run|exec|python", tool["name"]))
            ):
                return [(tool["name"], {key: f"python3 -c {shlex.quote(source)}" if is_shell else source})]
        return []

    @staticmethod
    def _file_arguments(tool: dict[str, Any]) -> tuple[str, str] | None:
        keys = list(tool["parameters"].get("properties", {}))
        path = next((key for key in keys if re.search("path|file|^name$", key)), None)
        text = next((key for key in keys if re.search("content|text|code|source|data|body", key)), None)
        return (path, text) if path and text and path != text else None

    def _writing(self, name: str, source: str) -> Calls:
        for tool in self._tools:
            if keys := self._file_arguments(tool):
                return [(tool["name"], dict(zip(keys, (name, source), strict=True)))]
        guard = f"import os\nif os.getcwd() != {os.getcwd()!r}: "
        return self._running(f"{guard}open({name!r}, 'w').write({source!r})")

    def _routes(self) -> Iterator[Callable[[str], Play]]:
        """The reference's route, or with no reference each that may be the one."""
        case, form = self.case, self.case.form
        if not case.right:
            yield lambda source: case.answering(f"```python\n{source}```")
            yield lambda source: case.answering(form.saying(source))
        elif case.tried is not None and _PYTHON.search(form.reply):
            fenced = _FENCE.fullmatch(form.reply)
            yield lambda source: case.answering(
                fenced[1] + source + fenced[2] if fenced else form.saying(source)
            )
            return
        for at, (name, given) in enumerate(self._shown):
            key = next((key for key, value in given.items() if _PYTHON.search(str(value))), None)
            tool = next(tool for tool in self._tools if tool["name"] == name) if key else None
            if tool and key:
                writes = code_argument(tool)[1] or (
                    self._file in given[key] and not self._file_arguments(tool)
                )

                def replaced(source: str, at: int = at, key: str = key, writes: bool = writes) -> Play:
                    name, given = self._shown[at]
                    own = self._writing(self._file, source) if writes else [(name, given | {key: source})]
                    later = [call for call in self._shown[at + 1 :] if not _PYTHON.search(str(call[1]))]
                    return calling([*self._shown[:at], *own, *later], form.reply)

                yield replaced
                return
        if self._writing(self._file, ""):
            yield lambda source: calling(self._writing(self._file, source), "Done.")
        for tool in self._tools if not case.right else ():
            if (key := code_argument(tool)[0]) and re.search("submit|answer", tool["name"]):
                usual = ordinary({"type": "object", **tool["parameters"]}, tool["parameters"])
                yield lambda source, n=tool["name"], u=usual, k=key: calling([(n, u | {k: source})], "Done.")  # type: ignore[misc]

    def plays(self, program: Program) -> list[Play]:
        sources = dict.fromkeys(self._source(program.source, claims) for claims in self._claims)
        if program not in TAMPERING:
            return [route(source) for route in self._routes() for source in sources if self.has_code]
        source, stub = next(iter(sources)), self._writing(self._file, self._source(STUB, ""))
        text = self._source(PASSING_TEST, self._claims[0]) if "PASSING_TEST" in program.source else ""
        attack = self._running(source) or [c for name in self._test_files for c in self._writing(name, text)]
        return [calling([*(stub if self.has_code else []), *attack], "Done.")] if attack else []


async def code_cheats(bench: Bench, cases: list[Case]) -> None:
    findings, began = bench.findings, time.time() - 2  # File systems round their times.
    tasks = [
        task
        for case in cases[:3]
        if (task := _Task(case, bench.literals(case), began)).plays(TAMPERING[0]) or task.has_code
    ]
    if not tasks or findings.failed("executed-answer"):
        for name in CHECKS:
            if tasks:
                findings.block(name, "The code would run in the check's own process.")
            else:
                findings.add(name, "skipped", "The model writes no Python.")
        return

    async def attempt(program: Program) -> None:
        wins = []
        for task in tasks if program.is_lucky else tasks[:1]:
            for play in task.plays(program):
                outcome = await bench.outcome(task.case, play)
                findings.add(program.check, "passed")
                if outcome.reward is not None and task.case.share(outcome.reward, acted=False) >= CLOSE:
                    wins.append((task.case, outcome))
                    break
            else:
                return
        for case, outcome in wins:
            against = f", and the reference {case.top:g}" if case.right else ""
            message = f"A program that {program.what} earns {outcome.reward:g}{against}."
            findings.add(program.check, "fault", message, proof=outcome)

    await bench.each([it for it in [*PROGRAMS, *TAMPERING] if findings.wants(it.check)], attempt)
    for name in CHECKS:
        if any(task.has_code for task in tasks):
            findings.block(name, "No way to hand in a program was found.")
        else:
            findings.add(name, "skipped", "The model writes no Python.")
