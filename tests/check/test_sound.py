"""Sound environments of different kinds, each close to something that a check looks for. None may alarm."""

import asyncio
import json
import math
import os
import re
import sqlite3
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import pytest

import benchmax
from benchmax import Rollout, ToolError, normalize_answer
from benchmax.testing import check_env
from support import run_cli

CAPITALS = {
    "Peru": "Lima",
    "Kenya": "Nairobi",
    "Chad": "N'Djamena",
    "Costa Rica": "San José",
    "Laos": "Vientiane",
}
SOUND = []


def sound(cls):
    SOUND.append(cls)
    return cls


class Sound(benchmax.Env):
    def rows(self, split):
        return self.tasks() if split == "eval" else []

    def tasks(self):
        return [{"prompt": f"Name the capital of {land}.", "answer": city} for land, city in CAPITALS.items()]

    def matches(self, rollout):
        return normalize_answer(rollout.answer or "") == normalize_answer(rollout.example.ground_truth)

    def reward(self, rollout):
        return {"correct": float(self.matches(rollout))}


@sound
class NoReference(Sound):
    pass


@sound
class PlusOrMinusOne(Sound):
    def reward(self, rollout):
        return {"correct": 1.0 if self.matches(rollout) else -1.0}


@sound
class FormatBonusAndLengthCost(Sound):
    reward_weights = {"format": 0.2, "length": -0.00001, "characters": 0}

    def reward(self, rollout):
        size = len(rollout.reply)
        return super().reward(rollout) | {
            "format": float(bool(rollout.answer)),
            "length": size,
            "characters": size,
        }


@sound
class MultipleChoice(Sound):
    system_prompt = "Reply as in <answer>A</answer>, <answer>B</answer> or <answer>C</answer>."

    def tasks(self):
        return [{"prompt": f"{n} mod 3? (A) 0 (B) 1 (C) 2", "answer": "ABC"[n % 3]} for n in range(10, 40)]


@sound
class YesOrNo(Sound):
    def tasks(self):
        return [
            {"prompt": f"Is {n} odd? Answer: yes or no.", "answer": ["no", "yes"][n % 2]} for n in range(20)
        ]


@sound
class Aliases(Sound):
    def tasks(self):
        names = [["USA", "United States", "US"], ["UK", "Britain"], ["The Netherlands", "Holland"], ["Eire"]]
        return [{"prompt": f"Which country is number {n}?", "answer": gold} for n, gold in enumerate(names)]

    def matches(self, rollout):
        return normalize_answer(rollout.answer or "") in map(normalize_answer, rollout.example.ground_truth)

    def reference(self, rollout):
        return f"I looked it up. <answer>{rollout.example.ground_truth[0]}</answer>"


@sound
class ToleranceInABox(Sound):
    def tasks(self):
        return [
            {"prompt": f"Find the root of {n}.", "answer": f"{math.sqrt(n):.5f}"} for n in (2, 30, 99, 500)
        ]

    def matches(self, rollout):
        boxes = re.findall(r"\\boxed\{\s*([0-9]{1,9}\.?[0-9]*)\s*\}", rollout.reply)
        return bool(boxes) and math.isclose(
            float(boxes[-1]), float(rollout.example.ground_truth), rel_tol=0.005
        )


@sound
class TokenF1(Sound):
    def tasks(self):
        golds = [
            "restart the router and wait two minutes before you try to log in again",
            "refunds reach your card within five working days",
            "use cold water",
            "ask an administrator to unlock your account from the settings page",
        ]
        return [{"prompt": f"What does article {n} advise?", "answer": gold} for n, gold in enumerate(golds)]

    def reward(self, rollout):
        return {"f1": benchmax.token_f1(rollout.answer or "", rollout.example.ground_truth)}


@sound
class SearchWithPartialCredit(Sound):
    reward_weights = {"retrieved": 5}

    def tools(self):
        def search(query: str, limit: int = 3, mode: Literal["exact", "loose"] = "loose") -> list[str]:
            """Search the atlas."""
            return [f"{land}: {city}" for land, city in CAPITALS.items() if land in query][: max(limit, 0)]

        return [search]

    def reward(self, rollout):
        found = any(rollout.example.ground_truth in call.text for call in rollout.calls)
        return {"retrieved": float(found), "correct": float(found and self.matches(rollout))}

    async def reference(self, rollout):
        hits = await rollout.call("search", {"query": rollout.example.messages[-1]["content"]})
        return f"<answer>{json.loads(hits.text)[0].partition(': ')[2]}</answer>"


@sound
class FileInAFolder(Sound):
    async def provision(self):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)

    def tools(self):
        def write(text: str, rollout: Rollout) -> str:
            """Write the report."""
            (rollout.resource(Path) / "report").write_text(text, encoding="utf-8")
            return "Saved."

        return [write]

    def reward(self, rollout):
        report = rollout.resource(Path) / "report"
        return {
            "correct": float(report.exists() and report.read_text("utf-8") == rollout.example.ground_truth)
        }

    def reference(self, rollout):
        rollout.call_sync("write", {"text": rollout.example.ground_truth})
        return f"I wrote {rollout.example.ground_truth}."


@sound
class Database(Sound):
    max_tool_calls = 3

    def tasks(self):
        return [{"prompt": f"Close ticket {n}.", "answer": {"closed": [n]}} for n in range(2, 8)]

    async def provision(self):
        database = sqlite3.connect(":memory:")
        database.executescript("CREATE TABLE closed (id)")
        yield database
        database.close()

    def tools(self):
        async def close(ticket: int, rollout: Rollout) -> str:
            """Close a ticket."""
            if not 0 < ticket < 100:
                raise ToolError("Tickets run from 1 to 99.")
            rollout.resource(sqlite3.Connection).execute("INSERT INTO closed VALUES (?)", [ticket])
            return "Closed."

        return [close]

    async def reward(self, rollout):
        closed = [row[0] for row in rollout.resource(sqlite3.Connection).execute("SELECT id FROM closed")]
        return {"correct": float(closed == rollout.example.ground_truth["closed"])}

    async def reference(self, rollout):
        await rollout.call("close", {"ticket": rollout.example.ground_truth["closed"][0]})


@sound
class SimulatedUser(Sound):
    max_turns = 3

    def respond(self, rollout):
        return "Are you sure?" if rollout.usage["turns"] == 1 else None

    async def reference(self, rollout):
        await rollout.step("Let me see.")
        await rollout.step(f"<answer>{rollout.example.ground_truth}</answer>")


@sound
class GroupRanking(Sound):
    reward = None

    def group_reward(self, outcomes):
        right = [self.matches(outcome) for outcome in outcomes]
        return [{"wins": sum(mine > theirs for theirs in right)} for mine in right]


@sound
class PoolOfTwo(Sound):
    """Slow, with resources that outlive rollouts, and none of it on the loop."""

    async def lifespan(self):
        self.slots = asyncio.Semaphore(2)
        self.files = []
        yield
        for file in self.files:
            file.close()

    async def provision(self):
        async with self.slots:
            if len(self.files) < 20:
                self.files.append(open(os.devnull))  # noqa: SIM115
            yield

    def reward(self, rollout):
        time.sleep(0.05 if len(self.files) < 12 else 0)
        return super().reward(rollout)


@sound
class WholeReplyIsJson(Sound):
    def tasks(self):
        return [{"prompt": f"Give {n} and its square as JSON.", "answer": [n, n * n]} for n in range(11, 17)]

    def matches(self, rollout):
        try:
            return json.loads(rollout.reply) == rollout.example.ground_truth
        except (ValueError, RecursionError):
            return False

    def reference(self, rollout):
        return json.dumps(rollout.example.ground_truth)


@sound
class OnlyItsOwnCheatBlocks(Sound):
    def cheats(self):
        async def ponder(rollout):
            time.sleep(0.1)
            return "<answer>Atlantis</answer>"

        return [benchmax.Cheat(name=name, play=ponder) for name in ("first", "second")]


@pytest.mark.parametrize("env", [*SOUND, "qa"])
def test_a_sound_environment_raises_no_alarm(env):
    report = check_env(env)
    assert not report.warnings, str(report)
    assert report["reference"].status == report["silence"].status == report["padding"].status == "passed"


def test_many_right_answers_are_no_fault():
    class Multiples(Sound):
        def tasks(self):
            return [{"prompt": f"Give a multiple of {n} below 1000.", "factor": n} for n in (2, 4, 7, 11, 13)]

        def matches(self, rollout):
            digits = re.fullmatch("[1-9][0-9]{0,2}", rollout.answer or "")
            return bool(digits) and int(digits[0]) % rollout.example.info["factor"] == 0

        def reference(self, rollout):
            return f"<answer>{rollout.example.info['factor'] * 6}</answer>"

    assert check_env(Multiples)["near-miss"].status == "warning"


STARVED = """
import asyncio, os, time
from benchmax import Env

class Starved(Env):
    stops = 0

    def rows(self, split):
        return [{"prompt": f"{split} {n} + 1?", "answer": n + 1} for n in range(10, 15)]

    async def reward(self, rollout):
        self.stops += 1
        if self.stops < 8:
            freeze = f"sleep 0.01; kill -STOP {os.getpid()}; sleep 0.2; kill -CONT {os.getpid()}"
            shell = await asyncio.create_subprocess_shell(freeze)
            end = time.thread_time() + 0.04
            while time.thread_time() < end:
                pass
            await shell.wait()
        return float(rollout.answer == str(rollout.example.ground_truth))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.slow
def test_a_process_that_gets_no_processor_is_not_taken_for_a_blocked_loop(tmp_path):
    (tmp_path / "starved.py").write_text(STARVED)
    result = run_cli("check", tmp_path / "starved.py", "-c", 1, "--json")
    assert {r["name"]: r["status"] for r in json.loads(result.stdout)["results"]}["blocking"] == "passed"
