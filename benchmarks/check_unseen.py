"""How many flawed environments `benchmax check` finds a fault in, and how many sound ones.

python benchmarks/check_unseen.py [first|second|third|fourth]

The model that wrote the check also wrote and labelled these environments. Each batch was new to the check when it was
first run, and the check was then changed for what it got wrong. So only a new batch measures it fairly.
"""

import importlib
import sys
import time

from benchmax.testing import check_env

batch = importlib.import_module(f"_unseen_envs.{sys.argv[1] if sys.argv[1:] else 'fourth'}")
print("| Environment | Label | Faults | CPU s |\n| --- | --- | --- | --- |")
counts = []
for label, envs in (("flawed", batch.FLAWED), ("sound", batch.SOUND)):
    faulty = 0
    for env in envs:
        began = time.process_time()
        report = check_env(env, seconds=10, raise_on_fault=False)
        faulty += not report.ok
        names = ", ".join(fault.name for fault in report.faults) or "none"
        print(f"| {env.__name__} | {label} | {names} | {time.process_time() - began:.1f} |", flush=True)
    counts.append(f"{faulty} of {len(envs)} {label}")
print(f"\nFaults in {' and '.join(counts)}.")
