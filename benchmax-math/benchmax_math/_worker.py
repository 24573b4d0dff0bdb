"""The grading process: a JSON line `[gold, answer, question, seconds]` in, a line with the verdict out."""

import contextlib
import functools
import json
import logging
import os
import signal
import sys
import warnings

MEMORY_BYTES = 4 << 30


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    sys.stdout = sys.stderr  # ANTLR prints notices.
    warnings.simplefilter("ignore")
    logging.disable()
    from benchmax_math._review import review
    from benchmax_math._structures import same_answer
    from benchmax_math._words import Vocabulary

    vocabulary = Vocabulary()
    # Proves that the parser works, and pays for its slow first use before any answer's clock starts.
    if not same_answer(r"\frac{\sqrt{8}}{2} + x^2", r"x \cdot x + \sqrt{2}"):
        sys.exit("math-verify's LaTeX parser does not work; check the version of antlr4-python3-runtime")
    if sys.platform != "win32":
        import resource

        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    replies.write("ready\n")
    for line in sys.stdin:
        gold, answer, question, seconds = json.loads(line)
        restart_clock = functools.partial(_end_after, seconds)
        restart_clock()
        try:
            verdict = review(gold, answer, question, vocabulary, restart_clock)
        except Exception:  # sympy raises all sorts on nonsense, and nonsense is a wrong answer.
            verdict = "wrong"
        _end_after(0)
        replies.write(f"{verdict}\n")


def _end_after(cpu_seconds: float) -> None:
    """The kernel ends the process, so this stops a long multiplication too. A busy machine costs nothing."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)


if __name__ == "__main__":
    main()
