"""What each trial of `benchmax run` plays. Starts are the cost, so the slow ones get few kills, and come first."""

import dataclasses
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from .data import write_questions, write_tasks

ENVS, AGENT = (Path(__file__).with_name(name) for name in ("envs.py", "agent.py"))


@dataclasses.dataclass
class Trial:
    """A mixture of `parts`, run with `flags`. With `stops`, it also meets each reason for a run to stop.

    ORIGIN in a part stands for the address of the trial's server, and FOLDER for where `write_data` wrote.
    """

    kills: int
    parts: list
    flags: tuple = ()
    stops: bool = False
    write_data: Callable = lambda folder, count: None
    in_flight: int = 16


def part(env, weight=1, data=None, **options):
    return {"env": env, "weight": weight, "data": data, "options": options}


RAG = part("rag", embedder="openai:hashed", embedder_base_url="ORIGIN/v1")
EXCEL = part("excel", **{"sandbox.timeout_seconds": 10})
SHELVES = {"namespace": "shelves", "url": "ORIGIN"}
HOSTED_RAG = part("rag", data="FOLDER/questions.jsonl", backend="turbopuffer", backend_options=SHELVES)
TRIALS = {
    "faults": Trial(
        20,
        [part(f"{ENVS}:Fragile", 2), part(f"{ENVS}:Listener"), part("math")],
        ("--skip-crashed", "-o", "reward_timeout_seconds=15"),
        stops=True,
    ),
    "code-sql": Trial(20, [part("code", cpu_seconds=1), part("sql")]),
    "others": Trial(10, [EXCEL, part("crm"), RAG, part("wiki"), part("harbor", 0.3)]),
    "broken-verifiers": Trial(
        2, [part("harbor", data="FOLDER/tasks", network="off")], write_data=write_tasks
    ),
    "judge": Trial(5, [part(f"{ENVS}:Judged", judge_url="ORIGIN/judge/v1")]),
    "hosted-search": Trial(5, [HOSTED_RAG], write_data=write_questions, in_flight=32),
    "agent": Trial(27, [part("wiki")], ("--agent", f"{AGENT}:solve"), stops=True),
    "agent-command": Trial(
        25, [part("wiki")], ("--agent-command", shlex.join([sys.executable, "-I", "-S", str(AGENT)]))
    ),
    "self-play": Trial(25, [part(f"{ENVS}:Echoes")]),
    "opponent": Trial(25, [part(f"{ENVS}:Echoes")], ("--role", "first=chaos")),
}
