"""What must hold of a training that was killed many times: it ends as the one that was left in peace."""

from .checks import Checks, missing_or_repeated
from .envs import share_of_letters

TRAINING = Checks()


def every_line(result):
    return [(name, line) for name, lines in result.lines.items() for line in lines]


@TRAINING.add(
    "Training and eval rollouts missing or repeated", plant=lambda e: e.killed.lines["rollouts"].pop()
)
def _(training):
    def places(result):
        return [
            (name, line.get("step"), line["example_id"], line["index"]) for name, line in every_line(result)
        ]

    return missing_or_repeated(places(training.killed), places(training.control))


@TRAINING.add(
    "Runs of the training left unfinished", plant=lambda e: e.killed.statuses.update(after="running")
)
def _(training):
    return [name for name, status in training.killed.statuses.items() if status != "finished"]


@TRAINING.add(
    "Training and eval rollouts with another reward than their text earns",
    plant=lambda e: e.killed.lines["rollouts"][0].update(reward=None),
)
def _(training):
    def due(line):
        return share_of_letters(line["messages"][-1]["content"])

    return [
        f"{name}: {line['rollout_id']}"
        for name, line in every_line(training.killed)
        if line["reward"] != due(line)
    ]


@TRAINING.add(
    "Trained models that differ from the one left in peace",
    plant=lambda e: setattr(e.killed, "weights", e.killed.weights[:-1]),
)
def _(training):
    return [] if training.killed.weights == training.control.weights != b"" else ["model/model.safetensors"]
