"""What must hold of a training that was killed many times.

Samples depend on which rollouts share a batch, so the training left in peace shows only which rollouts are due.
"""

from .checks import Checks, missing_or_repeated
from .envs import share_of_letters
from .training import LEARNING_RATE, SAVE_EVERY, STEPS

TRAINING = Checks()
ADAPTER_SCALE = 2
# In its first steps, Adam moves no weight by much more than the learning rate.
LARGEST_UPDATE = 1.5 * LEARNING_RATE


def every_line(runs):
    return [(name, line) for name, lines in runs.items() for line in lines]


@TRAINING.add("Training and eval rollouts missing or repeated", plant=lambda e: e.killed["rollouts"].pop())
def _(training):
    def places(runs):
        return [
            (name, line.get("step"), line["example_id"], line["index"]) for name, line in every_line(runs)
        ]

    return missing_or_repeated(places(training.killed), places(training.control))


@TRAINING.add("Runs of the training left unfinished", plant=lambda e: e.statuses.update(after="running"))
def _(training):
    return [name for name, status in training.statuses.items() if status != "finished"]


@TRAINING.add(
    "Training and eval rollouts with another reward than their text earns",
    plant=lambda e: e.killed["rollouts"][0].update(reward=None),
)
def _(training):
    return [
        f"{name}: {line['rollout_id']}"
        for name, line in every_line(training.killed)
        if line["reward"] != share_of_letters(line["messages"][-1]["content"])
    ]


@TRAINING.add("Updates of the weights lost or repeated", plant=lambda e: setattr(e, "updates", 0))
def _(training):
    return missing_or_repeated(range(training.updates), range(STEPS))


def _forget_the_training(training):
    training.adapters[-1] = {name: 0 * weights for name, weights in training.adapters[-1].items()}


@TRAINING.add("Weights that did not go on from the checkpoint before", plant=_forget_the_training)
def _(training):
    before, last = training.adapters
    return [name for name in last if abs(last[name] - before[name]).max() > SAVE_EVERY * LARGEST_UPDATE]


@TRAINING.add(
    "Weights of the saved model that are not the last checkpoint's",
    plant=lambda e: e.last_model.update(e.first_model),
)
def _(training):
    def learnt(name):
        keys = [f"base_model.model.{name.removesuffix('.weight')}.lora_{half}.weight" for half in "BA"]
        up, down = map(training.adapters[-1].get, keys)
        return 0 if up is None else ADAPTER_SCALE * up @ down

    return [
        name
        for name, first in training.first_model.items()
        if abs(training.last_model[name] - first - learnt(name)).max() > 1e-5
    ]
