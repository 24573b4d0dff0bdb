"""The command's child process, its verdict, and `run` with no reference."""

import json
import subprocess
import sys

import pytest

from support import run_cli

ENV = """
import os, time
import benchmax

class Fragile(benchmax.Env):
    check_exceptions = {"stable-ids": "It starts a process."}

    def rows(self, split):
        return [{"prompt": f"{split}: double {n}.", "answer": GOLD} for n in range(100, 104)]

    def reward(self, rollout):
        if rollout.answer == "1/0":
            TROUBLE
        gold = rollout.example.ground_truth
        return float(rollout.reply == gold or rollout.answer == f"{gold}!")
"""
REFERENCE = """
    def reference(self, rollout):
        return f"<answer>{rollout.example.ground_truth}!</answer>"
"""
IMPATIENT = """
from benchmax.testing import _supervisor
from benchmax.cli import main
_supervisor.CPU_PATIENCE, _supervisor.IDLE_PATIENCE = {}
main()
"""


def write(folder, trouble="pass", gold="str(2 * n)"):
    source = ENV.replace("TROUBLE", trouble).replace("GOLD", gold) + REFERENCE * (trouble != "pass")
    (folder / "fragile.py").write_text(source)
    return folder / "fragile.py"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")
@pytest.mark.parametrize(
    ("trouble", "patience", "check", "words"),
    [
        ("os._exit(3)", (10, 40), "crash", "exited with status 3"),
        ("while True: pass", (1.5, 40), "runaway", "s of CPU"),
        ("time.sleep(1e6)", (10, 1), "runaway", "waiting for"),
    ],
)
def test_a_crash_or_a_hang_is_a_finding_with_its_input(tmp_path, trouble, patience, check, words):
    command = [sys.executable, "-c", IMPATIENT.format(patience), "check", write(tmp_path, trouble), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    found = {result["name"]: result for result in json.loads(done.stdout)["results"]}
    assert (done.returncode, found[check]["status"], found["reference"]["status"]) == (1, "fault", "passed")
    assert words in found[check]["message"]
    assert found[check]["transcript"][-1]["content"] == "<answer>1/0</answer>"


def test_strict_fails_an_inconclusive_check(tmp_path):
    done = run_cli("check", write(tmp_path, gold="None"), "--strict", "--seconds", 0.5)
    assert done.returncode == 1
    assert done.stdout.splitlines()[-1].startswith("Fragile: inconclusive. 0 faults, 0 warnings")


def test_run_plays_the_gold_in_the_form_that_the_reward_reads(tmp_path):
    done = run_cli("run", write(tmp_path), "--out", tmp_path / "run", "--json")
    assert json.loads(done.stdout)["reward"]["mean"] == 1
    assert "the ground truth is played" in done.stderr
