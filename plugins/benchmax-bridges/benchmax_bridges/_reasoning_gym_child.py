"""The program that runs reasoning-gym in other processes. It reads one JSON job from standard input.

It is sent as text, because the sandbox hides this package. So it imports nothing of ours.
"""

import ast
import base64
import contextlib
import json
import pickle
import random
import sys
from typing import Any

import reasoning_gym
import sympy
import sympy.parsing.sympy_parser

_OUTPUT = sys.stdout
_PLAIN_FUNCTIONS = ("abs", "cbrt", "max", "min", "pow", "root", "round", "sqrt")
_ARITHMETIC = (
    *(ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Name, ast.Call, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.expr_context),
)


def say(**fields: Any) -> None:
    print(json.dumps(fields), file=_OUTPUT, flush=True)


def evaluate_plainly(source: str, *namespaces: dict[str, Any]) -> Any:
    """`eval` for data and mathematics. With the real one, an answer can read the gold or print its own score."""
    offered = {name: value for namespace in namespaces for name, value in namespace.items()}
    tree, names = ast.parse(source.strip(), mode="eval"), {}
    for node in ast.walk(tree):
        if not isinstance(node, _ARITHMETIC):
            raise ValueError(f"An answer may not use {type(node).__name__}.")
        if isinstance(node, ast.Name):
            value = names[node.id] = offered[node.id]
            kind = value if isinstance(value, type) else type(value)
            if not issubclass(kind, sympy.Basic | sympy.Function) and node.id not in _PLAIN_FUNCTIONS:
                raise ValueError(f"An answer may not use {node.id}.")
    return eval(compile(tree, "<answer>", "eval"), {"__builtins__": {}, **names})


def describe(job: dict[str, Any]) -> None:
    """List the tasks, and say what is wrong with each configuration."""
    faults = {}
    for task, config in job["configs"].items():
        try:
            reasoning_gym.create_dataset(task, seed=0, **config)
        except Exception as error:
            faults[task] = str(error) or repr(error)
    say(tasks=sorted(set(reasoning_gym.factory.DATASETS) - {"composite"}), faults=faults)


def example_answer(entry: dict[str, Any]) -> str | None:
    """Tasks with many right answers have no gold, but most keep one of those answers."""
    others = (value for name, value in entry["metadata"].items() if name.endswith("_answer"))
    answer = next(others, None) if entry["answer"] is None else entry["answer"]
    return answer if isinstance(answer, str | None) else json.dumps(answer)


def generate(job: dict[str, Any]) -> None:
    """Write `size` entries, with each task as near to its share as can be at every point."""
    weights, first = job["weights"], job["first_seed"]
    datasets = {
        task: reasoning_gym.create_dataset(task, seed=first, size=job["size"], **job["configs"][task])
        for task in weights
    }
    made = dict.fromkeys(weights, 0)
    for _ in range(job["size"]):
        task = min(weights, key=lambda task: (made[task] + 0.5) / weights[task])
        index, made[task] = made[task], made[task] + 1
        random.seed(first + index)  # A few tasks draw from the global generator.
        try:
            entry = datasets[task][index]
        except Exception as error:
            say(failed=f"{task} could not make an entry: {error!r:.100}")
            continue
        # Scorers tell a tuple from a list and 1 from "1", which JSON does not.
        packed = base64.b64encode(pickle.dumps(entry, protocol=4)).decode()
        fields = {"prompt": entry["question"], "answer": example_answer(entry), "entry": packed}
        say(id=f"{task}-{first + index}", gym_task=task, **fields)


def score(job: dict[str, Any]) -> None:
    """Say `ready` before the answer is touched. What goes wrong after that is the answer's doing."""
    dataset = reasoning_gym.create_dataset(job["task"], seed=0, **job["config"])
    entry = pickle.loads(base64.b64decode(job["entry"]))
    for module in (sys.modules[type(dataset).__module__], sympy.parsing.sympy_parser):
        vars(module)["eval"] = evaluate_plainly
    say(ready=True)
    say(score=float(dataset.score_answer(job["answer"], entry)))


if __name__ == "__main__":
    wanted = json.load(sys.stdin)
    with contextlib.redirect_stdout(sys.stderr):  # Some tasks print.
        {"describe": describe, "generate": generate, "score": score}[wanted["do"]](wanted)
