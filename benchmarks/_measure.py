"""Measuring whole processes against the scripted model."""

import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("BENCHMAX_SHARED") or ROOT.parent / "shared")
VENVS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "benchmax-ci")


def python_with_harbor():
    """Harbor needs Python 3.12. Under an older one, set up a second virtual environment and return its interpreter."""
    if sys.version_info >= (3, 12):
        return sys.executable
    command = ["uv", "run", "--no-project", "--python", "3.12", "python", ROOT / "dev", "setup"]
    subprocess.run(command, env=os.environ | {"BENCHMAX_VENV": str(VENVS / "python3.12")}, check=True)
    return VENVS / "python3.12/bin/python"


@contextlib.contextmanager
def scripted_model(*flags):
    def all_the_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    command = [sys.executable, SHARED / "tools/scripted_model.py", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=all_the_files) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def measure(command, **settings):
    """Run a command, and return its output and what it used, its waited-for children included."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, **settings)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0), errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read().decode()[-2000:]}")
        return output.read().decode(), usage


def run_math(url, count, in_flight, **settings):
    """Run `benchmax run math` on a file of products, records written. Returns its summary and what it used."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "products.jsonl")
        with data.open("w") as rows:
            for n in range(11, count + 11):
                print(json.dumps({"prompt": f"What is {n} * 37?", "ground_truth": str(n * 37)}), file=rows)
        flags = [
            "--model",
            "scripted",
            "--base-url",
            url,
            "-c",
            in_flight,
            "--out",
            Path(folder, "run"),
            "--json",
        ]
        text, usage = measure(
            [sys.executable, "-m", "benchmax", "run", "math", "--data", data, *flags], **settings
        )
    summary = json.loads(text)
    if (summary["scored"], summary["reward"]["mean"], summary["usage"]["tool_calls"]) != (
        count,
        1,
        3 * count,
    ):
        sys.exit(f"The run went wrong: {summary}")
    return summary, usage


def cpu_per_rollout(contenders, rounds=3):
    """Return each contender's median CPU milliseconds for a rollout. A small run is subtracted, to cancel start-up.

    A contender is a function from a number of rollouts to a resource usage, with the number to use.
    """
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (run, count) in contenders.items():
            small, large = (usage.ru_utime + usage.ru_stime for usage in (run(128), run(128 + count)))
            samples[name].append(1000 * (large - small) / count)
    return {name: statistics.median(values) for name, values in samples.items()}


def bare_loop(url):
    return lambda count: measure([sys.executable, ROOT / "benchmarks/_bare_loop.py", url, count, 64])[1]
