"""The quick `benchmax check` that comes before a training.

It runs in a fresh interpreter, where the check can fork and so report a reward that hangs or crashes. The trainer's
process has threads, which rule that out.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys

from benchmax import Env, FatalError, UsageError
from benchmax.testing import check_env

from ._output import say
from ._preparation import without_trackers


def require_sound_reward(env: Env) -> None:
    say("Checking the reward ...")
    spec = without_trackers(env).origin
    making = {"data": spec.selection or spec.data, "plugins": spec.plugins, "options": spec.options}
    request = pickle.dumps((sys.path, spec.name, making | spec.reading))
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=request, stdout=subprocess.PIPE)
    if done.returncode:
        raise FatalError("The check could not finish. Run `benchmax check`, or train with --no-check.")
    if faults := pickle.loads(done.stdout):
        raise UsageError(
            f"{faults}\n\nA model would learn from these faults. Mend them, or train with --no-check."
        )


def _main() -> None:
    sys.path[:], name, making = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # What the environment prints is not part of the answer.
        report = check_env(name, split="train", examples=8, raise_on_fault=False, **making)
        pickle.dump("" if report.ok else str(report), answer)


if __name__ == "__main__":
    _main()
