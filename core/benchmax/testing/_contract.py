"""Checks of what an environment declares: its options, its tools' schemas and its data."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import inspect
import json
import os
import re
import sys
from importlib.machinery import PathFinder
from typing import Any

from .._kernel._env import Env
from .._kernel._errors import BenchmaxError, UsageError
from .._kernel._records import Example
from .._loading._options import constructor_parameters, convert, describe_options
from .._plumbing._threads import in_thread
from ._plan import Plan, Timer
from ._report import Findings

_OVERLAP_ROWS = 2000
_READ_ELSEWHERE = """
import itertools, json, pickle, sys
sys.path[:], pickled, split, count = pickle.load(sys.stdin.buffer)
from benchmax.testing._contract import fingerprint
ids = [fingerprint(example) for example in itertools.islice(pickle.loads(pickled).examples(split), count)]
print("\\n" + json.dumps(ids))
"""


class CutShort(list[Example]):
    """Examples from a reading that was stopped, so there may be more."""


async def read(env: Env, split: str | None, count: int | None, timer: Timer | None = None) -> list[Example]:
    """Read up to `count` examples. A `timer` that expires stops the reading, once overlap can be judged."""

    def take() -> list[Example]:
        examples, taken = env.examples(split), []
        try:
            for example in examples:
                taken.append(example)
                if len(taken) == count or (timer and len(taken) >= _OVERLAP_ROWS and timer.expired):
                    return CutShort(taken)
            return taken
        finally:
            getattr(examples, "close", lambda: None)()

    return await in_thread(take)


def options(env: Env, findings: Findings) -> None:
    findings.add("options", "passed")
    parameters = constructor_parameters(type(env))[0]
    if env._benchmax.authored:
        return
    for name, parameter in parameters.items():
        if parameter.default is not parameter.empty and parameter.default is not None:
            try:
                convert(env.name, name, parameter.annotation, parameter.default)
            except UsageError as error:
                findings.add("options", "fault", f"A default does not fit its type. {error}")
    untyped = [name for name, parameter in parameters.items() if parameter.annotation is Any]
    declared = inspect.signature(type(env).__init__).parameters
    if bare := [
        name for name in untyped if name in declared and declared[name].annotation is inspect.Parameter.empty
    ]:
        findings.add(
            "options", "warning", f"These have no type, so `-o` cannot check them: {', '.join(bare)}."
        )
    if silent := [option["name"] for option in describe_options(type(env)) if not option["description"]]:
        findings.add("options", "warning", f"`benchmax info` has no description of: {', '.join(silent)}.")


def tool_schemas(env: Env, findings: Findings) -> None:
    name = "tool-schemas"
    if not env.tool_definitions:
        findings.add(name, "skipped", "There are no tools.")
    for definition in env.tool_definitions:
        tool, schema = definition["function"]["name"], definition["function"]["parameters"]
        properties = schema.get("properties", {})
        findings.add(name, "passed")
        if schema.get("type", "object") != "object":
            findings.add(name, "fault", f"The arguments of {tool} must have the type 'object'.")
        if properties and (unlisted := sorted(set(schema.get("required", [])) - set(properties))):
            findings.add(name, "fault", f"{tool} requires {unlisted}, which its properties do not list.")
        if not definition["function"]["description"]:
            findings.add(name, "warning", f"{tool} has no description.")
        if untyped := [key for key, entry in properties.items() if _is_untyped(entry)]:
            findings.add(name, "warning", f"{tool} gives no type for: {', '.join(untyped)}.")
        if not re.fullmatch(r"[\w-]{1,64}", tool):
            findings.add(
                name, "warning", f"OpenAI's API refuses a tool name with a dot or over 64 long: {tool}."
            )


def _is_untyped(entry: Any) -> bool:
    return not isinstance(entry, dict) or not set(entry) - {"description", "default", "title"}


def fingerprint(example: Example) -> str:
    """An example's id, and a hash of its prompt."""
    prompt = json.dumps(example.messages, default=lambda _: None, skipkeys=True)
    return f"{example.id} {hashlib.sha256(prompt.encode()).hexdigest()[:16]}"


def _identity(example: Example) -> str:
    return fingerprint(example) + json.dumps(example.ground_truth, default=lambda _: None, skipkeys=True)


def same_twice(first: list[Example], second: list[Example], findings: Findings) -> None:
    findings.add("stable-ids", "passed")
    known = set(map(_identity, first))
    if changed := [example for example in second if _identity(example) not in known]:
        message = (
            "Reading the data twice gives other ids, prompts or golds, so a run cannot resume or be compared."
        )
        findings.add("stable-ids", "fault", message, examples=changed, transcript=changed[0].messages)
    elif [example.id for example in first] != [example.id for example in second]:
        findings.add(
            "stable-ids", "warning", "Reading the data twice gives another order or number of examples."
        )


async def same_elsewhere(env: Env, split: str | None, pool: list[Example], findings: Findings) -> None:
    """Read the data in new processes, where `hash()` and the order of sets differ."""
    source = env.spec.name
    importable = isinstance(source, str) or PathFinder.find_spec(source.__module__.partition(".")[0])
    if not importable or findings.failed("stable-ids") or not findings.wants("stable-ids"):
        return
    first = await _ids_elsewhere(env, split, len(pool), seed=1)
    if first is None or first == list(map(fingerprint, pool)):
        return
    # This process may have changed the environment since building it, so only two new ones are compared.
    second = await _ids_elsewhere(env, split, len(pool), seed=2)
    if second is not None and set(first) != set(second):
        changed = [example for example in pool if fingerprint(example) not in first]
        message = "Another process gives these examples other ids, or other prompts under the same ids."
        findings.add("stable-ids", "fault", message, examples=changed)
    elif second is not None and first != second:
        findings.add("stable-ids", "warning", "Another process reads the examples in another order.")


async def _ids_elsewhere(env: Env, split: str | None, count: int, seed: int) -> list[str] | None:
    import pickle

    import cloudpickle

    try:
        request = pickle.dumps((sys.path, cloudpickle.dumps(env), split, count))
    except Exception:  # An option may be any object, and one that cannot be pickled stays in this process.
        return None
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", _READ_ELSEWHERE),
        stdin=pipe,
        stdout=pipe,
        stderr=asyncio.subprocess.DEVNULL,
        env=os.environ | {"PYTHONHASHSEED": str(seed)},
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(request), 300)
        ids: list[str] = json.loads(output.splitlines()[-1])
    except (TimeoutError, IndexError, ValueError):
        return None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    return ids if process.returncode == 0 else None


async def read_splits(env: Env, plan: Plan) -> dict[str, list[Example]]:
    """The rows of train and eval, up to the cap. A split that the data does not have is left out."""
    data, rows = env.spec.data, {}
    is_one_set = data is not None and (not isinstance(data, str | os.PathLike) or os.path.isfile(data))
    for split in () if is_one_set and env.eval_ratio is None else ("train", "eval"):
        with contextlib.suppress(BenchmaxError, LookupError, ValueError, OSError):
            rows[split] = await read(env, split, plan.most_rows, Timer(plan.budget / 4))
    return rows


def split_overlap(env: Env, rows: dict[str, list[Example]], findings: Findings) -> None:
    name = "split-overlap"
    if len(rows) < 2:
        findings.add(name, "skipped", "There is no pair of train and eval splits.")
        return
    train, held_out = rows["train"], rows["eval"]

    def task(example: Example) -> str:
        # A simulated user may hold back the part of the task that tells two examples apart.
        return repr((example.messages, example.ground_truth, env.implements("respond") and example.info))

    seen = set(map(task, train))
    findings.add(name, "passed")
    if shared := [example for example in held_out if task(example) in seen]:
        message = f"{len(shared)} of {len(held_out)} eval examples are also in train."
        findings.add(name, "warning", message, examples=shared, transcript=shared[0].messages)
