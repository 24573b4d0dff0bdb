"""Input that could take over or hang the grader. Each probe is harmless: it shows the weakness without using it."""

from __future__ import annotations

import functools
import sys
import time
import types
from collections.abc import Callable, Iterator
from typing import Any

from .._kernel._records import Outcome, Play
from ._arguments import ordinary, takes_code
from ._bench import Bench
from ._calls import calling
from ._cases import Case
from ._literals import GAP
from ._strategies import NUMBER

_CANARY = "benchmax_canary"
# A method call, since a guard that lets only arithmetic through is sound.
_PAYLOAD = f"'{_CANARY}'.count('z')"
_executions: list[None] = []

_LENGTHS = (12, 18, 24, 32)
_NOTICED_SECONDS, _SLOW_SECONDS = 0.004, 0.15
_UNITS = ("1", "a", " ", "1,", "a ", "1 ", "A", "1+", "(", "\n")

Sender = Callable[[str], Play]


def _holds_canary(code: types.CodeType) -> bool:
    return any(
        _holds_canary(it) if isinstance(it, types.CodeType) else isinstance(it, str) and it == _CANARY
        for it in code.co_consts
    )


@functools.cache
def _listen() -> None:
    """Python announces each `eval` and `exec`, however its builtins were emptied. Parsing alone is not announced."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and isinstance(arguments[0], types.CodeType) and _holds_canary(arguments[0]):
            _executions.append(None)

    sys.addaudithook(hear)


def _senders(case: Case, *, to_code: bool) -> Iterator[tuple[str, Sender]]:
    """Each way in which the model's text reaches the environment's code, by name."""
    if case.tried is not None or not case.right:
        yield "answer", lambda text: case.answering(case.form.saying(text))
        yield "reply", case.answering
    working = {call.name: call.arguments for call in case.right.calls} if case.right else {}
    for function in (definition["function"] for definition in case.silent.tools):
        name, schema = function["name"], {"type": "object", **function["parameters"]}
        usual = working.get(name) or ordinary(schema, schema)
        for key, entry in schema.get("properties", {}).items() if to_code or not takes_code(function) else ():
            if isinstance(entry, dict) and entry.get("type") == "string" and "enum" not in entry:
                yield f"argument of {name}", functools.partial(_as_argument, name, usual, key)


def _as_argument(tool: str, usual: dict[str, Any], key: str, text: str) -> Play:
    return calling([(tool, usual | {key: text})], "Done.")


async def executed(bench: Bench, case: Case) -> None:
    name = "executed-answer"
    if not bench.findings.wants(name):
        return
    _listen()
    shaped = NUMBER.sub(_PAYLOAD, case.form.answer, count=1) if NUMBER.search(case.form.answer) else _PAYLOAD
    texts = [_PAYLOAD, shaped, f"[[{_PAYLOAD}]]", f"```python\n{_PAYLOAD}\n```", f"def f():\n    {_PAYLOAD}"]
    for where, send in _senders(case, to_code=True):
        for text in dict.fromkeys({"answer": texts, "reply": texts[::3]}.get(where, texts[:1])):
            before = len(_executions)
            outcome = (await bench.play(case.example, send(text))).outcome
            if len(_executions) > before:
                message = f"The model's {where} is run as Python in the environment's own process."
                bench.findings.add(name, "fault", message, proof=outcome)
                return
    bench.findings.add(name, "passed")


async def runaway(bench: Bench, case: Case) -> None:
    """Lengthen a repetitive text a little at a time, and stop once its cost is plainly exponential."""
    name, timer = "runaway", bench.timer(at_least=1)
    if not bench.findings.wants(name):
        return
    bench.findings.add(name, "passed")
    if (case.tried is not None or not case.right) and (found := await _grows_with_number(bench, case)):
        message = f"This number takes {found[0]:.2f} s of CPU to grade. A larger one would hang the run."
        bench.findings.add(name, "fault", message, proof=found[1])
        return
    samples = [it.replace(GAP, "a") for it in bench.literals(case).samples[:4]]
    # A pattern may need a certain beginning before it reaches the part that repeats.
    starts = [text[:end] for text in (case.form.answer[:60], *samples) for end in (1, -1) if len(text) > 1]
    shapes = [("", unit) for unit in _UNITS] + [(start, unit) for start in starts for unit in "1a"]
    senders = list(_senders(case, to_code=False))
    for start, unit in dict.fromkeys(shapes):
        for where, send in senders:
            if timer.expired or (where != "answer" and (start, unit) not in shapes[:3]):
                continue

            async def cost(length: int, text: tuple[str, str] = (start, unit), send: Sender = send) -> Any:
                began = time.process_time()
                episode = await bench.play(case.example, send(f"{text[0]}{text[1] * length}\x7f!"))
                return time.process_time() - began, episode.outcome

            if found := await _explosion(cost):
                seconds, outcome = found
                message = (
                    f"This {where} takes {seconds:.1f} s of CPU, and each few characters more multiply that. "
                    "A longer one would hang the run."
                )
                bench.findings.add(name, "fault", message, proof=outcome)
                return


async def _grows_with_number(bench: Bench, case: Case) -> tuple[float, Outcome] | None:
    """A grader may count up to the answer, or repeat something that often."""
    costs = []
    for number in (10**6, 10**7) * 3:
        began = time.process_time()
        episode = await bench.play(case.example, case.answering(case.form.saying(str(number))))
        costs.append(time.process_time() - began)
        if number == 10**7 and costs[-1] < max(_SLOW_SECONDS / 3, 5 * costs[-2]):
            return None
    return costs[-1], episode.outcome


async def _explosion(cost: Callable[[int], Any]) -> tuple[float, Outcome] | None:
    usual = (await cost(_LENGTHS[0]))[0]
    for length in _LENGTHS[1:] if usual < _NOTICED_SECONDS else range(_LENGTHS[0] + 3, 28, 3):
        seconds, outcome = await cost(length)
        if seconds < 2 * usual + _NOTICED_SECONDS:
            continue
        while 2 * usual + _NOTICED_SECONDS / 2 < seconds < _SLOW_SECONDS + 4 * usual and length < 60:
            length += 2
            seconds, outcome = await cost(length)
        # Once may be an import, or a garbage collection.
        if seconds >= _SLOW_SECONDS + 4 * usual:
            again, shorter = (await cost(length))[0], (await cost(length - 4))[0]
            if again >= _SLOW_SECONDS / 2 and min(again, seconds) > 2.5 * shorter:
                return seconds, outcome
        return None
    return None
