"""Run every benchmark, or those named, one after another. Each prints a Markdown table."""

import subprocess
import sys
import time
from pathlib import Path

from _measure import python_with_harbor

HERE = Path(__file__).resolve()


def run(script):
    return subprocess.call(
        [python_with_harbor() if script.stem == "harbor_trials" else sys.executable, script]
    )


scripts = {path.stem: path for path in sorted(HERE.parent.glob("[!_]*.py")) if path != HERE}
if unknown := set(sys.argv[1:]) - set(scripts):
    sys.exit(f"No benchmark named {min(unknown)!r}. Choose from: {', '.join(scripts)}.")
failed = []
for name in sys.argv[1:] or scripts:
    print(f"\n## {name}\n", flush=True)
    began = time.monotonic()
    if run(scripts[name]):
        failed.append(name)
    print(f"\n{name} took {time.monotonic() - began:.0f} s.", flush=True)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
