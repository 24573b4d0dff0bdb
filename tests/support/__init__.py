"""Helpers that the tests of every package share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("BENCHMAX_SHARED") or ROOT.parent / "shared")


def shared_path(relative):
    """Return a path among the public test data and tools, or skip. With BENCHMAX_NO_SKIPS, fail instead."""
    path = SHARED / relative
    if not path.exists():
        reason = f"{relative} is absent; set BENCHMAX_SHARED to the folder of public test data"
        pytest.fail(reason) if os.environ.get("BENCHMAX_NO_SKIPS") else pytest.skip(reason)
    return path


def cli_command(*args):
    return [sys.executable, "-m", "benchmax", *map(str, args)]


def run_cli(*args, cwd=None, env=None, timeout=580):
    """Run the real command in a process of its own. `env` adds to this process's variables."""
    variables = {**os.environ, **{key: str(value) for key, value in (env or {}).items()}}
    return subprocess.run(
        cli_command(*args), cwd=cwd, env=variables, capture_output=True, text=True, timeout=timeout
    )
