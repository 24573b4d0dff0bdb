"""What each trial of `benchmax run` plays. Starts are the cost, so the slow ones get few kills, and come first."""

import dataclasses
import shlex
import sys
from pathlib import Path

ENVS, AGENT = (Path(__file__).with_name(name) for name in ("envs.py", "agent.py"))


@dataclasses.dataclass
class Trial:
    """A mixture of `parts`, run with `flags`. With `stops`, it also meets each reason for a run to stop.

    ORIGIN in an option stands for the address of the trial's server.
    """

    kills: int
    parts: list
    flags: tuple = ()
    stops: bool = False


def part(env, weight=1, **options):
    return {"env": env, "weight": weight, "options": options}


RAG = part("rag", embedder="openai:hashed", embedder_base_url="ORIGIN/v1")
EXCEL = part("excel", **{"sandbox.timeout_seconds": 10})
TRIALS = {
    "faults": Trial(
        20,
        [part(f"{ENVS}:Fragile", 2), part(f"{ENVS}:Listener"), part("math")],
        ("--skip-crashed", "-o", "reward_timeout_seconds=15"),
        stops=True,
    ),
    "code-sql": Trial(25, [part("code", cpu_seconds=1), part("sql")]),
    "others": Trial(10, [EXCEL, part("crm"), RAG, part("wiki"), part("harbor", 0.3)]),
    "agent": Trial(29, [part("wiki")], ("--agent", f"{AGENT}:solve"), stops=True),
    "agent-command": Trial(
        25, [part("wiki")], ("--agent-command", shlex.join([sys.executable, "-I", "-S", str(AGENT)]))
    ),
    "self-play": Trial(30, [part(f"{ENVS}:Echoes")]),
    "opponent": Trial(25, [part(f"{ENVS}:Echoes")], ("--role", "first=chaos")),
}
