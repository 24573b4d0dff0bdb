"""The trial of `benchmax train`: a tiny random model's training, killed at each stage, beside one left in peace."""

import dataclasses
import functools
import glob
import importlib
import itertools
import json
import multiprocessing
import os
import random
import sys
import tempfile
from pathlib import Path

from _measure import ROOT

import benchmax.cli

from .checks import Evidence, read_lines
from .processes import WAYS, Command, files_left, own_folders

STEPS, SAVE_EVERY, EVAL_EVERY, LEARNING_RATE = 16, 2, 3, 0.01
FLAGS = ["-g", 4, "--groups", 2, "--max-tokens", 8, "--learning-rate", LEARNING_RATE, "--no-check"]
FLAGS += ["--steps", STEPS, "--save-every", SAVE_EVERY, "--eval-every", EVAL_EVERY]
FLAGS += ["--warm-start", "--warm-start-steps", 2, "--sampler", "uniform"]


def moments():
    """Yield, in order, the files whose coming is a moment to kill. A pattern also matches a draft being written."""
    yield from (
        "*config.toml*",
        "before",
        "before/rollouts.jsonl",
        "checkpoints/*warm-start.pt*",
        "warm-start",
    )
    for step in range(1, STEPS + 1):
        if step % EVAL_EVERY == 0:
            yield f"evals/step-{step}/run.json"
        if step % SAVE_EVERY == 0:
            yield from (f"checkpoints/checkpoint-{step}/{name}" for name in ("*", "*sampler.json*"))
        if step % (2 * SAVE_EVERY) == 0:
            yield f"checkpoints/checkpoint-{step}/sampler.json"
    yield from (
        "after",
        "after/rollouts.jsonl",
        "after/.running",
        "*model*",
        "*model*/*.safetensors",
        "model",
    )


MOMENTS = list(moments())


@dataclasses.dataclass
class TrainingEvidence(Evidence):
    """`killed` and `control` have the lines of each run in a training's folder. The rest is the killed training's.

    `updates` is the optimiser's own count. The weights are those of the model before and after, and of the adapter in
    the last two checkpoints.
    """

    killed: dict
    control: dict
    statuses: dict
    updates: int
    first_model: dict
    last_model: dict
    adapters: list


class Forked(Command):
    """The same command in a fork of this process, which has imported torch already. That is most of a start's cost."""

    def _start(self, arguments, output, variables):
        def main():
            os.setsid()
            for stream in (sys.stdout, sys.stderr):
                os.dup2(output.fileno(), stream.fileno())
            os.environ.update(variables)
            tempfile.tempdir = None
            benchmax.cli.main(arguments)

        return in_a_fork(main)

    @property
    def status(self):
        return self._process.exitcode


def in_a_fork(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def runs_in(out):
    return {str(meta.parent.relative_to(out)): meta.parent for meta in out.rglob("run.json")}


def read_evidence(folder, lives):
    import torch
    from safetensors.numpy import load_file

    out = folder / "killed"
    checkpoints = [out / f"checkpoints/checkpoint-{step}" for step in (STEPS - SAVE_EVERY, STEPS)]
    return TrainingEvidence(
        kills_due=len(MOMENTS),
        lives=lives,
        files_left=files_left(folder),
        killed={name: read_lines(run) for name, run in runs_in(out).items()},
        control={name: read_lines(run) for name, run in runs_in(folder / "control").items()},
        statuses={
            name: json.loads((run / "run.json").read_text())["status"] for name, run in runs_in(out).items()
        },
        updates=int(torch.load(checkpoints[-1] / "optimizer.pt")["state"][0]["step"]),
        first_model=load_file(folder / "tiny/model.safetensors"),
        last_model=load_file(out / "model/model.safetensors"),
        adapters=[load_file(checkpoint / "adapter_model.safetensors") for checkpoint in checkpoints],
    )


def train_trial(folder):
    os.environ.update(
        OMP_NUM_THREADS="1",
        HF_HUB_OFFLINE="1",
        TRL_EXPERIMENTAL_SILENCE="1",
        HF_HUB_DISABLE_PROGRESS_BARS="1",
    )
    sys.path.append(str(ROOT / "tests"))
    importlib.import_module("benchmax_trainers._train._job")
    in_a_fork(importlib.import_module("support.trainers_trl").save_byte_model, folder / "tiny").join()

    def start(kind, name):
        env = f"{Path(__file__).with_name('envs.py')}:Letters"
        arguments = ["train", env, "--model", folder / "tiny", *FLAGS, "--out", folder / name]
        return kind(arguments, folder / f"{name}.log", own_folders(folder))

    lives, chance = [start(Forked, "control").see_out()], random.Random(0)
    ways = itertools.cycle(way for way in WAYS if "worker" not in way)
    for moment in MOMENTS:
        command = start(Forked, "killed")
        has_come = functools.partial(glob.glob, moment, root_dir=folder / "killed", include_hidden=True)
        if has_come():  # An earlier start got past it, so this one is killed as it resumes.
            command.wait_until(lambda command=command: "Training" in command.output)
            command.wait_until(lambda: chance.random() < 0.1, interval=0.01)
        else:
            command.wait_until(has_come, interval=0.002)
        lives.append(command.kill(next(ways)))
        if lives[-1].status == 0 and "The model is in" in lives[-1].output:
            # It finished first, as it may at the last moments. The next start is killed instead.
            lives[-1].kill = None
            command = start(Forked, "killed")
            command.wait_until(lambda command=command: "Data:" in command.output, interval=0.002)
            lives.append(command.kill(next(ways)))
    lives.append(start(Command, "killed").see_out())
    return read_evidence(folder, lives)
