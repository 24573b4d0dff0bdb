"""How many flawed environments `benchmax check` finds a fault in, and how many sound ones.

python benchmarks/check_unseen.py

The environments in _unseen.py were written and labelled by the model that wrote the check, and were first run
after it was finished.
"""

import time

from _unseen import FLAWED, SOUND

from benchmax.testing import check_env

print("| Environment | Label | Faults | CPU s |\n| --- | --- | --- | --- |")
faulty = {"flawed": 0, "sound": 0}
for label, envs in (("flawed", FLAWED), ("sound", SOUND)):
    for env in envs:
        began = time.process_time()
        report = check_env(env, seconds=10, raise_on_fault=False)
        faulty[label] += not report.ok
        names = ", ".join(fault.name for fault in report.faults) or "none"
        print(f"| {env.__name__} | {label} | {names} | {time.process_time() - began:.1f} |", flush=True)
print(
    f"\nFaults in {faulty['flawed']} of {len(FLAWED)} flawed, and in {faulty['sound']} of {len(SOUND)} sound."
)
